//! The model of a pass's duration: its logarithm, given how long the pass took before.

use super::odds::{LIVELY, Number, STEADY, Settling};
use crate::coder::Coder;

/// Misses up to this are coded one step at a time.
const NEAR: u32 = 14;

/// A mean duration in half classes, or 0 if there is none yet.
pub(super) type Mean = u8;

#[derive(Clone, Copy, Debug)]
struct Spread {
    exact: Settling,
    longer: Settling,
    /// Whether the miss is larger still, in each direction.
    further: [[Settling; 6]; 2],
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
        spreads: [[Spread {
            exact: Settling::NEW,
            longer: Settling::NEW,
            further: [[Settling::NEW; 6]; 2],
        }; 2]; 3],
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
        let value = u64::from(class - 4 * spare) << spare | coder.wide_bits(spare, value);
        if source != 0 {
            let surprise = (class as i32 * 16 + 8 - unbiased - bias).clamp(-48, 48);
            self.bias = (bias + surprise / 4).clamp(-1024, 1024) as i16;
        }
        for mean in [here, anywhere, &mut self.overall] {
            pull(mean, class);
        }
        value.wrapping_mul(if micros { 1000 } else { 1 })
    }
}

impl Spread {
    #[inline]
    fn code(&mut self, coder: &mut impl Coder, far: &mut Number, miss: i32) -> i32 {
        if coder.bit(&mut self.exact, STEADY, miss == 0) {
            return 0;
        }
        let longer = coder.bit(&mut self.longer, LIVELY, miss > 0);
        let further = &mut self.further[usize::from(longer)];
        let mut size = 1;
        while size < NEAR
            && coder.bit(
                &mut further[(size as usize - 1).min(5)],
                STEADY,
                miss.unsigned_abs() > size,
            )
        {
            size += 1;
        }
        if size == NEAR {
            size += far.code(coder, i64::from(miss.unsigned_abs()) - i64::from(NEAR)) as u32 & 0xFF;
        }
        if longer { size as i32 } else { -(size as i32) }
    }
}
