//! Keeping parity rows until they can restore their group's missing fragments.

use super::fragment::StoredFragment;
use crate::compile::parity::{MAX_GROUP, add_to_row, solve};
use crate::memory::{self, List, Memory};
use crate::wire::packet::ParityRow;

/// Most rows that are stored: four groups at 100% parity.
const MAX_ROWS: usize = 128;

struct StoredRow<M: Memory> {
    first: u32,
    count: u8,
    row: u8,
    sum: M::Frame,
}

pub(super) struct Repair<M: Memory>(M::Many<StoredRow<M>>);

impl<M: Memory> Repair<M> {
    pub fn new() -> Self {
        Self(Default::default())
    }

    /// Stores a row. Returns `None` if the row is out of range, or too long for this memory.
    pub fn add(&mut self, parity: ParityRow<'_>) -> Option<()> {
        let ParityRow { first, count, row, sum } = parity;
        first.checked_add(count.into()).filter(|_| count <= MAX_GROUP && row < MAX_GROUP)?;
        if !self.0.iter().any(|other| (other.first, other.row) == (first, row)) {
            memory::push_evicting(
                &mut self.0,
                MAX_ROWS,
                StoredRow { first, count, row, sum: memory::copy(sum)? },
            );
        }
        Some(())
    }

    /// Restores the missing fragments in the group of fragment `number`, if the group has enough
    /// rows. Returns the number and the shard of each.
    pub fn restore(
        &mut self,
        number: u32,
        stored: &[StoredFragment<M>],
    ) -> M::Many<(u32, M::Frame)> {
        let mut restored = M::Many::default();
        let covers = |row: &&StoredRow<M>| number.wrapping_sub(row.first) < row.count.into();
        let Some(&StoredRow { first, count, .. }) = self.0.iter().find(covers) else {
            return restored;
        };
        let from = stored.partition_point(|fragment| fragment.number < first);
        let present = &stored
            [from..stored.partition_point(|fragment| fragment.number < first + u32::from(count))];
        let is_missing = |index: &u8| {
            present.iter().all(|fragment| fragment.number != first + u32::from(*index))
        };
        let missing: heapless::Vec<u8, { MAX_GROUP as usize }> =
            (0..count).filter(is_missing).collect();
        if self.0.iter().filter(|row| row.first == first).count() < missing.len() {
            return restored;
        }

        let mut rows = M::Many::<(u8, M::Frame)>::default();
        while let Some(at) = self.0.iter().position(|row| row.first == first) {
            let StoredRow { row, mut sum, .. } = self.0.remove(at);
            if rows.len() < missing.len() {
                for fragment in present {
                    add_to_row(
                        &mut sum,
                        row,
                        (fragment.number - first) as u8,
                        &fragment.as_fragment(),
                    );
                }
                rows.insert(0, (row, sum)).ok();
            }
        }
        solve(&mut rows, &missing);
        for &index in missing.iter().rev() {
            restored.insert(0, (first + u32::from(index), rows.remove(rows.len() - 1).1)).ok();
        }
        restored
    }
}
