//! The model of one metric. A value is predicted, a miss is counted in the sensor's steps, and
//! whatever cannot be counted so takes the escape code.

use super::bit_model::TrackedBit;
use super::keyframe::ChannelKey;
use super::predictor::Predictor;
use super::rate::Rate;
use super::residual::{MissContext, Outcome, Residual, signed};
use super::size::code_size;
use super::step::Step;
use super::value_code::code_escape;
use crate::coder::{Coder, EVEN, Probability};
use crate::value::Value;

/// The probability that a miss takes the escape code, or changes the step.
const UNUSUAL: Probability = 48;
/// The probability that a value beside the grid is only one unit from it, as rounding causes.
const ROUNDED: Probability = 3456;
/// The usual exponent of the distance from the grid, for any other value beside it.
const OFF_GRID: u32 = 4;
/// Half a unit, which is the best guess while the phase is not known.
const UNKNOWN_PHASE: u8 = 8;

/// What the metric before this one did in the same sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neighbour {
    pub value: Value,
    pub moved: i32,
}

impl Neighbour {
    pub const NONE: Self = Self { value: Value::UNKNOWN, moved: 0 };
}

/// One metric's state within a frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MetricCoder {
    pub last: Value,
    /// The fraction of a unit, in 16ths, that truncation removed from the last value, as far as
    /// known.
    phase: u8,
    pub residual: Residual,
    /// Whether a value lies exactly where the step says.
    pub on_grid: TrackedBit,
    /// How far the value moved last time.
    pub trend: i32,
    step: Step,
}

impl MetricCoder {
    /// A channel that has seen no value.
    pub const NEW: Self = Self {
        last: Value::UNKNOWN,
        phase: UNKNOWN_PHASE,
        residual: Residual::NEW,
        on_grid: TrackedBit::EVEN,
        trend: 0,
        step: Step::UNIT,
    };

    /// Starts a frame whose first coded sample is `ahead` samples after the keyframe's.
    #[inline]
    pub fn reset(&mut self, key: &ChannelKey, ahead: u32) {
        self.last = key.base;
        if key.predictor == Predictor::Trend {
            self.last = key.base.plus(key.trend.wrapping_mul(ahead.wrapping_sub(1) as i32));
        }
        self.residual.reset(&key.residual);
        self.on_grid.reset(key.on_grid);
        self.trend = key.trend;
        self.step = key.step;
        self.phase = UNKNOWN_PHASE;
    }

    /// Codes the next value, and leaves it in `neighbour` for the next channel. The encoder passes
    /// the `step` that it wants to use from here on.
    #[inline]
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        key: &ChannelKey,
        rate: Rate,
        neighbour: &mut Neighbour,
        step: Step,
        value: Value,
    ) {
        let (last, last_outcome) = (self.last, self.residual.last_outcome);
        let first = last_outcome == Outcome::None;
        let scaled = matches!(last, Value::Scaled(_));
        let distance = value.minus(last);
        let mut moved = distance.unwrap_or(0);
        let expected = match key.predictor {
            _ if !scaled => 0,
            Predictor::Last if last_outcome == Outcome::Outlier => {
                self.code_spike_end(coder, moved)
            }
            Predictor::Last => 0,
            Predictor::Equal => neighbour.value.minus(last).unwrap_or(0),
            Predictor::Follow => neighbour.moved,
            Predictor::Trend => self.trend,
        };
        let hit = if scaled { distance == Some(expected) } else { value == last };
        let coded = if self.residual.code_hit(coder, rate, hit) {
            moved = expected;
            last.plus(expected)
        } else if !scaled || !self.code_is_stepped(coder, step, distance.is_some()) {
            moved = 0;
            code_escape(coder, last, value)
        } else {
            let (predicted, miss) = (last.plus(expected), moved.wrapping_sub(expected));
            let miss = self.code_miss(coder, key, rate, first, predicted.bits(), miss);
            moved = coder.result(moved, expected.wrapping_add(miss));
            last.plus(moved)
        };
        let value = coder.result(value, coded);
        *neighbour = Neighbour { value, moved };
        if !first {
            self.trend = moved;
        }
        // A single absence is passed over, so that the next reading is predicted from the last one.
        if scaled && matches!(value, Value::Absent(_)) && last_outcome != Outcome::Absence {
            self.residual.last_outcome = Outcome::Absence;
        } else {
            self.last = value;
        }
    }

    /// After an outlier, codes whether the value returns to its level before. Returns the move to
    /// expect.
    #[inline]
    fn code_spike_end(&self, coder: &mut impl Coder, moved: i32) -> i32 {
        let back = self.trend.wrapping_neg();
        if coder.fixed(EVEN, moved.abs_diff(back) < back.unsigned_abs() / 4) { back } else { 0 }
    }

    /// Codes whether the miss is counted in steps rather than escaped, and any change of the step.
    #[inline]
    fn code_is_stepped(&mut self, coder: &mut impl Coder, step: Step, stepped: bool) -> bool {
        if !coder.fixed(UNUSUAL, !stepped || step != self.step) {
            return true;
        }
        let stepped = coder.fixed(EVEN, stepped);
        if stepped {
            self.step = Step::new(coder.number(step.sixteenths().into()) as u32);
        }
        stepped
    }

    /// Codes a miss as a number of steps, and then its distance from the grid.
    #[inline]
    fn code_miss<C: Coder>(
        &mut self,
        coder: &mut C,
        key: &ChannelKey,
        rate: Rate,
        first: bool,
        predicted: i64,
        miss: i32,
    ) -> i32 {
        let to_zero = i64::from(miss) == predicted.wrapping_neg();
        if !first && predicted != 0 && self.residual.zero.code(coder, rate, to_zero) {
            return (predicted as i32).wrapping_neg();
        }
        let count = if C::ENCODES { self.step.count(miss.unsigned_abs()) } else { 0 };
        let steps = signed(miss < 0, count);
        let context = match predicted {
            _ if first => MissContext::First(key.residual.first),
            0 => MissContext::FromZero,
            _ => MissContext::Later,
        };
        let steps = self.residual.code_miss(coder, rate, context, steps);
        if self.step == Step::UNIT {
            return steps;
        }
        let phase = self.step.phase(predicted).unwrap_or(self.phase);
        let exact = steps.wrapping_mul(self.step.sixteenths() as i32).wrapping_add(phase.into());
        let error = miss.wrapping_sub(exact >> 4);
        if self.on_grid.code(coder, rate, error == 0) {
            self.phase = (exact & 15) as u8;
            return exact >> 4;
        }
        // The exact value has a fraction. The smaller that is, the likelier the reading is below
        // it.
        let below = coder.fixed(3848 - 240 * (exact & 15) as Probability, error < 0);
        self.phase = if below { 15 } else { 0 };
        let error = error.unsigned_abs();
        let error =
            if coder.fixed(ROUNDED, error == 1) { 1 } else { code_size(coder, OFF_GRID, error) };
        (exact >> 4).wrapping_add(signed(below, error))
    }
}
