//! What strangers and crowds can take from a collector.

use emberwire_host::Keys;

use crate::rig::{Node, Rig, noise, options, up_to};

#[test]
fn garbage_is_held_only_up_to_its_caps_and_pushes_no_node_out() {
    let keys = Keys::generate().unwrap();
    // Many unknown senders, then many bytes, then many bytes under the node's own tag.
    for (count, len, own_tag, most) in [
        (40_000, 30, false, 16_384),
        (9000, 1400, false, (4 << 20) / 1400),
        (5000, 1400, true, (4 << 20) / 1400),
    ] {
        let (mut rig, mut node) = (Rig::new(options(Some(&keys))), Node::new("box", Some(&keys)));
        let first = node.samples(1);
        rig.deliver(&first);
        let mut garbage = noise(0, len);
        garbage[..9].copy_from_slice(&first.last().unwrap().bytes[..9]);
        for index in 0..count {
            if !own_tag {
                garbage[4..8].copy_from_slice(&u32::to_le_bytes(index));
            }
            rig.collector.handle_frame(Some(9), &garbage, rig.now);
        }
        assert!(rig.wait(1000).is_empty());
        let held = u64::from(count) - rig.collector.counts().received.damaged;
        assert!((1..=most).contains(&held), "{held} frames of {len} bytes are held");

        assert_eq!(rig.deliver(&node.samples(1)).len(), 1);
        assert_eq!(rig.disk.samples(Some(&keys)), up_to(2));
    }
}

#[test]
fn a_node_that_starts_session_after_session_crowds_out_only_itself() {
    let (mut rig, mut quiet) = (Rig::new(options(None)), Node::new("quiet", None));
    rig.deliver(&quiet.samples(1));
    for boot in 0..100 {
        let mut restless = Node::booted("restless", None, Some(boot));
        restless.next = 2 + i64::from(boot);
        assert_eq!(rig.deliver(&restless.samples(1)).len(), 1);
    }
    assert_eq!(rig.deliver(&quiet.samples(1)).len(), 1);
    let mut stored = rig.disk.samples(None);
    stored.sort_unstable();
    assert_eq!(stored, up_to(102));
}

#[test]
fn a_full_table_turns_newcomers_away_until_sessions_fall_silent() {
    let (mut rig, mut first) = (Rig::new(options(None)), Node::new("first", None));
    rig.deliver(&first.samples(1));
    for index in 1..65_536 {
        let mut node = Node::booted(&index.to_string(), None, None);
        rig.take(9, &node.call(|encoder, now, sink| encoder.sender().announce(now, sink)));
    }
    let late = Node::new("late", None).samples(1);
    assert!(rig.deliver(&late).is_empty());
    assert!(rig.notices().contains("the table of sessions is full"));
    assert_eq!(rig.deliver(&first.samples(1)).len(), 1);

    rig.wait(300_000);
    rig.wait(1000);
    rig.wait(1000);
    assert_eq!(rig.deliver(&late).len(), 1);
}

#[test]
fn notices_about_senders_leave_room_for_those_about_the_disk() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let denials: String = (0..300).map(|index| format!("deny {index}\n")).collect();
    std::fs::write(&file, format!("fleet {}\n{denials}", "01".repeat(32))).unwrap();
    let keys = Keys::load(file.path()).unwrap();
    let mut rig = Rig::new(options(Some(&keys)));
    (0..300).for_each(|index| rig.take(9, &Node::new(&index.to_string(), Some(&keys)).samples(1)));
    assert!(rig.notices().lines().count() < 300);

    rig.disk.files().room = Some(0);
    rig.deliver(&Node::new("box", Some(&keys)).samples(1));
    assert!(rig.notices().contains("cannot write to the store"));
}
