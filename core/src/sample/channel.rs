//! The model of one metric: a prediction, a miss in sensor steps, and an escape for all else.

use super::keyframe::ChannelKey;
use super::residual::{Residual, Tracked};
use super::step::{MAX_DISTANCE, Step};
use crate::coder::{Chance, Coder, Magnitude, Odds, unzigzag, zigzag};
use crate::{Absence, Value};

/// The chance that a miss needs more than the short path.
const UNUSUAL: Chance = 48;

/// How a channel's next value is predicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Predictor {
    /// It stays.
    Last,
    /// It equals the metric before it, as the hottest sensor often equals the GPU's.
    Equal,
    /// It moves as the metric before it moved.
    Follow,
    /// It moves as it moved last time, as a counter does.
    Trend,
}

impl Predictor {
    pub const ALL: [Self; 4] = [Self::Last, Self::Equal, Self::Follow, Self::Trend];
}

/// A [`Value`] in twelve bytes rather than sixteen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(crate) struct Cell {
    pub bits: i64,
    /// The four absences, then [`Self::SCALED`] and [`Self::FLOAT`].
    pub kind: u8,
}

impl Cell {
    pub const SCALED: u8 = 4;
    pub const FLOAT: u8 = 5;
    pub const UNKNOWN: Self = Self { bits: 0, kind: 0 };

    #[inline]
    pub fn new(value: Value) -> Self {
        match value {
            Value::Absent(why) => Self { bits: 0, kind: why as u8 },
            Value::Scaled(bits) => Self { bits, kind: Self::SCALED },
            Value::Float(bits) => Self { bits: bits as i64, kind: Self::FLOAT },
        }
    }

    #[inline]
    pub fn value(self) -> Value {
        match self.kind {
            Self::SCALED => Value::Scaled(self.bits),
            Self::FLOAT => Value::Float(self.bits as u64),
            1 => Value::Absent(Absence::Unsupported),
            2 => Value::Absent(Absence::NoPermission),
            3 => Value::Absent(Absence::DriverError),
            _ => Value::Absent(Absence::Unknown),
        }
    }

    /// How far this is above `other`, if both are scaled and near enough for the short path.
    #[inline]
    pub fn minus(self, other: Self) -> Option<i32> {
        let difference = self.bits.wrapping_sub(other.bits);
        let near = difference.unsigned_abs() < u64::from(MAX_DISTANCE);
        (self.kind == Self::SCALED && other.kind == Self::SCALED && near)
            .then_some(difference as i32)
    }

    #[inline]
    fn plus(self, difference: i32) -> Self {
        let difference = if self.kind == Self::SCALED { difference } else { 0 };
        Self { bits: self.bits.wrapping_add(difference.into()), kind: self.kind }
    }
}

/// What the metric before this one did in the same sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neighbour {
    pub value: Cell,
    pub moved: i32,
}

impl Neighbour {
    pub const NONE: Self = Self { value: Cell::UNKNOWN, moved: 0 };
}

/// One metric's state within a frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Channel {
    pub last: Cell,
    pub residual: Residual,
    /// Whether a value lies exactly where the step says.
    pub on_grid: Tracked,
    trend: i32,
    step: Step,
    /// The 16ths that were cut from the last value, as far as known.
    phase: u8,
    predictor: Predictor,
}

impl Channel {
    pub const NEW: Self = Self {
        last: Cell::UNKNOWN,
        residual: Residual::NEW,
        on_grid: Tracked::EVEN,
        trend: 0,
        step: Step::UNIT,
        phase: 0,
        predictor: Predictor::Last,
    };

    /// Starts a frame.
    #[inline]
    pub fn reset(&mut self, key: &ChannelKey) {
        self.last = key.base;
        self.residual.reset(&key.residual);
        self.on_grid.reset(key.on_grid);
        self.trend = 0;
        self.step = key.step;
        self.phase = 8;
        self.predictor = key.predictor;
    }

    #[inline(always)]
    pub fn predict(&self, predictor: Predictor, neighbour: Neighbour) -> Cell {
        match predictor {
            Predictor::Last => self.last,
            Predictor::Equal => neighbour.value,
            Predictor::Follow => self.last.plus(neighbour.moved),
            Predictor::Trend => self.last.plus(self.trend),
        }
    }

    /// Codes the next value. The encoder passes the step that it would like to use from here on.
    #[inline]
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        rate: u32,
        neighbour: Neighbour,
        step: Step,
        value: Cell,
    ) -> Neighbour {
        let first = self.residual.is_first();
        let predicted = self.predict(self.predictor, neighbour);
        let value = if self.residual.code_hit(coder, rate, value == predicted) {
            predicted
        } else {
            let miss = value.minus(predicted);
            if predicted.kind == Cell::SCALED && self.code_path(coder, step, miss.is_some()) {
                predicted.plus(self.code_miss(coder, rate, first, predicted, miss.unwrap_or(0)))
            } else {
                code_escape(coder, predicted, value)
            }
        };
        let moved = value.minus(self.last).unwrap_or(0);
        self.trend = if first { 0 } else { moved };
        self.last = value;
        Neighbour { value, moved }
    }

    /// Codes whether the short path is taken, and any change of step.
    #[inline]
    fn code_path(&mut self, coder: &mut impl Coder, step: Step, short: bool) -> bool {
        if !coder.fixed(UNUSUAL, !short || step != self.step) {
            return true;
        }
        let short = coder.plain(1, short.into()) == 1;
        if short {
            self.step = Step::new(coder.number(step.sixteenths().into()) as u32);
        }
        short
    }

    #[inline]
    fn code_miss<C: Coder>(
        &mut self,
        coder: &mut C,
        rate: u32,
        first: bool,
        predicted: Cell,
        miss: i32,
    ) -> i32 {
        let count = if C::ENCODES { self.step.count(miss.unsigned_abs()) as i32 } else { 0 };
        let steps = self.residual.code_miss(coder, rate, first, count * miss.signum());
        if self.step == Step::UNIT {
            return steps;
        }
        let phase = self.step.phase(predicted.bits).unwrap_or(self.phase);
        let exact = steps.wrapping_mul(self.step.sixteenths() as i32).wrapping_add(phase.into());
        let off = miss.wrapping_sub(exact >> 4);
        if coder.bit(&mut self.on_grid, rate, off == 0) {
            self.phase = (exact & 15) as u8;
            return exact >> 4;
        }
        // The nearer the exact value was to a whole one, the likelier that it crossed it.
        let below = coder.fixed(3848 - 240 * (exact & 15) as Chance, off < 0);
        let odds = [Odds(0x2800), Odds(0xC000), Odds::EVEN];
        let size = Magnitude { centre: 0, odds }.code(coder, rate, off.unsigned_abs()) as i32;
        self.phase = if below { 15 } else { 0 };
        (exact >> 4).wrapping_add(if below { size.wrapping_neg() } else { size })
    }
}

/// Codes any value in full.
#[cold]
fn code_escape(coder: &mut impl Coder, predicted: Cell, value: Cell) -> Cell {
    let kind = coder.bits(3, value.kind.into()) as u8;
    let bits = match kind {
        Cell::SCALED => unzigzag(coder.number(zigzag(value.bits))),
        Cell::FLOAT => {
            // Floats that follow each other share their top, and short ones end in zeros.
            let from = if predicted.kind == Cell::FLOAT { predicted.bits } else { 0 };
            let changed = (value.bits ^ from) as u64;
            let zeros = coder.bits(3, (changed.trailing_zeros() / 8).min(7)) * 8;
            (coder.number(changed >> zeros) << zeros) as i64 ^ from
        }
        _ => 0,
    };
    Cell { bits, kind }
}
