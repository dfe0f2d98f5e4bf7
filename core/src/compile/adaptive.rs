//! The adaptive parts from which the compile-log models are built.
//!
//! The starting state of each part is all zeros, so a `static` compile log takes no flash.

use super::magnitude::Magnitude;
use crate::coder::{BitModel, Coder, Probability};
use crate::zigzag::{unzigzag, zigzag};

/// The slowest rate of adaptation for a probability that is nearly constant.
pub(super) const STEADY: u32 = 7;
/// The slowest rate of adaptation for a probability that drifts.
pub(super) const LIVELY: u32 = 5;

/// A bit model that adapts fast to its first bits, and then ever more slowly.
///
/// The top 13 bits hold the probability, with the highest bit flipped so that zero means even. The
/// low 3 bits count the bits that were seen, up to 7.
#[derive(Clone, Copy, Debug)]
pub(super) struct SettlingBit(u16);

impl SettlingBit {
    pub const NEW: Self = Self(0);
}

impl BitModel for SettlingBit {
    #[inline]
    fn probability(&self) -> Probability {
        Probability::from((self.0 ^ 0x8000) >> 4) | 1
    }

    fn observe(&mut self, bit: bool, slowest: u32, _encoding: bool) {
        /// The rate for each of the first bits: about one over the number seen.
        const RATES: [u8; 8] = [2, 2, 2, 3, 3, 3, 4, 7];
        let (seen, probability) = (self.0 & 7, u32::from(self.0 ^ 0x8000) >> 3);
        let rate = u32::from(RATES[usize::from(seen)]).min(slowest);
        let round = (1 << rate) - 1;
        let probability = if bit {
            probability + ((0x1FFF - probability + round) >> rate)
        } else {
            probability - ((probability + round) >> rate)
        };
        self.0 = ((probability as u16) << 3 ^ 0x8000) | (seen + 1).min(7);
    }
}

/// A model for any signed number. Multiples of a thousand cost less than others.
#[derive(Clone, Copy, Debug)]
pub(super) struct Number {
    zero: SettlingBit,
    negative: SettlingBit,
    thousands: SettlingBit,
    size: Magnitude<SettlingBit>,
}

impl Number {
    pub const NEW: Self = Self {
        zero: SettlingBit::NEW,
        negative: SettlingBit::NEW,
        thousands: SettlingBit::NEW,
        size: Magnitude { centre: 0, models: [SettlingBit::NEW; 3] },
    };

    pub fn code(&mut self, coder: &mut impl Coder, value: i64) -> i64 {
        if coder.bit(&mut self.zero, LIVELY, value == 0) {
            return 0;
        }
        let negative = coder.bit(&mut self.negative, LIVELY, value < 0);
        let size = value.unsigned_abs();
        let thousands = coder.bit(&mut self.thousands, LIVELY, size.is_multiple_of(1000));
        let size = if thousands { size / 1000 } else { size };
        let exponent = self.size.exponent(coder, LIVELY, 63, (size | 1).ilog2());
        let size = 1 << exponent | coder.wide_bits(exponent, size);
        let size = size.wrapping_mul(if thousands { 1000 } else { 1 }) as i64;
        if negative { size.wrapping_neg() } else { size }
    }
}

/// A number that is coded as its change since last time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Running {
    pub last: i64,
    change: Number,
    started: bool,
}

impl Running {
    pub const NEW: Self = Self { last: 0, change: Number::NEW, started: false };

    pub fn code(&mut self, coder: &mut impl Coder, value: i64) -> i64 {
        self.last = if core::mem::replace(&mut self.started, true) {
            self.last.wrapping_add(self.change.code(coder, value.wrapping_sub(self.last)))
        } else {
            unzigzag(coder.number(zigzag(value)))
        };
        self.last
    }
}
