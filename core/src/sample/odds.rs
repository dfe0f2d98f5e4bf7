//! Odds that start each frame from a level in the keyframe, and adapt from there.

use crate::coder::{Adaptive, Chance, Coder, choose};

/// The rate at which nothing is learnt. Odds are used once in a frame of one sample, so its encoder
/// may choose any rate.
pub(crate) const FROZEN: u32 = 0;

/// The sixteen odds that a keyframe can name, in 65,536ths, evenly spaced in what a wrong one costs.
static LEVELS: [u16; 16] = [
    0x0100, 0x0500, 0x0D00, 0x1900, 0x2A00, 0x3F00, 0x5600, 0x6F00, 0x8800, 0xA100, 0xB900, 0xCF00,
    0xE200, 0xF100, 0xFA00, 0xFF80,
];

/// The chance that a bit is set, beside its long-run mean for the next keyframe.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tracked {
    now: u16,
    /// Only the encoder keeps this up. Nothing is coded with it.
    learnt: u16,
}

impl Tracked {
    pub const EVEN: Self = Self { now: 0x8000, learnt: 0x8000 };
    pub const RARE: Self = Self { now: 0x1000, learnt: 0x1000 };
    pub const UNUSED: Self = Self { now: 0, learnt: 0 };

    /// Starts a frame from the level in the low four bits.
    #[inline]
    pub fn reset(&mut self, level: u8) {
        self.now = LEVELS[usize::from(level & 15)];
    }

    /// Codes a bit, and learns from it.
    #[inline(always)]
    pub fn code<C: Coder>(&mut self, coder: &mut C, rate: u32, bit: bool) -> bool {
        let chance = self.chance();
        if C::ENCODES {
            if rate != FROZEN {
                self.observe(bit, rate, true);
            }
            return coder.fixed(chance, bit);
        }
        coder.bit(self, rate, bit)
    }

    /// The level nearest to what was learnt.
    #[inline(never)]
    pub fn level(&self) -> u8 {
        let twice = 2 * u32::from(self.learnt);
        let is_below = |pair: &&[u16]| pair.iter().copied().map(u32::from).sum::<u32>() < twice;
        LEVELS.windows(2).take_while(is_below).count() as u8
    }
}

impl Adaptive for Tracked {
    #[inline]
    fn chance(&self) -> Chance {
        Chance::from(self.now >> 4) | 1
    }

    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline)]
    fn observe(&mut self, bit: bool, rate: u32, encoding: bool) {
        let moved = |odds: u16, rate| {
            let (up, down) = (odds + (!odds >> rate), odds - (odds >> rate));
            choose(bit, up, down)
        };
        self.now = moved(self.now, rate);
        if encoding {
            self.learnt = moved(self.learnt, rate + 2);
        }
    }
}
