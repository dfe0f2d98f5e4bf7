//! How a spool is kept.

use std::ops::RangeInclusive;

/// A file is this share of the limit, within these bytes.
const FILES: u64 = 16;
const FILE_SIZES: RangeInclusive<u64> = 2048..=256 << 10;

/// How a node's spool is kept.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SpoolOptions {
    /// The most bytes of frames on disk. Beyond that the oldest go, and a loss record says so.
    pub limit: u64,
    /// The most milliseconds for which an unacknowledged frame stays unsynced.
    pub sync_every: u32,
    /// When a frame may leave the spool, if several links acknowledge.
    pub release: emberwire_delivery::Release,
}

impl Default for SpoolOptions {
    fn default() -> Self {
        Self { limit: 64 << 20, sync_every: 10_000, release: Default::default() }
    }
}

impl SpoolOptions {
    /// What a file takes on a disk at the least. This also bounds the number of files.
    pub(super) const BLOCK: u64 = 4096;

    /// The bytes after which a file is finished.
    pub(super) fn file_size(&self) -> u64 {
        (self.limit / FILES).clamp(*FILE_SIZES.start(), *FILE_SIZES.end())
    }

    /// How many full files fit the limit.
    pub(crate) fn most_files(&self) -> usize {
        (self.limit / self.file_size().max(Self::BLOCK)) as usize
    }

    /// How many dropped frames are remembered one by one, at each end of an outage.
    pub(super) fn loss_detail(&self) -> usize {
        (self.limit / 1024).clamp(32, 512) as usize
    }
}
