//! The ingest socket, with good and bad clients.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use emberwire_e2e::{DEADLINE, Run, wait_until};
use emberwire_schema::pb::xla::CompilationLogEntry;
use prost::Message;

use crate::compile_rig::Rig;

fn entry(name: &str) -> Vec<u8> {
    let entry = CompilationLogEntry { hlo_module_name: name.into(), ..Default::default() };
    entry.encode_length_delimited_to_vec()
}

#[test]
fn interleaved_clients_each_arrive_whole_with_unknown_fields() {
    let mut rig = Rig::new();
    let agent = rig.start();
    let sent: Vec<Vec<u8>> = (0..8).map(|n| vec![0x42, 1, b'a' + n, 0xF8, 0x01, n]).collect();
    let mut clients: Vec<_> = sent.iter().map(|_| rig.connect()).collect();
    for position in 0..=6 {
        for (client, entry) in clients.iter_mut().zip(&sent) {
            client.write_all(&[&[6], &entry[..]].concat()[position..=position]).unwrap();
        }
    }
    // What was written before the signal is not lost, although the clients are still connected.
    agent.terminate().success();
    let mut received = rig.bytes();
    received.sort();
    assert_eq!(received, sent);
    assert!(!rig.socket().exists());
}

#[test]
fn bad_clients_are_cut_off_and_reported_while_a_good_one_goes_on() {
    let mut rig = Rig::new();
    let agent = rig.start();
    let mut good = rig.connect();
    let inputs: [&[u8]; 3] = [&[3, 0xFF, 0xFF, 0xFF], &[0xFF, 0xFF, 0xFF, 0x7F], &[9, 0x42]];
    let bad = inputs.map(|input| {
        let mut client = rig.connect();
        client.write_all(input).unwrap();
        client
    });
    rig.connect().write_all(&[entry("whole"), vec![9, 0x42]].concat()).unwrap();
    good.write_all(&entry("during")).unwrap();
    for mut client in bad {
        client.set_read_timeout(Some(DEADLINE)).unwrap();
        assert_eq!(client.read(&mut [0]).unwrap(), 0, "the agent hangs up");
    }
    // It has now been idle for as long as the stalled one, which between entries is no fault.
    good.write_all(&entry("after")).unwrap();
    agent.terminate().success();

    let mut modules = rig.modules();
    modules.sort();
    assert_eq!(modules, ["after", "during", "whole"]);
    let rejections = rig.rejections();
    assert_eq!(rejections.len(), 4, "{rejections:?}");
    for cause in ["is not a length-delimited", "limit of 16 MiB", "stalled", "truncated"] {
        assert!(rejections.iter().any(|detail| detail.contains(cause)), "{rejections:?}");
    }
}

#[test]
fn a_crowd_of_idle_clients_keeps_nobody_out() {
    let mut rig = Rig::new();
    let _agent = rig.start();
    let _idle: Vec<_> = (0..100).map(|_| rig.connect()).collect();
    rig.connect().write_all(&entry("late")).unwrap();
    wait_until("the late client's entry", || rig.modules() == ["late"]);
}

#[test]
fn unfinished_large_entries_share_a_limit_that_spares_small_ones() {
    let mut rig = Rig::new();
    let agent = rig.start();
    let most_of_an_entry = [&[0x80, 0x80, 0x80, 8][..], &vec![0; 15 << 20]].concat();
    let mut hoarders: Vec<_> = (0..5).map(|_| rig.connect()).collect();
    let refused =
        hoarders.iter_mut().filter_map(|client| client.write_all(&most_of_an_entry).err());
    assert_eq!(refused.count(), 1);
    agent.wait_for_stderr("too many large entries");
    rig.connect().write_all(&entry("small")).unwrap();
    wait_until("the small entry", || rig.modules() == ["small"]);
}

#[test]
fn only_a_stale_socket_is_replaced() {
    let mut rig = Rig::new();
    fs::write(rig.socket(), "notes").unwrap();
    rig.command().run().failure(1, "not a socket");
    assert_eq!(fs::read(rig.socket()).unwrap(), b"notes");
    fs::remove_file(rig.socket()).unwrap();

    let first = rig.start();
    rig.command().run().failure(1, "another process");
    drop(first);
    assert!(rig.socket().exists(), "a killed agent leaves its socket");
    let _second = rig.start();
    assert_eq!(rig.socket().metadata().unwrap().permissions().mode() & 0o777, 0o660);
}
