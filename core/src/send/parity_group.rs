//! Collecting parity over the compile log's fragments, and sending it.

use super::transmitter::Transmitter;
use crate::compile::parity::{MAX_GROUP, SHARD_HEAD, add_to_row};
use crate::error::Error;
use crate::frame::Role;
use crate::wire::packet::{Fragment, ParityRow};

/// A group that is flushed early still gets this many rows.
const MIN_ROWS: usize = 2;

/// The parity rows of the fragments that were sent since the last group was flushed.
pub(super) struct ParityGroup<const FRAME: usize, const ROWS: usize> {
    rows: [[u8; FRAME]; ROWS],
    /// The number of the group's first fragment.
    first: u32,
    /// The length of the longest shard.
    width: usize,
    /// How many fragments the group has so far.
    count: u8,
    /// How many fragments a full group has.
    size: u8,
    /// How many rows are sent for each hundred fragments.
    percent: u8,
}

impl<const FRAME: usize, const ROWS: usize> ParityGroup<FRAME, ROWS> {
    pub const OFF: Self =
        Self { rows: [[0; FRAME]; ROWS], first: 0, width: 0, count: 0, size: 0, percent: 0 };

    pub fn set_percent(&mut self, percent: u8) -> Result<(), Error> {
        if percent > 100 || percent > 0 && ROWS < MIN_ROWS {
            return Err(Error::Parity);
        }
        self.percent = percent;
        self.size =
            (ROWS * 100).checked_div(percent.into()).unwrap_or(0).min(MAX_GROUP.into()) as u8;
        Ok(())
    }

    /// How much longer a parity packet is than the longest of its fragments' packets.
    pub fn overhead(&self) -> usize {
        if self.percent == 0 { 0 } else { SHARD_HEAD + 2 }
    }

    pub fn is_full(&self) -> bool {
        self.count >= self.size
    }

    /// A small group fails more often than a large one with the same share, and each failure costs
    /// the rest of the segment. So a group that is flushed early gets one row beyond its share.
    fn rows_for(&self, fragments: u8) -> usize {
        let share = |count: u8| (usize::from(count) * usize::from(self.percent)).div_ceil(100);
        (share(fragments) + 1).min(share(self.size)).max(MIN_ROWS)
    }

    pub fn add(&mut self, fragment: &Fragment<'_>) {
        if self.percent == 0 {
            return;
        }
        if self.count == 0 {
            self.first = fragment.number;
        }
        let used = self.rows_for(self.size);
        for (row, sum) in self.rows.iter_mut().take(used).enumerate() {
            add_to_row(sum, row as u8, self.count, fragment);
        }
        self.width = self.width.max(SHARD_HEAD + fragment.bytes.len());
        self.count += 1;
    }

    /// Sends the group's rows through `buffer`, which must be free.
    pub fn flush(&mut self, transmitter: &mut Transmitter<'_>, buffer: &mut [u8]) {
        if self.count == 0 {
            return;
        }
        for (row, sum) in self.rows.iter().take(self.rows_for(self.count)).enumerate() {
            let mut writer = transmitter.packet_writer(buffer, 0);
            let sum = sum.get(..self.width).unwrap_or_default();
            ParityRow { first: self.first, count: self.count, row: row as u8, sum }
                .write(&mut writer);
            let len = writer.len();
            transmitter.send(buffer, len, Role::Parity, 0);
        }
        self.clear();
    }

    /// Starts an empty group.
    pub fn clear(&mut self) {
        self.rows.as_flattened_mut().fill(0);
        (self.count, self.width) = (0, 0);
    }
}
