//! The model of a pass's duration: its logarithm, given how long the pass took before.

use super::odds::{Number, STEADY, Settling};
use crate::coder::{Coder, SYMBOL_BITS};

/// Misses from [`LEAST`] upwards are a symbol each. The last symbol stands for all others.
const SYMBOLS: usize = 16;
const FAR: u32 = SYMBOLS as u32 - 1;
const LEAST: i32 = -6;
/// Each symbol's even share of the chances. One chance is its own whatever happens.
const SHARE: i16 = (1 << SYMBOL_BITS) / SYMBOLS as i16;

/// A mean duration in half classes, or 0 if there is none yet.
pub(super) type Mean = u8;

/// The odds of each miss. One symbol takes a fraction of the time of a bit for each step.
#[derive(Clone, Copy, Debug)]
struct Spread {
    /// How far the chances of each symbol and those before it lie above their even shares.
    excess: [i16; SYMBOLS],
    seen: u8,
}

pub(super) struct Durations {
    micros: Settling,
    /// By the source of the mean, and by whether it is small.
    spreads: [[Spread; 2]; 3],
    far: Number,
    /// How much longer than their means passes have lately been, in 16ths of a class.
    bias: i16,
    /// The mean over all passes.
    overall: Mean,
}

/// Four classes per doubling. Below 8, each number is a class.
#[inline]
fn class(value: u64) -> u32 {
    let spare = (value | 4).ilog2() - 2;
    4 * spare + (value >> spare) as u32
}

/// Moves a mean towards a class. An outlier, such as a pass that lost its time slice, counts little.
#[inline]
fn pull(mean: &mut Mean, class: u32) {
    let target = (2 * class as i32 + 1).min(255);
    let gap = (target - i32::from(*mean)).clamp(-24, 8);
    *mean = if *mean == 0 { target } else { i32::from(*mean) + (gap * 3 + 4).div_euclid(8) } as u8;
}

impl Durations {
    pub const NEW: Self = Self {
        micros: Settling::NEW,
        spreads: [[Spread { excess: [0; SYMBOLS], seen: 0 }; 2]; 3],
        far: Number::NEW,
        bias: 0,
        overall: 0,
    };

    /// Codes nanoseconds, given the means of this pass at this place and anywhere.
    #[inline]
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        [here, anywhere]: [&mut Mean; 2],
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

        let spare = (class / 4).saturating_sub(1);
        let rest = coder.wide_bits(spare, value);
        let value = u64::from(class - 4 * spare) << spare | rest;
        if source != 0 {
            let surprise = (class as i32 * 16 + 8 - unbiased - bias).clamp(-48, 48);
            self.bias = (bias + surprise / 4).clamp(-1024, 1024) as i16;
        }
        for mean in [here, anywhere, &mut self.overall] {
            pull(mean, class);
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

    /// Moves towards certainty of `symbol`: fast at first, and by one part in 128 at last.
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
