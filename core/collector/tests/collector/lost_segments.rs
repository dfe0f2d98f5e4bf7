//! Segments that are deleted, emptied or cut short are reported, and nothing else is.

use std::cell::RefCell;
use std::io;

use emberwire_collector::collector::Options;
use emberwire_collector::store::Reader;
use emberwire_host::Disk;
use emberwire_schema::pb::v1::loss::Cause;
use emberwire_schema::{Body, Record, UnixMillis};

use crate::rig::{Memory, Node, Rig, START, number, options};

fn small(max_bytes: u64) -> Options {
    let mut options = options(None);
    (options.segment_bytes, options.max_bytes) = (2000, max_bytes);
    options
}

/// A store of several segments, whose collector and node are still running.
fn running(max_bytes: u64) -> (Rig, Node) {
    let (mut rig, mut node) = (Rig::new(small(max_bytes)), Node::new("box", None));
    (0..45).for_each(|_| _ = rig.deliver(&node.samples(10)));
    (rig, node)
}

fn is_segment_loss(record: &Record) -> bool {
    matches!(&record.body, Body::Loss { loss, .. } if loss.cause() == Cause::Damaged)
}

#[track_caller]
fn assert_whole(disk: &Memory) {
    let (records, stats) = disk.read_store(None);
    assert!(stats.missing_segments == 0 && !records.iter().any(is_segment_loss), "{stats:?}");
}

#[test]
fn any_segment_that_is_deleted_emptied_or_cut_short_is_reported() {
    let (mut rig, _) = running(1 << 30);
    let killed = rig.disk.after_power_cut();
    rig.collector.close(rig.now);
    for (store, is_closed) in [(killed, false), (rig.disk, true)] {
        assert_whole(&store);
        let segments = store.segments();
        assert!(segments.len() > 3);
        for (at, segment) in segments.iter().enumerate() {
            let len = store.files().all[segment].0.len();
            // Of a segment that was never finished, the index knows only an earlier size.
            let is_finished = is_closed || at + 1 < segments.len();
            for left in [None, Some(0), Some(if is_finished { len - 1 } else { 30 })] {
                let disk = store.after_power_cut();
                match left {
                    Some(left) => disk.edit(segment, |bytes| bytes.truncate(left)),
                    None => _ = disk.files().all.remove(segment),
                }
                let (records, stats) = disk.read_store(None);
                assert!(stats.missing_segments == 1 && !stats.is_clean(), "{segment}, {left:?}");
                let losses = records.iter().filter(|record| is_segment_loss(record)).count();
                assert_eq!(losses, usize::from(at > 0 || left.is_some()), "{segment}, {left:?}");
            }
        }
    }
}

#[test]
fn the_loss_is_dated_to_the_time_in_which_the_segment_was_written() {
    let disk = running(1 << 30).0.disk;
    let (all, second) = (disk.samples(None), disk.segments().remove(1));
    disk.files().all.remove(&second);
    let (records, _) = disk.read_store(None);
    let kept: Vec<_> = records.iter().filter_map(number).collect();
    let record = records.iter().find(|record| is_segment_loss(record)).unwrap();
    let Body::Loss { loss, .. } = &record.body else { unreachable!() };
    // Ten samples arrived each second.
    let lost: Vec<_> = all.into_iter().filter(|sample| !kept.contains(sample)).collect();
    let (first, last) = (START + lost[0] / 10 * 1000, START + lost[lost.len() - 1] / 10 * 1000);
    assert_eq!((&*record.node, loss.since), ("", Some(UnixMillis(first).into())));
    assert!((last..=last + 1000).contains(&record.time.0));
}

#[test]
fn a_store_without_any_segment_left_reports_a_loss() {
    let disk = running(1 << 30).0.disk;
    let count = disk.segments().len() as u64;
    disk.files().all.retain(|name, _| !name.ends_with(".ew"));
    let (records, stats) = disk.read_store(None);
    assert!(matches!(&records[..], [loss] if is_segment_loss(loss)));
    assert_eq!(stats.missing_segments, count);
}

#[test]
fn a_collector_names_the_loss_and_keeps_it_on_record_until_retention_passes_it() {
    let (rig, mut node) = running(1 << 30);
    let second = rig.disk.segments().remove(1);
    rig.disk.files().all.remove(&second);
    let mut rig = rig.after_power_cut();
    assert!(rig.notices().contains("segment 2 is missing or cut short"));
    rig.deliver(&node.samples(10));
    assert_eq!(rig.disk.read_store(None).1.missing_segments, 1);
    assert_whole(&Rig::on(rig.disk, small(6000), rig.now.wall.0).disk);
}

#[test]
fn retention_failed_writes_and_power_cuts_lose_no_segment() {
    let (mut rig, mut node) = running(8000);
    for round in 0..120 {
        rig.disk.files().room = [None, None, Some(0), Some(150), None][round / 3 % 5];
        rig.disk.files().sync_fails = round % 17 == 16;
        rig.deliver(&node.samples(30));
        assert_whole(&rig.disk);
        assert_whole(&rig.disk.after_power_cut());
        if round % 23 == 22 {
            rig = rig.after_power_cut();
        }
    }
    assert!(!rig.disk.samples(None).contains(&1000));
}

#[test]
fn segments_that_go_while_the_index_cannot_be_written_are_not_missed() {
    let (mut rig, _) = running(1 << 30);
    rig.collector.close(rig.now);
    let before = rig.disk.segments();
    rig.disk.files().room = Some(0);
    let rig = Rig::on(rig.disk, small(6000), START);
    assert!(!rig.disk.segments().contains(&before[0]));
    assert_whole(&rig.disk);
}

#[test]
fn segments_that_the_first_release_removed_are_not_missed() {
    let (mut rig, mut node) = running(8000);
    rig.collector.close(rig.now);
    // Such a collector does all that this one does, but leaves the index as it was.
    let index = rig.disk.files().all["index"].clone();
    let mut rig = Rig::on(rig.disk, small(8000), rig.now.wall.0);
    for _ in 0..40 {
        rig.deliver(&node.samples(10));
        let disk = rig.disk.after_power_cut();
        disk.files().all.insert("index".into(), index.clone());
        assert_whole(&disk);
        let mut upgraded = Rig::on(disk, small(8000), rig.now.wall.0);
        assert!(!upgraded.notices().contains("missing"));
        assert_whole(&upgraded.disk);
    }
}

/// A disk on which a collector gets a turn before one of the reader's operations.
struct Racing {
    writer: RefCell<(Rig, Node)>,
    turn_in: RefCell<usize>,
}

impl Racing {
    fn disk(&self) -> Memory {
        let (rig, node) = &mut *self.writer.borrow_mut();
        if self.turn_in.replace_with(|turn| turn.wrapping_sub(1)) == 0 {
            (0..30).for_each(|_| _ = rig.deliver(&node.samples(10)));
        }
        rig.disk.clone()
    }
}

impl Disk for Racing {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        self.disk().list()
    }

    fn read(&self, name: &str, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        self.disk().read(name, offset, len)
    }

    fn append(&mut self, _: &str, _: &[u8]) -> io::Result<()> {
        unreachable!("a reader does not write")
    }

    fn sync(&mut self, _: &str) -> io::Result<()> {
        unreachable!("a reader does not write")
    }

    fn replace(&mut self, _: &str, _: &[u8]) -> io::Result<()> {
        unreachable!("a reader does not write")
    }

    fn remove(&mut self, _: &str) -> io::Result<()> {
        unreachable!("a reader does not write")
    }
}

#[test]
fn a_reader_that_races_rotation_and_retention_misses_no_segment() {
    for turn in 0..8 {
        let disk = Racing { writer: running(8000).into(), turn_in: turn.into() };
        let mut reader = Reader::open(disk, None).unwrap();
        assert!(!reader.by_ref().any(|record| is_segment_loss(&record.unwrap())), "{turn}");
        assert_eq!(reader.stats().missing_segments, 0, "{turn}");
    }
}
