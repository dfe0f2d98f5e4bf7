//! The keyframe: the state from which every sample frame of one epoch starts.

use super::cell::Cell;
use super::channel::Predictor;
use super::residual::ResidualKey;
use super::step::Step;
use crate::time::Millis;
use crate::wire::cursor::{Put, Reader};

/// Steps that a channel's head byte can name, in 16ths. The next code is an explicit step.
const COMMON_STEPS: [u16; 3] = [16, 10 * 16, 1000 * 16];
const EXPLICIT_STEP: u8 = COMMON_STEPS.len() as u8;
/// A kind of base beyond those of [`Cell`]: a scaled value, given in thousands.
const THOUSANDS: u8 = 6;
/// The odds of lying on a common step's grid.
const ON_COMMON_GRID: u8 = 15;
const QUIET: u8 = 0x80;

/// What a keyframe says about its device as a whole.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keyframe {
    /// The index of the epoch's first sample, whose values are the bases.
    pub first: u32,
    /// That sample's time.
    pub at: Millis,
    /// The usual time between samples, in milliseconds.
    pub period: i32,
    /// The usual number of samples in a frame.
    pub stride: u16,
    pub timing: ResidualKey,
}

impl Keyframe {
    /// All zeros, for before the first keyframe.
    pub const UNUSED: Self = Self {
        first: 0,
        at: Millis(0),
        period: 0,
        stride: 0,
        timing: ResidualKey { first: 0, later: [0; 3] },
    };

    /// How fast odds adapt within a frame: faster while the keyframe has little experience.
    pub fn rate(&self) -> u32 {
        match self.first {
            ..16 => 3,
            16..200 => 4,
            _ => 5,
        }
    }

    pub fn write(&self, out: &mut impl Put) {
        out.put_varint(self.first.into());
        out.put_signed(self.at.0);
        out.put_signed(self.period.into());
        let quiet = self.timing == ResidualKey::QUIET;
        out.put_varint(u64::from(self.stride) << 1 | u64::from(quiet));
        self.write_odds(&self.timing, out);
    }

    pub fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let (first, at) = (reader.narrow()?, Millis(reader.signed()?));
        let (period, stride) = (reader.signed()?.try_into().ok()?, reader.narrow::<u16>()?);
        let mut key = Self { first, at, period, stride: stride >> 1, ..Self::UNUSED };
        key.timing = key.read_odds(stride & 1 == 1, reader)?;
        Some(key)
    }

    /// Frames of one sample have no use for the odds of later ones.
    fn write_odds(&self, odds: &ResidualKey, out: &mut impl Put) {
        if *odds != ResidualKey::QUIET {
            out.put(odds.first);
            if self.stride > 1 {
                out.put_all(&odds.later);
            }
        }
    }

    fn read_odds(&self, quiet: bool, reader: &mut Reader<'_>) -> Option<ResidualKey> {
        if quiet {
            return Some(ResidualKey::QUIET);
        }
        let first = reader.byte()?;
        let later = if self.stride > 1 { reader.array()? } else { ResidualKey::NEW.later };
        Some(ResidualKey { first, later })
    }
}

/// What a keyframe says about one metric.
#[derive(Clone, Copy, Debug)]
#[repr(C)] // The cell stands first, where it is aligned.
pub(crate) struct ChannelKey {
    pub base: Cell,
    pub predictor: Predictor,
    pub residual: ResidualKey,
    pub on_grid: u8,
    pub step: Step,
    /// The move from one sample to the next. It travels only if the predictor needs it.
    pub trend: i32,
}

impl ChannelKey {
    /// All zeros, for before the first keyframe.
    pub const UNUSED: Self = Self {
        base: Cell::UNKNOWN,
        step: Step::UNUSED,
        predictor: Predictor::Last,
        trend: 0,
        residual: Keyframe::UNUSED.timing,
        on_grid: 0,
    };

    /// Drops what the wire form cannot carry, so that both ends start from the same state.
    pub fn rounded(mut self) -> Self {
        if self.step_code() != EXPLICIT_STEP {
            self.on_grid = ON_COMMON_GRID;
        }
        self
    }

    #[inline(never)]
    fn step_code(&self) -> u8 {
        let other = |&&common: &&u16| u32::from(common) != self.step.sixteenths();
        COMMON_STEPS.iter().take_while(other).count() as u8
    }

    pub fn write(&self, key: &Keyframe, out: &mut impl Put) {
        let (kind, bits) = match (self.base.kind, i32::try_from(self.base.bits)) {
            (Cell::SCALED, Ok(small)) if small % 1000 == 0 => (THOUSANDS, (small / 1000).into()),
            (kind, _) => (kind, self.base.bits),
        };
        let quiet = if self.residual == ResidualKey::QUIET { QUIET } else { 0 };
        let step_code = self.step_code();
        out.put(quiet | step_code << 5 | (self.predictor as u8) << 3 | kind);
        match kind {
            Cell::SCALED | THOUSANDS => out.put_signed(bits),
            Cell::FLOAT => out.put_all(&bits.to_le_bytes()),
            _ => {}
        }
        if step_code == EXPLICIT_STEP {
            out.put_varint(u64::from(self.step.sixteenths()) << 4 | u64::from(self.on_grid));
        }
        if self.predictor == Predictor::Trend {
            out.put_signed(self.trend.into());
        }
        key.write_odds(&self.residual, out);
    }

    pub fn read(key: &Keyframe, reader: &mut Reader<'_>) -> Option<Self> {
        let head = reader.byte()?;
        let base = match head & 7 {
            kind @ Cell::SCALED => Cell { bits: reader.signed()?, kind },
            kind @ Cell::FLOAT => Cell { bits: i64::from_le_bytes(reader.array()?), kind },
            THOUSANDS => Cell { bits: reader.signed()?.checked_mul(1000)?, kind: Cell::SCALED },
            kind @ ..Cell::SCALED => Cell { bits: 0, kind },
            _ => return None,
        };
        let (step, on_grid) = match COMMON_STEPS.get(usize::from(head >> 5 & 3)) {
            Some(&common) => (common.into(), ON_COMMON_GRID),
            None => reader.varint().map(|both| ((both >> 4) as u32, both as u8 & 15))?,
        };
        let predictor = Predictor::ALL[usize::from(head >> 3 & 3)];
        let trend =
            if predictor == Predictor::Trend { reader.signed()?.try_into().ok()? } else { 0 };
        let residual = key.read_odds(head & QUIET != 0, reader)?;
        Some(Self { base, step: Step::new(step), predictor, trend, residual, on_grid })
    }
}
