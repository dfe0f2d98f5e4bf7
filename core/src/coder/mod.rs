//! The binary range coder under the sample and compile-log models.
//!
//! A model is written once, against [`Coder`]. Each method takes the value to code and returns the
//! value that was coded: the encoder returns its argument, and the decoder ignores it. So the two
//! directions cannot drift apart.

pub(crate) mod decode;
pub(crate) mod encode;

/// The probability that a bit is set, in 4,096ths.
pub(crate) type Probability = u32;

/// The probability of a bit that is as likely to be set as clear.
pub(crate) const EVEN: Probability = 2048;
const PROBABILITY_BITS: u32 = 12;
/// The probabilities of an alphabet's symbols add up to 2 to the power of this.
pub(crate) const SYMBOL_BITS: u32 = 14;
/// The range is topped up a byte at a time whenever it falls below this.
const MIN_RANGE: u32 = 1 << 24;
/// The most equally likely bits that are coded in one step. This leaves 12 bits of precision.
const MAX_PLAIN: u32 = 12;

/// One direction of the range coder.
pub(crate) trait Coder {
    /// Whether this is the encoder. The decoder ignores the values that it is given.
    const ENCODES: bool;

    /// Codes a bit that is set with the given probability, from 1 to 4,095.
    fn fixed(&mut self, probability: Probability, bit: bool) -> bool;

    /// Codes `count` equally likely bits, at most [`MAX_PLAIN`].
    fn plain(&mut self, count: u32, value: u32) -> u32;

    /// Codes one symbol of an alphabet. `below` is the cumulative probability of all symbols before
    /// the given one, and must rise strictly from 0 to 2<sup>[`SYMBOL_BITS`]</sup>. The decoder
    /// starts its search at `likely`.
    fn symbol(&mut self, below: impl Fn(u32) -> u32, likely: u32, symbol: u32) -> u32;

    /// Whether the decoder has read further past the end of its input than any valid stream needs.
    /// Loops check this, so that malformed input cannot keep them running.
    fn is_exhausted(&self) -> bool {
        false
    }

    /// Returns a value that was just coded in parts: the encoder returns the value that it was
    /// `given`, and the decoder the one that it `assembled`. The encoder thereby skips the
    /// assembly.
    #[inline]
    fn result<T>(&self, given: T, assembled: T) -> T {
        if Self::ENCODES { given } else { assembled }
    }

    /// Codes a bit with the probability that `model` gives, and moves that probability towards the
    /// bit by one part in 2<sup>`rate`</sup>.
    fn bit(&mut self, model: &mut impl BitModel, rate: u32, bit: bool) -> bool {
        let bit = self.fixed(model.probability(), bit);
        model.observe(bit, rate, Self::ENCODES);
        bit
    }

    /// Codes the low `count` bits of `value`, highest first.
    fn bits(&mut self, count: u32, value: u32) -> u32 {
        let coded = if count == 0 { 0 } else { self.bits_in_steps(count, value) };
        self.result(value & u32::MAX.unbounded_shr(u32::BITS - count), coded)
    }

    /// Codes `count` bits, at most [`MAX_PLAIN`] at a time.
    fn bits_in_steps(&mut self, mut count: u32, value: u32) -> u32 {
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
            Some(below) => {
                let rest = self.wide_bits(below, value);
                self.result(value, 1 << below | rest)
            }
            None => self.result(value, 0),
        }
    }
}

/// An estimate of the probability that a bit is set, which adapts to the bits that it sees.
pub(crate) trait BitModel {
    fn probability(&self) -> Probability;
    /// Adapts to a bit. While `encoding`, a model may also keep statistics that only the encoder
    /// uses.
    fn observe(&mut self, bit: bool, rate: u32, encoding: bool);
}

#[cfg(test)]
mod tests {
    use super::decode::RangeDecoder;
    use super::encode::{RangeEncoder, RangeState};
    use super::*;
    use crate::wire::cursor::Writer;

    fn script(coder: &mut impl Coder, seed: u64, length: usize) -> u64 {
        let (mut state, mut digest) = (seed, 0u64);
        for _ in 0..length {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let coded = match state >> 62 {
                0 => coder.number(state >> (state >> 8 & 63)),
                1 => coder.fixed(4095, state >> 20 & 7 != 0).into(),
                2 => coder.symbol(|symbol| symbol * symbol, 90, (state >> 20) as u32 % 128).into(),
                _ => coder.fixed(256, state >> 20 & 15 == 0).into(),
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
            assert!(!decoder.is_exhausted(), "seed {seed}");
        }
    }
}
