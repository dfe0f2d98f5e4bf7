//! What the collector knows about one spool generation as a whole.

use emberwire_core::delivery::Ledger;
use emberwire_core::{Millis, SpoolId};
use emberwire_host::Heap;

use super::ledger;

/// One generation of a spool, which every clone of that spool shares.
pub(super) struct Generation {
    pub id: u64,
    /// The numbers that any session has stored or given up. The first release deduplicates by this
    /// ledger, so it is kept up for a roll-back. Clones reuse numbers, so it never drops a frame of
    /// a session that has a ledger of its own.
    pub merged: Ledger<Heap>,
    /// The highest boot of a session that may be known only to the merged ledger.
    pub watermark: Option<u32>,
    pub heard: Millis,
}

impl Generation {
    pub fn new(id: u64, heard: Millis) -> Self {
        Self { id, merged: Ledger::new(), watermark: None, heard }
    }

    /// The highest boot of which the merged ledger covers any number.
    pub fn highest_boot(&self) -> Option<u32> {
        ledger::end(&self.merged).checked_sub(1).map(|number| (number >> 32) as u32)
    }

    /// The ledger with which a session starts if no other session owns its boot.
    pub fn seed(&self, spool: SpoolId) -> Ledger<Heap> {
        let mut seed = Ledger::new();
        if Some(spool.boot) <= self.watermark {
            let counter = |number| ledger::counters_below(number, spool);
            for range in ledger::covered(&self.merged) {
                seed.enter_range(counter(range.start)..counter(range.end));
            }
        }
        seed
    }
}
