//! What an acknowledgement promises, and where it goes.

use emberwire_core::Role;
use emberwire_host::Keys;

use crate::rig::{HOME, Node, Rig, options, up_to};

const ELSEWHERE: u8 = 2;

fn addresses(acks: Vec<(u8, Vec<u8>)>) -> Vec<u8> {
    acks.into_iter().map(|(address, _)| address).collect()
}

#[test]
fn a_frame_is_acknowledged_only_once_it_would_survive_a_power_cut() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
    let frames = node.samples(20);
    rig.take(HOME, &frames);
    assert!(rig.wait(999).is_empty() && rig.disk.after_power_cut().samples(None).is_empty());

    let acks = rig.wait(1);
    assert_eq!(acks.len(), 1);
    assert!(frames.iter().all(|frame| node.is_acknowledged(frame, &acks)));
    assert_eq!(rig.disk.after_power_cut().samples(None), up_to(20));
    assert!(rig.wait(1000).is_empty());
}

#[test]
fn a_backlog_is_answered_early() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
    rig.take(HOME, &node.samples(100));
    assert_eq!(addresses(rig.wait(10)), [HOME]);
    assert_eq!(rig.disk.after_power_cut().samples(None), up_to(100));
}

#[test]
fn a_failing_disk_withholds_acknowledgements_and_recovers() {
    for (room, sync_fails) in [(Some(0), false), (Some(150), false), (None, true)] {
        let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
        rig.deliver(&node.samples(10));
        rig.disk.files().room = room;
        rig.disk.files().sync_fails = sync_fails;
        let frames = node.samples(90);
        for _ in 0..100 {
            assert!(rig.deliver(&frames).is_empty());
        }
        assert_eq!(rig.notices().matches("acknowledgements are withheld").count(), 1);
        assert!(rig.collector.counts().failing && rig.disk.segments().len() <= 2);

        rig.disk.files().room = None;
        rig.disk.files().sync_fails = false;
        let acks = rig.deliver(&frames);
        assert!(frames.iter().all(|frame| node.is_acknowledged(frame, &acks)));
        assert_eq!(rig.notices(), "the store can be written again\n");
        let mut stored = rig.disk.after_power_cut().samples(None);
        stored.sort_unstable();
        assert_eq!(stored, up_to(100));
    }
}

#[test]
fn what_a_killed_collector_left_unsynced_is_synced_before_it_is_acknowledged() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
    let frames = node.samples(10);
    rig.deliver(&frames);
    let segment = rig.disk.segments().remove(0);
    rig.disk.files().all.get_mut(&segment).unwrap().1 = 0;

    let mut rig = Rig::on(rig.disk, options(None), rig.now.wall.0);
    let acks = rig.deliver(&frames);
    assert!(frames.iter().all(|frame| node.is_acknowledged(frame, &acks)));
    assert_eq!(rig.disk.after_power_cut().samples(None), up_to(10));
}

#[test]
fn the_reply_follows_a_new_frame_and_never_a_repeated_one() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
    let old = node.samples(10);
    rig.deliver(&old);
    for silence in [1000, 3_600_000] {
        rig.wait(silence);
        rig.take(ELSEWHERE, &old);
        assert_eq!(addresses(rig.wait(1000)), [HOME]);
    }
    rig.take(ELSEWHERE, &node.samples(1));
    assert_eq!(addresses(rig.wait(1000)), [ELSEWHERE]);
}

#[test]
fn the_reply_follows_a_sender_whose_ledger_is_full() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
    let is_kept = |frame: &crate::rig::Sent| {
        frame.number.is_multiple_of(2) || !matches!(frame.role, Role::Samples { .. })
    };
    let holed: Vec<_> = node.samples(400).into_iter().filter(is_kept).collect();
    let acks = rig.deliver(&holed);
    assert!(rig.collector.counts().untracked > 0);
    assert!(!node.is_acknowledged(holed.last().unwrap(), &acks));

    // Frames that found no room are in no ledger, and yet they are repeats.
    rig.take(ELSEWHERE, &holed[..holed.len() - 20]);
    assert_eq!(addresses(rig.wait(1000)), [HOME]);
    rig.take(ELSEWHERE, &node.call(|encoder, now, sink| encoder.sender().floor(now, 0, sink)));
    assert_eq!(addresses(rig.wait(1000)), [ELSEWHERE]);
}

#[test]
fn no_address_is_sent_more_bytes_than_came_from_it() {
    for keys in [None, Some(Keys::generate().unwrap())] {
        let (mut rig, mut node) =
            (Rig::new(options(keys.as_ref())), Node::new("box", keys.as_ref()));
        let (mut balance, mut answered) = ([0_usize; 256], 0);
        // The holes make a whole acknowledgement far longer than a frame.
        for (index, frame) in node.samples(250).into_iter().enumerate() {
            if index % 2 == 1 && matches!(frame.role, Role::Samples { .. }) {
                continue;
            }
            let from = (index / 4) as u8;
            balance[usize::from(from)] += frame.bytes.len();
            rig.collector.handle_frame(Some(from), &[0x55; 900], rig.now);
            rig.take(from, &[frame]);
            for (to, ack) in rig.wait(1000) {
                let left = &mut balance[usize::from(to)];
                *left = left.checked_sub(ack.len()).expect("more went out than came in");
                answered += 1;
            }
        }
        assert!(answered > 50, "{answered}");
    }
}

#[test]
fn one_way_links_and_senders_without_a_spool_get_no_answer() {
    let mut rig = Rig::new(options(None));
    for frame in Node::new("radio", None).samples(5) {
        rig.collector.handle_frame(None, &frame.bytes, rig.now);
    }
    assert!(rig.deliver(&Node::booted("no spool", None, None).samples(5)).is_empty());
    assert_eq!(rig.disk.samples(None), [up_to(5), up_to(5)].concat());
}

#[test]
fn a_node_that_was_silent_for_days_gets_its_backlog_in_behind_repeated_context() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
    let frames = node.samples(20);
    rig.deliver(&frames[..10]);
    rig.wait(3 * 86_400_000);
    assert_eq!(rig.collector.counts().nodes, 0);

    let acks = rig.deliver(&[&frames[..2], &frames[10..]].concat());
    assert!(frames.iter().all(|frame| node.is_acknowledged(frame, &acks)));
    assert_eq!(rig.disk.samples(None), up_to(20));
}
