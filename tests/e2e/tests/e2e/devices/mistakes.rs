//! `run` when it cannot start: each message names the cause.

use std::fs::{self, Permissions};
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use emberwire_e2e::{Pty, Run, SimBox, agent, wait_until};

use super::unprivileged;

#[test]
fn bad_settings_files_and_urls_name_their_cause() {
    let sim = SimBox::without_level_zero();
    fs::write(sim.path("typo.toml"), "interval = '1s'\n\ntemperature-limt = 90\n").unwrap();
    fs::write(sim.path("nan.toml"), "# hot\ntemperature-limit = nan\n").unwrap();
    fs::write(sim.path("bad.csv"), "time,power_w\n2026-01-01T00:00:00Z,1\nsoon,2\n").unwrap();
    for (flag, value, status, cause) in [
        ("--config", "typo.toml", 1, "line 3, `temperature-limt = 90`: unknown field"),
        ("--config", "nan.toml", 1, "line 2, `temperature-limit = nan`: expected degrees"),
        ("--config", "missing.toml", 1, "cannot read missing.toml: No such file"),
        ("--replay", "missing.csv", 1, "cannot replay missing.csv: No such file"),
        ("--replay", "bad.csv", 1, "cannot replay bad.csv: line 3"),
        ("--sysfs-root", "nowhere", 1, "`nowhere` is not a folder"),
        ("--proc-root", "nowhere", 1, "`nowhere` is not a folder"),
        ("--grpc-socket", "bad.csv", 1, "is not a socket"),
        ("--interval", "5", 2, "expected a number and a unit"),
        ("--count", "0", 2, "--count"),
        ("--batch", "0", 2, "from 1 to 1024"),
        ("--spool", "spool", 2, "a spool empties only through acknowledgements"),
        ("--key-file", "missing.key", 1, "key file missing.key: No such file"),
        ("--model", "missing.so", 1, "cannot read missing.so: No such file"),
        ("--ingest-socket", "nowhere/in.sock", 1, "nowhere/in.sock: No such file"),
        ("--to", "nowhere/out.ew", 1, "cannot write to nowhere/out.ew: No such file"),
        ("--to", "serial:///dev/null", 1, "this is not a serial port"),
        ("--relay", "serial:///dev/null", 1, "this is not a serial port"),
        ("--to", "tcp://localhost:7355", 2, "unknown scheme \"tcp\""),
        ("--to", "udp://localhost", 2, "has no port"),
        ("--to", "serial://dev/ttyUSB0", 2, "three slashes"),
    ] {
        let mut run = agent();
        run.current_dir(sim.path("")).env("LD_LIBRARY_PATH", sim.path("lib"));
        run.args(["run", "--to", "-", flag, value]).run().failure(status, cause);
    }
    sim.agent("run").run().failure(2, "no link to send to");
}

#[test]
fn a_busy_port_is_named() {
    let (sim, port) = (SimBox::without_level_zero(), Pty::open());
    let _first = sim.agent("run").args(["--to", &port.url()]).start();
    wait_until("the first agent's frames", || port.read(&mut [0; 64], Duration::ZERO) > 0);
    sim.agent("run").args(["--to", &port.url()]).run().failure(1, "busy in another program");

    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let relay = format!("udp://{}", taken.local_addr().unwrap());
    let mut run = sim.agent("run");
    run.args(["--to", "-", "--relay", &relay]).run().failure(1, "another program has this port");
}

#[test]
fn a_port_without_permission_is_named_with_the_remedy() {
    let (sim, port) = (SimBox::without_level_zero(), Pty::open());
    fs::set_permissions(port.path(), Permissions::from_mode(0o000)).unwrap();
    let refused = unprivileged(&sim, "run").args(["--to", &port.url()]).run();
    refused.failure(1, "Permission denied").failure(1, "join the group that owns the port");
}

#[test]
fn a_file_that_is_no_serial_port_is_named_and_left_alone() {
    let sim = SimBox::without_level_zero();
    fs::write(sim.path("notes"), "keep").unwrap();
    let link = format!("serial://{}", sim.path("notes").display());
    sim.agent("run").args(["--to", &link]).run().failure(1, "this is not a serial port");
    assert_eq!(fs::read(sim.path("notes")).unwrap(), b"keep");
}

#[test]
fn frames_are_not_added_to_a_text_file() {
    let sim = SimBox::without_level_zero();
    fs::write(sim.path("rows.csv"), "time,power_w\n").unwrap();
    let mut run = sim.agent("run");
    run.args(["--count", "1", "--to"]).arg(sim.path("rows.csv")).run().failure(1, "is text");
    assert_eq!(fs::read(sim.path("rows.csv")).unwrap(), b"time,power_w\n");
}
