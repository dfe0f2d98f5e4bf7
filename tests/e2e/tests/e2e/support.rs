//! The test support itself: a guard that failed to fail would hide every other failure.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use emberwire_e2e::{NullModem, Run};

#[test]
fn a_dropped_process_is_gone() {
    let process = Command::new("sleep").arg("600").start();
    let entry = format!("/proc/{}", process.id());
    assert!(Path::new(&entry).exists());
    drop(process);
    assert!(!Path::new(&entry).exists());
}

#[test]
#[should_panic(expected = "the cause")]
fn a_failed_command_fails_the_test_with_its_stderr() {
    Command::new("sh").args(["-c", "cat >&2; exit 3"]).run_with_input(b"the cause").success();
}

#[test]
fn a_null_modem_carries_every_byte_value() {
    let cable = NullModem::open();
    let sent: Vec<u8> = (0..=255).collect();
    fs::write(cable.a.path(), &sent).unwrap();
    let mut received = [0; 256];
    File::open(cable.b.path()).unwrap().read_exact(&mut received).unwrap();
    assert_eq!(received[..], sent);
}
