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
//! while let Some((peer, ack)) = collector.poll_ack() {
//!     println!("send {} bytes to {peer}", ack.len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod account;
mod context;
mod fleet;
mod gate;
mod intake;
mod options;
mod state;

use std::collections::{HashSet, VecDeque};
use std::io;

use emberwire_core::Millis;
use emberwire_core::receive::Fate;
use emberwire_host::{Disk, Error, Item, Keys, Notice, Now, ReadEvent};
use gate::Feed;
use intake::Intake;
pub use options::{Counts, Options};
use state::State;

use crate::store::{Segment, Writer};

/// Milliseconds between commits, and the least when a sender has many frames waiting.
const INTERVAL: u32 = 1_000;
const HASTE: u32 = 10;
/// Milliseconds between looks at the segments' age, and between attempts at the state file.
const UPKEEP: u32 = 10_000;
/// Most bytes that wait for a commit.
const MAX_BATCH: usize = 4 << 20;
/// Most different notices.
const MAX_NOTICES: usize = 256;

/// Stores each frame once, and acknowledges it when it is synced.
///
/// Apart from its [`Disk`] it does no I/O and reads no clock. `P` is an address to answer to.
pub struct Collector<D, P> {
    intake: Intake<P>,
    writer: Writer<D>,
    options: Options,
    acks: VecDeque<(P, Vec<u8>)>,
    items: VecDeque<ReadEvent>,
    said: HashSet<Notice>,
    /// The first segment that the state file does not cover, and that file's size.
    saved: (u64, u64),
    /// When the last commit was, and when the segment began.
    committed: Millis,
    rotated: Millis,
    next_tick: Millis,
    next_upkeep: Millis,
    urgent: bool,
}

impl<D: Disk, P: Clone + PartialEq> Collector<D, P> {
    /// Opens a store, or starts one on an empty disk. Damage and a full disk do not stop it.
    pub fn open(mut disk: D, options: Options, now: Now) -> Result<Self, Error> {
        let segments = Segment::list(&disk).map_err(Error::during("list the store"))?;
        let State { next, fleet, contexts, fault } = State::load(&disk)?;
        let mut intake = Intake::new(fleet, &options);
        for segment in segments.iter().filter(|segment| segment.number >= next) {
            // After `kill -9` a file can be read although it is not on disk. If it cannot be put
            // there, its frames are not acknowledged, and come again.
            if disk.sync(&segment.name).is_ok() {
                intake.replay(&disk, segment, now)?;
            }
        }
        intake.restart(contexts, now);
        intake.counts = Counts::default();
        intake.receiver.resume(Default::default());

        let number = segments.last().map_or(Segment::FIRST, |last| last.number + 1).max(next);
        let mut collector = Self {
            intake,
            writer: Writer::new(disk, number, now.wall),
            options,
            acks: VecDeque::new(),
            items: VecDeque::new(),
            said: HashSet::new(),
            saved: (next, 0),
            committed: now.elapsed,
            rotated: now.elapsed,
            next_tick: now.elapsed,
            next_upkeep: now.elapsed,
            urgent: false,
        };
        if let Some(fault) = fault {
            collector.say(fault);
        }
        collector.handle_timeout(now);
        Ok(collector)
    }

    /// Takes one frame. `peer` is where it came from, or `None` on a one-way link.
    pub fn handle_frame(&mut self, peer: Option<P>, frame: &[u8], now: Now) -> Fate {
        let batch = &mut self.writer.batch;
        let (fate, outcome) = self.intake.take(frame, &Feed::Link(peer), now, batch);
        self.urgent |= outcome.urgent;
        if batch.bytes.len() >= MAX_BATCH || batch.fresh >= self.options.segment_bytes {
            self.commit(now);
        }
        // Half of the notices are kept for the store's own troubles.
        if let Some(node) = outcome.denied.filter(|_| self.said.len() < MAX_NOTICES / 2) {
            self.say(Notice::Denied { node });
        }
        if outcome.crowded {
            self.say(Notice::TooManySessions);
        }
        self.collect_items();
        fate
    }

    /// Whether a frame would pass its check now: the answer to a
    /// [`Probe`](emberwire_core::Scan::Probe) on a byte stream.
    pub fn verifies(&self, frame: &[u8]) -> bool {
        self.intake.receiver.verifies(frame)
    }

    /// When [`handle_timeout`](Self::handle_timeout) is due: within a second.
    pub fn deadline(&self) -> Millis {
        if self.urgent { self.committed.after(HASTE).min(self.next_tick) } else { self.next_tick }
    }

    /// Commits and prepares acknowledgements, if that is due.
    pub fn handle_timeout(&mut self, now: Now) {
        if now.elapsed >= self.next_tick {
            self.flush(now);
        } else if now.elapsed >= self.deadline() {
            self.commit(now);
            self.acknowledge(false);
        }
    }

    /// Commits and prepares every acknowledgement that is owed, now.
    pub fn flush(&mut self, now: Now) {
        self.next_tick = now.elapsed.after(INTERVAL);
        self.commit(now);
        self.acknowledge(true);
        self.intake.receiver.handle_timeout(now);
        self.intake.sweep(now);
        self.collect_items();
        if now.elapsed >= self.next_upkeep {
            self.upkeep(now);
        }
    }

    /// Like [`flush`](Self::flush), and saves the state so that the next start has nothing to read
    /// again. Returns whether all that was received since the last commit is stored.
    pub fn close(&mut self, now: Now) -> bool {
        self.flush(now);
        self.rotate(now);
        !self.intake.counts.failing
    }

    /// The next acknowledgement, and where to send it. Take them all after each time-out.
    pub fn poll_ack(&mut self) -> Option<(P, Vec<u8>)> {
        self.acks.pop_front()
    }

    /// The next notice, or record if [`Options::records`] asks for them. A record is handed out when
    /// it arrives, before it is synced.
    pub fn pop_event(&mut self) -> Option<ReadEvent> {
        self.items.pop_front()
    }

    /// Like [`pop_event`](Self::pop_event), but with notices in words.
    pub fn pop(&mut self) -> Option<Item> {
        self.pop_event().map(Item::from)
    }

    /// Replaces the keys. Sessions that they do not open, or that they deny, end at once.
    pub fn set_keys(&mut self, keys: Keys, now: Now) {
        self.intake.keys = Some(keys);
        self.intake.restart(Vec::new(), now);
        self.said.clear();
    }

    /// What has been counted so far.
    pub fn counts(&self) -> Counts {
        let Intake { receiver, fleet, counts, .. } = &self.intake;
        let nodes = fleet.nodes.values().filter(|node| !node.sessions.is_empty()).count() as u64;
        Counts { received: *receiver.stats(), nodes, ..*counts }
    }

    fn commit(&mut self, now: Now) {
        self.committed = now.elapsed;
        let frames = self.writer.batch.frames;
        if let Err(cause) = self.writer.commit(now.wall) {
            return self.fail(frames, &cause, now);
        }
        self.intake.fleet.each_busy(|_, account| account.commit());
        self.intake.counts.stored += frames;
        if frames > 0 && std::mem::take(&mut self.intake.counts.failing) {
            self.said.clear();
            self.say(Notice::StoreRecovered);
        }
        let fresh = self.writer.batch.fresh;
        let age = now.elapsed.0.saturating_sub(self.rotated.0);
        let is_old = i128::from(age) >= self.options.segment_age.as_millis() as i128;
        if fresh >= self.options.segment_bytes || fresh > 0 && is_old {
            self.rotate(now);
        }
    }

    fn fail(&mut self, frames: u64, cause: &io::Error, now: Now) {
        self.intake.fleet.each_busy(|_, account| account.roll_back());
        self.intake.counts.unwritten += frames;
        self.rotated = now.elapsed;
        self.say(Notice::StoreUnwritable(cause.into()));
        if !std::mem::replace(&mut self.intake.counts.failing, true) {
            // After a failed sync, the next start must not trust what it can read of that segment.
            self.upkeep(now);
        }
    }

    /// Call it right after a commit, when every ledger says what is on disk.
    fn acknowledge(&mut self, all: bool) {
        let Intake { receiver, fleet, counts, .. } = &mut self.intake;
        self.urgent = false;
        self.acks.clear();
        fleet.each_busy(|node, account| {
            if all || account.is_urgent() {
                self.acks.extend(account.acknowledge(node, receiver));
            }
        });
        counts.acks += self.acks.len() as u64;
        if all {
            fleet.clear_busy();
        }
    }

    fn rotate(&mut self, now: Now) {
        self.writer.rotate(now.wall);
        self.rotated = now.elapsed;
        self.upkeep(now);
    }

    /// Brings the state file up to the current segment, and removes old ones. Call it right after a
    /// commit.
    fn upkeep(&mut self, now: Now) {
        self.next_upkeep = now.elapsed.after(UPKEEP);
        let segment = self.writer.batch.segment;
        if self.saved.0 < segment || self.saved.1 == 0 {
            let saved = state::encode(&self.intake.fleet, segment).and_then(|bytes| {
                self.writer.disk.replace(state::FILE, &bytes).map(|()| bytes.len() as u64)
            });
            match saved {
                Ok(size) => self.saved = (segment, size),
                Err(cause) => self.say(Notice::StateUnwritable((&cause).into())),
            }
        }
        let Options { max_bytes, max_age, segment_bytes, .. } = self.options;
        let to_come = segment_bytes.saturating_sub(self.writer.batch.fresh);
        let room = max_bytes.saturating_sub(to_come).saturating_sub(self.saved.1);
        match self.writer.trim(self.saved.0, room, max_age, now.wall) {
            Ok(0) => {}
            Ok(removed) => {
                self.intake.counts.removed_segments += removed;
                self.say(Notice::StoreAtLimit);
            }
            Err(cause) => self.say(Notice::SegmentUnremovable((&cause).into())),
        }
    }

    fn collect_items(&mut self) {
        while let Some(item) = self.intake.receiver.pop_event() {
            if self.options.records || !matches!(item, ReadEvent::Record(_)) {
                self.items.push_back(item);
            }
        }
    }

    fn say(&mut self, notice: Notice) {
        if self.said.len() < MAX_NOTICES && self.said.insert(notice.clone()) {
            self.items.push_back(ReadEvent::Notice(notice));
        }
    }
}
