//! Spools whose numbers were used before: cloned, restored, or known only to a merged ledger.

use emberwire_core::Role;
use emberwire_host::checksum;
use emberwire_host::note::Note;

use crate::rig::{HOME, Memory, Node, Rig, START, Sent, options, up_to};

const TWIN: u8 = 2;

/// A session of the one spool that all boxes here were cloned from.
fn clone(boot: u32, id: u64, first_sample: i64) -> Node {
    Node::session("box", None, Some(boot), id).counting_from(first_sample)
}

fn first_number(boot: u32) -> u64 {
    u64::from(boot) << 32
}

fn sent_to(address: u8, acks: &[(u8, Vec<u8>)]) -> Vec<(u8, Vec<u8>)> {
    acks.iter().filter(|(to, _)| *to == address).cloned().collect()
}

fn is_samples(frame: &Sent) -> bool {
    matches!(frame.role, Role::Samples { .. })
}

/// Closes the collector, and returns its disk.
fn closed(mut rig: Rig) -> Memory {
    assert!(rig.collector.close(rig.now));
    rig.disk.after_power_cut()
}

/// Takes the session ledgers out of the state file, as a collector of the first release does.
fn roll_back(disk: &Memory) {
    disk.edit("state", |bytes| {
        bytes.truncate(bytes.len() - 4);
        let is_ledgers = |coded: &[u8]| {
            let mut frame = coded.to_vec();
            let len = cobs::decode_in_place(&mut frame).unwrap_or(0);
            matches!(Note::parse(&frame[..len]), Some(Note::SessionLedgers(_)))
        };
        let end = |start: usize| start + bytes[start..].iter().position(|&byte| byte == 0).unwrap();
        let start = (0..bytes.len()).find(|&start| is_ledgers(&bytes[start..end(start)])).unwrap();
        let end = end(start);
        bytes.drain(start..=end);
        checksum::append(bytes);
    });
}

#[test]
fn clones_are_all_stored_and_each_hears_only_of_its_own_frames() {
    for twin_boot in [4, 5, 6] {
        let mut rig = Rig::new(options(None));
        let (mut home, mut twin) = (clone(5, 1, 0), clone(twin_boot, 2, 20));
        rig.deliver(&[home.floor(first_number(5)), home.samples(20)].concat());

        let mut frames = twin.samples(20);
        let lost = frames.remove(frames.iter().position(is_samples).unwrap());
        rig.take(TWIN, &frames);
        let acks = rig.wait(1000);
        assert_eq!(sent_to(TWIN, &acks), acks);
        assert!(frames.iter().all(|frame| twin.is_acknowledged(frame, &acks)));
        assert!(!twin.is_acknowledged(&lost, &acks));

        // A floor far above the hole, from the other box, does not close it.
        rig.deliver(&home.floor(first_number(5) + 21));
        let mut rig = rig.after_power_cut();
        rig.take(TWIN, &[frames[0].clone(), lost.clone()]);
        assert!(twin.is_acknowledged(&lost, &rig.wait(1000)));
        assert_eq!(rig.disk.sorted_samples(), up_to(40), "boot {twin_boot}");
    }
}

#[test]
fn the_backlog_in_an_image_is_stored_once_and_released_on_each_box() {
    let mut rig = Rig::new(options(None));
    let backlog = clone(1, 1, 0).samples(10);
    for (address, mut node) in [(HOME, clone(2, 2, 10)), (TWIN, clone(2, 3, 11))] {
        rig.take(address, &node.samples(1));
        assert!(!node.is_acknowledged(&backlog[0], &rig.wait(1000)));
        rig.take(address, &backlog);
        let acks = sent_to(address, &rig.wait(1000));
        assert!(backlog.iter().all(|frame| node.is_acknowledged(frame, &acks)));
    }
    assert_eq!(rig.disk.sorted_samples(), up_to(12));
}

#[test]
fn a_restored_spool_behind_the_same_address_is_answered_once_it_sends_a_floor() {
    let mut rig = Rig::new(options(None));
    for boot in 1..4 {
        let mut node = clone(boot, boot.into(), i64::from(boot - 1) * 10);
        rig.deliver(&[node.floor(first_number(boot)), node.samples(10)].concat());
    }
    let mut restored = clone(2, 100, 30);
    let frames = restored.samples(10);
    let acks = rig.deliver(&frames);
    assert!(!restored.is_acknowledged(&frames[0], &acks));
    let acks = rig.deliver(&restored.floor(first_number(2)));
    assert!(frames.iter().all(|frame| restored.is_acknowledged(frame, &acks)));
    assert_eq!(rig.disk.sorted_samples(), up_to(40));
}

#[test]
fn a_restored_spools_backlog_is_not_released_by_the_session_whose_boot_it_reused() {
    let mut rig = Rig::new(options(None));
    rig.deliver(&clone(2, 2, 0).samples(10));
    let (backlog, mut running) = (clone(2, 100, 10).samples(10), clone(3, 101, 20));
    let live = running.samples(1);
    let acks = rig.deliver(&live);
    assert!(running.is_acknowledged(&live[0], &acks));
    assert!(!backlog.iter().any(|frame| running.is_acknowledged(frame, &acks)));

    let acks = rig.deliver(&backlog);
    assert!(backlog.iter().all(|frame| running.is_acknowledged(frame, &acks)));
    assert_eq!(rig.disk.sorted_samples(), up_to(21));
}

#[test]
fn a_boot_that_two_sessions_on_a_route_share_is_left_out() {
    let (mut rig, mut running) = (Rig::new(options(None)), clone(3, 3, 0));
    let (one, other) = (clone(2, 1, 1).samples(5), clone(2, 2, 6).samples(9));
    let live = running.samples(1);
    let acks = rig.deliver(&[&live[..], &one, &other].concat());
    assert!(running.is_acknowledged(&live[0], &acks));
    assert!(!other.iter().any(|frame| running.is_acknowledged(frame, &acks)));
}

#[test]
fn clones_with_one_boot_behind_one_address_are_each_answered() {
    let mut rig = Rig::new(options(None));
    let (mut one, mut other) = (clone(2, 1, 0), clone(2, 2, 9));
    let (long, short) = (one.samples(9), other.samples(3));
    let acks = rig.deliver(&[&long[..], &short].concat());
    assert!(long.iter().all(|frame| one.is_acknowledged(frame, &acks)));
    assert!(short.iter().all(|frame| other.is_acknowledged(frame, &acks)));
    assert!(!other.is_acknowledged(long.last().unwrap(), &acks));
}

#[test]
fn a_box_with_two_links_is_answered_on_each() {
    let (mut rig, mut node) = (Rig::new(options(None)), clone(1, 1, 0));
    rig.deliver(&node.samples(1));
    rig.take(TWIN, &node.floor(0));
    rig.wait(1000);
    let frames = node.samples(3);
    rig.take(HOME, &frames);
    rig.take(TWIN, &frames);
    let acks = rig.wait(1000);
    for address in [HOME, TWIN] {
        assert!(node.is_acknowledged(&frames[2], &sent_to(address, &acks)), "{address}");
    }
}

#[test]
fn a_catalog_that_is_sent_again_asks_what_is_stored_of_its_session() {
    // The second case has outlived the session's context.
    for silence in [1000, 3 * 86_400_000] {
        let mut rig = Rig::new(options(None));
        let earlier = clone(1, 1, 0).samples(10);
        rig.deliver(&earlier[..8]);
        rig.wait(silence);

        let mut running = clone(2, 2, 10);
        rig.take(TWIN, &[&running.floor(first_number(1))[..], &earlier[..1]].concat());
        let acks = rig.wait(1000);
        let covered: Vec<_> = earlier.iter().map(|it| running.is_acknowledged(it, &acks)).collect();
        assert_eq!(covered, (0..earlier.len()).map(|at| at < 8).collect::<Vec<_>>());
    }
}

#[test]
fn a_full_ledger_of_an_earlier_session_gives_up_only_holes_below_the_floor() {
    let mut rig = Rig::new(options(None));
    let frames = clone(1, 1, 0).samples(400);
    let (holes, kept): (Vec<_>, Vec<_>) =
        frames.into_iter().partition(|frame| frame.number % 2 == 1 && is_samples(frame));
    let mut running = clone(2, 2, 400);
    rig.deliver(&[running.floor(0), kept.clone()].concat());
    assert!(rig.collector.counts().untracked > 0);
    let stored = rig.disk.samples(None).len();

    // The sender has dropped all below the 100th hole, which makes room for the rest.
    let floor = holes[100].number;
    let rest: Vec<_> =
        kept.iter().filter(|it| it.number > floor || !is_samples(it)).cloned().collect();
    let acks = rig.deliver(&[running.floor(floor), rest].concat());
    assert!(kept.iter().all(|frame| running.is_acknowledged(frame, &acks)));
    assert!(!holes[100..].iter().any(|frame| running.is_acknowledged(frame, &acks)));
    assert!(rig.disk.samples(None).len() > stored);
    assert_eq!(rig.disk.samples(None).len(), kept.iter().filter(|it| is_samples(it)).count());
}

#[test]
fn hundreds_of_boxes_from_one_image_keep_their_sessions() {
    let mut rig = Rig::new(options(None));
    let mut boxes: Vec<_> =
        (0..250).map(|id| clone(2 + id as u32 % 3, id, id as i64 * 4)).collect();
    for _ in 0..4 {
        let frames: Vec<_> = boxes.iter_mut().map(|node| node.samples(1)).collect();
        (0..).zip(&frames).for_each(|(address, frames)| rig.take(address, frames));
        let acks = rig.wait(1000);
        assert_eq!(acks.len(), boxes.len());
        for (address, (node, frames)) in (0..).zip(boxes.iter_mut().zip(&frames)) {
            assert!(node.is_acknowledged(frames.last().unwrap(), &sent_to(address, &acks)));
        }
    }
    assert_eq!(rig.disk.sorted_samples(), up_to(1000));
}

#[test]
fn a_failed_write_is_undone_in_the_ledger_of_each_clone() {
    let mut rig = Rig::new(options(None));
    let (mut home, mut twin) = (clone(2, 1, 0), clone(2, 2, 10));
    let (frames, twins) = (home.samples(10), twin.samples(10));
    rig.disk.files().room = Some(0);
    rig.take(TWIN, &twins);
    assert!(rig.deliver(&frames).is_empty());

    rig.disk.files().room = None;
    rig.take(TWIN, &twins[..1]);
    assert!(!twin.is_acknowledged(&twins[1], &rig.wait(1000)));
    rig.take(TWIN, &twins);
    rig.deliver(&frames);
    assert_eq!(rig.disk.sorted_samples(), up_to(20));
}

#[test]
fn session_ledgers_outlive_their_segments() {
    let mut rig = Rig::new(options(None));
    let (frames, twins) = (clone(2, 1, 0).samples(5), clone(2, 2, 5).samples(10));
    rig.take(TWIN, &twins[..4]);
    rig.deliver(&frames);
    let mut rig = Rig::on(closed(rig), options(None), START);
    rig.take(TWIN, &twins);
    rig.deliver(&frames);
    assert_eq!(rig.collector.counts().stored as usize, twins.len() - 4);
    assert_eq!(rig.disk.sorted_samples(), up_to(15));
}

#[test]
fn after_a_roll_back_a_session_is_seeded_from_the_merged_ledger_and_a_clone_is_not() {
    let mut rig = Rig::new(options(None));
    let (mut home, mut twin) = (clone(2, 1, 0), clone(2, 2, 10));
    let frames = home.samples(10);
    rig.deliver(&frames[..8]);
    let disk = closed(rig);
    roll_back(&disk);

    let mut rig = Rig::on(disk, options(None), START);
    assert_eq!(rig.notices(), "");
    rig.deliver(&frames);
    assert_eq!(rig.collector.counts().stored as usize, frames.len() - 8);
    rig.take(TWIN, &twin.samples(10));
    rig.deliver(&clone(3, 3, 20).samples(10));
    assert_eq!(rig.disk.sorted_samples(), up_to(30));
}

#[test]
fn a_session_whose_ledger_was_forgotten_is_still_recognised() {
    let mut rig = Rig::new(options(None));
    let first = clone(1, 1, 0).samples(5);
    rig.deliver(&first);
    for boot in 2..4200 {
        rig.take(HOME, &clone(boot, boot.into(), 0).floor(first_number(boot)));
        rig.wait(1);
    }
    rig.wait(1000);
    let stored = rig.collector.counts().stored;
    rig.take(TWIN, &first);
    assert!(rig.wait(1000).is_empty());
    assert_eq!(rig.collector.counts().stored, stored);
}
