//! The model of one metric: a prediction, a miss in sensor steps, and an escape for all else.

use super::cell::Cell;
use super::keyframe::ChannelKey;
use super::odds::Tracked;
use super::residual::{Past, Place, Residual, signed};
use super::size::code_size;
use super::step::Step;
use crate::coder::{Chance, Coder, EVEN};

/// The chance that a miss needs more than the short path.
const UNUSUAL: Chance = 48;
/// The chance that a value off the grid is off by one unit, which is rounding.
const ROUNDED: Chance = 3456;
/// The usual exponent of how far off any other is.
const OFF_GRID: u32 = 4;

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
#[repr(C)] // The cell stands first, where it is aligned.
pub(crate) struct Channel {
    pub last: Cell,
    /// The 16ths that were cut from the last value, as far as known.
    phase: u8,
    pub residual: Residual,
    /// Whether a value lies exactly where the step says.
    pub on_grid: Tracked,
    /// The last move.
    pub trend: i32,
    step: Step,
}

impl Channel {
    /// All zeros. A decoder's needs only [`reset`](Self::reset), and an encoder's also to `begin`.
    pub const UNUSED: Self = Self {
        last: Cell::UNKNOWN,
        residual: Residual::UNUSED,
        on_grid: Tracked::UNUSED,
        trend: 0,
        step: Step::UNUSED,
        phase: 0,
    };

    /// Starts to learn, from knowing nothing.
    pub fn begin(&mut self) {
        self.residual.begin();
        self.on_grid = Tracked::EVEN;
    }

    /// Starts a frame whose first coded sample is `ahead` samples after the keyframe's.
    #[inline]
    pub fn reset(&mut self, key: &ChannelKey, ahead: u32) {
        (self.last.bits, self.last.kind) = (key.base.bits, key.base.kind);
        if key.predictor == Predictor::Trend {
            self.last = key.base.plus(key.trend.wrapping_mul(ahead.wrapping_sub(1) as i32));
        }
        self.residual.reset(&key.residual);
        self.on_grid.reset(key.on_grid);
        self.trend = key.trend;
        self.step = key.step;
        self.phase = 8;
    }

    /// Codes the next value. The encoder passes the step that it would like to use from here on.
    #[inline]
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        (key, rate): (&ChannelKey, u32),
        neighbour: &mut Neighbour,
        step: Step,
        value: Cell,
    ) {
        let (last, past) = (self.last, self.residual.past);
        let (first, scaled) = (past == Past::Nothing, last.kind == Cell::SCALED);
        let near = value.minus(last);
        let mut moved = near.unwrap_or(0);
        let expected = match key.predictor {
            _ if !scaled => 0,
            Predictor::Last if past == Past::Leap => self.code_return(coder, moved),
            Predictor::Last => 0,
            Predictor::Equal => neighbour.value.minus(last).unwrap_or(0),
            Predictor::Follow => neighbour.moved,
            Predictor::Trend => self.trend,
        };
        let hit = if scaled { near == Some(expected) } else { value == last };
        let coded = if self.residual.code_hit(coder, rate, hit) {
            moved = expected;
            last.plus(expected)
        } else if !scaled || !self.code_path(coder, step, near.is_some()) {
            moved = 0;
            value.code(coder, last)
        } else {
            let (predicted, miss) = (last.plus(expected), moved.wrapping_sub(expected));
            let miss = self.code_miss(coder, (key, rate), first, predicted.bits, miss);
            moved = coder.result(moved, expected.wrapping_add(miss));
            last.plus(moved)
        };
        let value = coder.result(value, coded);
        *neighbour = Neighbour { value, moved };
        if !first {
            self.trend = moved;
        }
        if scaled && value.kind < Cell::SCALED && past != Past::Gap {
            self.residual.past = Past::Gap;
        } else {
            self.last = value;
        }
    }

    /// Codes whether the value goes back to where it leapt from, and returns the move to expect.
    #[inline]
    fn code_return(&self, coder: &mut impl Coder, moved: i32) -> i32 {
        let back = self.trend.wrapping_neg();
        if coder.fixed(EVEN, moved.abs_diff(back) < back.unsigned_abs() / 4) { back } else { 0 }
    }

    /// Codes whether the short path is taken, and any change of step.
    #[inline]
    fn code_path(&mut self, coder: &mut impl Coder, step: Step, short: bool) -> bool {
        if !coder.fixed(UNUSUAL, !short || step != self.step) {
            return true;
        }
        let short = coder.fixed(EVEN, short);
        if short {
            self.step = Step::new(coder.number(step.sixteenths().into()) as u32);
        }
        short
    }

    #[inline]
    fn code_miss<C: Coder>(
        &mut self,
        coder: &mut C,
        (key, rate): (&ChannelKey, u32),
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
        let place = match predicted {
            _ if first => Place::First(key.residual.first),
            0 => Place::FromZero,
            _ => Place::Later,
        };
        let steps = self.residual.code_miss(coder, rate, place, steps);
        if self.step == Step::UNIT {
            return steps;
        }
        let phase = self.step.phase(predicted).unwrap_or(self.phase);
        let exact = steps.wrapping_mul(self.step.sixteenths() as i32).wrapping_add(phase.into());
        let off = miss.wrapping_sub(exact >> 4);
        if self.on_grid.code(coder, rate, off == 0) {
            self.phase = (exact & 15) as u8;
            return exact >> 4;
        }
        // The nearer the exact value was to a whole one, the likelier that it crossed it.
        let below = coder.fixed(3848 - 240 * (exact & 15) as Chance, off < 0);
        self.phase = if below { 15 } else { 0 };
        let off = off.unsigned_abs();
        let off = if coder.fixed(ROUNDED, off == 1) { 1 } else { code_size(coder, OFF_GRID, off) };
        (exact >> 4).wrapping_add(signed(below, off))
    }
}
