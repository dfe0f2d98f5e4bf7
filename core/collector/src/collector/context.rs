//! The frames of a session that its later frames need, and copying them into each new segment.

use std::collections::VecDeque;

use emberwire_core::{Catalog, Clock, Millis, Role};
use emberwire_host::note::Note;
use emberwire_host::{Now, append_frame};
use emberwire_schema::UnixMillis;

use crate::store::Batch;

/// A decoder keeps this many keyframes of each device.
const KEYFRAMES: usize = 8;
/// Most parts of unfinished records: as many as a decoder keeps.
const MAX_PARTS: usize = 1024;
/// Most bytes of a session's compile log: two segments and their parity.
const MAX_LOG: usize = 256 * 1024;
/// The bytes of memory that keeping a frame costs beside the frame itself.
const OVERHEAD: usize = 64;
/// A crystal drifts by at most one part in this many.
const DRIFT: i64 = 10_000;

/// A frame that is kept in memory, so that it can be copied into later segments.
struct CachedFrame {
    role: Role,
    bytes: Box<[u8]>,
    /// The number of the latest segment that holds this frame.
    segment: u64,
}

impl CachedFrame {
    fn new(role: Role, bytes: &[u8], batch: &Batch) -> Self {
        Self { role, bytes: bytes.into(), segment: batch.segment }
    }

    /// Appends the frame to the batch, unless the batch's segment holds it already.
    fn copy_to(&mut self, batch: &mut Batch) {
        if std::mem::replace(&mut self.segment, batch.segment) != batch.segment {
            append_frame(&mut batch.bytes, &self.bytes);
        }
    }

    fn cost(&self) -> usize {
        self.bytes.len() + OVERHEAD
    }
}

/// A catalog, and what it says about the time.
struct CachedCatalog {
    frame: CachedFrame,
    /// The kind of its anchor, if it has one.
    clock: Option<Clock>,
    /// When it was sent, on the sender's monotonic clock.
    sent: Millis,
    arrived: UnixMillis,
}

impl CachedCatalog {
    /// Whether this catalog dates the session's records at least as well as `other`.
    fn dates_better_than(&self, other: &Self) -> bool {
        if self.clock.or(other.clock).is_some() {
            return (self.clock, self.sent) >= (other.clock, other.sent);
        }
        // Without a clock, the best catalog is the one that was in transit for the shortest time.
        let later = self.sent.0.saturating_sub(other.sent.0);
        self.arrived.0.saturating_sub(other.arrived.0) <= later.saturating_add(later / DRIFT)
    }
}

/// The frames that a reader needs before it can decode a session's next frame.
///
/// This holds the same keyframes as the collector's decoder. That decoder sees exactly the frames
/// that are stored, so a reader of the store holds those keyframes too, and a keyframe needs to be
/// copied only once into each segment.
#[derive(Default)]
pub(super) struct SessionContext {
    catalog: Option<CachedCatalog>,
    keyframes: Vec<CachedFrame>,
    /// The parts of control records that are not yet whole.
    parts: VecDeque<CachedFrame>,
    /// Fragments and parity in order of arrival, each with its place in the compile log.
    log: VecDeque<(u32, CachedFrame)>,
    log_cost: usize,
    /// When the log last grew.
    pub log_grew: Millis,
}

impl SessionContext {
    /// Adds a catalog to the batch, and keeps it if it has the best anchor.
    pub fn store_catalog(
        &mut self,
        catalog: &Catalog<'_>,
        frame: &[u8],
        arrived: UnixMillis,
        batch: &mut Batch,
    ) {
        self.copy_catalog(batch);
        let clock = catalog.anchor.map(|anchor| anchor.clock);
        let kept = CachedFrame::new(Role::Catalog, frame, batch);
        let new = CachedCatalog { frame: kept, clock, sent: catalog.now, arrived };
        if clock.is_none() {
            Note::Arrival(arrived).append_to(&mut batch.bytes);
        }
        batch.push(frame);
        if self.catalog.as_ref().is_none_or(|best| new.dates_better_than(best)) {
            self.catalog = Some(new);
        }
    }

    /// Adds any other frame to the batch, behind those frames that it needs and the segment lacks.
    pub fn store(&mut self, role: Role, frame: &[u8], now: Millis, batch: &mut Batch) {
        self.copy_catalog(batch);
        match role {
            Role::Samples { epoch } => self
                .keyframes
                .iter_mut()
                .filter(|kept| matches!(kept.role, Role::Keyframe { epoch: of, .. } if of == epoch))
                .for_each(|kept| kept.copy_to(batch)),
            Role::Keyframe { .. } => match self.keyframes.iter_mut().find(|it| it.role == role) {
                Some(kept) => kept.segment = batch.segment,
                None => {
                    self.keyframes.reserve_exact(1);
                    self.keyframes.push(CachedFrame::new(role, frame, batch));
                }
            },
            Role::Record { part: 0, last: true, .. } => {}
            Role::Record { index, .. } => {
                self.add_part(index, CachedFrame::new(role, frame, batch), batch)
            }
            Role::Fragment { number, .. } => {
                self.log_grew = now;
                self.extend_log(number, CachedFrame::new(role, frame, batch), batch);
            }
            Role::Parity => {
                let place = self.log.back().map_or(0, |&(place, _)| place);
                self.log_grew = now;
                self.extend_log(place, CachedFrame::new(role, frame, batch), batch);
            }
            _ => {}
        }
        batch.push(frame);
    }

    /// Whether another keyframe, of any device, is sure to push none out.
    pub fn has_room_for_keyframe(&self) -> bool {
        let is_first = |kept: &&CachedFrame| matches!(kept.role, Role::Keyframe { part: 0, .. });
        self.keyframes.iter().filter(is_first).count() < KEYFRAMES
    }

    /// Drops the keyframes that the decoder has dropped.
    pub fn retain_keyframes(&mut self, is_held: impl Fn(u32) -> bool) {
        self.keyframes
            .retain(|kept| matches!(kept.role, Role::Keyframe { epoch, .. } if is_held(epoch)));
    }

    /// Bytes of memory for keyframes and unfinished records.
    pub fn cost(&self) -> usize {
        self.keyframes.iter().chain(&self.parts).map(CachedFrame::cost).sum()
    }

    /// Bytes of memory for the compile log.
    pub fn log_cost(&self) -> usize {
        self.log_cost
    }

    pub fn drop_log(&mut self) {
        (self.log, self.log_cost) = (VecDeque::new(), 0);
    }

    /// Appends the kept frames as a capture, from which a collector can restore this context.
    /// `heard` is when the session was last heard.
    pub fn save(&self, stream: &mut Vec<u8>, heard: Millis, now: Now) {
        let Some(catalog) = &self.catalog else { return };
        Note::Arrival(catalog.arrived).append_to(stream);
        append_frame(stream, &catalog.frame.bytes);
        if !self.log.is_empty() {
            Note::Arrival(now.wall_at(self.log_grew)).append_to(stream);
            self.log.iter().for_each(|(_, kept)| append_frame(stream, &kept.bytes));
        }
        Note::Arrival(now.wall_at(heard)).append_to(stream);
        self.keyframes.iter().chain(&self.parts).for_each(|kept| append_frame(stream, &kept.bytes));
    }

    /// Copies the best catalog into the batch, unless the batch's segment holds it already.
    fn copy_catalog(&mut self, batch: &mut Batch) {
        if let Some(best) = self.catalog.as_mut().filter(|best| best.frame.segment != batch.segment)
        {
            Note::Copy(best.arrived).append_to(&mut batch.bytes);
            best.frame.copy_to(batch);
        }
    }

    /// Keeps a part until its record is whole, and copies the record's other parts into the batch.
    fn add_part(&mut self, index: u32, new: CachedFrame, batch: &mut Batch) {
        let is_sibling =
            |it: &CachedFrame| matches!(it.role, Role::Record { index: of, .. } if of == index);
        self.parts.retain(|kept| kept.role != new.role);
        if self.parts.len() == MAX_PARTS {
            self.parts.pop_front();
        }
        self.parts.push_back(new);
        let (mut present, mut total) = (0, None);
        for kept in self.parts.iter_mut().filter(|kept| is_sibling(kept)) {
            kept.copy_to(batch);
            present += 1;
            if let Role::Record { part, last: true, .. } = kept.role {
                total = Some(usize::from(part) + 1);
            }
        }
        if total == Some(present) {
            self.parts.retain(|kept| !is_sibling(kept));
            self.parts.shrink_to_fit();
        }
    }

    /// Keeps a fragment, and copies the rest of its compile segment into the batch. That includes
    /// later fragments, because this one may fill the hole that kept them from being decoded.
    fn extend_log(&mut self, place: u32, new: CachedFrame, batch: &mut Batch) {
        if self.log.iter().all(|(at, kept)| *at != place || kept.bytes != new.bytes) {
            self.log_cost += new.cost();
            self.log.push_back((place, new));
        }
        while self.log_cost > MAX_LOG {
            self.log_cost -= self.log.pop_front().map_or(self.log_cost, |(_, kept)| kept.cost());
        }
        let starts = self.log.iter().filter_map(|(at, kept)| {
            matches!(kept.role, Role::Fragment { starts_segment: true, .. }).then_some(*at)
        });
        let first = starts.clone().filter(|&start| start <= place).max().unwrap_or(0);
        let end = starts.filter(|&start| start > place).min().unwrap_or(u32::MAX);
        for (_, kept) in self.log.iter_mut().filter(|(at, _)| (first..end).contains(at)) {
            kept.copy_to(batch);
        }
    }
}
