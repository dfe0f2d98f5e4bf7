//! The collector: frames of many nodes in, a [store](crate::store) and acknowledgements out.
//!
//! ```
//! # use std::time::Instant;
//! use emberwire_collector::{Collector, collector::Options};
//! use emberwire_host::{Directory, Now};
//!
//! # let (directory, start) = (tempfile::tempdir()?, Instant::now());
//! # let (peer, datagram): (std::net::SocketAddr, _) = ("127.0.0.1:9".parse()?, [0; 20]);
//! let disk = Directory::claim(directory.path())?;
//! let mut collector = Collector::open(disk, Options::default(), Now::since(start))?;
//!
//! collector.handle_frame(Some(peer), &datagram, Now::since(start));
//! // At `collector.deadline()`:
//! collector.handle_timeout(Now::since(start));
//! while let Some((peer, ack)) = collector.poll_ack_at(Now::since(start)) {
//!     println!("send {} bytes to {peer}", ack.len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod answer;
mod context;
mod fleet;
mod generation;
mod journal;
mod ledger;
mod node;
mod options;
mod pipeline;
mod route;
mod schedule;
mod session;
mod state;

use std::collections::{HashSet, VecDeque};
use std::io;

use admission::FrameSource;
use answer::Answer;
use emberwire_core::Millis;
use emberwire_core::receive::FrameOutcome;
use emberwire_host::{Disk, Error, Item, Keys, Notice, Now, ReadEvent};
pub use options::{Counts, Options};
use pipeline::Pipeline;
use schedule::AT_TICK;
use state::State;

use crate::store::{Limits, Segment, Writer, is_refusal, unsynced};

/// Milliseconds between ordinary commits.
const TICK: u32 = 1_000;
/// Milliseconds between looks at the segments' age, and between attempts at the state file.
const UPKEEP_INTERVAL: u32 = 10_000;
/// Most bytes that wait for a commit.
const MAX_BATCH: usize = 4 << 20;
/// Most different notices.
const MAX_NOTICES: usize = 256;

/// The state file, as it was last written.
struct StateFile {
    /// The first segment whose frames the file does not cover.
    next_segment: u64,
    /// The file's size in bytes, once this collector has written it.
    size: Option<u64>,
}

/// Stores each frame once, and acknowledges it when it is synced.
///
/// Apart from its [`Disk`] it does no I/O and reads no clock. `P` is an address to answer to.
pub struct Collector<D, P> {
    pipeline: Pipeline<P>,
    writer: Writer<D>,
    options: Options,
    answers: VecDeque<Answer>,
    events: VecDeque<ReadEvent>,
    /// The notices that are not to be given again.
    notices_given: HashSet<Notice>,
    state_file: StateFile,
    /// The latest time that the caller has given.
    latest: Millis,
    next_tick: Millis,
    next_upkeep: Millis,
}

impl<D: Disk, P: Clone + PartialEq> Collector<D, P> {
    /// Opens a store, or starts one on an empty disk. Damage and a full disk do not stop it.
    ///
    /// It fails if a file cannot be read for another reason than damage, such as a lack of file
    /// descriptors. It has then changed nothing, and can be tried again.
    pub fn open(mut disk: D, options: Options, now: Now) -> Result<Self, Error> {
        let segments = Segment::list(&disk).map_err(Error::during("list the store"))?;
        let State { next_segment: next, fleet, contexts, fault } = State::load(&disk, now)?;
        let mut pipeline = Pipeline::new(fleet, &options);
        for segment in segments.iter().filter(|segment| segment.number >= next) {
            // After `kill -9` a file can be read although it is not on disk. If it cannot be put
            // there, its frames are not acknowledged, and come again.
            let is_last = segments.last().is_some_and(|last| last.number == segment.number);
            let rewritten = if is_last { unsynced::rewrite(&mut disk, segment) } else { Ok(()) };
            match rewritten.and_then(|()| unsynced::sync(&mut disk, &segment.name, 0)) {
                Ok(()) => pipeline.replay(&disk, segment, now)?,
                Err(cause) if is_refusal(&cause) => {
                    return Err(Error::during(format_args!("sync {}", segment.name))(cause));
                }
                Err(_) => {}
            }
        }
        pipeline.restart(contexts, now);
        pipeline.counts = Counts::default();
        pipeline.receiver.resume(Default::default());

        let (writer, lost_segments) = Writer::open(disk, &segments, next, now)
            .map_err(Error::during("read the store's index"))?;
        let mut collector = Self {
            pipeline,
            writer,
            options,
            answers: VecDeque::new(),
            events: VecDeque::new(),
            notices_given: HashSet::new(),
            state_file: StateFile { next_segment: next, size: None },
            latest: now.elapsed,
            next_tick: now.elapsed,
            next_upkeep: now.elapsed,
        };
        fault.into_iter().chain(lost_segments).for_each(|notice| collector.notify(notice));
        collector.handle_timeout(now);
        Ok(collector)
    }

    /// Takes one frame. `peer` is where it came from, or `None` on a one-way link. `now` is
    /// when it arrived, which may be earlier than the times of other calls.
    pub fn handle_frame(&mut self, peer: Option<P>, frame: &[u8], now: Now) -> FrameOutcome {
        let batch = &mut self.writer.batch;
        let (verdict, outcome) = self.pipeline.take(frame, &FrameSource::Link(peer), now, batch);
        self.latest = self.latest.max(now.elapsed);
        if batch.bytes.len() >= MAX_BATCH || batch.new_bytes >= self.options.segment_bytes {
            self.commit(now);
        }
        // Half of the notices are kept for the store's own troubles.
        if let Some(node) = outcome.denied.filter(|_| self.notices_given.len() < MAX_NOTICES / 2) {
            self.notify(Notice::Denied { node });
        }
        if outcome.turned_away {
            self.notify(Notice::TooManySessions);
        }
        self.take_receiver_events();
        verdict
    }

    /// Whether a frame would pass its check now: the answer to a
    /// [`Probe`](emberwire_core::Scan::Probe) on a byte stream.
    pub fn verifies(&self, frame: &[u8]) -> bool {
        self.pipeline.receiver.verifies(frame)
    }

    /// When [`handle_timeout`](Self::handle_timeout) is due: within a second.
    pub fn deadline(&self) -> Millis {
        self.pipeline.fleet.schedule.deadline().min(self.next_tick)
    }

    /// Commits and prepares acknowledgements, if that is due.
    pub fn handle_timeout(&mut self, now: Now) {
        self.latest = self.latest.max(now.elapsed);
        if now.elapsed >= self.next_tick {
            self.flush(now);
        } else if now.elapsed >= self.deadline() {
            self.commit_and_answer(now.elapsed, now);
        }
    }

    /// Commits and prepares every acknowledgement that is owed, now.
    pub fn flush(&mut self, now: Now) {
        self.next_tick = now.elapsed.after(TICK);
        self.latest = self.latest.max(now.elapsed);
        self.commit_and_answer(AT_TICK, now);
        self.pipeline.receiver.handle_timeout(now);
        self.pipeline.sweep(now);
        self.take_receiver_events();
        if now.elapsed >= self.next_upkeep {
            self.upkeep(now);
        }
    }

    /// Like [`flush`](Self::flush), and saves the state so that the next start has nothing to read
    /// again. Returns whether all that was received since the last commit is stored.
    pub fn close(&mut self, now: Now) -> bool {
        self.flush(now);
        self.rotate(now);
        !self.pipeline.counts.failing
    }

    /// The next acknowledgement, and where to send it. Take them all after each time-out.
    ///
    /// It states how long the newest frame has waited by `now`, and the sender's congestion control
    /// relies on that. So read the clock after the time-out, which waits for the disk, and send the
    /// acknowledgement at once.
    pub fn poll_ack_at(&mut self, now: Now) -> Option<(P, Vec<u8>)> {
        self.latest = self.latest.max(now.elapsed);
        self.poll_ack()
    }

    /// Like [`poll_ack_at`](Self::poll_ack_at), for the latest time that the collector was given.
    pub fn poll_ack(&mut self) -> Option<(P, Vec<u8>)> {
        let Pipeline { receiver, fleet, counts, .. } = &mut self.pipeline;
        let ack = std::iter::from_fn(|| self.answers.pop_front()).find_map(|answer| {
            let node = fleet.nodes.get_mut(&answer.node)?;
            answer.write(node, receiver, self.options.offer, self.latest)
        })?;
        counts.acks += 1;
        Some(ack)
    }

    /// The next notice, or record if [`Options::records`] asks for them. A record is handed out when
    /// it arrives, before it is synced.
    pub fn pop_event(&mut self) -> Option<ReadEvent> {
        self.events.pop_front()
    }

    /// Like [`pop_event`](Self::pop_event), but with notices in words.
    pub fn pop(&mut self) -> Option<Item> {
        self.pop_event().map(Item::from)
    }

    /// Replaces the keys. Sessions that they do not open, or that they deny, end at once.
    pub fn set_keys(&mut self, keys: Keys, now: Now) {
        self.pipeline.keys = Some(keys);
        self.pipeline.restart(Vec::new(), now);
        self.notices_given.clear();
    }

    /// What has been counted so far.
    pub fn counts(&self) -> Counts {
        let Pipeline { receiver, fleet, counts, .. } = &self.pipeline;
        let nodes =
            fleet.nodes.values().filter(|node| node.open_sessions().next().is_some()).count()
                as u64;
        Counts { received: *receiver.stats(), nodes, ..*counts }
    }

    fn commit(&mut self, now: Now) {
        let frames = self.writer.batch.frames;
        if let Err(cause) = self.writer.commit(now) {
            return self.fail(frames, &cause, now);
        }
        self.pipeline.fleet.journal.commit();
        self.pipeline.counts.stored += frames;
        if frames > 0 && std::mem::take(&mut self.pipeline.counts.failing) {
            self.notices_given.clear();
            self.notify(Notice::StoreRecovered);
        }
        let new_bytes = self.writer.batch.new_bytes;
        let age = now.elapsed.0.saturating_sub(self.writer.began.0);
        let is_old = i128::from(age) >= self.options.segment_age.as_millis() as i128;
        if new_bytes >= self.options.segment_bytes || new_bytes > 0 && is_old {
            self.rotate(now);
        } else if let Err(cause) = self.writer.update_index(now) {
            self.notify(Notice::IndexUnwritable((&cause).into()));
        }
    }

    fn fail(&mut self, frames: u64, cause: &io::Error, now: Now) {
        self.pipeline.fleet.roll_back();
        self.pipeline.counts.unwritten += frames;
        self.notify(Notice::StoreUnwritable(cause.into()));
        if !std::mem::replace(&mut self.pipeline.counts.failing, true) {
            // After a failed sync, the next start must not trust what it can read of that segment.
            self.upkeep(now);
        }
    }

    /// Commits, and composes the answers that are due by `due` in place of any that were not taken.
    fn commit_and_answer(&mut self, due: Millis, now: Now) {
        self.commit(now);
        self.answers = self.pipeline.fleet.take_answers(due, now.elapsed).into();
    }

    fn rotate(&mut self, now: Now) {
        self.writer.rotate(now);
        self.upkeep(now);
    }

    /// Brings the state file and the index up to date, and removes old segments. Call it right after a
    /// commit.
    fn upkeep(&mut self, now: Now) {
        self.next_upkeep = now.elapsed.after(UPKEEP_INTERVAL);
        let segment = self.writer.batch.segment;
        if self.state_file.next_segment < segment || self.state_file.size.is_none() {
            let saved = state::encode(&self.pipeline.fleet, segment, now).and_then(|bytes| {
                self.writer.disk.replace(state::FILE, &bytes).map(|()| bytes.len() as u64)
            });
            match saved {
                Ok(size) => self.state_file = StateFile { next_segment: segment, size: Some(size) },
                Err(cause) => self.notify(Notice::StateUnwritable((&cause).into())),
            }
        }
        if let Err(cause) = self.writer.refresh_index(now) {
            self.notify(Notice::IndexUnwritable((&cause).into()));
        }
        let Options { max_bytes, max_age, segment_bytes, .. } = self.options;
        let to_come = segment_bytes.saturating_sub(self.writer.batch.new_bytes);
        let bytes =
            max_bytes.saturating_sub(to_come).saturating_sub(self.state_file.size.unwrap_or(0));
        let limits = Limits { bytes, age: max_age, keep_from: self.state_file.next_segment };
        match self.writer.trim(&limits, now) {
            Ok(0) => {}
            Ok(removed) => {
                self.pipeline.counts.removed_segments += removed;
                self.notify(Notice::StoreAtLimit);
            }
            Err(cause) => self.notify(Notice::SegmentUnremovable((&cause).into())),
        }
    }

    fn take_receiver_events(&mut self) {
        while let Some(item) = self.pipeline.receiver.pop_event() {
            if self.options.records || !matches!(item, ReadEvent::Record(_)) {
                self.events.push_back(item);
            }
        }
    }

    fn notify(&mut self, notice: Notice) {
        if self.notices_given.len() < MAX_NOTICES && self.notices_given.insert(notice.clone()) {
            self.events.push_back(ReadEvent::Notice(notice));
        }
    }
}
