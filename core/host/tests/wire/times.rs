//! Monotonic times become wall-clock times by the best anchor that a reader can know.

use std::fs;

use emberwire_core::{Anchor, Clock, Frame};
use emberwire_host::{Link, LinkReader, SourceOptions};
use emberwire_schema::pb::v1;
use emberwire_schema::{Record, UnixMillis};

use crate::support::{Listener, Medium, Sent, Setup, stream, traffic};

const BOOT: i64 = 1_780_000_000_000;

/// One sample a second, each under the anchor that stands in its place.
fn send(anchors: &[Option<(i64, Clock)>]) -> Vec<Sent> {
    let (mut encoder, mut frames) = (Setup::BARE.encoder(), Vec::new());
    for ((now, body), anchor) in traffic::samples(1, anchors.len()).into_iter().zip(anchors) {
        if let Some((unix_at_zero, clock)) = *anchor {
            encoder.set_anchor(Anchor { unix_at_zero, clock });
        }
        encoder
            .write(now, None, &body, &mut |frame: Frame<'_>| frames.push(Sent::new(now, frame)))
            .unwrap();
    }
    frames
}

fn dates(records: &[Record]) -> Vec<(i64, v1::Clock)> {
    let samples = records.iter().filter(|record| !record.body.device().is_empty());
    samples.map(|record| (record.time.0, record.clock)).collect()
}

fn from_file(frames: &[Sent]) -> Vec<(i64, v1::Clock)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, stream(frames)).unwrap();
    let source = LinkReader::open(&Link::from(file.path().to_owned()), &SourceOptions::default());
    dates(&source.unwrap().collect::<Result<Vec<_>, _>>().unwrap())
}

#[test]
fn a_box_that_boots_in_1970_gets_true_times_in_a_file_and_unrevised_ones_live() {
    let frames = send(&[Some((0, Clock::Unsynced)), None, Some((BOOT, Clock::Synced))]);
    assert_eq!(from_file(&frames), [0, 1000, 2000].map(|at| (BOOT + at, v1::Clock::Synced)));
    let live =
        [(0, v1::Clock::Unsynced), (1000, v1::Clock::Unsynced), (BOOT + 2000, v1::Clock::Synced)];
    assert_eq!(dates(&Listener::of(&Setup::BARE, &frames).records), live);
}

#[test]
fn a_synchronised_clock_that_steps_dates_each_record_by_the_anchor_of_its_time() {
    let anchors = [(BOOT, Clock::Synced), (BOOT + 70, Clock::Synced), (5, Clock::Unsynced)];
    let expected = [BOOT, BOOT + 1070, BOOT + 2070].map(|at| (at, v1::Clock::Synced));
    assert_eq!(from_file(&send(&anchors.map(Some))), expected);
}

#[test]
fn without_an_anchor_times_come_from_arrival_and_are_marked() {
    let mut listener = Listener::new(None);
    for frame in send(&[None; 3]) {
        // Frames that are held up do not bend the sender's pace.
        listener.now.wall = UnixMillis(BOOT + 3 * frame.at.0);
        listener.take(Medium::Datagrams, &frame.bytes);
    }
    assert_eq!(
        dates(&listener.records),
        [0, 1000, 2000].map(|at| (BOOT + at, v1::Clock::Estimated))
    );
}
