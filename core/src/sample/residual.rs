//! The odds with which one channel misses its prediction, and by how much.

use super::odds::{FROZEN, Tracked};
use super::size::{code_size, exponent};
use crate::coder::{Chance, Coder, EVEN};

/// A miss whose exponent is this far above the centre is a leap.
const LEAP: u32 = 4;
/// The chance that a value falls below a prediction of zero.
const NEGATIVE: Chance = 128;

/// A [`Residual`] as a keyframe carries it: two nibbles to a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ResidualKey {
    /// For a frame's first sample, which is far from the base: its odds of a hit, and its centre.
    pub first: u8,
    /// For the others: hit after a hit and after a miss; turn and centre; zero.
    pub later: [u8; 3],
}

impl ResidualKey {
    /// For a channel about which nothing is known.
    pub const NEW: Self = Self { first: 0x83, later: [0xA8, 0x83, 0x02] };
    /// For a channel that has not moved lately.
    pub const QUIET: Self = Self { first: 0xE3, later: [0xF8, 0x83, 0x02] };
}

/// What the channel's last value in this frame was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Past {
    /// There was none.
    Nothing,
    Hit,
    Miss,
    /// A miss far larger than usual, which may be a spike.
    Leap,
    /// An absence after a reading, which may be a single one.
    Gap,
}

/// Where a miss stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// In a frame's first sample, with its [`ResidualKey::first`].
    First(u8),
    /// In a later one, for which zero was predicted.
    FromZero,
    Later,
}

/// The model of the difference between a channel's values and their predictions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residual {
    /// For a first sample, after a hit, and after anything else.
    hit: [Tracked; 3],
    /// Whether a value that was missed is zero, as the load of an idle device is.
    pub zero: Tracked,
    /// Whether a miss goes against the lean.
    turn: Tracked,
    /// A fading sum of misses. Noise around a level tends to undo it, and a ramp to add to it.
    lean: i16,
    /// The mean exponent of this frame's misses, in 16ths.
    centre: u8,
    /// The same across frames, for first samples and for later ones. Only the encoder keeps it up.
    learnt: [u8; 2],
    pub past: Past,
}

impl Residual {
    /// All zeros. A decoder's needs only to be reset, and an encoder's also to `begin`.
    pub const UNUSED: Self = Self {
        hit: [Tracked::UNUSED; 3],
        zero: Tracked::UNUSED,
        turn: Tracked::UNUSED,
        lean: 0,
        centre: 0,
        learnt: [0; 2],
        past: Past::Nothing,
    };

    /// Starts to learn, from knowing nothing.
    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    pub fn begin(&mut self) {
        self.hit.fill(Tracked::EVEN);
        (self.turn, self.zero, self.learnt) = (Tracked::EVEN, Tracked::RARE, [48; 2]);
    }

    /// Starts a frame.
    #[inline]
    pub fn reset(&mut self, key: &ResidualKey) {
        self.hit[0].reset(key.first >> 4);
        self.past = Past::Nothing;
    }

    /// Prepares for the samples after a frame's first.
    pub fn reset_later(&mut self, key: &ResidualKey) {
        let [hits, turn, zero] = key.later;
        self.hit[1].reset(hits >> 4);
        self.hit[2].reset(hits);
        self.turn.reset(turn >> 4);
        self.centre = turn << 4;
        self.zero.reset(zero);
        self.lean = 0;
    }

    /// What was learnt, for a keyframe whose frames hold `stride` samples.
    pub fn key(&self, stride: u16) -> ResidualKey {
        let pair = |high: &Tracked, low: u8| high.level() << 4 | low;
        let first = pair(&self.hit[0], whole(self.learnt[0]));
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
            pair(&self.turn, whole(self.learnt[1])),
            self.zero.level(),
        ];
        if later[0] >> 4 == 15 { ResidualKey::QUIET } else { ResidualKey { first, later } }
    }

    /// Codes whether the prediction was right. If not, the caller goes on to code the miss.
    #[inline]
    pub fn code_hit(&mut self, coder: &mut impl Coder, rate: u32, hit: bool) -> bool {
        let hit = self.hit[(self.past as usize).min(2)].code(coder, rate.saturating_sub(1), hit);
        self.past = if hit { Past::Hit } else { Past::Miss };
        hit
    }

    /// Codes a miss, which is not zero.
    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    pub fn code_miss<C: Coder>(
        &mut self,
        coder: &mut C,
        rate: u32,
        place: Place,
        miss: i32,
    ) -> i32 {
        let size = miss.unsigned_abs();
        if let Place::First(key) = place {
            if C::ENCODES && rate != FROZEN {
                pull(&mut self.learnt[0], size);
            }
            let negative = coder.fixed(EVEN, miss < 0);
            let size = code_size(coder, (key & 15).into(), size);
            return coder.result(miss, signed(negative, size));
        }
        let from_zero = place == Place::FromZero;
        let negative = if from_zero || self.lean == 0 {
            coder.fixed(if from_zero { NEGATIVE } else { EVEN }, miss < 0)
        } else {
            let leans_down = self.lean < 0;
            self.turn.code(coder, rate, (miss < 0) != leans_down) != leans_down
        };
        let centre = whole(self.centre).into();
        let size = code_size(coder, centre, size);
        let miss = coder.result(miss, signed(negative, size));
        if exponent(size) >= centre + LEAP {
            self.past = Past::Leap;
        } else {
            self.lean = self.lean - self.lean / 8 + 4 * miss.clamp(-1000, 1000) as i16;
        }
        pull(&mut self.centre, size);
        if C::ENCODES {
            pull(&mut self.learnt[1], size);
        }
        miss
    }
}

/// Moves a mean exponent, in 16ths, an eighth of the way to that of `size`, or to 15.
#[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
#[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
fn pull(mean: &mut u8, size: u32) {
    *mean = ((u32::from(*mean) * 7 + exponent(size).min(15) * 16 + 4) >> 3) as u8;
}

/// Rounds a mean exponent.
#[inline]
fn whole(mean: u8) -> u8 {
    (mean + 8) >> 4
}

#[inline]
pub(super) fn signed(negative: bool, size: u32) -> i32 {
    if negative { (size as i32).wrapping_neg() } else { size as i32 }
}
