//! The encoding direction of the range coder.

use super::{CHANCE_BITS, Chance, Coder, MIN_RANGE, SYMBOL_BITS, choose};
use crate::wire::cursor::Put;

const CARRY: u64 = 1 << 32;
/// A range that shifts out exactly one byte.
const ONE_SHIFT: u32 = MIN_RANGE - 1;

/// An encoder between calls. Bytes that were put are final, so a copy of this is a rollback point.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub(crate) struct RangeState {
    /// Bit 32 is a carry into the bytes that are held.
    low: u64,
    range: u32,
    /// Bytes that a carry may still change: `first`, then 0xFF for each further one.
    held: u32,
    first: u8,
}

impl RangeState {
    pub const START: Self = Self { low: 0, range: u32::MAX, held: 0, first: 0 };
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
    pub fn finish(&mut self) {
        let to_round = (self.state.low as u32).wrapping_neg();
        if to_round < self.state.range {
            self.raise(to_round);
        } else {
            self.narrow(to_round % MIN_RANGE, ONE_SHIFT);
        }
        // What is left of `low` is zeros, and one of them pushes out the bytes that are held.
        self.state.low &= CARRY;
        self.narrow(0, ONE_SHIFT);
    }

    #[inline(always)]
    fn raise(&mut self, start: u32) {
        self.state.low += u64::from(start);
    }

    /// Keeps `range` of the interval, from `start` on.
    #[inline(always)]
    fn narrow(&mut self, start: u32, range: u32) {
        self.raise(start);
        self.state.range = range;
        if range < MIN_RANGE {
            self.widen();
        }
    }

    /// Every bit of every model comes through here, so a microcontroller keeps a single copy.
    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn split(&mut self, chance: Chance, bit: bool) {
        let bound = (self.state.range >> CHANCE_BITS) * chance;
        let rest = (bound, self.state.range - bound);
        if cfg!(not(target_os = "none")) {
            self.narrow(choose(bit, 0, rest.0), choose(bit, bound, rest.1));
        } else if bit {
            self.narrow(0, bound);
        } else {
            self.narrow(rest.0, rest.1);
        }
    }

    #[inline(never)]
    fn widen(&mut self) {
        while self.state.range < MIN_RANGE {
            self.state.range <<= 8;
            self.shift();
        }
    }

    #[inline(always)]
    fn shift(&mut self) {
        let top = (self.state.low >> 24) as u8;
        if top != 0xFF || self.state.low >= CARRY || self.state.held == 0 {
            self.release();
            self.state.first = top;
        }
        self.state.held += 1;
        self.state.low = ((self.state.low as u32) << 8).into();
    }

    #[inline(always)]
    fn release(&mut self) {
        let (mut byte, carry) = (self.state.first, (self.state.low >> 32) as u8);
        for _ in 0..core::mem::take(&mut self.state.held) {
            self.out.put(byte.wrapping_add(carry));
            byte = 0xFF;
        }
    }
}

impl<P: Put + ?Sized> Coder for RangeEncoder<'_, P> {
    const ENCODES: bool = true;

    #[inline(always)]
    fn fixed(&mut self, chance: Chance, bit: bool) -> bool {
        self.split(chance, bit);
        bit
    }

    #[inline(always)]
    fn symbol(&mut self, below: impl Fn(u32) -> u32, _: u32, symbol: u32) -> u32 {
        let (unit, start) = (self.state.range >> SYMBOL_BITS, below(symbol));
        self.narrow(unit * start, unit * (below(symbol + 1) - start));
        symbol
    }

    #[inline(always)]
    fn plain(&mut self, count: u32, value: u32) -> u32 {
        let range = self.state.range >> count;
        self.narrow(range * value, range);
        value
    }
}
