//! The encoding direction of the range coder.

use core::hint::select_unpredictable;

use super::{Coder, MIN_RANGE, PROBABILITY_BITS, Probability, SYMBOL_BITS};
use crate::wire::cursor::Put;

const CARRY: u64 = 1 << 32;
/// A range that shifts out exactly one byte.
const ONE_SHIFT: u32 = MIN_RANGE - 1;

/// The state of an encoder between calls. Bytes that were put never change, so restoring a copy of
/// this state undoes all that was coded since.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RangeState {
    /// The low end of the interval. Bit 32 is a carry into the bytes that are held back.
    low: u64,
    range: u32,
    /// How many bytes are held back because a carry may still change them. They are `first_held`,
    /// and then 0xFF for each further one.
    held: u32,
    first_held: u8,
}

impl RangeState {
    pub const START: Self = Self { low: 0, range: u32::MAX, held: 0, first_held: 0 };

    /// How many bytes were produced but not yet put.
    pub fn held(&self) -> usize {
        self.held as usize
    }
}

pub(crate) struct RangeEncoder<'a, P: ?Sized> {
    pub state: RangeState,
    out: &'a mut P,
}

impl<'a, P: Put + ?Sized> RangeEncoder<'a, P> {
    pub fn resume(state: RangeState, out: &'a mut P) -> Self {
        Self { state, out }
    }

    /// Ends the stream on the fewest bytes, given that the decoder reads zeros past the end.
    pub fn finish(&mut self) {
        let to_round = (self.state.low as u32).wrapping_neg();
        if to_round < self.state.range {
            self.raise_low(to_round);
        } else {
            self.narrow(to_round % MIN_RANGE, ONE_SHIFT);
        }
        // The rest of `low` is all zeros. Shifting one of them out puts the bytes that were held
        // back.
        self.state.low &= CARRY;
        self.narrow(0, ONE_SHIFT);
    }

    #[inline]
    fn raise_low(&mut self, start: u32) {
        self.state.low += u64::from(start);
    }

    /// Narrows the interval to the `range` values that begin `start` above its low end.
    fn narrow(&mut self, start: u32, range: u32) {
        self.raise_low(start);
        self.state.range = range;
        if range < MIN_RANGE {
            self.normalise();
        }
    }

    /// Shifts bytes out until the range is large enough again.
    fn normalise(&mut self) {
        while self.state.range < MIN_RANGE {
            self.state.range <<= 8;
            self.shift_byte();
        }
    }

    #[inline]
    fn shift_byte(&mut self) {
        let top = (self.state.low >> 24) as u8;
        if top != 0xFF || self.state.low >= CARRY || self.state.held == 0 {
            self.put_held_bytes();
            self.state.first_held = top;
        }
        self.state.held += 1;
        self.state.low = ((self.state.low as u32) << 8).into();
    }

    #[inline]
    fn put_held_bytes(&mut self) {
        let (mut byte, carry) = (self.state.first_held, (self.state.low >> 32) as u8);
        for _ in 0..core::mem::take(&mut self.state.held) {
            self.out.put(byte.wrapping_add(carry));
            byte = 0xFF;
        }
    }
}

impl<P: Put + ?Sized> Coder for RangeEncoder<'_, P> {
    const ENCODES: bool = true;

    #[inline]
    fn fixed(&mut self, probability: Probability, bit: bool) -> bool {
        let bound = (self.state.range >> PROBABILITY_BITS) * probability;
        let start = select_unpredictable(bit, 0, bound);
        self.narrow(start, select_unpredictable(bit, bound, self.state.range - bound));
        bit
    }

    #[inline]
    fn symbol(&mut self, below: impl Fn(u32) -> u32, _: u32, symbol: u32) -> u32 {
        let (unit, start) = (self.state.range >> SYMBOL_BITS, below(symbol));
        self.narrow(unit * start, unit * (below(symbol + 1) - start));
        symbol
    }

    #[inline]
    fn plain(&mut self, count: u32, value: u32) -> u32 {
        let range = self.state.range >> count;
        self.narrow(range * value, range);
        value
    }
}
