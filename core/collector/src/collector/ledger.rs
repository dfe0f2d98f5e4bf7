//! Saving a ledger, and converting between a session's counters and its spool's numbers.

use std::ops::Range;

use emberwire_core::SpoolId;
use emberwire_core::delivery::Ledger;
use emberwire_host::Heap;
use serde::{Deserialize, Serialize};

/// How many numbers of a spool belong to each boot.
const NUMBERS_PER_BOOT: u64 = 1 << 32;

/// A ledger as the state file and the journal keep it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedLedger {
    floor: u64,
    ranges: Vec<SavedRange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedRange {
    /// How many numbers are missing in front of the range.
    hole: u64,
    len: u64,
}

impl SavedLedger {
    pub fn of(ledger: &Ledger<Heap>) -> Self {
        let ranges = ledger.ranges().scan(ledger.floor(), |end, range| {
            let hole = range.start - std::mem::replace(end, range.end);
            Some(SavedRange { hole, len: range.end - range.start })
        });
        Self { floor: ledger.floor(), ranges: ranges.collect() }
    }

    pub fn restore(&self) -> Ledger<Heap> {
        let (mut ledger, mut end) = (Ledger::new(), self.floor);
        ledger.raise_floor(end);
        for range in &self.ranges {
            let start = end.saturating_add(range.hole);
            end = start.saturating_add(range.len);
            ledger.enter_range(start..end);
        }
        ledger
    }
}

/// Everything that a ledger covers, in order, beginning with the numbers below its floor.
pub(super) fn covered(ledger: &Ledger<Heap>) -> impl Iterator<Item = Range<u64>> {
    std::iter::once(0..ledger.floor()).chain(ledger.ranges())
}

/// The number behind the highest one that a ledger covers.
pub(super) fn end(ledger: &Ledger<Heap>) -> u64 {
    ledger.ranges().next_back().map_or(ledger.floor(), |last| last.end)
}

/// Whether a number is missing below one that has arrived.
pub(super) fn has_hole(ledger: &Ledger<Heap>) -> bool {
    end(ledger) > ledger.floor()
}

/// How many of a boot's counters lie below a number of its spool.
pub(super) fn counters_below(number: u64, spool: SpoolId) -> u64 {
    number.saturating_sub(spool.number(0)).min(NUMBERS_PER_BOOT)
}

/// The spool's numbers for a range of one boot's counters.
pub(super) fn numbers(counters: Range<u64>, spool: SpoolId) -> Range<u64> {
    let number = |counter: u64| spool.number(0).saturating_add(counter.min(NUMBERS_PER_BOOT));
    number(counters.start)..number(counters.end)
}
