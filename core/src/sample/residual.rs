//! The model of whether a channel misses its prediction, and by how much.
//!
//! The size of a miss is coded around a *centre*: the binary exponent that misses have had lately.

use super::bit_model::TrackedBit;
use super::rate::{FROZEN, Rate};
use super::size::{code_size, exponent};
use crate::coder::{Coder, EVEN, Probability};

/// A miss whose exponent is at least this far above the centre is an outlier.
const OUTLIER: u32 = 4;
/// The probability that a value falls below a prediction of zero.
const NEGATIVE: Probability = 128;

/// The starting state of a [`Residual`], as a keyframe carries it: two 4-bit fields to a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ResidualKey {
    /// The level of a hit and the centre for a frame's first sample, which lies far from the base.
    pub first: u8,
    /// The fields for later samples. Byte 0 has the levels of a hit after a hit and after a miss.
    /// Byte 1 has the level of a reversal, and the centre. Byte 2 has the level of a fall to zero.
    pub later: [u8; 3],
}

impl ResidualKey {
    /// The key of a channel about which nothing is known.
    pub const NEW: Self = Self { first: 0x83, later: [0xA8, 0x83, 0x02] };
    /// The key of a channel that has not moved lately. A keyframe names it with a single bit.
    pub const QUIET: Self = Self { first: 0xE3, later: [0xF8, 0x83, 0x02] };
}

/// How the channel's last prediction in this frame turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The frame has had no prediction yet.
    None,
    Hit,
    Miss,
    /// The miss was far larger than usual, so the value may be a spike.
    Outlier,
    /// A reading was followed by an absence, which may be a single one.
    Absence,
}

/// The circumstances of a miss, which select its probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MissContext {
    /// The miss is in a frame's first sample, and this is the channel's [`ResidualKey::first`].
    First(u8),
    /// The miss is in a later sample, for which zero was predicted.
    FromZero,
    /// The miss is in any other sample.
    Later,
}

/// The model of the difference between a channel's values and their predictions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residual {
    /// Whether the prediction is right: in a frame's first sample, after a hit, and after anything
    /// else.
    hit: [TrackedBit; 3],
    /// Whether a value that was missed is zero, as the load of an idle device is.
    pub zero: TrackedBit,
    /// Whether the sign of a miss is opposite to that of the drift.
    reversal: TrackedBit,
    /// A decaying sum of recent misses. Noise around a level tends to undo it, and a ramp to add to
    /// it.
    drift: i16,
    /// The mean exponent of this frame's misses, in 16ths.
    centre: u8,
    /// The mean exponents across frames, of first samples and of later ones. Only the encoder
    /// updates them, for the next keyframe.
    long_run_centres: [u8; 2],
    pub last_outcome: Outcome,
}

impl Residual {
    /// The model of a channel about which nothing is known.
    pub const NEW: Self = Self {
        hit: [TrackedBit::EVEN; 3],
        zero: TrackedBit::RARE,
        reversal: TrackedBit::EVEN,
        drift: 0,
        centre: 0,
        long_run_centres: [3 * 16; 2],
        last_outcome: Outcome::None,
    };

    /// Starts a frame.
    #[inline]
    pub fn reset(&mut self, key: &ResidualKey) {
        self.hit[0].reset(key.first >> 4);
        self.last_outcome = Outcome::None;
    }

    /// Prepares for the samples after a frame's first.
    pub fn reset_later(&mut self, key: &ResidualKey) {
        let [hits, reversal, zero] = key.later;
        self.hit[1].reset(hits >> 4);
        self.hit[2].reset(hits);
        self.reversal.reset(reversal >> 4);
        self.centre = reversal << 4;
        self.zero.reset(zero);
        self.drift = 0;
    }

    /// The long-run statistics, for a keyframe whose frames hold `stride` samples.
    pub fn key(&self, stride: u16) -> ResidualKey {
        let pair = |high: &TrackedBit, low: u8| high.level() << 4 | low;
        let first = pair(&self.hit[0], round_mean(self.long_run_centres[0]));
        if stride == 1 {
            let quiet = first >> 4 >= 14;
            return if quiet {
                ResidualKey::QUIET
            } else {
                ResidualKey { first, ..ResidualKey::NEW }
            };
        }
        let later = [
            pair(&self.hit[1], self.hit[2].level()),
            pair(&self.reversal, round_mean(self.long_run_centres[1])),
            self.zero.level(),
        ];
        if later[0] >> 4 == 15 { ResidualKey::QUIET } else { ResidualKey { first, later } }
    }

    /// Codes whether the prediction was right. If not, the caller goes on to code the miss.
    #[inline]
    pub fn code_hit(&mut self, coder: &mut impl Coder, rate: Rate, hit: bool) -> bool {
        let hit =
            self.hit[(self.last_outcome as usize).min(2)].code(coder, rate.saturating_sub(1), hit);
        self.last_outcome = if hit { Outcome::Hit } else { Outcome::Miss };
        hit
    }

    /// Codes a miss, which is not zero.
    #[inline]
    pub fn code_miss<C: Coder>(
        &mut self,
        coder: &mut C,
        rate: Rate,
        context: MissContext,
        miss: i32,
    ) -> i32 {
        let size = miss.unsigned_abs();
        if let MissContext::First(key) = context {
            if C::ENCODES && rate != FROZEN {
                update_mean(&mut self.long_run_centres[0], size);
            }
            let negative = coder.fixed(EVEN, miss < 0);
            let size = code_size(coder, (key & 15).into(), size);
            return coder.result(miss, signed(negative, size));
        }
        let from_zero = context == MissContext::FromZero;
        let negative = if from_zero || self.drift == 0 {
            coder.fixed(if from_zero { NEGATIVE } else { EVEN }, miss < 0)
        } else {
            let drifts_down = self.drift < 0;
            self.reversal.code(coder, rate, (miss < 0) != drifts_down) != drifts_down
        };
        let centre = round_mean(self.centre).into();
        let size = code_size(coder, centre, size);
        let miss = coder.result(miss, signed(negative, size));
        if exponent(size) >= centre + OUTLIER {
            self.last_outcome = Outcome::Outlier;
        } else {
            self.drift = self.drift - self.drift / 8 + 4 * miss.clamp(-1000, 1000) as i16;
        }
        update_mean(&mut self.centre, size);
        if C::ENCODES {
            update_mean(&mut self.long_run_centres[1], size);
        }
        miss
    }
}

/// Moves a mean exponent, in 16ths, an eighth of the way to the exponent of `size`, capped at 15.
#[inline]
fn update_mean(mean: &mut u8, size: u32) {
    *mean = ((u32::from(*mean) * 7 + exponent(size).min(15) * 16 + 4) >> 3) as u8;
}

/// Rounds a mean exponent from 16ths to a whole number.
#[inline]
fn round_mean(mean: u8) -> u8 {
    (mean + 8) >> 4
}

#[inline]
pub(super) fn signed(negative: bool, size: u32) -> i32 {
    if negative { (size as i32).wrapping_neg() } else { size as i32 }
}
