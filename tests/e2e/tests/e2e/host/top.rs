//! `top` on a real terminal, and without one.

use std::fs::File;
use std::time::Duration;

use emberwire_e2e::{Pty, Signal, wait_for, wait_until};
use emberwire_schema::Metric;
use rustix::process::{Pid, kill_process};
use rustix::termios::{self, LocalModes, OptionalActions, Winsize};

use super::{Folder, capture, sample};

const ENTER_SCREEN: &str = "\x1b[?1049h";
const LEAVE_SCREEN: &str = "\x1b[?1049l";

fn fleet() -> Folder {
    let node =
        |(name, millis, celsius)| sample(name, millis, &[(Metric::TEMPERATURE_GPU, celsius)]);
    let nodes =
        [("cool", 100_000, 40.0), ("hot\x1b]0;x\x07", 100_000, 88.5), ("silent", 1000, 30.0)];
    let folder = Folder::new();
    folder.write("fleet.ew", capture(&nodes.map(node)));
    folder
}

#[test]
fn without_a_terminal_the_table_is_printed_once() {
    let table = fleet().run("top fleet.ew").success().text();
    let rows =
        table.lines().map(|line| line.split_whitespace().take(3).collect::<Vec<_>>().join(" "));
    let expected =
        ["NODE STATE °C", "silent STALE 30.0", r"hot\u{1b}]0;x\u{7} ok 88.5", "cool ok 40.0"];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
}

#[test]
fn the_terminal_is_restored_after_a_key_and_after_a_signal() {
    let folder = fleet();
    for by_key in [true, false] {
        let pty = Pty::open();
        let terminal = File::options().read(true).write(true).open(pty.path()).unwrap();
        termios::tcsetwinsize(
            &terminal,
            Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        let mut before = termios::tcgetattr(&terminal).unwrap();
        before.local_modes |= LocalModes::ICANON | LocalModes::ECHO;
        termios::tcsetattr(&terminal, OptionalActions::Now, &before).unwrap();

        let end = || terminal.try_clone().unwrap();
        let mut top = folder
            .command("top fleet.ew")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let mut screen = Vec::new();
        let mut wait_for_text = |text: &str| {
            wait_until(text, || {
                let mut chunk = [0; 4096];
                let length = pty.read(&mut chunk, Duration::from_millis(50));
                screen.extend_from_slice(&chunk[..length]);
                String::from_utf8_lossy(&screen).contains(text)
            });
        };
        wait_for_text(ENTER_SCREEN);
        wait_for_text("STALE");
        pty.write(b"j\r");
        wait_for_text("Frequency");
        if by_key {
            pty.write(b"q")
        } else {
            kill_process(Pid::from_child(&top), Signal::TERM).unwrap()
        }
        wait_for_text(LEAVE_SCREEN);
        wait_for_text("\x1b[?25h");
        assert!(wait_for("the end", || top.try_wait().unwrap()).success());
        assert_eq!(termios::tcgetattr(&terminal).unwrap().local_modes, before.local_modes);
        assert!(!String::from_utf8_lossy(&screen).contains("\x1b]0;"));
    }
}
