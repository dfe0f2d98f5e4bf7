//! The adaptive parts from which the compile-log models are built.
//!
//! All zeros is each one's starting state. So a model is reset with a fill, and costs no flash.

use super::magnitude::Magnitude;
use crate::coder::{Adaptive, Chance, Coder};
use crate::zigzag::{unzigzag, zigzag};

/// The slowest rate of adaptation, for odds that are nearly constant.
pub(super) const STEADY: u32 = 7;
/// The same for odds that drift.
pub(super) const LIVELY: u32 = 5;

/// Odds that learn fast from their first bits and then settle.
///
/// The top 13 bits hold the chance, with the highest flipped. The low 3 hold the rate so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settling(u16);

impl Settling {
    pub const NEW: Self = Self(0);
}

impl Adaptive for Settling {
    #[inline]
    fn chance(&self) -> Chance {
        Chance::from((self.0 ^ 0x8000) >> 4) | 1
    }

    #[inline]
    fn observe(&mut self, bit: bool, slowest: u32, _encoding: bool) {
        /// The rate for each of the first bits: about one over the number seen.
        const RATES: [u8; 8] = [2, 2, 2, 3, 3, 3, 4, 7];
        let (seen, chance) = (self.0 & 7, u32::from(self.0 ^ 0x8000) >> 3);
        let rate = u32::from(RATES[usize::from(seen)]).min(slowest);
        let round = (1 << rate) - 1;
        let chance = if bit {
            chance + ((0x1FFF - chance + round) >> rate)
        } else {
            chance - ((chance + round) >> rate)
        };
        self.0 = ((chance as u16) << 3 ^ 0x8000) | (seen + 1).min(7);
    }
}

/// A model for any signed number, which notices multiples of a thousand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Number {
    zero: Settling,
    negative: Settling,
    thousands: Settling,
    size: Magnitude<Settling>,
}

impl Number {
    pub const NEW: Self = Self {
        zero: Settling::NEW,
        negative: Settling::NEW,
        thousands: Settling::NEW,
        size: Magnitude { centre: 0, odds: [Settling::NEW; 3] },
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
