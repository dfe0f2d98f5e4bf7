//! The writer's record of its segments: their sizes, and their ages whatever the wall clock does.
//!
//! A segment ages by the monotonic clock. The wall clock is used once, to add the time for which no
//! collector ran, and only if it is credible both before and after that time.

use std::time::Duration;

use emberwire_core::Millis;
use emberwire_host::{EARLIEST_PLAUSIBLE_TIME, Now};
use emberwire_schema::UnixMillis;

use super::index::{Entry, Index};
use super::segment::{HEADER_LEN, Segment};

/// Milliseconds by which the two clocks must part for the wall clock to count as stepped.
const STEP: u64 = 2_000;

struct Record {
    number: u64,
    /// The bytes that are known to be synced.
    size: u64,
    started: UnixMillis,
    ended: UnixMillis,
    /// The latest that the segment can have ended, on the monotonic clock, unless it is still open.
    ended_by: Option<Millis>,
    /// When a credible clock of an earlier run says that it ended. This waits until our own clock is
    /// credible too.
    inherited_end: Option<UnixMillis>,
}

pub(super) struct History {
    /// In order of their numbers.
    records: Vec<Record>,
    /// The first segment of this run.
    first_own: u64,
    /// A wall clock that reads less than this is behind, because an earlier run has seen this time.
    not_before: UnixMillis,
    /// What the wall clock was last seen to read at the monotonic clock's zero.
    wall_at_zero: UnixMillis,
    has_inherited_ends: bool,
    /// Whether the index lacks something that it should have at once.
    pub is_changed: bool,
    /// The size that the index has for the newest segment.
    indexed_size: u64,
}

impl History {
    /// Takes over from the index and from the segments on disk. `synced_size` says how many bytes of
    /// a segment are sure to survive a power cut.
    pub fn new(
        index: Index,
        segments: &[Segment],
        mut synced_size: impl FnMut(&Segment) -> u64,
        now: Now,
    ) -> Self {
        let mut not_before = EARLIEST_PLAUSIBLE_TIME.max(UnixMillis(index.clock));
        let inherit = |entry: &Entry| {
            let age = entry.age.map(|age| age.try_into().unwrap_or(i64::MAX));
            let end =
                age.filter(|_| index.clock_is_current).map(|age| index.clock.saturating_sub(age));
            Record {
                number: entry.number,
                size: entry.size,
                started: UnixMillis(entry.started),
                ended: UnixMillis(entry.ended),
                ended_by: Some(Millis(now.elapsed.0.saturating_sub(age.unwrap_or(0)))),
                inherited_end: end.map(UnixMillis),
            }
        };
        let mut records: Vec<_> = index.entries.iter().map(inherit).collect();

        // A segment without an entry has only the time in its name. It ended when the next began,
        // unless the clock was then unset, or earlier than in the name of an earlier segment.
        let mut without_end = Vec::new();
        for segment in segments.iter().filter(|segment| !index.contains(segment.number)) {
            if segment.started >= not_before {
                not_before = segment.started;
                for at in without_end.drain(..) {
                    let record: &mut Record = &mut records[at];
                    (record.ended, record.inherited_end) = (segment.started, Some(segment.started));
                }
            }
            without_end.push(records.len());
            records.push(Record {
                number: segment.number,
                size: synced_size(segment),
                started: segment.started,
                ended: segment.started,
                ended_by: Some(now.elapsed),
                inherited_end: None,
            });
        }
        // The segment that was open when the last collector was killed has grown since.
        if let Some(open) = index.entries.iter().position(|entry| entry.age.is_none())
            && let Some(segment) = segments.iter().find(|it| it.number == records[open].number)
        {
            records[open].size = records[open].size.max(synced_size(segment));
        }
        records.sort_by_key(|record| record.number);
        records.dedup_by_key(|record| record.number);
        Self {
            first_own: records.last().map_or(Segment::FIRST, |last| last.number + 1),
            records,
            not_before,
            wall_at_zero: now.wall_at(Millis(0)),
            has_inherited_ends: true,
            is_changed: false,
            indexed_size: 0,
        }
    }

    /// The lowest number that no segment has had.
    pub fn first_unused(&self) -> u64 {
        self.first_own
    }

    /// Corrects this run's times if the wall clock has stepped, and adds the time before this run to
    /// the ages once that clock is credible.
    pub fn observe_clock(&mut self, now: Now) {
        let step = now.wall_at(Millis(0)).0.saturating_sub(self.wall_at_zero.0);
        if step.unsigned_abs() > STEP {
            for record in self.records.iter_mut().filter(|record| record.number >= self.first_own) {
                record.started.0 = record.started.0.saturating_add(step);
                record.ended.0 = record.ended.0.saturating_add(step);
            }
            // Otherwise the next run would take the step for time that has passed.
            (self.wall_at_zero, self.is_changed) = (now.wall_at(Millis(0)), true);
        }
        if now.wall >= self.not_before && std::mem::take(&mut self.has_inherited_ends) {
            for record in &mut self.records {
                let Some(end) = record.inherited_end.take() else { continue };
                let ended = Millis(now.elapsed.0.saturating_sub(now.wall.0.saturating_sub(end.0)));
                record.ended_by = record.ended_by.min(Some(ended));
            }
        }
    }

    /// Notes that the open segment, which began at `started`, is synced up to its size.
    pub fn synced(&mut self, segment: &Segment, started: Millis, now: Now) {
        match self.records.last_mut().filter(|last| last.number == segment.number) {
            Some(record) => {
                self.is_changed |= record.size <= HEADER_LEN;
                (record.size, record.ended) = (segment.size, now.wall);
            }
            None => {
                self.is_changed = true;
                self.records.push(Record {
                    number: segment.number,
                    size: segment.size,
                    started: now.wall_at(started),
                    ended: now.wall,
                    ended_by: None,
                    inherited_end: None,
                });
            }
        }
    }

    /// Notes that nothing more is written to the open segment.
    pub fn end_segment(&mut self, now: Millis) {
        if let Some(open) = self.records.last_mut().filter(|last| last.ended_by.is_none()) {
            (open.ended_by, self.is_changed) = (Some(now), true);
        }
    }

    /// Whether the newest segment has doubled since the index was last written.
    pub fn has_outgrown_index(&self) -> bool {
        self.records.last().is_some_and(|last| last.size / 2 >= self.indexed_size.max(1))
    }

    /// The number of the newest segment that ended more than `age` ago. Those before it are older.
    pub fn last_older_than(&self, age: Duration, now: Millis) -> Option<u64> {
        let limit = Millis(now.0.checked_sub(age.as_millis().try_into().ok()?)?);
        let old =
            self.records.iter().rfind(|record| record.ended_by.is_some_and(|end| end < limit));
        old.map(|record| record.number)
    }

    /// Forgets the segments up to this number, and returns whether there were any.
    pub fn forget_up_to(&mut self, number: u64) -> bool {
        let count = self.records.partition_point(|record| record.number <= number);
        self.records.drain(..count).count() > 0
    }

    /// The index as it is to be written now.
    pub fn index(&self, now: Now) -> Index {
        let entries = self.records.iter().map(|record| Entry {
            number: record.number,
            size: record.size,
            started: record.started.0,
            ended: record.ended.0,
            age: record.ended_by.map(|end| now.elapsed.0.saturating_sub(end.0).max(0) as u64),
        });
        let clock = now.wall.max(self.not_before);
        Index { clock: clock.0, clock_is_current: clock == now.wall, entries: entries.collect() }
    }

    /// Notes that the index has been written.
    pub fn indexed(&mut self) {
        self.indexed_size = self.records.last().map_or(0, |last| last.size);
    }
}
