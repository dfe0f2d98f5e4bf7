//! A file that cannot be read just now is taken neither for damaged nor for empty.

use emberwire_collector::Collector;
use emberwire_collector::store::Reader;
use emberwire_host::Error;
use emberwire_schema::Record;
use rustix::io::Errno;

use crate::rig::{Memory, Node, Rig, Sent, options};

const TRANSIENT: [Errno; 3] = [Errno::MFILE, Errno::ACCESS, Errno::NOMEM];

/// The store of a collector that was killed, and the frames in it.
fn store() -> (Rig, Vec<Sent>) {
    let mut options = options(None);
    options.segment_bytes = 2000;
    let (mut rig, frames) = (Rig::new(options), Node::new("box", None).samples(300));
    frames.chunks(10).for_each(|chunk| _ = rig.deliver(chunk));
    (rig, frames)
}

/// Calls `attempt` on copies of a disk, refusing each of its operations in turn.
fn refuse_each(disk: &Memory, mut attempt: impl FnMut(&Memory)) {
    for errno in TRANSIENT {
        for turn in 0.. {
            let disk = disk.after_power_cut();
            disk.files().refusal = Some((turn, errno.raw_os_error()));
            attempt(&disk);
            if disk.files().refusal.is_some() {
                assert!(turn > 3);
                break;
            }
        }
    }
}

#[test]
fn a_collector_that_cannot_read_its_store_fails_to_open_and_forgets_nothing() {
    let (rig, frames) = store();
    let mut failures = 0;
    refuse_each(&rig.disk, |disk| {
        let before = disk.files().all.clone();
        if Collector::<_, u8>::open(disk.clone(), options(None), rig.now).is_err() {
            assert!(disk.files().all == before);
            failures += 1;
        }
        let mut rig = Rig::on(disk.after_power_cut(), options(None), rig.now.wall.0);
        assert_eq!(rig.notices(), "");
        rig.deliver(&frames[frames.len() - 20..]);
        assert_eq!(rig.collector.counts().stored, 0);
    });
    assert!(failures >= 5 * TRANSIENT.len(), "{failures}");
}

#[test]
fn a_reader_yields_the_whole_store_or_an_error() {
    let (rig, _) = store();
    let (whole, _) = rig.disk.read_store(None);
    refuse_each(&rig.disk, |disk| {
        let read: Result<Vec<Record>, Error> =
            Reader::open(disk.clone(), None).and_then(Iterator::collect);
        let was_refused = disk.files().refusal.is_none();
        match read {
            Ok(records) => assert!(!was_refused && records == whole),
            Err(error) => {
                assert!(was_refused && error.to_string().starts_with("cannot read"), "{error}")
            }
        }
    });
}

#[test]
fn a_segment_that_the_disk_has_lost_costs_only_itself() {
    let (rig, _) = store();
    let mut reader = Reader::open(rig.disk.clone(), None).unwrap();
    rig.disk.files().refusal = Some((1, Errno::IO.raw_os_error()));
    let records: Vec<_> = reader.by_ref().map(Result::unwrap).collect();
    assert!((150..300).contains(&records.len()) && reader.stats().damaged > 0);
}
