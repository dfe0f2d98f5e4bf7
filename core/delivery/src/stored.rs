//! What one link's collector has said that it stores.

use core::ops::Range;

use emberwire_core::delivery::{Ack, Ledger};
use emberwire_core::memory::Memory;

use crate::frame::boot_of;

/// The numbers that need no sending: those below the sender's floor, and those acknowledged.
pub(crate) struct Stored<M: Memory>(Ledger<M>);

impl<M: Memory> Stored<M> {
    pub fn new(floor: u64) -> Self {
        let mut ledger = Ledger::new();
        ledger.raise_floor(floor);
        Self(ledger)
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.contains(number)
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        range.end <= self.0.floor() || self.0.ranges().any(|known| includes(&known, range))
    }

    pub fn raise_floor(&mut self, floor: u64) {
        self.0.raise_floor(floor);
    }

    /// Adds what `ack` says of the frames below `end`. Returns whether any of that was news.
    pub fn enter(&mut self, ack: &Ack<'_>, end: u64) -> bool {
        let mut is_news = false;
        for range in ack.ranges().map(|range| range.start..range.end.min(end)) {
            is_news |= !range.is_empty() && !self.covers(&range) && self.0.enter_range(range);
        }
        is_news
    }

    /// Whether `ack` lacks frames from `floor` up that earlier ones had.
    ///
    /// If `ack` is the newest, the collector's store was replaced. An acknowledgement speaks only of
    /// the boots that it mentions, and only of the numbers below its end.
    pub fn is_withdrawn_by(&self, ack: &Ack<'_>, floor: u64) -> bool {
        let end = ack.end();
        let mentions = |boot: u32| {
            let mut ranges = ack.ranges().filter(|range| !range.is_empty());
            ranges.any(|range| (boot_of(range.start)..=boot_of(range.end - 1)).contains(&boot))
        };
        core::iter::once(floor..self.0.floor())
            .chain(self.0.ranges())
            .map(|known| known.start..known.end.min(end))
            .filter(|known| !known.is_empty() && mentions(boot_of(known.start)))
            .any(|known| !ack.ranges().any(|range| includes(&range, &known)))
    }
}

fn includes(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
