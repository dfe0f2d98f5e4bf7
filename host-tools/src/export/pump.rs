//! Follows a store, hands its records to a destination, and keeps its position across restarts.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use emberwire_collector::store::{Position, Tail};
use emberwire_host::{Keys, ReadEvent};
use emberwire_schema::{Body, Record};
use serde::{Deserialize, Serialize};

use super::control::{Control, Stopped};
use super::hold::{HeldRecord, Holds, reason_to_hold};
use super::restate::Restater;
use super::series::{self, Subject};
use super::staleness::Staleness;
use super::state_file;
use super::tally::{SkipReason, Tally};
use super::update::Update;
use crate::console::{say, say_once};
use crate::units::now;
use crate::wording;

/// A request is sent when it has about this many samples, or its first has waited this long.
const BATCH_SAMPLES: usize = 10_000;
const BATCH_TIME: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);
/// How long a store that cannot be read is left alone.
const RETRY: Duration = Duration::from_secs(5);
/// After a request that took this long the store is opened anew, which shows whether it has
/// removed records that were still to be sent.
const OUTAGE: Duration = Duration::from_secs(60);
/// How long a stop waits for the request in flight.
const STOP_WAIT: Duration = Duration::from_secs(5);
/// The most samples that a record gives when it is not a device's sample: an inference has six.
const OTHER_RECORD_SAMPLES: usize = 6;

/// A system that takes pushed records.
pub(super) trait Destination: Send + 'static {
    /// Returns once each update has been accepted, or skipped and counted.
    fn deliver(&mut self, updates: Vec<Update>) -> Result<(), Stopped>;
}

/// What the state file holds. The position moves only once the destination has answered, so a crash
/// repeats a request and loses none.
#[derive(Default, Serialize, Deserialize)]
struct SavedState {
    position: Position,
    holds: Holds,
}

pub(super) struct Pump<D> {
    /// The exporter's name in messages.
    pub name: &'static str,
    pub store: PathBuf,
    /// The name of the file in the store that keeps the position.
    pub state_file: &'static str,
    pub keys: Option<Keys>,
    /// How long a record waits for a time that can be trusted.
    pub hold_time: Duration,
    pub restater: Restater,
    pub staleness: Staleness,
    pub destination: D,
    pub control: Arc<Control>,
    pub tally: Arc<Tally>,
}

/// A running [`Pump`]. Dropping it stops the thread, which saves its position.
pub(super) struct PumpThread {
    control: Arc<Control>,
    tally: Arc<Tally>,
    thread: JoinHandle<()>,
}

impl PumpThread {
    pub fn tally(&self) -> Arc<Tally> {
        self.tally.clone()
    }

    pub fn set_keys(&self, keys: Keys) {
        self.control.set_keys(keys);
    }

    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }
}

impl Drop for PumpThread {
    fn drop(&mut self) {
        self.control.stop_and_wait(&self.thread, STOP_WAIT);
        self.tally.report_all_skips();
    }
}

#[derive(Default)]
struct Batch {
    records: Vec<Record>,
    samples: usize,
    /// Whether the store had no more to give at some time while it was read.
    is_caught_up: bool,
}

impl Batch {
    fn add(&mut self, record: &Record) {
        self.samples += if let Body::Sample(sample) = &record.body {
            sample.values.len() + 1
        } else {
            OTHER_RECORD_SAMPLES
        };
        self.records.push(series::strip_unused(record));
    }
}

impl<D: Destination> Pump<D> {
    pub fn spawn(self) -> io::Result<PumpThread> {
        let (control, tally) = (self.control.clone(), self.tally.clone());
        let thread =
            thread::Builder::new().name(self.name.replace(' ', "-")).spawn(|| self.run())?;
        Ok(PumpThread { control, tally, thread })
    }

    /// Runs until it is stopped.
    fn run(mut self) {
        let mut state: SavedState = state_file::load(&self.store.join(self.state_file));
        loop {
            let Err(error) = self.follow(&mut state);
            self.save(&state);
            if !error.is::<Stopped>() {
                say_once(&format!(
                    "{}: cannot read the store, and will try again: {error:#}",
                    self.name
                ));
            }
            if self.control.sleep(RETRY).is_err() {
                return;
            }
        }
    }

    fn save(&self, state: &SavedState) {
        state_file::save(&self.store.join(self.state_file), state);
    }

    fn open(&self, position: Position) -> Result<Tail> {
        Ok(Tail::open(&self.store, self.keys.clone(), Some(position))?)
    }

    fn follow(&mut self, state: &mut SavedState) -> Result<Infallible> {
        let mut tail = self.open(state.position)?;
        let (mut saved, mut changed) = (Instant::now(), false);
        loop {
            let (batch, held) = self.read(&mut tail)?;
            // With the old keys, the batch may have passed over frames that the new ones open.
            if let Some(keys) = self.control.take_keys() {
                self.keys = Some(keys);
                tail = self.open(state.position)?;
                continue;
            }
            let started = Instant::now();
            self.deliver(batch)?;
            let from = std::mem::replace(&mut state.position, tail.position());
            state.holds.add(from, &held, now(), self.hold_time);
            changed |= self.release(&mut state.holds)? || from != state.position;
            self.tally.counts().held = state.holds.records();
            self.tally.report_due_skips();
            if changed && saved.elapsed() >= BATCH_TIME {
                self.save(state);
                (saved, changed) = (Instant::now(), false);
            }
            if started.elapsed() >= OUTAGE {
                tail = self.open(state.position)?;
            }
        }
    }

    /// Delivers the records, with the alerts that stand at their times and the series that end.
    fn deliver(&mut self, Batch { mut records, is_caught_up, .. }: Batch) -> Result<(), Stopped> {
        let (mut updates, now) = (Vec::with_capacity(records.len()), Instant::now());
        records.sort_by_key(|record| record.time);
        for record in records {
            updates.extend(self.staleness.observe(&record, now));
            self.restater.observe(&record, &mut updates);
            updates.push(record.into());
        }
        if is_caught_up {
            updates.extend(self.staleness.end_silent(now));
        }
        self.destination.deliver(updates)
    }

    /// The next batch, and the records that have to be held.
    fn read(&self, tail: &mut Tail) -> Result<(Batch, Vec<HeldRecord>)> {
        let (mut batch, mut held, started) = (Batch::default(), Vec::new(), Instant::now());
        while batch.samples + held.len() < BATCH_SAMPLES && started.elapsed() < BATCH_TIME {
            self.control.check()?;
            // Only a read that does not wait shows that a busy store has been caught up with.
            let mut event = tail.poll_event(Duration::ZERO).map_err(wording::read_error)?;
            if event == ReadEvent::Idle {
                batch.is_caught_up = true;
                event = tail.poll_event(POLL).map_err(wording::read_error)?;
            }
            match event {
                ReadEvent::Record(record) if Subject::of(&record).is_some() => {
                    match reason_to_hold(&record, now()) {
                        None => batch.add(&record),
                        Some(_) => {
                            held.push(HeldRecord { node: record.node, end: tail.position() })
                        }
                    }
                }
                ReadEvent::Notice(notice) if tail.stats().wrong_key > 0 => say!(
                    "{}: {}. They are skipped: to send them, stop, add their key and delete {}",
                    self.name,
                    wording::notice(&notice),
                    self.state_file
                ),
                ReadEvent::Notice(notice) => say!("{}: {}", self.name, wording::notice(&notice)),
                _ => {}
            }
        }
        Ok((batch, held))
    }

    /// Reads the oldest hold again if its time is up. Returns whether there was such a hold.
    fn release(&mut self, holds: &mut Holds) -> Result<bool> {
        let Some(hold) = holds.due(now(), self.hold_time) else { return Ok(false) };
        let (mut tail, mut batch) = (self.open(hold.from)?, Batch::default());
        while tail.position() < hold.to {
            self.control.check()?;
            let record = match tail.poll_event(POLL).map_err(wording::read_error)? {
                ReadEvent::Record(record) => record,
                ReadEvent::Idle | ReadEvent::End => break,
                _ => continue,
            };
            if Subject::of(&record).is_some() && hold.take(tail.position(), &record.node) {
                match reason_to_hold(&record, now()) {
                    None => batch.add(&record),
                    Some(reason) => self.tally.skip(&record.node, 1, reason, ""),
                }
            }
            if batch.samples >= BATCH_SAMPLES {
                self.deliver(std::mem::take(&mut batch))?;
            }
        }
        self.deliver(batch)?;
        for (node, held) in hold.nodes.iter().filter(|(_, held)| held.count > 0) {
            self.tally.skip(node, held.count, SkipReason::Evicted, "");
        }
        holds.drop_oldest();
        Ok(true)
    }
}
