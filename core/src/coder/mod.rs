//! The binary range coder under the sample and compile-log models.
//!
//! A model is written once, against [`Coder`]. Each method takes the value to code and returns the
//! value that was coded: the encoder returns its argument, and the decoder ignores it. So the two
//! directions cannot drift apart.

mod decode;
mod encode;
mod magnitude;

pub(crate) use decode::RangeDecoder;
pub(crate) use encode::{RangeEncoder, RangeState};
pub(crate) use magnitude::Magnitude;

/// The chance that a bit is set, in 4,096ths.
pub(crate) type Chance = u32;

pub(crate) const EVEN: Chance = 2048;
const CHANCE_BITS: u32 = 12;
/// The range is topped up a byte at a time whenever it falls below this.
const MIN_RANGE: u32 = 1 << 24;
/// Most plain bits per step, which keeps 12 bits of precision in the range.
const MAX_PLAIN: u32 = 12;

/// One direction of the range coder.
pub(crate) trait Coder {
    /// Whether the arguments mean anything.
    const ENCODES: bool;

    /// Codes a bit that is set with the given chance, from 1 to 4,095.
    fn fixed(&mut self, chance: Chance, bit: bool) -> bool;

    /// Codes `count` equally likely bits, at most [`MAX_PLAIN`].
    fn plain(&mut self, count: u32, value: u32) -> u32;

    /// Whether the decoder has run past the end of any real stream. Loops stop on it.
    fn is_dry(&self) -> bool {
        false
    }

    /// Codes a bit, and moves `odds` towards it by one part in 2<sup>`rate`</sup>.
    #[inline(always)]
    fn bit(&mut self, odds: &mut impl Adaptive, rate: u32, bit: bool) -> bool {
        let bit = self.fixed(odds.chance(), bit);
        odds.observe(bit, rate, Self::ENCODES);
        bit
    }

    /// Codes the low `count` bits of `value`, highest first.
    #[inline]
    fn bits(&mut self, mut count: u32, value: u32) -> u32 {
        let mut coded = 0;
        while count > 0 {
            let take = count.min(MAX_PLAIN);
            count -= take;
            coded = coded << take | self.plain(take, value.wrapping_shr(count) & ((1 << take) - 1));
        }
        coded
    }

    /// Codes the low `count` bits of a 64-bit value.
    fn wide_bits(&mut self, count: u32, value: u64) -> u64 {
        let high = self.bits(count.saturating_sub(32), (value >> 32) as u32);
        u64::from(high) << 32 | u64::from(self.bits(count.min(32), value as u32))
    }

    /// Codes any number without a model: its length in seven bits, then all but its top bit.
    fn number(&mut self, value: u64) -> u64 {
        match self.bits(7, u64::BITS - value.leading_zeros()).min(u64::BITS).checked_sub(1) {
            Some(below) => 1 << below | self.wide_bits(below, value),
            None => 0,
        }
    }
}

/// A chance that learns from the bits it codes.
pub(crate) trait Adaptive {
    fn chance(&self) -> Chance;
    fn observe(&mut self, bit: bool, rate: u32, encoding: bool);
}

/// The chance that a bit is set, in 65,536ths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Odds(pub u16);

impl Odds {
    pub const EVEN: Self = Self(0x8000);
}

impl Adaptive for Odds {
    #[inline(always)]
    fn chance(&self) -> Chance {
        Chance::from(self.0 >> 4) | 1
    }

    #[inline(always)]
    fn observe(&mut self, bit: bool, rate: u32, _encoding: bool) {
        self.0 = if bit { self.0 + (!self.0 >> rate) } else { self.0 - (self.0 >> rate) };
    }
}

/// Folds the sign into the lowest bit, so that small numbers stay small.
pub(crate) fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Writer;

    fn script(coder: &mut impl Coder, seed: u64, length: usize) -> u64 {
        let (mut state, mut digest, mut odds) = (seed, 0u64, Odds::EVEN);
        for _ in 0..length {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let coded = match state >> 62 {
                0 => coder.number(state >> (state >> 8 & 63)),
                1 => coder.fixed(4095, state >> 20 & 7 != 0).into(),
                _ => coder.bit(&mut odds, 4, state >> 20 & 15 == 0).into(),
            };
            digest = digest.wrapping_mul(31).wrapping_add(coded);
        }
        digest
    }

    #[test]
    fn decoding_returns_what_was_encoded_whatever_the_ending() {
        for seed in 0..3000 {
            let length = seed as usize % 200;
            let mut buffer = [0; 2048];
            let mut writer = Writer::new(&mut buffer);
            let mut encoder = RangeEncoder::resume(RangeState::START, &mut writer);
            let sent = script(&mut encoder, seed, length);
            encoder.finish();
            let end = writer.len();
            let mut decoder = RangeDecoder::new(&buffer[..end]);
            assert_eq!(script(&mut decoder, seed, length), sent, "seed {seed}");
            assert!(!decoder.is_dry(), "seed {seed}");
        }
    }
}
