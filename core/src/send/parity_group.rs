//! Collecting parity over the compile log's fragments, and sending it.

use super::session::Outlet;
use crate::compile::parity::{MAX_GROUP, SHARD_HEAD, fold};
use crate::error::Error;
use crate::frame::Role;
use crate::wire::cursor::Put;
use crate::wire::kind;

/// A group that is flushed early still gets this many rows.
const MIN_ROWS: usize = 2;

pub(super) struct ParityGroup<const FRAME: usize, const ROWS: usize> {
    rows: [[u8; FRAME]; ROWS],
    first: u32,
    /// Bytes in the longest shard.
    width: usize,
    count: u8,
    /// Fragments in a full group.
    size: u8,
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

    pub fn add(&mut self, number: u32, flags: u8, fragment: &[u8]) {
        if self.percent == 0 {
            return;
        }
        if self.count == 0 {
            self.first = number;
        }
        let used = self.rows_for(self.size);
        for (row, sum) in self.rows.iter_mut().take(used).enumerate() {
            fold(sum, row as u8, self.count, flags, fragment);
        }
        self.width = self.width.max(SHARD_HEAD + fragment.len());
        self.count += 1;
    }

    /// Sends the group's rows through `buffer`, which must be free.
    pub fn flush(&mut self, outlet: &mut Outlet<'_>, buffer: &mut [u8]) {
        if self.count == 0 {
            return;
        }
        for (row, sum) in self.rows.iter().take(self.rows_for(self.count)).enumerate() {
            let mut writer = outlet.writer(buffer, 0);
            writer.put(kind::PARITY);
            writer.put_varint(self.first.into());
            writer.put_all(&[self.count, row as u8]);
            writer.put_all(sum.get(..self.width).unwrap_or_default());
            let len = writer.len();
            outlet.send(buffer, len, Role::Parity, 0);
        }
        self.rows.as_flattened_mut().fill(0);
        (self.count, self.width) = (0, 0);
    }
}
