//! The collector's systemd unit, and its side of systemd's protocol.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use emberwire_e2e::{DEADLINE, Run, emberwire_path, root};

use super::Folder;

const UNIT: &str = "emberwire-collector.service";

fn unit() -> String {
    std::fs::read_to_string(root().join("host-tools/deploy").join(UNIT)).unwrap()
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_the_unit_valid_and_hardened() {
    let folder = Folder::new();
    folder.write(
        UNIT,
        unit().replace("/usr/local/bin/emberwire", emberwire_path().to_str().unwrap()),
    );
    let analyze = |args: &[&str]| {
        Command::new("systemd-analyze").args(args).arg(folder.path(UNIT)).run().success()
    };
    // A key that systemd does not know is only a warning.
    let warnings = analyze(&["verify"]).stderr;
    assert!(!warnings.contains(UNIT), "{warnings}");
    analyze(&["security", "--offline=true", "--threshold=15"]);
}

#[test]
fn the_units_command_tells_systemd_of_readiness_life_and_the_end() {
    let folder = Folder::new();
    folder.run("keygen -o fleet.key").success();
    let unit = unit().replace("\\\n", "");
    let args = unit
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/emberwire "))
        .unwrap();
    let args = args
        .replace("%S", ".")
        .replace("%d", ".")
        .replace("[::]:7355", "127.0.0.1:0")
        .replace(":9464", ":0");
    assert_eq!(args.matches("127.0.0.1:0").count(), 2, "{args}");

    let systemd = UnixDatagram::bind(folder.path("notify")).unwrap();
    systemd.set_read_timeout(Some(DEADLINE)).unwrap();
    let mut said = std::iter::repeat_with(|| {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    });
    let mut command = folder.command(&args);
    let collector =
        command.env("NOTIFY_SOCKET", folder.path("notify")).env("WATCHDOG_USEC", "600000").start();
    assert_eq!(said.by_ref().take(3).collect::<Vec<_>>(), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    collector.terminate().success();
    assert_eq!(said.find(|message| message != "WATCHDOG=1").unwrap(), "STOPPING=1");
}
