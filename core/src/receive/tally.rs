//! Which records of one kind have arrived: the source of both "each once" and exact gaps.

use super::{Moment, Patience};
use crate::memory::Memory;
use crate::ranges::{self, Edge, Span};
use crate::time::Millis;

/// Most runs of records that are told apart. Beyond that, the oldest gap is given up for good.
const MAX_SPANS: usize = 1024;

/// Takes a gap's size, and the times before and behind it.
pub(super) trait Report: FnMut(u32, Option<Millis>, Millis) {}
impl<F: FnMut(u32, Option<Millis>, Millis)> Report for F {}

pub(super) struct Tally<M: Memory> {
    seen: M::Many<Span<Millis>>,
    /// How many are known to have been sent, and by when.
    sent: Edge<Millis>,
    /// Every gap below this was reported.
    reported: u64,
    /// A number below which something was missing, and since when.
    suspect: Option<(u64, Moment)>,
}

impl<M: Memory> Tally<M> {
    pub fn new() -> Self {
        Self {
            seen: Default::default(),
            sent: Edge { number: 0, mark: Millis(0) },
            reported: 0,
            suspect: None,
        }
    }

    pub fn contains(&self, index: u32) -> bool {
        ranges::contains(&self.seen, index.into())
    }

    pub fn sent(&self) -> u64 {
        self.sent.number
    }

    /// Notes that `count` records had been sent by time `at`.
    pub fn announce(&mut self, count: u64, at: Millis) {
        if count > self.sent.number {
            self.sent = Edge { number: count, mark: at };
        }
    }

    /// Notes records that arrived, and returns how many of them had been reported missing.
    pub fn insert(
        &mut self,
        first: u32,
        count: u32,
        (from, to): (Millis, Millis),
        mut report: impl Report,
    ) -> u32 {
        let (start, end) = (u64::from(first), u64::from(first) + u64::from(count));
        let span =
            Span { start: Edge { number: start, mark: from }, end: Edge { number: end, mark: to } };
        let late = self.reported.clamp(start, end) - start;
        self.announce(end, to);
        if !ranges::insert(&mut self.seen, MAX_SPANS, span) {
            // Join the two lowest of the spans and the new one.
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
    pub fn settle(&mut self, now: Moment, patience: Patience, report: impl Report) {
        if let Some((below, since)) = self.suspect {
            if !now.outlasts(since, patience) {
                return;
            }
            self.report_below(below, report);
        }
        let whole = |last: &Span<Millis>| {
            last.start.number <= self.reported && last.end.number == self.sent.number
        };
        let complete = self.reported >= self.sent.number || self.seen.last().is_some_and(whole);
        self.suspect = (!complete).then_some((self.sent.number, now));
    }

    /// Reports every gap. The caller accounts for any that is not known here, so from now on each
    /// record that arrives counts as one that was reported.
    pub fn finish(&mut self, report: impl Report) {
        self.report_below(self.sent.number, report);
        self.reported = u64::MAX;
    }

    fn report_below(&mut self, limit: u64, mut report: impl Report) {
        let mut last = None;
        for index in 0..=self.seen.len() {
            let mut next =
                self.seen.get(index).copied().unwrap_or(Span { start: self.sent, end: self.sent });
            next.start.number = next.start.number.min(limit);
            self.report_span(last, next, &mut report);
            last = Some(next);
        }
        self.suspect = None;
    }

    /// Reports the gap between two neighbours, unless that was done.
    fn report_span(
        &mut self,
        last: Option<Span<Millis>>,
        next: Span<Millis>,
        report: &mut impl Report,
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
