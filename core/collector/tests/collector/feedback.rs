//! How soon a route is answered, and what an acknowledgement says beside its ranges.

use emberwire_core::delivery::{Extensions, Feedback};
use emberwire_host::Now;

use crate::rig::{HOME, Node, Rig, Sent, options};

fn feedback(node: &mut Node, ack: &[u8]) -> Feedback {
    node.encoder.sender().read_ack(ack).unwrap().feedback().unwrap()
}

/// A collector just after a tick, and a node of boot 1 that it has answered.
fn running() -> (Rig, Node) {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::booted("box", None, Some(1)));
    rig.deliver(&node.samples(20));
    (rig, node)
}

/// Takes the frames, and returns the milliseconds until they are answered.
fn answered_after(rig: &mut Rig, frames: &[Sent]) -> u32 {
    rig.take(HOME, frames);
    let deadline = rig.collector.deadline();
    let waited = (1..=1000).find(|_| !rig.wait(1).is_empty()).unwrap();
    assert_eq!(rig.now.elapsed, deadline);
    waited
}

#[test]
fn live_frames_wait_for_the_tick() {
    let (mut rig, mut node) = running();
    assert_eq!(answered_after(&mut rig, &node.samples(5)), 1000);
}

#[test]
fn a_repeat_a_repair_and_a_backlog_are_answered_within_250_ms() {
    let (mut rig, mut node) = running();
    let frames = node.samples(3);
    rig.deliver(&frames[1..]);
    let backlog = Node::booted("box", None, Some(0)).samples(1);
    for frames in [&frames[1..2], &frames[..1], &backlog] {
        assert!((200..=250).contains(&answered_after(&mut rig, frames)));
    }
}

#[test]
fn many_bytes_or_frames_are_answered_sooner_still() {
    let (mut rig, mut node) = running();
    let mut events = |bytes: usize| {
        let event =
            emberwire_schema::pb::v1::Event { message: "x".repeat(bytes), ..Default::default() };
        node.write(&emberwire_schema::Body::Event { device: String::new(), event })
    };
    assert!((50..=100).contains(&answered_after(&mut rig, &events(1000))));
    assert!(answered_after(&mut rig, &events(16_000)) <= 10);
    assert!(answered_after(&mut rig, &node.samples(64)) <= 10);
}

#[test]
fn an_early_answer_to_one_node_does_not_hurry_the_others() {
    let (mut rig, mut node) = running();
    rig.take(2, &Node::new("quiet", None).samples(1));
    rig.take(HOME, &node.samples(100));
    assert!(matches!(rig.wait(10)[..], [(HOME, _)]));
    assert!(matches!(rig.wait(990)[..], [(2, _)]));
}

#[test]
fn the_delay_runs_from_the_arrival_of_the_last_new_frame_until_the_answer_leaves() {
    let (mut rig, mut node) = running();
    let frames = node.samples(2);
    rig.take(HOME, &frames[..1]);
    rig.wait(300);
    rig.take(HOME, &frames[1..]);
    rig.wait(100);
    rig.take(HOME, &frames[..1]);
    rig.now.elapsed = rig.now.elapsed.after(250);
    rig.collector.handle_timeout(rig.now);

    // The disk took 37 ms, and a frame that came meanwhile is not on it yet.
    let later = node.samples(1);
    rig.take(HOME, &later);
    let leaves = Now { elapsed: rig.now.elapsed.after(37), ..rig.now };
    let ack = rig.collector.poll_ack_at(leaves).unwrap();
    let delay = feedback(&mut node, &ack.1).delay.unwrap();
    assert!(delay.matches(frames.last().unwrap().number));
    assert_eq!(delay.millis(), 100 + 250 + 37);
    assert!(!node.is_acknowledged(&later[0], &[ack]));
}

#[test]
fn every_acknowledgement_carries_the_offer() {
    assert_eq!(options(None).offer, Extensions::SESSION_LEDGERS);
    for offer in [Extensions::NONE, Extensions(0x8001)] {
        let mut options = options(None);
        options.offer = offer;
        let (mut rig, mut node) = (Rig::new(options), Node::new("box", None));
        let acks = rig.deliver(&node.samples(1));
        assert_eq!(feedback(&mut node, &acks[0].1).offer, offer);
    }
}

#[test]
fn all_ranges_of_a_full_ledger_fit_however_far_apart_they_are() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::booted("box", None, Some(1)));
    // Runs of 130 frames and holes of 130 take two bytes each.
    let is_kept = |frame: &Sent| (frame.number as u32 / 130).is_multiple_of(2);
    let floors = (0..32_600).flat_map(|_| node.floor(0));
    let frames: Vec<_> = floors.filter(is_kept).collect();
    let acks = rig.deliver(&frames);
    assert!(acks[0].1.len() > 512 && node.is_acknowledged(frames.last().unwrap(), &acks));
}
