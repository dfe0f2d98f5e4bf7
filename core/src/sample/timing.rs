//! The model of sample times: a period, and jitter around it.

use super::keyframe::Keyframe;
use super::rate::Rate;
use super::residual::{MissContext, Outcome, Residual};
use crate::coder::{Coder, Probability};
use crate::time::Millis;
use crate::zigzag::{unzigzag, zigzag};

/// The probability that a time misses its prediction by so much that it is coded in full.
const FAR: Probability = 16;

/// The interval between samples, which follows a lasting change of rate but not a single pause.
#[derive(Clone, Copy, Debug)]
struct Period {
    millis: i32,
    /// Whether the period stays when the next interval is far from it. The second such interval in
    /// a row replaces it.
    confirmed: bool,
}

impl Period {
    const fn new(millis: i32) -> Self {
        Self { millis, confirmed: millis != 0 }
    }

    /// Takes note of an interval, and returns whether it was near the period.
    #[inline]
    fn observe(&mut self, interval: i64) -> bool {
        let interval = i32::try_from(interval).unwrap_or(0);
        let near = interval.abs_diff(self.millis) <= self.millis.unsigned_abs() / 4;
        if !near && !self.confirmed {
            self.millis = interval;
        }
        self.confirmed = near || !self.confirmed;
        near
    }
}

/// The state of the model of times within a frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub residual: Residual,
    pub last: Millis,
    period: Period,
}

impl Timing {
    pub const NEW: Self = Self { residual: Residual::NEW, last: Millis(0), period: Period::new(0) };

    /// Starts a frame whose first coded sample is `ahead` samples after the keyframe's.
    pub fn reset(&mut self, key: &Keyframe, ahead: u32) {
        self.residual.reset(&key.timing);
        self.period = Period::new(key.period);
        let skipped = i64::from(key.period) * (i64::from(ahead) - 1);
        self.last = Millis(key.at.0.wrapping_add(skipped));
    }

    #[inline]
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        key: &Keyframe,
        rate: Rate,
        at: Millis,
    ) -> Millis {
        let first = self.residual.last_outcome == Outcome::None;
        let predicted = self.last.0.wrapping_add(self.period.millis.into());
        let miss = at.0.wrapping_sub(predicted);
        let miss = if self.residual.code_hit(coder, rate, miss == 0) {
            0
        } else if coder.fixed(FAR, miss.unsigned_abs() >= 1 << 20) {
            unzigzag(coder.number(zigzag(miss)))
        } else {
            let context =
                if first { MissContext::First(key.timing.first) } else { MissContext::Later };
            self.residual.code_miss(coder, rate, context, miss as i32).into()
        };
        let at = Millis(predicted.wrapping_add(miss));
        if !first {
            self.period.observe(at.0.wrapping_sub(self.last.0));
        }
        self.last = at;
        at
    }
}

/// The encoder's estimate of the period, for the next keyframe.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PeriodLearner {
    period: Period,
    /// How many more of the recent intervals were above the period than below it.
    drift: i32,
}

impl PeriodLearner {
    pub const NEW: Self = Self { period: Period::new(0), drift: 0 };

    pub fn period(&self) -> i32 {
        self.period.millis
    }

    /// Moves towards the median interval, which makes the most times exact.
    #[inline]
    pub fn observe(&mut self, interval: i64) {
        if self.period.observe(interval) {
            let miss = (interval as i32).wrapping_sub(self.period.millis);
            let sign = if miss < 0 { -1 } else { 1 };
            self.drift = if miss == 0 { self.drift / 2 } else { self.drift + sign };
            if self.drift.abs() >= 3 {
                self.period.millis = self.period.millis.wrapping_add(miss / 4 + sign);
                self.drift = 0;
            }
        }
    }
}
