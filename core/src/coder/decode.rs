//! The decoding direction of the range coder. Any bytes decode to something, without a panic.

use core::hint::select_unpredictable;

use super::{Coder, MIN_RANGE, PROBABILITY_BITS, Probability, SYMBOL_BITS};

pub(crate) struct RangeDecoder<'a> {
    code: u32,
    range: u32,
    input: &'a [u8],
    position: usize,
}

impl<'a> RangeDecoder<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let mut decoder = Self { code: 0, range: u32::MAX, input, position: 0 };
        for _ in 0..4 {
            decoder.read_byte();
        }
        decoder
    }

    /// How many zeros were read past the end of the input. A whole stream needs at most four.
    pub fn overrun(&self) -> usize {
        self.position.saturating_sub(self.input.len())
    }

    #[inline]
    fn read_byte(&mut self) {
        let byte = self.input.get(self.position).copied().unwrap_or(0);
        self.position += 1;
        self.code = self.code << 8 | u32::from(byte);
    }

    #[inline]
    fn normalise(&mut self) {
        while self.range < MIN_RANGE {
            self.range <<= 8;
            self.read_byte();
        }
    }
}

impl Coder for RangeDecoder<'_> {
    const ENCODES: bool = false;

    fn is_exhausted(&self) -> bool {
        self.overrun() > 4
    }

    #[inline]
    fn fixed(&mut self, probability: Probability, _: bool) -> bool {
        let bound = (self.range >> PROBABILITY_BITS) * probability;
        let bit = self.code < bound;
        self.code -= select_unpredictable(bit, 0, bound);
        self.range = select_unpredictable(bit, bound, self.range - bound);
        self.normalise();
        bit
    }

    #[inline]
    fn symbol(&mut self, below: impl Fn(u32) -> u32, likely: u32, _: u32) -> u32 {
        let unit = self.range >> SYMBOL_BITS;
        let target = (self.code / unit).min((1 << SYMBOL_BITS) - 1);
        let (mut symbol, mut start, mut end) = (likely, below(likely), below(likely + 1));
        while target < start {
            symbol -= 1;
            (start, end) = (below(symbol), start);
        }
        while target >= end {
            symbol += 1;
            (start, end) = (end, below(symbol + 1));
        }
        self.code -= unit * start;
        self.range = unit * (end - start);
        self.normalise();
        symbol
    }

    #[inline]
    fn plain(&mut self, count: u32, _: u32) -> u32 {
        self.range >>= count;
        let value = (self.code / self.range).min((1 << count) - 1);
        self.code -= value * self.range;
        self.normalise();
        value
    }
}
