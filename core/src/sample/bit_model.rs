//! The sample coder's bit model. It starts each frame from a level that the keyframe names.

use core::hint::select_unpredictable;

use super::rate::{FROZEN, Rate};
use crate::coder::{BitModel, Coder, Probability};

/// The sixteen probabilities that a keyframe can name, in 65,536ths. They are spaced so that
/// rounding to the nearest costs about the same everywhere.
static LEVELS: [u16; 16] = [
    0x0100, 0x0500, 0x0D00, 0x1900, 0x2A00, 0x3F00, 0x5600, 0x6F00, 0x8800, 0xA100, 0xB900, 0xCF00,
    0xE200, 0xF100, 0xFA00, 0xFF80,
];

/// The probability that a bit is set, in 65,536ths.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TrackedBit {
    /// The probability with which the next bit is coded.
    current: u16,
    /// A slower average across frames, from which the encoder makes the next keyframe.
    long_run: u16,
}

impl TrackedBit {
    pub const EVEN: Self = Self { current: 0x8000, long_run: 0x8000 };
    pub const RARE: Self = Self { current: 0x1000, long_run: 0x1000 };

    /// Starts a frame from the level in the low four bits.
    #[inline]
    pub fn reset(&mut self, level: u8) {
        self.current = LEVELS[usize::from(level & 15)];
    }

    /// Codes a bit, and learns from it.
    pub fn code<C: Coder>(&mut self, coder: &mut C, rate: Rate, bit: bool) -> bool {
        let probability = self.probability();
        if C::ENCODES {
            if rate != FROZEN {
                self.observe(bit, rate, true);
            }
            return coder.fixed(probability, bit);
        }
        coder.bit(self, rate, bit)
    }

    /// The index of the level that is nearest to the long-run average.
    pub fn level(&self) -> u8 {
        let twice = 2 * u32::from(self.long_run);
        let is_below = |pair: &&[u16]| pair.iter().copied().map(u32::from).sum::<u32>() < twice;
        LEVELS.windows(2).take_while(is_below).count() as u8
    }
}

impl BitModel for TrackedBit {
    #[inline]
    fn probability(&self) -> Probability {
        Probability::from(self.current >> 4) | 1
    }

    #[inline]
    fn observe(&mut self, bit: bool, rate: Rate, encoding: bool) {
        let moved = |probability: u16, rate| {
            let (up, down) =
                (probability + (!probability >> rate), probability - (probability >> rate));
            select_unpredictable(bit, up, down)
        };
        self.current = moved(self.current, rate);
        if encoding {
            self.long_run = moved(self.long_run, rate + 2);
        }
    }
}
