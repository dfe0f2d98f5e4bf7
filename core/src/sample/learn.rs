//! What the encoder learns about a metric: its step and its best predictor.
//!
//! Both travel explicitly, so nothing here is part of the wire format.

use super::cell::Cell;
use super::channel::{Channel, Neighbour, Predictor};
use super::keyframe::ChannelKey;
use super::size::exponent;
use super::step::Step;

/// Bits that a new step must have saved before it is used.
const CONVINCING: u8 = 8;
/// Most bits that one move counts for, since any two moves of a counter look like one step.
const MOST_PER_MOVE: u32 = 4;
/// The same for a coarser step while the present one still fits.
const COMPELLING: u8 = 160;
/// Added to the doubt for each distance off the grid. One on the grid takes 1 away.
const DOUBT_PER_MISS: u8 = 4;
const GIVE_UP: u8 = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Learner {
    pub step: Step,
    /// The approximate common divisor of recent distances.
    candidate: Step,
    /// Steps of the candidate from where it was first seen, and the same in scaled units. The
    /// further apart, the better their ratio gives the step.
    steps: i8,
    units: i32,
    furthest: u8,
    evidence: u8,
    doubt: u8,
    /// Recent cost of each predictor.
    costs: [u16; 4],
}

impl Learner {
    /// All zeros, until it is told to `begin`.
    pub const UNUSED: Self = Self {
        step: Step::UNUSED,
        candidate: Step::UNUSED,
        steps: 0,
        units: 0,
        furthest: 0,
        evidence: 0,
        doubt: 0,
        costs: [0; 4],
    };

    pub fn begin(&mut self) {
        (self.step, self.candidate) = (Step::UNIT, Step::UNIT);
    }

    /// Freezes what was learnt for a keyframe with this base.
    pub fn key(&mut self, channel: &Channel, base: Cell, stride: u16) -> ChannelKey {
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
    pub fn observe(&mut self, channel: &Channel, neighbour: &mut Neighbour, value: Cell) {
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

    #[inline]
    fn learn_step(&mut self, moved: i32) {
        let distance = moved.unsigned_abs();
        if distance == 0 {
            return;
        }
        self.follow(moved);
        if self.step != Step::UNIT {
            self.doubt = match fit(self.step, distance) {
                Ok(_) => self.doubt.saturating_sub(1),
                Err(_) => self.doubt + DOUBT_PER_MISS,
            };
        }
        let coarser = self.candidate.sixteenths() > self.step.sixteenths() / 2 * 3;
        let wanted = self.step == Step::UNIT || self.doubt >= DOUBT_PER_MISS;
        if self.evidence >= CONVINCING && wanted || self.evidence >= COMPELLING && coarser {
            (self.step, self.doubt) = (self.candidate, 0);
        } else if self.doubt >= GIVE_UP {
            (self.step, self.doubt) = (Step::UNIT, 0);
        }
    }

    /// Refines the candidate if the move fits it, and else takes one step of Euclid's algorithm.
    fn follow(&mut self, moved: i32) {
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
                self.evidence = self.evidence.saturating_add(saved.min(MOST_PER_MOVE) as u8);
                self.travel(count as i32 * moved.signum(), moved);
            }
            Err(remainder) => {
                self.candidate = Step::new((remainder + 8) & !15);
                (self.steps, self.units, self.furthest, self.evidence) = (0, 0, 0, 0);
            }
        }
    }

    fn travel(&mut self, steps: i32, moved: i32) {
        let steps = steps + i32::from(self.steps);
        let units = moved + self.units;
        let (count, distance) = (steps.unsigned_abs(), units.unsigned_abs());
        if count > i8::MAX as u32 || distance >= 1 << 26 {
            (self.steps, self.units) = (0, 0);
            return;
        }
        (self.steps, self.units) = (steps as i8, units);
        if count > u32::from(self.furthest) {
            self.furthest = count as u8;
            self.candidate = Step::new((distance * 16 + count / 2) / count);
        }
    }
}

/// The number of steps in `distance`, or else how far off the grid it is, in 16ths.
#[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
#[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
fn fit(step: Step, distance: u32) -> Result<u32, u32> {
    let sixteenths = step.sixteenths();
    if distance * 16 < sixteenths / 2 {
        return Err(distance * 16);
    }
    let count = step.count(distance);
    let off = (count * sixteenths).abs_diff(distance * 16);
    // Cutting to whole units moves a reading by up to one, and an inexact step adds to that.
    let slack = if sixteenths < 7 * 16 {
        0
    } else {
        (16 + count.min(64) * 4).min((sixteenths / 8).max(14))
    };
    if off <= slack { Ok(count) } else { Err(off) }
}
