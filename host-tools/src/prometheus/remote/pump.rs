//! Follows the store, hands its records to the courier, and keeps its place across restarts.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use emberwire_io::store::{Position, Tail};
use emberwire_io::{Item, Keys};
use emberwire_schema::{Body, Record};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::deliver::Courier;
use super::hold::{Holds, Place, distrust};
use super::{Reason, Shared, Stopped};
use crate::console::{say, say_once};
use crate::prometheus::series::{self, Stream};
use crate::prometheus::state_file;
use crate::units::now;

const STATE_FILE: &str = "remote-write.json";
/// A request is sent when it has about this many samples, or its first has waited this long.
const BATCH_SAMPLES: usize = 10_000;
const BATCH_TIME: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);
/// How long a store that cannot be read is left alone.
const RETRY: Duration = Duration::from_secs(5);
/// After a request that took this long the store is opened anew, which tells if it has dropped
/// what was still to be sent.
const OUTAGE: Duration = Duration::from_secs(60);

/// It moves only once the server has answered, so a crash repeats a request and loses none.
#[derive(Default, Serialize, Deserialize)]
struct State {
    position: Position,
    holds: Holds,
}

pub(super) struct Pump {
    pub store: PathBuf,
    pub keys: Option<Keys>,
    pub hold: Duration,
    pub courier: Courier<Client>,
    pub shared: Arc<Shared>,
}

#[derive(Default)]
struct Batch {
    records: Vec<Record>,
    samples: usize,
}

impl Batch {
    fn add(&mut self, record: &Record) {
        self.samples +=
            if let Body::Sample(sample) = &record.body { sample.values.len() + 1 } else { 6 };
        self.records.push(series::slim(record));
    }
}

impl Pump {
    /// Runs until it is stopped.
    pub fn run(mut self) {
        let mut state: State = state_file::load(&self.store.join(STATE_FILE));
        loop {
            let Err(error) = self.follow(&mut state);
            self.save(&state);
            if !error.is::<Stopped>() {
                say_once(&format!(
                    "remote write: cannot read the store, and will try again: {error:#}"
                ));
            }
            if self.shared.pause(RETRY).is_err() {
                return;
            }
        }
    }

    fn save(&self, state: &State) {
        state_file::save(&self.store.join(STATE_FILE), state);
    }

    fn open(&self, position: Position) -> Result<Tail> {
        Ok(Tail::open(&self.store, self.keys.clone(), Some(position))?)
    }

    fn follow(&mut self, state: &mut State) -> Result<Infallible> {
        let mut tail = self.open(state.position)?;
        let (mut saved, mut changed) = (Instant::now(), false);
        loop {
            let (batch, held) = self.read(&mut tail)?;
            // With the old keys, the batch may have passed over frames that the new ones open.
            if let Some(keys) = self.shared.take_keys() {
                self.keys = Some(keys);
                tail = self.open(state.position)?;
                continue;
            }
            let started = Instant::now();
            self.courier.deliver(batch.records)?;
            let from = std::mem::replace(&mut state.position, tail.position());
            state.holds.add(from, &held, now(), self.hold);
            changed |= self.release(&mut state.holds)? || from != state.position;
            self.shared.counters().held = state.holds.records();
            self.shared.report_skips(false);
            if changed && saved.elapsed() >= BATCH_TIME {
                self.save(state);
                (saved, changed) = (Instant::now(), false);
            }
            if started.elapsed() >= OUTAGE {
                tail = self.open(state.position)?;
            }
        }
    }

    /// The next batch, and the records that have to be held.
    fn read(&self, tail: &mut Tail) -> Result<(Batch, Vec<Place>)> {
        let (mut batch, mut held, started) = (Batch::default(), Vec::new(), Instant::now());
        while batch.samples + held.len() < BATCH_SAMPLES && started.elapsed() < BATCH_TIME {
            self.shared.pause(Duration::ZERO)?;
            match tail.poll(POLL)? {
                Item::Record(record) if Stream::of(&record).is_some() => {
                    match distrust(&record, now()) {
                        None => batch.add(&record),
                        Some(_) => held.push((record.node, tail.position())),
                    }
                }
                Item::Notice(notice) if tail.stats().wrong_key > 0 => say!(
                    "remote write: {notice}. They are skipped: to send them, stop, add their key and delete {STATE_FILE}"
                ),
                Item::Notice(notice) => say!("remote write: {notice}"),
                _ => {}
            }
        }
        Ok((batch, held))
    }

    /// Reads the oldest hold again if its time is up. Returns whether it was.
    fn release(&mut self, holds: &mut Holds) -> Result<bool> {
        let Some(hold) = holds.due(now(), self.hold) else { return Ok(false) };
        let (mut tail, mut batch) = (self.open(hold.from)?, Batch::default());
        while tail.position() < hold.to {
            self.shared.pause(Duration::ZERO)?;
            let record = match tail.poll(POLL)? {
                Item::Record(record) => record,
                Item::Idle | Item::End => break,
                _ => continue,
            };
            if Stream::of(&record).is_some() && hold.take(tail.position(), &record.node) {
                match distrust(&record, now()) {
                    None => batch.add(&record),
                    Some(reason) => self.shared.skip(&record.node, 1, reason, ""),
                }
            }
            if batch.samples >= BATCH_SAMPLES {
                self.courier.deliver(std::mem::take(&mut batch).records)?;
            }
        }
        self.courier.deliver(batch.records)?;
        for (node, held) in hold.nodes.iter().filter(|(_, held)| held.count > 0) {
            self.shared.skip(node, held.count, Reason::Evicted, "");
        }
        holds.drop_oldest();
        Ok(true)
    }
}
