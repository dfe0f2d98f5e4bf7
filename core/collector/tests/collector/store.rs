//! Segments: rotation, retention, damage, times and versions.

use std::collections::BTreeSet;
use std::time::Duration;

use emberwire_collector::Collector;
use emberwire_collector::collector::Options;
use emberwire_collector::store::{Reader, Tail};
use emberwire_core::{Clock, Role};
use emberwire_host::{Directory, Item, Keys, Now, append_frame};
use emberwire_schema::pb::v1;
use emberwire_schema::{Body, Record};

use crate::rig::{Memory, Node, Rig, START, noise, number, options, up_to};

fn small_segments(keys: Option<&Keys>) -> Options {
    let mut options = options(keys);
    options.segment_bytes = 2000;
    options
}

/// A store of one node's samples, in several segments.
fn filled(samples: i64) -> Rig {
    let (mut rig, mut node) = (Rig::new(small_segments(None)), Node::new("box", None));
    (0..samples / 10).for_each(|_| _ = rig.deliver(&node.samples(10)));
    rig.deliver(&node.call(|encoder, now, sink| encoder.close(now, sink)));
    rig
}

fn with_check(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&bytes).to_le_bytes());
    bytes
}

#[test]
fn each_segment_can_be_read_alone_also_across_restarts() {
    for keys in [None, Some(Keys::generate().unwrap())] {
        let keys = keys.as_ref();
        let (mut rig, mut node) = (Rig::new(small_segments(keys)), Node::new("box", keys));
        let mut sent = Vec::new();
        for round in 0..40 {
            // Both take several frames, so that rotations fall inside them.
            let entry = [&[0x9A, 0x06, 0xAC, 0x02][..], &noise(round, 300)].concat();
            let event = v1::Event { message: format!("{round:0600}"), ..Default::default() };
            let mut frames = node.samples(7);
            for body in [Body::Compilation(entry), Body::Event { device: String::new(), event }] {
                frames.extend(node.write(&body));
                sent.push(format!("{body:?}"));
            }
            frames.extend(node.call(|encoder, now, sink| encoder.handle_timeout(now, sink)));
            rig.deliver(&frames);
            if round % 13 == 12 {
                rig = rig.after_power_cut();
            }
        }
        rig.deliver(&node.call(|encoder, now, sink| encoder.close(now, sink)));

        let (whole, stats) = rig.disk.read_store(keys);
        assert!(stats.is_clean() && whole.len() == 40 * 9, "{stats:?}");
        assert!(sent.iter().all(|body| whole.iter().any(|it| format!("{:?}", it.body) == *body)));
        let describe = |record: Record| format!("{record:?}");
        let mut pieced = BTreeSet::new();
        assert!(rig.disk.segments().len() > 15);
        for segment in rig.disk.segments() {
            let alone = rig.disk.after_power_cut();
            alone.files().all.retain(|name, _| *name == segment);
            let (records, stats) = alone.read_store(keys);
            assert_eq!(stats.damaged, 0, "{segment}");
            // What a catalog has counted may well lie in the next segment.
            let records = records.into_iter().filter(|it| !matches!(it.body, Body::Loss { .. }));
            pieced.extend(records.map(describe));
        }
        assert!(pieced == whole.into_iter().map(describe).collect());
    }
}

#[test]
fn the_size_limit_removes_the_oldest_segments_and_leaves_the_rest_whole() {
    let mut options = small_segments(None);
    options.max_bytes = 10_000;
    let (mut rig, mut node) = (Rig::new(options), Node::new("box", None));
    for _ in 0..200 {
        rig.deliver(&node.samples(10));
        assert!(rig.disk.size() <= 10_500, "{}", rig.disk.size());
    }
    assert!(rig.disk.size() > 6000 && rig.collector.counts().removed_segments > 10);
    let (records, stats) = rig.disk.read_store(None);
    let kept: Vec<_> = records.iter().filter_map(number).collect();
    assert_eq!(kept, (kept[0]..2000).collect::<Vec<_>>());
    assert!(stats.is_clean(), "{stats:?}");
}

#[test]
fn the_age_limit_removes_old_segments_also_when_nothing_arrives() {
    let mut options = options(None);
    options.segment_age = Duration::from_secs(60);
    options.max_age = Some(Duration::from_secs(300));
    let (mut rig, mut node) = (Rig::new(options), Node::new("box", None));
    (0..1000).for_each(|_| _ = rig.deliver(&node.samples(1)));
    let oldest = rig.disk.samples(None)[0];
    assert!((1000 - 300 - 70..=1000 - 300).contains(&oldest), "{oldest}");

    (0..400).for_each(|_| _ = rig.wait(1000));
    assert_eq!(rig.disk.samples(None), [0; 0]);
}

#[test]
fn a_collector_that_boots_in_1970_does_not_take_its_store_for_old() {
    let mut options = options(None);
    options.max_age = Some(Duration::from_secs(86_400));
    let (mut rig, mut node) = (Rig::new(options.clone()), Node::new("box", None));
    rig.deliver(&node.samples(5));

    let mut rig = Rig::on(rig.disk, options.clone(), 0);
    rig.deliver(&node.samples(5));
    rig.now.wall.0 = START + 60_000;
    rig.deliver(&node.samples(5));
    rig.wait(60_000);
    let rig = Rig::on(rig.disk, options, START + 200_000);
    assert_eq!(rig.disk.samples(None), up_to(15));
}

#[test]
fn a_box_that_boots_in_1970_gets_true_times_from_the_store() {
    let mut rig = Rig::new(small_segments(None));
    let mut node = Node::booted("box", None, Some(0)).with_clock(0, Clock::Unsynced);
    rig.deliver(&node.samples(300));
    rig.deliver(&node.with_clock(START, Clock::Synced).samples(1));
    let (records, _) = rig.disk.read_store(None);
    assert!(rig.disk.segments().len() > 2 && records.len() == 301);
    for record in records {
        let time = START + 1000 * number(&record).unwrap();
        assert_eq!((record.time.0, record.clock), (time, v1::Clock::Synced));
    }
}

#[test]
fn a_sender_without_a_clock_is_dated_by_arrival() {
    let (mut rig, mut node) = (Rig::new(small_segments(None)), Node::booted("mcu", None, None));
    (0..300).for_each(|_| _ = rig.deliver(&node.samples(1)));
    let first = rig.disk.segments().remove(0);
    rig.disk.files().all.remove(&first);
    let (records, _) = rig.disk.read_store(None);
    assert!(records.len() > 100);
    for record in records {
        let time = START + 1000 * number(&record).unwrap();
        assert_eq!((record.time.0, record.clock), (time, v1::Clock::Estimated));
    }
}

#[test]
fn a_damaged_byte_costs_at_most_two_frames_and_is_reported() {
    let rig = filled(200);
    for segment in &rig.disk.segments()[..2] {
        let len = rig.disk.files().all[segment].0.len();
        for at in (0..len).filter(|at| *at < 150 || at % 23 == 0) {
            let disk = rig.disk.after_power_cut();
            disk.edit(segment, |bytes| bytes[at] ^= 0x41);
            let (records, stats) = disk.read_store(None);
            let kept: Vec<_> = records.iter().filter_map(number).collect();
            assert!(kept.len() >= 198, "{} are left with {segment} damaged at {at}", kept.len());
            assert_eq!(kept.iter().collect::<BTreeSet<_>>().len(), kept.len());
            assert_eq!(stats.lost - stats.recovered, 200 - kept.len() as u64, "at {at}");
            assert!(stats.damaged > 0, "at {at}");
        }
    }
}

#[test]
fn a_wiped_or_overwritten_stretch_costs_only_the_frames_in_it() {
    let rig = filled(200);
    for filler in [vec![0; 200], vec![0xFF; 200], noise(1, 200)] {
        let disk = rig.disk.after_power_cut();
        let mut frames = 0;
        disk.edit(&disk.segments()[0], |bytes| {
            frames = bytes.splice(500..700, filler).filter(|&byte| byte == 0).count() + 1;
        });
        let lost = 200 - disk.samples(None).len();
        assert!((1..=frames).contains(&lost), "{lost} samples for {frames} frames");
    }
}

#[test]
fn what_a_torn_segment_lacks_is_asked_for_again() {
    let (mut rig, mut node) = (Rig::new(options(None)), Node::new("box", None));
    let frames = node.samples(20);
    rig.deliver(&frames);
    let segment = rig.disk.segments().remove(0);
    let len = rig.disk.files().all[&segment].0.len();
    for cut in 0..len - 1 {
        let disk = rig.disk.after_power_cut();
        disk.edit(&segment, |bytes| bytes.truncate(cut));
        let mut rig = Rig::on(disk, options(None), START);
        let kept = rig.disk.samples(None).len();
        let acks = rig.deliver(&frames[..1]);
        let mut samples = frames.iter().filter(|it| matches!(it.role, Role::Samples { .. }));
        assert!(!node.is_acknowledged(samples.nth(kept).unwrap(), &acks), "cut at {cut}");
        rig.deliver(&frames);
        assert_eq!(rig.disk.samples(None), up_to(20), "cut at {cut}");
    }
}

#[test]
fn a_damaged_state_file_is_rebuilt_from_the_segments() {
    let disk = filled(300).disk;
    disk.edit("state", |bytes| bytes[20] ^= 1);
    let mut rig = Rig::on(disk, small_segments(None), START);
    assert!(rig.notices().contains("state file is damaged; it was rebuilt"));
    rig.deliver(&Node::new("box", None).samples(300));
    assert_eq!(rig.collector.counts().stored, 0);
}

#[test]
fn a_store_of_a_newer_version_is_refused_by_name_and_left_alone() {
    let refusal = |disk: &Memory| {
        let before = disk.files().all.clone();
        let opened = Collector::<_, u8>::open(disk.clone(), options(None), Now::default());
        assert!(disk.files().all == before);
        opened.err().unwrap().to_string()
    };
    let disk = filled(10).disk;
    disk.edit("state", |bytes| *bytes = with_check(b"emberwire state\n\x02anything".into()));
    assert!(refusal(&disk).contains("state file is in store version 2, and this emberwire reads"));

    let disk = filled(10).disk;
    let segment = disk.segments().remove(0);
    disk.edit(&segment, |bytes| {
        bytes.clear();
        append_frame(bytes, &with_check(vec![0x0F, 0, 2]));
    });
    assert!(refusal(&disk).starts_with(&format!("{segment} is in store version 2")));
    let error = Reader::open(disk, None).err().unwrap().to_string();
    assert!(error.contains(&segment) && error.contains("store version 2"), "{error}");
}

#[test]
fn a_tail_follows_rotations_and_resumes_at_any_record() {
    let directory = tempfile::tempdir().unwrap();
    let disk = Directory::claim(directory.path()).unwrap();
    let mut collector =
        Collector::<_, u8>::open(disk, small_segments(None), Now::default()).unwrap();
    let (mut node, mut seen) = (Node::new("box", None), Vec::new());
    let mut tail = Tail::open(directory.path(), None, None).unwrap();
    for round in 0..30 {
        for frame in node.samples(10) {
            collector.handle_frame(None, &frame.bytes, Now::default());
        }
        collector.flush(Now::default());
        while let Item::Record(record) = tail.poll(Duration::ZERO).unwrap() {
            seen.extend(number(&record));
            if round % 8 == 7 {
                tail = Tail::open(directory.path(), None, Some(tail.position())).unwrap();
            }
        }
    }
    assert_eq!(seen, up_to(300));
}
