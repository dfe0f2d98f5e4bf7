//! The model of a pass's duration.
//!
//! A duration falls into a *class*, of which there are four to a doubling. The class is predicted
//! from how long the pass took before, and the *miss* is the difference from that prediction.

use super::adaptive::{Number, STEADY, SettlingBit};
use crate::coder::{Coder, SYMBOL_BITS};

/// Each miss from [`LEAST`] upwards has a symbol. The last symbol, [`FAR`], stands for all other
/// misses.
const SYMBOLS: usize = 16;
const FAR: u32 = SYMBOLS as u32 - 1;
const LEAST: i32 = -6;
/// The probability of each symbol at the start. One 16,384th of it is never taken away, so that no
/// symbol becomes impossible.
const SHARE: i16 = (1 << SYMBOL_BITS) / SYMBOLS as i16;

/// A mean duration in half classes, or 0 if there is none yet.
pub(super) type Mean = u8;

/// The distribution of misses. Coding a miss as one symbol is much faster than coding it bit by
/// bit.
#[derive(Clone, Copy, Debug)]
struct Spread {
    /// How far the cumulative probability of each symbol lies above its value at the start.
    excess: [i16; SYMBOLS],
    seen: u8,
}

pub(super) struct Durations {
    /// Whether the duration is a whole number of microseconds.
    micros: SettlingBit,
    /// The distributions, by which mean made the prediction and by whether the predicted class is
    /// small.
    spreads: [[Spread; 2]; 3],
    far: Number,
    /// How much longer than their means passes have lately been, in 16ths of a class.
    bias: i16,
    /// The mean over all passes.
    overall: Mean,
}

/// The class of a duration. Below 8, each number is a class of its own.
#[inline]
fn class(value: u64) -> u32 {
    let plain_bits = (value | 4).ilog2() - 2;
    4 * plain_bits + (value >> plain_bits) as u32
}

/// Moves a mean towards a class. An outlier, such as a pass that lost its time slice, counts
/// little.
#[inline]
fn update_mean(mean: &mut Mean, class: u32) {
    let target = (2 * class as i32 + 1).min(255);
    let gap = (target - i32::from(*mean)).clamp(-24, 8);
    *mean = if *mean == 0 { target } else { i32::from(*mean) + (gap * 3 + 4).div_euclid(8) } as u8;
}

impl Durations {
    pub const NEW: Self = Self {
        micros: SettlingBit::NEW,
        spreads: [[Spread { excess: [0; SYMBOLS], seen: 0 }; 2]; 3],
        far: Number::NEW,
        bias: 0,
        overall: 0,
    };

    /// Codes a duration, given the pass's mean at this position in the pipeline and its mean
    /// anywhere.
    #[inline]
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        here: &mut Mean,
        anywhere: &mut Mean,
        nanos: u64,
    ) -> u64 {
        let micros = coder.bit(&mut self.micros, STEADY, nanos.is_multiple_of(1000));
        let value = if micros { nanos / 1000 } else { nanos };
        let (source, mean) = match (*here, *anywhere) {
            (0, 0) => (0, self.overall),
            (0, mean) => (1, mean),
            (mean, _) => (2, mean),
        };
        let unbiased = i32::from(mean) * 8;
        let bias = if source == 0 { 0 } else { self.bias.into() };
        let expected = (unbiased + bias).max(0) / 16;
        let spread = &mut self.spreads[source][usize::from(expected < 7)];
        let miss = spread.code(coder, &mut self.far, class(value) as i32 - expected);
        let class = expected.wrapping_add(miss).clamp(0, 251) as u32;

        let plain_bits = (class / 4).saturating_sub(1);
        let rest = coder.wide_bits(plain_bits, value);
        let value = u64::from(class - 4 * plain_bits) << plain_bits | rest;
        if source != 0 {
            let surprise = (class as i32 * 16 + 8 - unbiased - bias).clamp(-48, 48);
            self.bias = (bias + surprise / 4).clamp(-1024, 1024) as i16;
        }
        for mean in [here, anywhere, &mut self.overall] {
            update_mean(mean, class);
        }
        coder.result(nanos, value.wrapping_mul(if micros { 1000 } else { 1 }))
    }
}

impl Spread {
    #[inline]
    fn code(&mut self, coder: &mut impl Coder, far: &mut Number, miss: i32) -> i32 {
        let below = |symbol: u32| match symbol.checked_sub(1) {
            Some(before) => symbol as i16 * SHARE + self.excess[before as usize % SYMBOLS],
            None => 0,
        } as u32;
        let symbol = coder.symbol(below, -LEAST as u32, ((miss - LEAST) as u32).min(FAR));
        self.observe(symbol as i16);
        if symbol == FAR {
            (far.code(coder, miss.into()) as i16).into()
        } else {
            symbol as i32 + LEAST
        }
    }

    /// Shifts probability towards `symbol`: fast at first, and in the end by one part in 128.
    #[inline]
    fn observe(&mut self, symbol: i16) {
        let rate = (self.seen | 1).ilog2().max(1) + 1;
        self.seen = (self.seen + 1).min(64);
        for (excess, count) in self.excess.iter_mut().zip(1..) {
            let shares = if count > symbol { SYMBOLS as i16 - count } else { -count };
            *excess += (shares * (SHARE - 1) - *excess) >> rate;
        }
    }
}
