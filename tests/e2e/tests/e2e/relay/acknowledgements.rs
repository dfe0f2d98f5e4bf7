//! A microcontroller that keeps its frames until the relay acknowledges them.

use std::fs;

use emberwire_core::Role;
use emberwire_core::record::EventKind;
use emberwire_e2e::{Process, Signal, wait_for_udp_listener, wait_until};
use emberwire_host::checksum;

use super::mcu::{Firmware, Mcu, Wire};
use super::{Rig, kill};

const UNSEALED: Firmware = Firmware { key: None, is_spooled: true };

/// Kills the relay at many moments while records of every kind flow, and resets their sender too.
fn survive_kills(rig: &Rig, mut mcu: Mcu, start: impl Fn(&mut Mcu) -> Process) {
    for round in 0..12 {
        let (agent, acks) = (start(&mut mcu), mcu.acks);
        mcu.announce_floor();
        mcu.run_until("an acknowledgement", |mcu| mcu.acks > acks);
        for step in 0..20 + round * 7 % 23 {
            match step % 7 {
                2 => mcu.event(),
                5 => mcu.compile(),
                _ => mcu.sample(),
            }
            mcu.step();
        }
        kill(agent);
        mcu.sample();
        if round % 5 == 3 {
            mcu.reset();
        }
    }
    let agent = start(&mut mcu);
    mcu.drain();
    mcu.announce_floor();
    mcu.close();
    mcu.drain();
    rig.assert_stores(agent, &mcu.records);
    // Only the two boots that ended in a reset may have lost anything.
    assert_eq!(rig.losses(), ["CAUSE_UNCLOSED 0"; 2]);
}

#[test]
fn each_record_is_stored_once_through_kills_of_a_relay_on_udp() {
    let rig = Rig::new();
    survive_kills(&rig, rig.mcu(rig.sealed(true), 0), |_| rig.udp_relay("--spool spool"));
}

#[test]
fn each_record_is_stored_once_through_kills_of_a_relay_on_a_serial_line() {
    let rig = Rig::new();
    survive_kills(&rig, rig.mcu(UNSEALED, 0), |mcu| {
        // A program that is killed leaves a pty locked for as long as the test holds it open.
        mcu.wire = rig.plug_in();
        rig.serial_relay("--spool spool")
    });
}

#[test]
fn what_was_acknowledged_reaches_the_collector_without_its_sender() {
    let mut rig = Rig::new();
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let uplink =
        std::mem::replace(&mut rig.uplink, format!("udp://{}", silent.local_addr().unwrap()));
    let (agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(rig.sealed(true), 0));
    (0..30).for_each(|_| mcu.sample());
    mcu.compile();
    mcu.drain();
    kill(agent);
    rig.uplink = uplink;
    rig.assert_stores(rig.agent("--spool spool"), &mcu.records);
}

#[test]
fn a_compile_segment_goes_on_after_the_relay_was_stopped_in_the_middle_of_an_entry() {
    for signal in [Signal::TERM, Signal::KILL] {
        let rig = Rig::new();
        let (mut agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(rig.sealed(true), 0));
        mcu.compile();
        mcu.loses = |number, _| number % 3 == 0;
        mcu.compile();
        mcu.event();
        mcu.run_until("the rest", |mcu| mcu.unacknowledged.iter().all(|number| number % 3 == 0));
        agent.signal(signal);
        agent.wait();

        let agent = rig.udp_relay("--spool spool");
        mcu.loses = |_, _| false;
        mcu.compile();
        mcu.drain();
        rig.assert_stores(agent, &mcu.records);
        assert_eq!(rig.losses(), [""; 0]);
    }
}

#[test]
fn nothing_is_acknowledged_while_the_spool_cannot_be_written() {
    let rig = Rig::new();
    let (agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(rig.sealed(true), 0));
    mcu.sample();
    mcu.drain();
    let index = rig.break_spool();
    mcu.sample();
    let (waiting, made) = (mcu.unacknowledged.clone(), mcu.made.len());
    // The sender probes only after seconds without an acknowledgement.
    mcu.run_until("a probe", |mcu| mcu.made.len() > made || mcu.unacknowledged.is_empty());
    agent.wait_for_stderr("cannot write to the spool");
    assert!(mcu.unacknowledged.starts_with(&waiting));

    fs::remove_dir(&index).unwrap();
    mcu.drain();
    rig.assert_stores(agent, &mcu.records);
}

#[test]
fn samples_are_acknowledged_only_with_their_keyframe() {
    let rig = Rig::new();
    let (agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(rig.sealed(true), 0));
    mcu.loses = |_, role| matches!(role, Role::Keyframe { .. });
    (0..3).for_each(|_| mcu.sample());
    mcu.event();
    let event = *mcu.unacknowledged.last().unwrap();
    mcu.run_until("the event", |mcu| !mcu.unacknowledged.contains(&event));
    let is_samples = |number: &&u64| matches!(mcu.made[number].0, Role::Samples { .. });
    assert_eq!(mcu.unacknowledged.iter().filter(is_samples).count(), 3);

    mcu.loses = |_, _| false;
    mcu.drain();
    rig.assert_stores(agent, &mcu.records);
}

#[test]
fn a_frame_of_an_unknown_kind_is_never_acknowledged() {
    let rig = Rig::new();
    let (agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(UNSEALED, 0));
    mcu.loses = |_, role| matches!(role, Role::Record { last: true, .. });
    mcu.event();
    let (&number, (_, frame)) = mcu.made.last_key_value().unwrap();
    let crc = |covered: &[u8]| {
        let mut checked = covered.to_vec();
        checksum::append(&mut checked);
        u32::from_le_bytes(*checked.last_chunk().unwrap())
    };
    // The kind follows the header of 8 bytes. The session's mask on the CRC stays as it is.
    let (covered, check) = frame.split_last_chunk().unwrap();
    let mut unknown = covered.to_vec();
    unknown[8] = 0x0E;
    unknown.extend((crc(&unknown) ^ crc(covered) ^ u32::from_le_bytes(*check)).to_le_bytes());
    for _ in 0..2 {
        mcu.wire.send(&unknown);
        mcu.sample();
        mcu.run_until("the sample", |mcu| mcu.unacknowledged.iter().all(|&it| it == number));
        assert_eq!(mcu.unacknowledged, [number]);
    }
    let stderr = rig.assert_stores(agent, &mcu.records[1..]);
    assert_eq!(stderr.matches("cannot decode").count(), 1, "{stderr}");
}

#[test]
fn records_that_their_sender_gives_up_are_counted_across_a_restart() {
    let rig = Rig::new();
    let (agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(rig.sealed(true), 0));
    (0..5).for_each(|_| mcu.sample());
    mcu.drain();
    kill(agent);
    (0..3).for_each(|_| mcu.sample());
    mcu.unacknowledged.retain(|number| !matches!(mcu.made[number].0, Role::Samples { .. }));
    mcu.records.truncate(5);

    let agent = rig.udp_relay("--spool spool");
    mcu.close();
    mcu.drain();
    mcu.announce_floor();
    mcu.drain();
    wait_until("the loss", || !rig.losses().is_empty());
    rig.assert_stores(agent, &mcu.records);
    assert_eq!(rig.losses(), ["CAUSE_LINK 3"]);
}

#[test]
fn an_acknowledgement_leaves_from_the_address_that_the_frame_reached() {
    let rig = Rig::new();
    let port = rig.address.port();
    let agent = rig.agent(&format!("--spool spool --relay udp://0.0.0.0:{port}"));
    wait_for_udp_listener(rig.address);
    let mut mcu = Mcu::new(rig.sealed(true), 0, Wire::udp(([127, 0, 0, 2], port).into()));
    mcu.sample();
    mcu.drain();
    rig.assert_stores(agent, &mcu.records);
}

#[test]
fn without_a_spool_or_a_way_back_records_pass_and_nothing_is_acknowledged() {
    for (args, cause) in [("", "acknowledges nothing"), ("?ack=0 --spool spool", "needs ack=1")] {
        let rig = Rig::new();
        let agent = rig.agent(&format!("--relay udp://{}{args}", rig.address));
        wait_for_udp_listener(rig.address);
        let mut mcu = rig.mcu(rig.sealed(true), 0);
        (0..10).for_each(|_| mcu.sample());
        let made = mcu.made.len();
        mcu.run_until("a probe", |mcu| mcu.made.len() > made || mcu.acks > 0);
        mcu.sample();
        let stderr = rig.assert_stores(agent, &mcu.records);
        mcu.step();
        assert_eq!((mcu.acks, stderr.matches(cause).count()), (0, 1), "{stderr}");
    }
}

#[test]
fn neither_an_acknowledgement_nor_an_alert_waits_for_a_batch() {
    for is_spooled in [true, false] {
        let rig = Rig::new();
        let agent = rig.udp_relay("--spool spool --max-delay 1h");
        let mut mcu = rig.mcu(rig.sealed(is_spooled), 0);
        mcu.sample();
        if is_spooled {
            mcu.drain();
        }
        mcu.event_of(EventKind::ALERT_RAISED);
        rig.assert_stores(agent, &mcu.records);
    }
}
