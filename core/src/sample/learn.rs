//! What the encoder learns about a metric: its step and its best predictor.
//!
//! Keyframes and frames carry both explicitly, so nothing here is part of the wire format.

use super::channel::{MetricCoder, Neighbour};
use super::keyframe::ChannelKey;
use super::predictor::Predictor;
use super::size::exponent;
use super::step::Step;
use crate::value::Value;

/// How many bits a candidate step must have saved before it replaces a step that does not fit.
const EVIDENCE_TO_ADOPT: u8 = 8;
/// The most bits that one move counts for, because any two moves of a counter look like one step.
const MAX_EVIDENCE_PER_MOVE: u32 = 4;
/// How many bits a coarser candidate must have saved before it replaces a step that still fits.
const EVIDENCE_TO_COARSEN: u8 = 160;
/// What each move that does not fit the step adds to the misfit score. A move that fits subtracts
/// 1.
const MISFIT_PENALTY: u8 = 4;
/// At this misfit score the step is dropped, although no candidate is ready.
const MISFIT_LIMIT: u8 = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Learner {
    /// The step that the channel should use.
    pub step: Step,
    /// The approximate common divisor of recent distances.
    candidate: Step,
    /// How far the value has moved since the candidate was chosen, in steps and in scaled units.
    /// The longer this baseline is, the more exactly their ratio gives the step.
    steps: i8,
    units: i32,
    /// The baseline, in steps, from which the candidate was last computed.
    longest_baseline: u8,
    /// How many bits the candidate would have saved so far.
    evidence: u8,
    /// How badly recent moves have fitted the step that is in use.
    misfit_score: u8,
    /// A decaying sum of the bits that each predictor would have needed.
    costs: [u16; 4],
}

impl Learner {
    /// A learner that has seen no value.
    pub const NEW: Self = Self {
        step: Step::UNIT,
        candidate: Step::UNIT,
        steps: 0,
        units: 0,
        longest_baseline: 0,
        evidence: 0,
        misfit_score: 0,
        costs: [0; 4],
    };

    /// Turns what was learnt into the channel's part of a keyframe with this base value.
    pub fn key(&mut self, channel: &MetricCoder, base: Value, stride: u16) -> ChannelKey {
        if self.step.sixteenths().abs_diff(self.candidate.sixteenths()) <= 16 {
            self.step = self.candidate;
        }
        let mut best = (Predictor::Last, self.costs[0] - self.costs[0] / 4);
        for (predictor, cost) in Predictor::ALL.into_iter().zip(self.costs) {
            if cost.saturating_add(16) < best.1 {
                best = (predictor, cost);
            }
        }
        let (residual, on_grid) = (channel.residual.key(stride), channel.on_grid.level());
        let trend = base.minus(channel.last).unwrap_or(0);
        ChannelKey { base, step: self.step, predictor: best.0, trend, residual, on_grid }
    }

    /// Learns from a value that `channel` has yet to code.
    #[inline]
    pub fn observe(&mut self, channel: &MetricCoder, neighbour: &mut Neighbour, value: Value) {
        let moved = value.minus(channel.last).unwrap_or(0);
        let apart = value.minus(neighbour.value).unwrap_or(i32::MAX);
        let misses = [moved, apart, moved - neighbour.moved, moved.wrapping_sub(channel.trend)];
        *neighbour = Neighbour { value, moved };
        let step_bits = exponent(self.step.sixteenths() >> 4);
        for (cost, miss) in self.costs.iter_mut().zip(misses) {
            let bits = if miss == 0 { 0 } else { 2 + exponent(miss.unsigned_abs() >> step_bits) };
            *cost = *cost - (*cost >> 6) + bits as u16 * 16;
        }
        self.learn_step(moved);
    }

    fn learn_step(&mut self, moved: i32) {
        let distance = moved.unsigned_abs();
        if distance == 0 {
            return;
        }
        self.update_candidate(moved);
        if self.step != Step::UNIT {
            self.misfit_score = match fit(self.step, distance) {
                Ok(_) => self.misfit_score.saturating_sub(1),
                Err(_) => self.misfit_score + MISFIT_PENALTY,
            };
        }
        let coarser = self.candidate.sixteenths() > self.step.sixteenths() / 2 * 3;
        let wanted = self.step == Step::UNIT || self.misfit_score >= MISFIT_PENALTY;
        if self.evidence >= EVIDENCE_TO_ADOPT && wanted
            || self.evidence >= EVIDENCE_TO_COARSEN && coarser
        {
            (self.step, self.misfit_score) = (self.candidate, 0);
        } else if self.misfit_score >= MISFIT_LIMIT {
            (self.step, self.misfit_score) = (Step::UNIT, 0);
        }
    }

    /// Refines the candidate if the move fits it, and else takes one step of Euclid's algorithm.
    fn update_candidate(&mut self, moved: i32) {
        let distance = moved.unsigned_abs();
        let fitted = match self.candidate {
            Step::UNIT => Err(distance * 16),
            candidate => fit(candidate, distance),
        };
        match fitted {
            Ok(count) => {
                let whole = self.candidate.sixteenths() >> 4;
                let exact = count * self.candidate.sixteenths() == distance * 16;
                let saved = (whole | 1).ilog2().saturating_sub(if exact { 0 } else { 2 });
                self.evidence =
                    self.evidence.saturating_add(saved.min(MAX_EVIDENCE_PER_MOVE) as u8);
                self.refine_candidate(count as i32 * moved.signum(), moved);
            }
            Err(remainder) => {
                self.candidate = Step::new((remainder + 8) & !15);
                (self.steps, self.units, self.longest_baseline, self.evidence) = (0, 0, 0, 0);
            }
        }
    }

    /// Extends the baseline by a move, and computes the candidate anew if it is the longest so far.
    fn refine_candidate(&mut self, steps: i32, moved: i32) {
        let steps = steps + i32::from(self.steps);
        let units = moved + self.units;
        let (count, distance) = (steps.unsigned_abs(), units.unsigned_abs());
        if count > i8::MAX as u32 || distance >= 1 << 26 {
            (self.steps, self.units) = (0, 0);
            return;
        }
        (self.steps, self.units) = (steps as i8, units);
        if count > u32::from(self.longest_baseline) {
            self.longest_baseline = count as u8;
            self.candidate = Step::new((distance * 16 + count / 2) / count);
        }
    }
}

/// Returns the number of steps in `distance` if it lies on the grid. Otherwise the error is its
/// distance from the grid, in 16ths.
fn fit(step: Step, distance: u32) -> Result<u32, u32> {
    let sixteenths = step.sixteenths();
    if distance * 16 < sixteenths / 2 {
        return Err(distance * 16);
    }
    let count = step.count(distance);
    let off = (count * sixteenths).abs_diff(distance * 16);
    // Truncation to whole units moves a reading by up to one unit, and an inexact step adds to
    // that.
    let slack = if sixteenths < 7 * 16 {
        0
    } else {
        (16 + count.min(64) * 4).min((sixteenths / 8).max(14))
    };
    if off <= slack { Ok(count) } else { Err(off) }
}
