//! How long a receiver waits for what is missing.
//!
//! A file has no clock, and an idle link has no frames. So a receiver measures both time and
//! frames, and a wait ends when either has advanced far enough.

use crate::time::Millis;

/// A point in a receiver's progress.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Instant {
    pub time: Millis,
    /// How many frames had arrived. The count wraps.
    pub frames: u32,
}

/// The length of a wait.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timeout {
    millis: u32,
    frames: u32,
}

impl Timeout {
    /// The wait for frames that were overtaken, before their records are reported missing.
    pub const REORDERING: Self = Self { millis: 10_000, frames: 256 };
    /// The wait for a compile fragment or its parity, which are sent after all other traffic.
    pub const REPAIR: Self = Self { millis: 60_000, frames: 256 };
    /// The wait for compile entries. It is longer than [`REPAIR`](Self::REPAIR), because giving up
    /// on a segment can still yield some.
    pub const ENTRIES: Self = Self { millis: 65_000, frames: 288 };
    /// The wait for a catalog or a keyframe, during which a live sender repeats them three times.
    pub const CONTEXT: Self = Self { millis: 200_000, frames: 16_384 };

    /// Whether a wait that began at `since` is over.
    pub fn has_elapsed(self, since: Instant, now: Instant) -> bool {
        now.time >= since.time.after(self.millis)
            || now.frames.wrapping_sub(since.frames) >= self.frames
    }
}
