//! The encoding direction of the range coder.

use super::{CHANCE_BITS, Chance, Coder, MIN_RANGE};
use crate::wire::Put;

/// An encoder between calls. Bytes that were put are final, so a copy of this is a rollback point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RangeState {
    low: u32,
    range: u32,
    /// Bytes that a carry may still change: `first`, then 0xFF for each further one.
    held: u32,
    first: u8,
    carry: bool,
}

impl RangeState {
    pub const START: Self = Self { low: 0, range: u32::MAX, held: 0, first: 0, carry: false };
    /// All zeros, for state that is set before its first use.
    pub const UNUSED: Self = Self { range: 0, ..Self::START };

    /// Bytes that were produced but not yet put.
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
    pub fn finish(mut self) {
        let RangeState { low, range, .. } = self.state;
        if low.wrapping_neg() < range {
            self.raise(low.wrapping_neg());
        } else {
            self.raise(low.wrapping_neg() & (MIN_RANGE - 1));
            self.shift();
        }
        self.release();
    }

    #[inline(always)]
    fn raise(&mut self, by: u32) {
        let (low, carry) = self.state.low.overflowing_add(by);
        self.state.low = low;
        self.state.carry |= carry;
    }

    #[inline(always)]
    fn normalise(&mut self) {
        while self.state.range < MIN_RANGE {
            self.state.range <<= 8;
            self.shift();
        }
    }

    fn shift(&mut self) {
        let top = (self.state.low >> 24) as u8;
        if top != 0xFF || self.state.carry || self.state.held == 0 {
            self.release();
            self.state.first = top;
        }
        self.state.held += 1;
        self.state.low <<= 8;
    }

    #[inline]
    fn release(&mut self) {
        let mut byte = self.state.first;
        for _ in 0..self.state.held {
            self.out.put(byte.wrapping_add(self.state.carry.into()));
            byte = 0xFF;
        }
        self.state.held = 0;
        self.state.carry = false;
    }
}

impl<P: Put + ?Sized> Coder for RangeEncoder<'_, P> {
    const ENCODES: bool = true;

    #[inline]
    fn fixed(&mut self, chance: Chance, bit: bool) -> bool {
        let bound = (self.state.range >> CHANCE_BITS) * chance;
        self.raise(if bit { 0 } else { bound });
        self.state.range = if bit { bound } else { self.state.range - bound };
        self.normalise();
        bit
    }

    #[inline]
    fn plain(&mut self, count: u32, value: u32) -> u32 {
        self.state.range >>= count;
        self.raise(self.state.range * value);
        self.normalise();
        value
    }
}
