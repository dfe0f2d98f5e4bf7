//! The link simulator: whatever a link does, no record is wrong or repeated and each gap is told.
//!
//! The results stand in `loss.txt`. Run with `EMBERWIRE_BLESS=1` to write it anew.

use std::fmt::Write;
use std::{env, fs};

use emberwire_core::{Form, Millis, Origin, Role, SessionId};
use emberwire_schema::pb::v1::loss::Cause;
use emberwire_schema::{Body, Kind};

use crate::support::{FORMS, Faults, Listener, Medium, ORIGIN, Sent, Setup, Timed, traffic};

const KINDS: [(Kind, &str); 3] = [
    (Kind::Sample, "samples"),
    (Kind::Event, "events and other records"),
    (Kind::Compilation, "compile entries"),
];

/// A sender that may lose power and start again, and a link.
struct Scenario<'a> {
    setup: Setup,
    records: &'a [Timed],
    boots: usize,
    faults: Faults,
}

/// Records of each of the [`KINDS`], pooled over seeds.
#[derive(Default)]
struct Outcome {
    sent: [usize; 3],
    received: [usize; 3],
}

impl Outcome {
    fn percent(&self, kind: Kind) -> f64 {
        let at = KINDS.iter().position(|(other, _)| *other == kind).unwrap();
        100.0 * self.received[at] as f64 / self.sent[at] as f64
    }
}

fn census<'a>(bodies: impl Iterator<Item = &'a Body>) -> [usize; 3] {
    let mut counts = [0; 3];
    for body in bodies {
        counts[match body {
            Body::Sample(_) => 0,
            Body::Compilation(_) => 2,
            _ => 1,
        }] += 1;
    }
    counts
}

impl Scenario<'_> {
    fn frames(&self) -> Vec<Sent> {
        let lives = self.records.chunks(self.records.len().div_ceil(self.boots));
        let live = |(boot, records): (usize, &[Timed])| {
            let setup =
                Setup { origin: Origin::new(ORIGIN.node, SessionId(boot as u64)), ..self.setup };
            if boot + 1 == self.boots { setup.send(records) } else { setup.send_and_crash(records) }
        };
        lives.enumerate().flat_map(live).collect()
    }

    fn run(&self, seeds: u64) -> Outcome {
        let has_text = self.faults.text_before + self.faults.text_inside > 0.0;
        let medium = if has_text || self.setup.form == Form::Bare {
            Medium::Stream
        } else {
            Medium::Datagrams
        };
        let (frames, sent) = (self.frames(), census(self.records.iter().map(|(_, body)| body)));
        let mut outcome = Outcome::default();
        for seed in 0..seeds {
            let mut listener = Listener::new(self.setup.keys());
            for (at, bytes) in self.faults.apply(&frames, medium, seed) {
                // The clock of one who reads a file stands still.
                listener.wait_until(self.setup.max_delay.map_or(Millis(0), |_| at));
                listener.take(medium, &bytes);
            }
            listener.finish();
            listener.assert_never_wrong(self.records);
            let received = census(listener.records.iter().map(|record| &record.body));
            self.assert_gaps_are_told(&listener, sent, received, seed);
            for kind in 0..KINDS.len() {
                outcome.sent[kind] += sent[kind];
                outcome.received[kind] += received[kind];
            }
        }
        outcome
    }

    /// The counts are exact, unless a session's closing catalog is missing, which is said.
    fn assert_gaps_are_told(
        &self,
        listener: &Listener,
        sent: [usize; 3],
        got: [usize; 3],
        seed: u64,
    ) {
        let (stats, accounted) = (listener.stats(), listener.records.len() + listener.missing());
        let unclosed = listener.lost(Cause::Unclosed).count();
        assert!(unclosed + 1 >= self.boots && accounted <= self.records.len(), "seed {seed}");
        if stats.verified == 0 {
            return assert!(
                stats.damaged >= stats.frames,
                "seed {seed}: no catalog came, and nothing says so"
            );
        } else if unclosed > 0 {
            return;
        }
        assert_eq!(accounted, self.records.len(), "seed {seed}");
        if stats.recovered == 0 {
            let told = KINDS.map(|(_, detail)| {
                let losses = listener.lost(Cause::Link).filter(|loss| loss.detail == detail);
                losses.map(|loss| loss.records as usize).sum::<usize>()
            });
            assert_eq!([0, 1, 2].map(|kind| got[kind] + told[kind]), sent, "seed {seed}");
        }
    }
}

/// Compares a section of `loss.txt`, which its first line names.
fn assert_snapshot(section: &str) {
    static FILE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wire/loss.txt");
    let lock = FILE.lock();
    let text = fs::read_to_string(path).unwrap();
    let is_ours = |other: &&str| other.lines().next() == section.lines().next();
    let (ours, mut all): (Vec<_>, Vec<_>) = text.trim_end().split("\n\n").partition(is_ours);
    if env::var_os("EMBERWIRE_BLESS").is_some() {
        all.push(section.trim_end());
        all.sort_unstable();
        return fs::write(path, all.join("\n\n").trim_start().to_owned() + "\n").unwrap();
    }
    drop(lock);
    assert!(ours == [section.trim_end()], "loss.txt differs. The results are now:\n{section}");
}

#[test]
fn no_fault_makes_a_record_wrong_or_a_gap_silent() {
    let none = Faults::NONE;
    let everything = Faults {
        flip: 0.02,
        duplicate: 0.1,
        reorder: 0.1,
        truncate: 0.02,
        text_before: 0.05,
        text_inside: 0.02,
        ..Faults::losing(0.05, 2)
    };
    // The last column says whether the fault should cost nothing.
    let rows = [
        ("none", none, 1, true),
        ("2% dropped", Faults::losing(0.02, 1), 1, false),
        ("10% dropped", Faults::losing(0.1, 1), 1, false),
        ("30% dropped", Faults::losing(0.3, 1), 1, false),
        ("10% dropped, bursts of 10", Faults::losing(0.1, 10), 1, false),
        ("10% with flipped bits", Faults { flip: 0.1, ..none }, 1, false),
        ("10% truncated", Faults { truncate: 0.1, ..none }, 1, false),
        ("50% duplicated", Faults { duplicate: 0.5, delay: 300_000, ..none }, 1, true),
        ("50% up to 5 s late", Faults { reorder: 0.5, ..none }, 1, true),
        ("10% up to 2 min late", Faults { reorder: 0.1, delay: 120_000, ..none }, 1, false),
        ("text before 20%", Faults { text_before: 0.2, ..none }, 1, true),
        ("text inside 10%", Faults { text_inside: 0.1, ..none }, 1, false),
        ("5 restarts", none, 6, false),
        ("all of these", everything, 3, false),
    ];
    let records = &traffic::mixed(600);
    let mut table = String::from(
        "Each fault: percent of samples, events and compile entries that arrive\n\
         Three devices for ten minutes, batch 5, parity 25, 20 seeds\n",
    );
    writeln!(table, "{:26}{:>21}{:>21}{:>21}", "fault", "bare", "tagged", "sealed").unwrap();
    for (name, faults, boots, is_harmless) in rows {
        write!(table, "{name:26}").unwrap();
        for form in FORMS {
            let setup = Setup { batch: 5, parity: 25, max_delay: Some(10_000), ..Setup::of(form) };
            let outcome = Scenario { setup, records, boots, faults }.run(20);
            assert!(!is_harmless || outcome.received == outcome.sent, "{name}, {form:?}");
            let [samples, events, entries] = KINDS.map(|(kind, _)| outcome.percent(kind));
            write!(table, "{samples:9.1}{events:6.1}{entries:6.1}").unwrap();
        }
        table.push('\n');
    }
    assert_snapshot(&table);
}

#[test]
fn at_ten_percent_loss_88_percent_of_samples_arrive_at_any_batch_size() {
    let mut table = String::from(
        "Samples at 10% frame loss: percent that arrive\n\
         1,000 seeds at random, 100 in bursts\n\
         batch  devices  frame size  samples    random  bursts of 3  bursts of 10\n",
    );
    let rows = [
        (1, 1, 256, 300),
        (2, 4, 256, 600),
        (10, 1, 256, 1000),
        (10, 1, 64, 1000),
        (60, 1, 256, 1500),
        (1024, 1, 1400, 1500),
    ];
    for (batch, devices, frame_size, count) in rows {
        let setup = Setup { batch, frame_size, ..Setup::BARE };
        let records = &traffic::samples(devices, count);
        let [random, short, long] = [(1, 1000), (3, 100), (10, 100)].map(|(burst, seeds)| {
            let faults = Faults::losing(0.1, burst);
            Scenario { setup, records, boots: 1, faults }.run(seeds).percent(Kind::Sample)
        });
        assert!(random >= 88.0, "{random:.2}% with {setup:?}");
        write!(table, "{batch:5}{devices:9}{frame_size:12}{count:9}").unwrap();
        writeln!(table, "{random:10.1}{short:13.1}{long:14.1}").unwrap();
    }
    assert_snapshot(&table);
}

#[test]
fn with_parity_25_at_two_percent_loss_99_5_percent_of_compile_entries_arrive() {
    let mut table = String::from(
        "Compile entries at 2% frame loss: percent that arrive\n\
         About one whole segment. 500 seeds at random, 50 in bursts\n\
         sender                 parity  fragments  parity frames    random  bursts of 3  bursts of 10\n",
    );
    let (small, large) = (traffic::entries(100, 350), traffic::entries(35, 1000));
    let rows = [
        ("file", 0, None, &small),
        ("file", 25, None, &small),
        ("live, small entries", 25, Some(10_000), &small),
        ("live, large entries", 25, Some(10_000), &large),
    ];
    for (name, parity, max_delay, records) in rows {
        let setup = Setup { parity, max_delay, ..Setup::BARE };
        let [random, short, long] = [(1, 500), (3, 50), (10, 50)].map(|(burst, seeds)| {
            let faults = Faults::losing(0.02, burst);
            Scenario { setup, records, boots: 1, faults }.run(seeds).percent(Kind::Compilation)
        });
        assert!(parity == 0 || random >= 99.5, "{random:.2}% with {name}");
        let frames = setup.send(records);
        let fragments =
            frames.iter().filter(|frame| matches!(frame.role, Role::Fragment { .. })).count();
        let rows = frames.iter().filter(|frame| frame.role == Role::Parity).count();
        write!(table, "{name:23}{parity:6}{fragments:11}{rows:15}").unwrap();
        writeln!(table, "{random:10.2}{short:13.1}{long:14.1}").unwrap();
    }
    assert_snapshot(&table);
}

#[test]
fn any_one_lost_frame_costs_only_the_samples_in_it() {
    let (setup, records) = (Setup { batch: 3, ..Setup::BARE }, traffic::samples(2, 500));
    let frames = setup.send(&records);
    for (lost, frame) in frames.iter().enumerate() {
        let others = frames[..lost].iter().chain(&frames[lost + 1..]);
        Listener::of(&setup, others).assert_lacks(frame.records.into(), &records);
    }
}

#[test]
fn a_gap_names_its_device_and_the_times_around_it() {
    let records = traffic::samples(2, 40);
    let mut frames = Setup::BARE.send(&records);
    frames.retain(|frame| !frame.is_samples() || ![5001, 6001, 7001].contains(&frame.at.0));
    let [report] = &Listener::of(&Setup::BARE, &frames).losses[..] else { panic!("not one loss") };
    let Body::Loss { device, loss } = &report.body else { unreachable!() };
    assert_eq!((&**device, loss.records, report.time.0), ("0000:01:00.0", 3, 8001));
    assert_eq!(loss.since.map(|since| (since.seconds, since.nanos)), Some((4, 1_000_000)));
}

#[test]
fn counts_stay_exact_over_a_long_outage_and_when_its_frames_come_after_all() {
    let (setup, records) = (Setup::of(Form::Tagged), traffic::samples(1, 70_000));
    let frames = setup.send(&records);
    let (before, outage, after) =
        (&frames[..50], &frames[50..frames.len() - 200], &frames[frames.len() - 200..]);
    let lost: usize = outage.iter().map(|frame| usize::from(frame.records)).sum();
    assert!(lost > usize::from(u16::MAX));
    let mut listener = Listener::new(None);
    listener.frames(before.iter().chain(after));
    listener.assert_lacks(lost, &records);
    listener.frames(outage);
    listener.finish();
    listener.assert_lacks(0, &records);
}

#[test]
fn a_closed_sessions_lost_tail_is_reported_while_the_link_stays_open() {
    let records = traffic::samples(2, 30);
    let (tail, others): (Vec<_>, Vec<_>) = Setup::BARE
        .send(&records)
        .into_iter()
        .partition(|frame| frame.is_samples() && frame.at.0 >= 13_000);
    let mut listener = Listener::new(None);
    listener.frames(&others);
    listener.wait_until(Millis(30_000));
    listener.assert_lacks(4, &records);
    listener.frames(&tail[1..]);
    listener.finish();
    listener.assert_lacks(1, &records);
}

#[test]
fn entries_that_wait_behind_any_number_of_samples_are_not_taken_for_lost() {
    let mut records = traffic::samples(8, 8000);
    records.extend(traffic::entries(3, 200));
    records.sort_by_key(|(at, _)| *at);
    for max_delay in [None, Some(600_000)] {
        let setup = Setup { max_delay, ..Setup::BARE };
        Listener::of(&setup, &setup.send(&records)).assert_flawless(&records);
    }
}

#[test]
fn damage_beyond_repair_costs_at_most_the_rest_of_its_segment() {
    let records = traffic::entries(50, 2000);
    let frames = Setup::BARE.send(&records);
    let is_start = |frame: &Sent| matches!(frame.role, Role::Fragment { starts_segment: true, .. });
    let second = frames.iter().enumerate().filter(|(_, frame)| is_start(frame)).nth(1).unwrap().0;
    let lost = (second / 2..).find(|&at| matches!(frames[at].role, Role::Fragment { .. })).unwrap();
    let listener = Listener::of(&Setup::BARE, frames[..lost].iter().chain(&frames[lost + 1..]));
    let rest: usize = frames[lost..second].iter().map(|frame| usize::from(frame.records)).sum();
    assert!((1..=rest).contains(&listener.missing()), "{} of {rest}", listener.missing());
    listener.assert_lacks(listener.missing(), &records);
}

#[test]
fn a_parity_group_spans_entries_and_survives_any_two_losses_when_flushed_early() {
    let (setup, records) =
        (Setup { parity: 25, frame_size: 64, ..Setup::BARE }, traffic::entries(4, 8));
    let frames = setup.send(&records);
    let log: Vec<_> = (0..frames.len()).filter(|&at| frames[at].role != Role::Catalog).collect();
    let is_parity = |&at: &usize| frames[at].role == Role::Parity;
    assert!(log.len() >= 4 && log.iter().map(is_parity).is_sorted());
    for (a, b) in log.iter().flat_map(|&a| log.iter().map(move |&b| (a, b))) {
        let rest = (0..frames.len()).filter(|&at| at != a && at != b).map(|at| &frames[at]);
        Listener::of(&setup, rest).assert_flawless(&records);
    }
}
