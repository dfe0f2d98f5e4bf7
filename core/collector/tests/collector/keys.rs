//! Who is let in when keys are set.

use emberwire_collector::store::Reader;
use emberwire_core::{Clock, FleetKey};
use emberwire_host::Keys;

use crate::rig::{Node, Rig, START, options, up_to};

fn fleet(byte: u8) -> Keys {
    FleetKey::from_bytes([byte; 32]).into()
}

/// A key file with these lines, in which `KEY1` and `KEY2` stand for those of [`fleet`].
fn key_file(lines: &str) -> Keys {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = lines.replace("KEY1", &"01".repeat(32)).replace("KEY2", &"02".repeat(32));
    std::fs::write(&file, text).unwrap();
    Keys::load(file.path()).unwrap()
}

#[test]
fn unsealed_and_altered_frames_are_counted_and_dropped() {
    let keys = fleet(1);
    let (mut rig, mut node) = (Rig::new(options(Some(&keys))), Node::new("box", Some(&keys)));
    rig.deliver(&node.samples(3));
    let before = rig.disk.size();

    let unsealed = Node::new("box", None).samples(3);
    assert!(rig.deliver(&unsealed).is_empty());
    assert_eq!(rig.collector.counts().received.unsealed, unsealed.len() as u64);
    assert!(rig.notices().contains("frames that are not sealed are dropped"));

    let genuine = node.samples(1).remove(0);
    let alter = |bit: usize| {
        let mut frame = genuine.clone();
        frame.bytes[bit / 8] ^= 1 << (bit % 8);
        frame
    };
    let altered: Vec<_> = (0..genuine.bytes.len() * 8).map(alter).collect();
    assert!(rig.deliver(&altered).is_empty() && rig.wait(300_000).is_empty());
    let counted = rig.collector.counts().received;
    assert_eq!(counted.damaged + counted.unsealed, (unsealed.len() + altered.len()) as u64);
    assert_eq!(rig.disk.size(), before);

    rig.deliver(&[genuine]);
    assert_eq!(rig.disk.samples(Some(&keys)), up_to(4));
}

#[test]
fn the_key_of_one_box_cannot_speak_for_another_and_the_message_says_why() {
    let secret = fleet(1).for_sending("stolen").unwrap();
    let hex: String = secret.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let relabelled = key_file(&format!("node {hex} other"));
    let mut rig = Rig::new(options(Some(&fleet(1))));
    assert!(rig.deliver(&Node::new("other", Some(&relabelled)).samples(3)).is_empty());
    assert!(rig.notices().starts_with("wrong key: frames of node \"other\""));
    assert_eq!(rig.collector.counts().stored, 0);
}

#[test]
fn replays_are_dropped_also_after_a_restart_and_when_their_segments_are_gone() {
    let keys = fleet(1);
    for boot in [Some(0), None] {
        let mut options = options(Some(&keys));
        (options.segment_bytes, options.max_bytes) = (4096, 16_384);
        let mut rig = Rig::new(options);
        let mut node = Node::booted("box", Some(&keys), boot).with_clock(START, Clock::Synced);
        // Far more keyframes than a collector keeps.
        let frames = node.samples(1000);
        frames.chunks(50).for_each(|chunk| _ = rig.deliver(chunk));
        assert!(!rig.disk.samples(Some(&keys)).contains(&0));

        let fresh = node.samples(1);
        for mut rig in [rig.after_power_cut(), rig] {
            let stored = rig.collector.counts().stored;
            rig.deliver(&frames);
            rig.wait(300_000);
            let counts = rig.collector.counts();
            assert_eq!(counts.stored, stored);
            // Without its keyframe, a sample frame cannot even be checked.
            assert_eq!(counts.repeated + counts.received.damaged, frames.len() as u64);

            rig.deliver(&fresh);
            assert_eq!(rig.disk.samples(Some(&keys)).last(), Some(&1000));
        }
    }
}

#[test]
fn a_denied_node_is_shut_out_at_once_and_what_it_sent_before_stays_readable() {
    let (keys, denying) = (fleet(1), key_file("fleet KEY1\ndeny stolen"));
    let mut rig = Rig::new(options(Some(&keys)));
    let (mut stolen, mut honest) = (Node::new("stolen", Some(&keys)), Node::new("ok", Some(&keys)));
    honest.next = 1000;
    rig.deliver(&[stolen.samples(2), honest.samples(1)].concat());

    rig.collector.set_keys(denying.clone(), rig.now);
    assert!(rig.deliver(&stolen.samples(100)).is_empty());
    assert!(rig.notices().contains("node \"stolen\" is on the deny-list"));
    assert!(rig.collector.counts().denied > 0);
    assert_eq!(rig.deliver(&honest.samples(1)).len(), 1);

    let mut rig = Rig::on(rig.disk.after_power_cut(), options(Some(&denying)), START);
    assert!(rig.deliver(&stolen.samples(100)).is_empty());
    assert_eq!(rig.disk.samples(Some(&denying)), [0, 1, 1000, 1001]);
}

#[test]
fn a_rotation_loses_neither_a_spool_nor_the_store() {
    let (old, new, both) = (fleet(1), fleet(2), key_file("fleet KEY2\nfleet KEY1"));
    let (mut rig, mut before) = (Rig::new(options(Some(&old))), Node::new("box", Some(&old)));
    rig.deliver(&before.samples(5));
    let spooled = before.samples(5);

    rig.collector.set_keys(both.clone(), rig.now);
    let mut after = Node::booted("box", Some(&new), Some(1));
    after.next = 10;
    let acks = rig.deliver(&[&spooled[..], &after.samples(5)].concat());
    assert!(spooled.iter().all(|frame| after.is_acknowledged(frame, &acks)));

    rig.collector.set_keys(new.clone(), rig.now);
    assert!(rig.deliver(&before.samples(100)).is_empty());
    assert_eq!(rig.deliver(&after.samples(5)).len(), 1);
    assert_eq!(rig.disk.samples(Some(&both)), up_to(20));
    let (_, stats) = rig.disk.read_store(Some(&new));
    assert!(stats.wrong_key > 0 && stats.records == 10, "{stats:?}");
}

#[test]
fn a_store_that_no_key_opens_is_an_error_that_says_so() {
    let mut rig = Rig::new(options(Some(&fleet(1))));
    rig.deliver(&Node::new("box", Some(&fleet(1))).samples(5));
    for (keys, cause) in [(None, "there is no key for it"), (Some(fleet(2)), "wrong key")] {
        let error = Reader::open(rig.disk.clone(), keys).unwrap().next().unwrap().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn what_was_stored_before_the_fleet_had_keys_stays_readable() {
    let mut rig = Rig::new(options(None));
    rig.deliver(&Node::new("box", None).samples(2));
    let mut rig = Rig::on(rig.disk, options(Some(&fleet(1))), START);
    rig.deliver(&Node::booted("box", Some(&fleet(1)), Some(1)).samples(3));
    assert_eq!(rig.disk.samples(Some(&fleet(1))), [0, 1, 0, 1, 2]);
}
