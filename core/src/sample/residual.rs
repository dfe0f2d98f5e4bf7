//! The odds with which one channel misses its prediction, and by how much.

use crate::coder::{Adaptive, Chance, Coder, Magnitude, Odds};

/// The sixteen odds that a keyframe can name, evenly spaced in what a wrong one costs.
const LEVELS: [u16; 16] = [
    0x0100, 0x0500, 0x0D00, 0x1900, 0x2A00, 0x3F00, 0x5600, 0x6F00, 0x8800, 0xA100, 0xB900, 0xCF00,
    0xE200, 0xF100, 0xFA00, 0xFF80,
];
/// How slowly the odds for the next keyframe follow the signal.
const LEARNT_RATE: u32 = 6;

/// Odds that start afresh in each frame, beside a long-run mean for the next keyframe.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tracked {
    now: Odds,
    /// Only the encoder keeps this up. Nothing is coded with it.
    learnt: Odds,
}

impl Tracked {
    pub const EVEN: Self = Self { now: Odds::EVEN, learnt: Odds::EVEN };

    #[inline]
    pub fn reset(&mut self, level: u8) {
        self.now = Odds(LEVELS[usize::from(level & 15)]);
    }

    pub fn level(&self) -> u8 {
        let midpoints = LEVELS.iter().zip(&LEVELS[1..]).map(|(low, high)| low / 2 + high / 2);
        midpoints.filter(|&midpoint| midpoint < self.learnt.0).count() as u8
    }
}

impl Adaptive for Tracked {
    #[inline(always)]
    fn chance(&self) -> Chance {
        self.now.chance()
    }

    #[inline(always)]
    fn observe(&mut self, bit: bool, rate: u32, encoding: bool) {
        self.now.observe(bit, rate, encoding);
        if encoding {
            self.learnt.observe(bit, (rate + 1).min(LEARNT_RATE), encoding);
        }
    }
}

/// A [`Residual`] as a keyframe carries it: two nibbles to a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ResidualKey {
    /// For a frame's first sample, which is far from the base: its odds of a hit, and its centre.
    pub first: u8,
    /// For the others: hit after a hit and after a miss; turn and centre; above and further; below
    /// and back.
    pub later: [u8; 4],
}

impl ResidualKey {
    /// For a channel about which nothing is known.
    pub const NEW: Self = Self { first: 0x83, later: [0xA8, 0x83, 0x68, 0x83] };
    /// For a channel that has not moved lately.
    pub const QUIET: Self = Self { first: 0xE3, later: [0xF8, 0x83, 0x68, 0x83] };
}

/// The model of the difference between a channel's values and their predictions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residual {
    /// For a first sample, after a hit, and after a miss.
    hit: [Tracked; 3],
    /// Whether a miss exactly undoes the one before, as with a signal that flips between levels.
    back: Tracked,
    /// Whether a miss has the other sign than the one before.
    turn: Tracked,
    size: Magnitude<Tracked>,
    /// The last miss of this frame.
    last: i32,
    /// The mean exponent of misses in first samples and in later ones, in 16ths.
    centres: [u8; 2],
    first_centre: u8,
    context: u8,
}

impl Residual {
    pub const NEW: Self = Self {
        hit: [Tracked::EVEN; 3],
        back: Tracked { learnt: Odds(LEVELS[3]), ..Tracked::EVEN },
        turn: Tracked::EVEN,
        size: Magnitude { centre: 0, odds: [Tracked::EVEN; 3] },
        last: 0,
        centres: [48; 2],
        first_centre: 0,
        context: 0,
    };

    /// Starts a frame.
    #[inline]
    pub fn reset(&mut self, key: &ResidualKey) {
        let [hits, turn, above, below] = key.later;
        self.hit[0].reset(key.first >> 4);
        self.hit[1].reset(hits >> 4);
        self.hit[2].reset(hits);
        self.turn.reset(turn >> 4);
        self.size.odds[0].reset(above >> 4);
        self.size.odds[1].reset(above);
        self.size.odds[2].reset(below >> 4);
        self.back.reset(below);
        self.size.centre = u16::from(turn & 15) << 4;
        self.first_centre = key.first & 15;
        self.last = 0;
        self.context = 0;
    }

    /// What was learnt, for a keyframe whose frames hold `stride` samples.
    pub fn key(&self, stride: u16) -> ResidualKey {
        let pair = |high: &Tracked, low: u8| high.level() << 4 | low;
        let [first_centre, centre] = self.centres.map(|mean| mean.saturating_add(8) >> 4);
        let [above, further, below] = &self.size.odds;
        let first = pair(&self.hit[0], first_centre);
        let later = [
            pair(&self.hit[1], self.hit[2].level()),
            pair(&self.turn, centre),
            pair(above, further.level()),
            pair(below, self.back.level()),
        ];
        match stride {
            1 if first >> 4 < 14 => ResidualKey { first, ..ResidualKey::NEW },
            2.. if later[0] >> 4 < 15 => ResidualKey { first, later },
            _ => ResidualKey::QUIET,
        }
    }

    /// Whether the next value is the first of its frame.
    pub fn is_first(&self) -> bool {
        self.context == 0
    }

    /// Codes whether the prediction was right. If not, the caller goes on to code the miss.
    #[inline(always)]
    pub fn code_hit(&mut self, coder: &mut impl Coder, rate: u32, hit: bool) -> bool {
        let context = usize::from(self.context).min(2);
        let hit = coder.bit(&mut self.hit[context], if context == 0 { 3 } else { rate }, hit);
        self.context = if hit { 1 } else { 2 };
        hit
    }

    /// Codes a miss, which is not zero.
    #[inline]
    pub fn code_miss<C: Coder>(&mut self, coder: &mut C, rate: u32, first: bool, miss: i32) -> i32 {
        let undo = self.last.wrapping_neg();
        if undo != 0 && coder.bit(&mut self.back, rate, miss == undo) {
            self.last = undo;
            return undo;
        }
        let negative = match self.last {
            0 => coder.plain(1, (miss < 0).into()) == 1,
            last => coder.bit(&mut self.turn, rate, (miss < 0) != (last < 0)) != (last < 0),
        };
        let size = if first {
            let odds = [Odds(0x5000), Odds(0x6000), Odds(0x9800)];
            let centre = u16::from(self.first_centre) << 4;
            Magnitude { centre, odds }.code(coder, rate, miss.unsigned_abs())
        } else {
            self.size.code(coder, rate, miss.unsigned_abs())
        };
        if C::ENCODES {
            let mean = &mut self.centres[usize::from(!first)];
            *mean = ((u32::from(*mean) * 7 + (size | 1).ilog2().min(15) * 16 + 4) >> 3) as u8;
        }
        let miss = if negative { (size as i32).wrapping_neg() } else { size as i32 };
        // A first sample's miss is measured from the base, and says nothing about the next.
        self.last = if first { 0 } else { miss };
        miss
    }
}
