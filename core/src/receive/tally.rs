//! Tracking which records of one kind have arrived, so that each is delivered once and each gap is
//! reported exactly.

use super::timeout::{Instant, Timeout};
use crate::memory::Memory;
use crate::ranges::{self, Edge, Span};
use crate::time::Millis;

/// Most runs of records that are told apart. Beyond that, the oldest gap is given up for good.
const MAX_SPANS: usize = 1024;

/// A callback that takes a gap's size, and the times of the records before and after it.
pub(super) trait OnGap: FnMut(u32, Option<Millis>, Millis) {}
impl<F: FnMut(u32, Option<Millis>, Millis)> OnGap for F {}

/// Consecutive records that have arrived together.
#[derive(Clone, Copy, Debug)]
pub(super) struct RecordRun {
    /// The index of the first record.
    pub first: u32,
    pub count: u32,
    /// The times of the first record and of the last.
    pub from: Millis,
    pub to: Millis,
}

/// A wait for records that are missing, but may only be late.
#[derive(Clone, Copy, Debug)]
struct PendingGap {
    /// The missing records have indices below this.
    below: u64,
    since: Instant,
}

pub(super) struct Tally<M: Memory> {
    /// The indices that have arrived, with the times of the records at the ends of each range.
    seen: M::Many<Span<Millis>>,
    /// How many records are known to have been sent, and by what time.
    sent: Edge<Millis>,
    /// Every gap below this index was reported.
    reported: u64,
    pending: Option<PendingGap>,
}

impl<M: Memory> Tally<M> {
    pub fn new() -> Self {
        Self {
            seen: Default::default(),
            sent: Edge { number: 0, mark: Millis(0) },
            reported: 0,
            pending: None,
        }
    }

    pub fn contains(&self, index: u32) -> bool {
        ranges::contains(&self.seen, index.into())
    }

    pub fn sent(&self) -> u64 {
        self.sent.number
    }

    /// Notes that `count` records had been sent by time `at`.
    pub fn note_sent(&mut self, count: u64, at: Millis) {
        if count > self.sent.number {
            self.sent = Edge { number: count, mark: at };
        }
    }

    /// Notes records that arrived, and returns how many of them had been reported missing.
    pub fn insert(&mut self, run: RecordRun, mut report: impl OnGap) -> u32 {
        let RecordRun { first, count, from, to } = run;
        let (start, end) = (u64::from(first), u64::from(first) + u64::from(count));
        let span =
            Span { start: Edge { number: start, mark: from }, end: Edge { number: end, mark: to } };
        let late = self.reported.clamp(start, end) - start;
        self.note_sent(end, to);
        if !ranges::insert(&mut self.seen, MAX_SPANS, span) {
            // The table is full. Make room by reporting the lowest gap, and treating it as filled.
            let place = self.seen.partition_point(|other| other.start.number < start);
            let mut lowest =
                [self.seen.first(), self.seen.get(1)].map(|other| other.copied().unwrap_or(span));
            if place < 2 {
                lowest = if place == 0 { [span, lowest[0]] } else { [lowest[0], span] };
            }
            let [low, high] = lowest;
            self.report_span(None, low, &mut report);
            self.report_span(Some(low), high, &mut report);
            ranges::insert(&mut self.seen, MAX_SPANS, Span { start: low.start, end: high.end });
            ranges::insert(&mut self.seen, MAX_SPANS, span);
        }
        late as u32
    }

    /// Reports the gaps that have stayed open for long enough.
    pub fn expire(&mut self, now: Instant, timeout: Timeout, report: impl OnGap) {
        if let Some(PendingGap { below, since }) = self.pending {
            if !timeout.has_elapsed(since, now) {
                return;
            }
            self.report_below(below, report);
        }
        let whole = |last: &Span<Millis>| {
            last.start.number <= self.reported && last.end.number == self.sent.number
        };
        let complete = self.reported >= self.sent.number || self.seen.last().is_some_and(whole);
        self.pending = (!complete).then_some(PendingGap { below: self.sent.number, since: now });
    }

    /// Reports every known gap. The caller reports all other missing records, so any record that
    /// arrives afterwards counts as recovered.
    pub fn finish(&mut self, report: impl OnGap) {
        self.report_below(self.sent.number, report);
        self.reported = u64::MAX;
    }

    fn report_below(&mut self, limit: u64, mut report: impl OnGap) {
        let mut last = None;
        for index in 0..=self.seen.len() {
            let mut next =
                self.seen.get(index).copied().unwrap_or(Span { start: self.sent, end: self.sent });
            next.start.number = next.start.number.min(limit);
            self.report_span(last, next, &mut report);
            last = Some(next);
        }
        self.pending = None;
    }

    /// Reports the gap between two neighbours, unless that was done.
    fn report_span(
        &mut self,
        last: Option<Span<Millis>>,
        next: Span<Millis>,
        report: &mut impl OnGap,
    ) {
        let from = last.map_or(0, |last| last.end.number).max(self.reported);
        if next.start.number > from {
            report(
                (next.start.number - from) as u32,
                last.map(|last| last.end.mark),
                next.start.mark,
            );
        }
        self.reported = self.reported.max(next.start.number);
    }
}
