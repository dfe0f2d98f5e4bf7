//! `emberwire collect` and `keygen`, with the real agent at the other end.

mod clones;
mod keys;
mod kills;
mod links;
mod spool;
mod store;

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use emberwire_e2e::{DEADLINE, Process, Run, agent, wait_for};

use crate::host::{Folder, samples_csv};

/// On a port that the kernel chooses.
pub const LOOPBACK: &str = "udp://127.0.0.1:0";
/// The rows of `rows.csv`.
const ROWS: usize = 300;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("rows.csv", samples_csv(ROWS as u32));
    folder
}

/// Starts `collect ARGS --store store`, and returns it with the link on which it listens first.
#[track_caller]
pub fn collect(folder: &Folder, args: &str) -> (Process, String) {
    let collector = folder.command(&format!("collect {args} --store store")).start();
    let link = listening(&collector, 0);
    (collector, link)
}

#[track_caller]
fn listening(collector: &Process, index: usize) -> String {
    collector.wait_for_stderr("listening on");
    wait_for("the collector to listen", || {
        let log = collector.stderr();
        let mut lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let mut links = lines.by_ref().filter_map(|line| line.split_once("listening on "));
        links.nth(index).map(|(_, link)| link.into())
    })
}

/// An agent that sends `rows.csv`, and ends when all of it is acknowledged.
fn spooling(folder: &Folder, node: &str, args: &str) -> Command {
    replay(folder, node, &format!("--spool {node}.spool {args}"))
}

fn replay(folder: &Folder, node: &str, args: &str) -> Command {
    let mut command = agent();
    command.current_dir(folder.path("")).args(["run", "--replay", "rows.csv", "--node", node]);
    command
        .args("--interval 1ms --batch 5 --clock synced".split(' '))
        .args(args.split_whitespace());
    command
}

/// The samples that `decode ARGS` finds, as sorted CSV rows without their node.
#[track_caller]
fn decoded(folder: &Folder, args: &str) -> Vec<String> {
    rows(&folder.run(&format!("decode --format csv {args}")).success().text())
}

fn rows(csv: &str) -> Vec<String> {
    let row = |line: &str| line.split(',').take(9).collect::<Vec<_>>().join(",");
    let mut rows: Vec<_> = csv.lines().skip(1).map(row).collect();
    rows.sort();
    rows
}

fn sent() -> Vec<String> {
    rows(&samples_csv(ROWS as u32))
}

#[test]
fn systemd_hears_of_readiness_of_life_and_of_the_end() {
    let folder = Folder::new();
    let manager = UnixDatagram::bind(folder.path("notify")).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    let mut command = folder.command(&format!("collect {LOOPBACK} --store store"));
    command.env("NOTIFY_SOCKET", folder.path("notify")).env("WATCHDOG_USEC", "400000");
    let mut collector = command.start();
    let mut heard = std::iter::repeat_with(|| {
        let mut message = vec![0; 64];
        let len = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(message[..len].trim_ascii()).into_owned()
    });
    assert_eq!(heard.next().unwrap(), "READY=1");
    assert!(folder.path("store/state").exists());
    assert!(heard.by_ref().take(2).all(|message| message == "WATCHDOG=1"));
    collector.signal(emberwire_e2e::Signal::TERM);
    assert_eq!(heard.find(|message| message != "WATCHDOG=1").unwrap(), "STOPPING=1");
    collector.wait().success();
}

#[test]
fn each_mistake_is_named() {
    let folder = folder();
    let (_collector, link) = collect(&folder, LOOPBACK);
    for (args, status, cause) in [
        (format!("{LOOPBACK} --store store"), 1, "another process is writing to it"),
        (format!("{link} --store other"), 1, "another program has this port"),
        (format!("{LOOPBACK} --store rows.csv"), 1, "cannot use the store rows.csv"),
        (format!("{LOOPBACK} --store other --key-file rows.csv"), 1, "rows.csv, line 1"),
        (format!("{LOOPBACK} --store other --max-size 10"), 2, "at least 4KiB"),
        (format!("{LOOPBACK} --store other --max-age 30"), 2, "expected a duration"),
        ("rows.csv --store other".into(), 2, "`emberwire decode` reads files"),
    ] {
        folder.run(&format!("collect {args}")).failure(status, cause);
    }
}
