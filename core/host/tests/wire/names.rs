//! Boxes that share a name are kept apart, and one box is never taken for two.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use emberwire_core::{Anchor, Clock, Form, Frame, Millis, Origin, SessionId, SpoolId};
use emberwire_host::{CaptureWriter, EncodeOptions, Link, LinkReader, SourceOptions};
use emberwire_schema::{Body, Record, UnixMillis, pb::v1};

use crate::support::{Listener, Medium, Sent, Setup, traffic};

/// The true time at second 0, in 2026.
const NOW: i64 = 1_780_000_000_000;
const HOUR: i64 = 3_600_000;

/// One session named `box`, which sends an event with its id every ten seconds.
#[derive(Clone)]
struct Run {
    id: u64,
    seconds: Range<i64>,
    /// The generation and the boot.
    spool: Option<(u64, u32)>,
    /// The kind of its clock, and the milliseconds by which that is wrong.
    clock: Option<(Clock, i64)>,
    closes: bool,
}

fn run(id: u64, seconds: Range<i64>) -> Run {
    Run { id, seconds, spool: None, clock: Some((Clock::Synced, 0)), closes: true }
}

impl Run {
    fn spooled(self, generation: u64, boot: u32) -> Self {
        Self { spool: Some((generation, boot)), ..self }
    }

    fn unsynced(self, error: i64) -> Self {
        Self { clock: Some((Clock::Unsynced, error)), ..self }
    }

    fn clockless(self) -> Self {
        Self { clock: None, ..self }
    }

    fn crashing(self) -> Self {
        Self { closes: false, ..self }
    }

    /// The frames, each with the true time at which it was sent.
    fn frames(&self) -> Vec<Sent> {
        let origin = Origin::new("box", SessionId(self.id));
        let origin = self
            .spool
            .map_or(origin, |(generation, boot)| origin.spooled(SpoolId { generation, boot }));
        let mut encoder =
            Setup { origin, max_delay: Some(1000), ..Setup::of(Form::Tagged) }.encoder();
        let (start, mut frames) = (self.seconds.start * 1000, Vec::new());
        if let Some((clock, error)) = self.clock {
            encoder.set_anchor(Anchor { unix_at_zero: NOW + start + error, clock });
        }
        for at in self.seconds.clone().step_by(10).map(|second| second * 1000) {
            let mut sink = |frame: Frame<'_>| frames.push(Sent::new(Millis(at), frame));
            encoder
                .write(Millis(at - start), None, &traffic::event(&self.id.to_string()), &mut sink)
                .unwrap();
        }
        if self.closes {
            let at = self.seconds.end * 1000;
            encoder
                .close(Millis(at - start), &mut |frame: Frame<'_>| {
                    frames.push(Sent::new(Millis(at), frame))
                })
                .unwrap();
        }
        frames
    }
}

fn merged(streams: impl IntoIterator<Item = Vec<Sent>>) -> Vec<Sent> {
    let mut frames: Vec<_> = streams.into_iter().flatten().collect();
    frames.sort_by_key(|frame| frame.at);
    frames
}

fn together(runs: &[Run]) -> Vec<Sent> {
    merged(runs.iter().map(Run::frames))
}

/// The frames, as a backlog that starts to drain at `second` and goes `speed` times as fast.
fn drained(mut frames: Vec<Sent>, second: i64, speed: f64) -> Vec<Sent> {
    let start = frames[0].at.0;
    frames
        .iter_mut()
        .for_each(|it| it.at = Millis(second * 1000 + ((it.at.0 - start) as f64 / speed) as i64));
    frames
}

fn live(frames: &[Sent]) -> Listener {
    Listener::of(&Setup::BARE, frames)
}

fn from_file(frames: &[Sent]) -> Listener {
    let mut listener = Listener::new(None);
    frames.iter().for_each(|frame| listener.receiver.preview(&frame.bytes, listener.now));
    frames.iter().for_each(|frame| listener.take(Medium::Datagrams, &frame.bytes));
    listener.finish();
    listener
}

/// The names under which each session's records came, in order.
fn names(listener: &Listener) -> BTreeMap<u64, Vec<&str>> {
    let mut names = BTreeMap::<_, Vec<&str>>::new();
    for record in &listener.records {
        let Body::Event { event, .. } = &record.body else { panic!("{record:?}") };
        names.entry(event.message.parse().unwrap()).or_default().push(&record.node);
    }
    names.values_mut().for_each(Vec::dedup);
    names
}

/// Checks that a file gives each session one name throughout, and that a link ends with that name.
#[track_caller]
fn assert_named(frames: &[Sent], expected: &[&str], cause: &str) {
    let (file, link) = (from_file(frames), live(frames));
    assert_eq!(
        names(&file).into_values().collect::<Vec<_>>(),
        expected.chunks(1).collect::<Vec<_>>()
    );
    assert_eq!(
        names(&link).values().map(|names| names[names.len() - 1]).collect::<Vec<_>>(),
        expected
    );
    for listener in [file, link] {
        assert!(
            matches!(&listener.notices[..], [notice] if notice.contains(cause) && notice.contains("\"box#2\""))
        );
    }
}

#[track_caller]
fn assert_one_box(frames: &[Sent]) {
    for listener in [from_file(frames), live(frames)] {
        assert!(names(&listener).values().all(|names| *names == ["box"]), "{:?}", names(&listener));
        assert_eq!(listener.notices, [""; 0]);
    }
}

#[test]
fn sessions_with_one_boot_of_one_spool_are_apart_from_their_first_record() {
    let frames = together(&[1, 2, 3].map(|id| run(id, 0..30).spooled(7, 5).clockless()));
    assert_named(&frames, &["box", "box#2", "box#3"], "cloned or restored");
    assert!(names(&live(&frames)).values().all(|names| names.len() == 1));
    assert!(live(&frames).stats().is_clean());
}

#[test]
fn sessions_that_run_at_the_same_time_are_kept_apart() {
    let (one, other) = (run(1, 0..900), run(2, 25..900));
    for pair in [
        [one.clone(), other.clone()],
        [one.clone().spooled(7, 5), other.clone().spooled(8, 1)],
        [one.clone().spooled(7, 5), other.clone().spooled(7, 9)],
        [one.clone().spooled(7, 9), other.clone().spooled(7, 5)],
        [one.clone().unsynced(0), other.clone().unsynced(2000)],
        [one.clone(), other.clone().unsynced(-5 * HOUR)],
        [one.clone().unsynced(-NOW), other.clone().unsynced(-NOW)],
        [one.clone().clockless(), other.clone().clockless()],
        [one.clone().spooled(7, 5).unsynced(-NOW), other.clone().spooled(7, 6).clockless()],
    ] {
        assert_named(&together(&pair), &["box", "box#2"], "ran at the same time");
        assert!(from_file(&together(&pair)).stats().is_clean());
    }
}

#[test]
fn a_file_shows_a_clash_of_a_few_seconds() {
    for error in [None, Some(0)] {
        let runs = [run(1, 0..5), run(2, 1..6)]
            .map(|it| error.map_or(it.clone(), |error| it.unsynced(error)));
        assert_eq!(
            names(&from_file(&together(&runs))),
            [(1, vec!["box"]), (2, vec!["box#2"])].into()
        );
    }
}

#[test]
fn each_of_many_boxes_gets_a_name_of_its_own() {
    let runs: Vec<_> =
        (0..200).map(|id| run(id, id as i64..600).spooled(7, id as u32 / 60)).collect();
    let listener = from_file(&together(&runs));
    let names: BTreeSet<_> = names(&listener).into_values().collect();
    assert!(names.len() == 200 && names.contains(&vec!["box#200"]), "{names:?}");
}

#[test]
fn a_box_that_restarts_gets_its_name_back() {
    for crashes in [false, true] {
        for (restarting, name) in [(0, "box"), (1, "box#2")] {
            let mut runs = vec![run(1, 0..900), run(2, 25..900), run(3, 330..900)];
            (runs[restarting].seconds.end, runs[restarting].closes) = (320, !crashes);
            assert_named(&together(&runs), &["box", "box#2", name], "ran at the same time");
        }
    }
}

#[test]
fn a_name_that_was_given_up_long_ago_is_not_handed_out_again() {
    let runs = [run(1, 0..8000).crashing(), run(2, 25..300), run(3, 8010..8100)];
    assert_named(&together(&runs), &["box", "box#2", "box"], "ran at the same time");
}

/// Two runs of one box, in each way that its spool and its clock can be.
fn restarts() -> Vec<[Run; 2]> {
    let (before, after) = (run(1, 0..1800), run(2, 1830..3600));
    let clocks = [
        [before.clone(), after.clone()],
        [before.clone().unsynced(0), after.clone().unsynced(-600_000)],
        [before.clone(), after.clone().unsynced(-1_830_000)],
        [before.clone().unsynced(-NOW), after.clone().unsynced(-NOW - 1_830_000)],
        [before.clockless(), after.clockless()],
    ];
    let spools = clocks.into_iter().flat_map(|[a, b]| {
        [
            [a.clone(), b.clone()],
            [a.clone().spooled(7, 1), b.clone().spooled(8, 1)],
            [a.spooled(7, 1), b.spooled(7, 2)],
        ]
    });
    spools.flat_map(|[a, b]| [[a.clone().crashing(), b.clone()], [a, b]]).collect()
}

#[test]
fn a_restart_is_no_clash_even_with_stragglers_and_a_clock_that_steps_back() {
    for [before, after] in restarts() {
        assert_one_box(&together(&[before.clone(), after.clone()]));
        let mut late = before.frames();
        let stragglers = drained(late.split_off(late.len() - 16), 1835, 100.0);
        assert_one_box(&merged([late, stragglers, after.frames()]));
    }
}

#[test]
fn a_backlog_that_drains_beside_live_data_is_no_clash() {
    for [before, after] in restarts().into_iter().filter(|[_, after]| after.spool == Some((7, 2))) {
        for speed in [0.3, 0.8, 1.25, 2.0, 50.0] {
            assert_one_box(&merged([drained(before.frames(), 1831, speed), after.frames()]));
        }
    }
    assert_one_box(&merged([
        drained(run(1, 0..1800).spooled(7, 1).frames(), 1831, 1.0),
        run(2, 1830..3600).spooled(7, 2).frames(),
    ]));
}

#[test]
fn captures_that_are_joined_are_no_clash() {
    let (one, other) = (run(1, 0..900).frames(), run(2, 0..900).crashing().frames());
    assert_one_box(&[&one[..], &other, &one, &other].concat());
}

#[test]
fn the_sessions_of_a_capture_writer_are_no_clash() {
    let mut capture =
        CaptureWriter::new(tempfile::NamedTempFile::new().unwrap(), EncodeOptions::default());
    // Each change of clock starts another session, over the same span of time.
    for at in 0..1000 {
        let clock = [v1::Clock::Synced, v1::Clock::Unsynced][at / 200 % 2];
        let time = UnixMillis(NOW + at as i64 % 200 * 10_000);
        capture
            .write(&Record { node: "box".into(), time, clock, body: traffic::event("") })
            .unwrap();
    }
    let file = capture.finish().unwrap();
    let reader = LinkReader::open(&Link::from(file.path().to_owned()), &SourceOptions::default());
    assert_eq!(
        reader.unwrap().filter(|record| &*record.as_ref().unwrap().node == "box").count(),
        1000
    );
}
