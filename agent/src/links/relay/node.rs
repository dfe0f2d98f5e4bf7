//! One relayed node's way into the uplink: its records and its history, saved in a safe order.
//!
//! A sender that waits for acknowledgements has its records and its history committed as one step,
//! and is answered afterwards. Any other sender's history is saved first and its records follow, so
//! that a kill in between may lose records but cannot let a replay repeat them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use emberwire_core::{Anchor, Clock, Millis};
use emberwire_host::Directory;
use emberwire_node::uplink::{NodeId, Uplink};
use emberwire_schema::pb::v1::{self, loss::Cause};
use emberwire_schema::{Body, Record, UnixMillis};

use super::history::History;
use super::routes::{Answer, Routes};
use super::state_file::StateFile;
use crate::links::clock::WallClock;
use crate::links::settings::Settings;
use crate::links::shared::Shared;
use crate::log::say;

/// The longest that a frame waits for the commit that acknowledges it, and that a full batch waits.
const SOON: Duration = Duration::from_secs(1);
/// The same while the sender is repairing a loss.
const REPAIRING: Duration = Duration::from_millis(250);
/// This many unanswered frames are committed at once. It is half of a sender's smallest window.
const BULK_FRAMES: usize = 16;
/// The longest that records which nobody sends again wait for their history to reach the disk.
const DISK_PATIENCE: Duration = Duration::from_secs(1);
/// How often a save is looked at until it is done.
const DISK_POLL: Duration = Duration::from_millis(10);
/// About the most bytes of records that wait for a save. Beyond that, frames are turned away.
const MAX_PENDING: usize = 4 << 20;

pub struct RelayedNode {
    pub name: Arc<str>,
    pub history: History,
    pub routes: Routes,
    output: Output,
    has_spool: bool,
    state_file: Option<StateFile>,
    batch: usize,
    max_delay: Duration,
    /// Whether the node has sent a frame to be acknowledged. From then on all records are committed.
    commits: bool,
    pending: Pending,
    saving: Option<Saving>,
    /// The time and the clock of the latest record.
    latest: Option<(UnixMillis, v1::Clock)>,
}

/// The node's place in the uplink.
struct Output {
    id: NodeId,
    shared: Arc<Shared>,
    clock: WallClock,
    /// The origin of the node's times, if it has a clock of its own.
    unix_at_zero: i64,
}

/// What has come since the last save began.
#[derive(Default)]
struct Pending {
    records: Vec<Record>,
    bytes: usize,
    unanswered_frames: usize,
    has_history_changed: bool,
    due: Option<Instant>,
}

/// A checkpoint on its way to the disk, and what waits for it.
struct Saving {
    checkpoint: Vec<u8>,
    answers: Vec<Answer>,
    records: Vec<Record>,
    /// When the records go on without it, unless this is a commit.
    given_up_at: Option<Instant>,
}

impl RelayedNode {
    pub fn new(
        name: Arc<str>,
        id: NodeId,
        state_file: Option<StateFile>,
        settings: &Settings,
        shared: Arc<Shared>,
        mut clock: WallClock,
    ) -> Self {
        Self {
            name,
            history: History::default(),
            state_file,
            routes: Routes::default(),
            output: Output { id, shared, unix_at_zero: clock.anchor().unix_at_zero, clock },
            has_spool: settings.spool.is_some(),
            batch: settings.encode.batch.into(),
            max_delay: Duration::from_millis(settings.encode.max_delay.unwrap_or(0).into()),
            commits: false,
            pending: Pending::default(),
            saving: None,
            latest: None,
        }
    }

    /// Whether so many records wait for the disk that no more frames should be taken.
    pub fn is_full(&self) -> bool {
        self.pending.bytes >= MAX_PENDING
    }

    /// Notes that the history has changed, and has to be saved before further records leave.
    pub fn note_change(&mut self) {
        if self.has_spool || self.state_file.is_some() {
            self.pending.has_history_changed = true;
            self.save_within(self.max_delay);
        }
    }

    /// Notes a frame that is to be acknowledged.
    pub fn owe_answer(&mut self, is_repair: bool) {
        self.commits = true;
        self.pending.unanswered_frames += 1;
        self.save_within(match self.pending.unanswered_frames {
            BULK_FRAMES.. => Duration::ZERO,
            _ if is_repair => REPAIRING,
            _ => SOON,
        });
    }

    pub fn add_record(&mut self, record: Record) {
        self.latest = Some((record.time, record.clock));
        if let Body::Loss { loss, .. } = &record.body
            && matches!(loss.cause(), Cause::SpoolFull | Cause::Damaged)
            && self.commits
        {
            let reported = &mut self.history.reported_by_sender;
            *reported = reported.saturating_add(loss.records);
        }
        if !self.commits && !self.pending.has_history_changed && self.saving.is_none() {
            return self.output.write_now(&[record]);
        }
        let is_alert = record.body.with_control(record.time, |it| it.is_alert()) == Some(true);
        self.pending.bytes += memory_of(&record);
        self.pending.records.push(record);
        self.save_within(if is_alert || self.pending.bytes >= MAX_PENDING / 4 {
            Duration::ZERO
        } else if self.pending.records.len() >= self.batch {
            SOON
        } else {
            self.max_delay
        });
    }

    /// Passes on the losses that the history has found.
    pub fn add_losses(&mut self, wall: UnixMillis) {
        let (time, clock) = self.latest.unwrap_or((wall, v1::Clock::Estimated));
        for loss in std::mem::take(&mut self.history.losses) {
            let body = Body::Loss { device: String::new(), loss };
            self.add_record(Record { node: self.name.clone(), time, clock, body });
        }
    }

    /// How long it is until [`poll`](Self::poll) should be called.
    pub fn wait(&self) -> Option<Duration> {
        let due = || Some(self.pending.due?.saturating_duration_since(Instant::now()));
        self.saving.as_ref().map_or_else(due, |_| Some(DISK_POLL))
    }

    /// Finishes a save and begins the next, as far as that is due. Returns the answers that may
    /// leave now.
    pub fn poll(&mut self) -> Vec<Answer> {
        let (output, now) = (&mut self.output, Instant::now());
        let done = self.saving.take_if(|saving| {
            output.shared.lock().uplink.checkpoint(output.id) == saving.checkpoint
                || saving.given_up_at.is_some_and(|at| at <= now)
        });
        let answers = done.map_or(Vec::new(), |done| {
            output.write_and_flush(&done.records);
            done.answers
        });
        if self.saving.is_none() && self.pending.due.is_some_and(|due| due <= now) {
            self.begin_save();
        }
        answers
    }

    /// Hands the uplink all that waits, without waiting for the disk.
    pub fn hand_over(&mut self) {
        self.write_waiting_records();
        if self.pending.due.is_some() {
            self.begin_save();
            self.write_waiting_records();
        }
    }

    fn write_waiting_records(&mut self) {
        if let Some(saving) = &mut self.saving {
            self.output.write_and_flush(&std::mem::take(&mut saving.records));
        }
    }

    fn save_within(&mut self, delay: Duration) {
        let due = Instant::now() + delay.min(self.max_delay);
        self.pending.due = Some(self.pending.due.map_or(due, |earlier| earlier.min(due)));
    }

    fn begin_save(&mut self) {
        let mut records = std::mem::take(&mut self.pending).records;
        let (checkpoint, id) = (self.history.to_checkpoint(), self.output.id);
        if let Some(file) = &mut self.state_file {
            file.save(checkpoint).unwrap_or_else(|error| say!("relay: {error:#}"));
            return self.output.write_and_flush(&records);
        }
        let box_anchor = self.output.clock.anchor();
        self.output.shared.change(|uplink, now| {
            if self.commits {
                let records = std::mem::take(&mut records);
                let write = |uplink: &mut _| self.output.write(uplink, now, box_anchor, &records);
                uplink.commit(id, now, checkpoint.clone(), write);
            } else {
                uplink.set_checkpoint(id, now, checkpoint.clone());
                uplink.sync_soon(id, now);
            }
        });
        let answers = self.routes.compose(&self.history);
        let given_up_at = (!self.commits).then(|| Instant::now() + DISK_PATIENCE);
        self.saving = Some(Saving { checkpoint, answers, records, given_up_at });
    }
}

impl Output {
    fn write_now(&mut self, records: &[Record]) {
        let box_anchor = self.clock.anchor();
        self.shared.change(|uplink, now| self.write(uplink, now, box_anchor, records));
    }

    /// For records that have had their wait for a batch.
    fn write_and_flush(&mut self, records: &[Record]) {
        if !records.is_empty() {
            self.write_now(records);
            self.shared.change(|uplink, now| uplink.flush(self.id, now));
        }
    }

    fn write(
        &self,
        uplink: &mut Uplink<Directory>,
        now: Millis,
        box_anchor: Anchor,
        records: &[Record],
    ) {
        for record in records {
            let clock = record.clock.into();
            // Times of arrival were read from this box's clock, and follow it when it is set.
            let unix_at_zero =
                if clock == Clock::Estimated { box_anchor.unix_at_zero } else { self.unix_at_zero };
            uplink.set_anchor(self.id, Anchor { unix_at_zero, clock });
            let at = Millis(record.time.0.wrapping_sub(unix_at_zero));
            uplink.write(self.id, now, at, &record.body);
        }
    }
}

/// About how many bytes a record takes. A control record counts as a frame's worth.
fn memory_of(record: &Record) -> usize {
    size_of::<Record>()
        + match &record.body {
            Body::Sample(sample) => size_of_val(&sample.values[..]),
            Body::Compilation(entry) => entry.len(),
            _ => emberwire_core::MAX_FRAME,
        }
}
