//! Which frames of one spool generation, or of one session without a spool, a collector has.

use core::ops::Range;

use crate::memory::{List, Memory};
use crate::ranges::{self, Span};

/// What [`Ledger::enter`] made of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Entered {
    /// It is new, and is now in the ledger.
    New,
    /// It was in the ledger, or is below the floor.
    Duplicate,
    /// It would need another range, and there is no room. The frame must go unacknowledged.
    Untracked,
}

/// A floor below which nothing more is wanted, and a bounded set of ranges above it.
pub struct Ledger<M: Memory> {
    floor: u64,
    spans: M::Many<Span<()>>,
}

impl<M: Memory> Ledger<M> {
    /// Most ranges above the floor.
    pub const MAX_RANGES: usize = 128;

    /// An empty ledger.
    pub fn new() -> Self {
        Self { floor: 0, spans: Default::default() }
    }

    /// The lowest number that is still wanted.
    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// The numbers above the floor, in order.
    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = Range<u64>> {
        self.spans.iter().map(|span| span.start.number..span.end.number)
    }

    /// Whether the number is in the ledger or below its floor.
    pub fn contains(&self, number: u64) -> bool {
        number < self.floor || ranges::contains(&self.spans, number)
    }

    /// Enters a frame's number. The number at the floor always finds room, so a sender that
    /// retransmits its oldest frame always makes progress.
    pub fn enter(&mut self, number: u64) -> Entered {
        if self.contains(number) {
            Entered::Duplicate
        } else if self.enter_range(number..number.saturating_add(1)) {
            Entered::New
        } else {
            Entered::Untracked
        }
    }

    /// Enters the number of a frame that will not be sent again. If there is no room, the oldest
    /// hole is given up, as in a replay window.
    pub fn enter_sliding(&mut self, number: u64) -> Entered {
        match self.enter(number) {
            Entered::Untracked => {
                let oldest = self.spans.first().map_or(number, |span| span.start.number);
                self.raise_floor(oldest.min(number));
                self.enter(number)
            }
            entered => entered,
        }
    }

    /// Enters a range, as when reading a saved ledger. Returns `false` if there is no room.
    pub fn enter_range(&mut self, range: Range<u64>) -> bool {
        if range.start <= self.floor {
            self.raise_floor(range.end);
            return true;
        }
        range.is_empty()
            || ranges::insert(&mut self.spans, Self::MAX_RANGES, Span::new(range.start, range.end))
    }

    /// Notes that the sender will send nothing below `floor`.
    pub fn raise_floor(&mut self, floor: u64) {
        self.floor = self.floor.max(floor);
        while self.spans.first().is_some_and(|span| span.start.number <= self.floor) {
            self.floor = self.floor.max(self.spans.remove(0).end.number);
        }
    }
}

impl<M: Memory> Default for Ledger<M> {
    fn default() -> Self {
        Self::new()
    }
}
