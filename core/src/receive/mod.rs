//! The receiving end: frames in, whole records and exact gaps out.

mod decoder;
#[cfg(feature = "compile")]
mod fragments;
mod handler;
mod pieces;
#[cfg(feature = "parity")]
mod repair;
mod samples;
#[cfg(feature = "compile")]
mod segment;
mod session;
mod tally;
mod trust;

pub use decoder::{Decoder, Fate, Options};
pub use handler::{Arrival, Gap, Handler, Missing, Rejection};
#[cfg(feature = "seal")]
pub use trust::Keyring;
pub use trust::Trust;

use crate::time::Millis;

/// A point in a receiver's progress. Files have no clock and idle links no frames, so waiting ends
/// when either count has moved far enough.
#[derive(Clone, Copy, Debug, Default)]
struct Moment {
    time: Millis,
    frames: u32,
}

/// How long to wait for something, in milliseconds or in frames.
#[derive(Clone, Copy, Debug)]
struct Patience(u32, u32);

impl Patience {
    /// For frames that were overtaken, before their records are reported missing.
    const REORDERING: Self = Self(10_000, 256);
    /// For a compile fragment or its parity, which wait behind all other traffic.
    const REPAIR: Self = Self(60_000, 256);
    /// For compile entries, which may come out of a segment that is given up.
    const ENTRIES: Self = Self(65_000, 288);
    /// For a catalog or keyframe: three rounds of a live sender's repeats.
    const CONTEXT: Self = Self(200_000, 16_384);
}

impl Moment {
    fn outlasts(self, since: Self, Patience(millis, frames): Patience) -> bool {
        self.time >= since.time.after(millis) || self.frames.wrapping_sub(since.frames) >= frames
    }
}
