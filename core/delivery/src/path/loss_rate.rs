//! Telling loss that the sender causes from loss that a radio has at any rate.
//!
//! A link with next to no queue drops what it cannot carry, and shows no delay. So when loss rises,
//! the sender slows down to what got through. Whatever loss remains then is the link's own, and is
//! no reason to slow down.
//!
//! A run of lost frames counts as one loss. An overrun link drops a frame here and there, while a
//! fade takes many in a row.

use emberwire_core::Millis;

/// Shares are in 256ths.
pub(super) const WHOLE: u32 = 256;
/// A share is judged from at least this many outcomes, and is started afresh after the most.
const FEWEST_OUTCOMES: u32 = 32;
const MOST_OUTCOMES: u32 = 192;
/// A rise counts if its square, times the outcomes, reaches this. At 20% random loss that is about
/// three standard deviations.
const SIGNIFICANT: u32 = 3 * WHOLE * WHOLE / 2;

/// What the latest frames' outcomes say about the rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LossVerdict {
    /// Loss is as usual, or there are too few outcomes to tell.
    Usual,
    /// Loss has risen, and only this share of the rate gets through.
    Risen(u32),
    /// Slowing down has ended the loss, so the sender had caused it.
    Congestion,
    /// Slowing down has not ended the loss, so the sender may speed up again.
    Random,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LossRate {
    /// Frames that were sent earlier say nothing about the present rate.
    since: Millis,
    outcomes: u32,
    losses: u32,
    is_in_run: bool,
    /// The share that the link loses by itself, and the share that it lost lately.
    background: u32,
    latest: u32,
    /// Whether the sender has just slowed down because of loss.
    is_testing: bool,
}

impl LossRate {
    pub const fn new(since: Millis) -> Self {
        Self {
            since,
            outcomes: 0,
            losses: 0,
            is_in_run: false,
            background: 0,
            latest: 0,
            is_testing: false,
        }
    }

    pub fn latest(&self) -> u32 {
        self.latest
    }

    pub fn is_testing(&self) -> bool {
        self.is_testing
    }

    /// Notes the outcome of a frame that left at `sent`.
    pub fn count(&mut self, sent: Millis, is_lost: bool) {
        let continues_run = core::mem::replace(&mut self.is_in_run, is_lost) && is_lost;
        if sent >= self.since && !continues_run && self.outcomes < u16::MAX.into() {
            self.outcomes += 1;
            self.losses += u32::from(is_lost);
        }
    }

    /// Judges the outcomes that were counted, if there are enough.
    pub fn judge(&mut self, now: Millis) -> LossVerdict {
        if self.outcomes < FEWEST_OUTCOMES {
            return LossVerdict::Usual;
        }
        let share = self.losses * WHOLE / self.outcomes;
        let rise = share.saturating_sub(self.background);
        let verdict = if core::mem::take(&mut self.is_testing) {
            let has_ended = rise <= self.latest.saturating_sub(self.background) / 4;
            self.background = share;
            if has_ended { LossVerdict::Congestion } else { LossVerdict::Random }
        } else if rise * rise * self.outcomes >= SIGNIFICANT {
            (self.is_testing, self.since) = (true, now);
            LossVerdict::Risen((WHOLE - share) * WHOLE / (WHOLE - self.background).max(1))
        } else if self.outcomes >= MOST_OUTCOMES {
            self.background = (3 * self.background + share) / 4;
            LossVerdict::Usual
        } else {
            return LossVerdict::Usual;
        };
        (self.latest, self.outcomes, self.losses) = (share, 0, 0);
        verdict
    }
}

#[cfg(test)]
mod tests {
    use LossVerdict::*;

    use super::*;

    /// The verdicts on rounds of 200 frames, in each of which `is_lost` picks the lost ones.
    fn verdicts<const N: usize>(rounds: [fn(u32) -> bool; N]) -> [LossVerdict; N] {
        let mut rate = LossRate::new(Millis(0));
        rounds.map(|is_lost| {
            (0..200).for_each(|frame| rate.count(Millis(0), is_lost(frame)));
            rate.judge(Millis(0))
        })
    }

    const QUARTER: fn(u32) -> bool = |frame| frame % 4 == 0;

    #[test]
    fn loss_that_outlasts_a_slowdown_is_the_links_own() {
        assert_eq!(verdicts([QUARTER; 3]), [Risen(192), Random, Usual]);
        assert_eq!(verdicts([QUARTER, |_| false, QUARTER]), [Risen(192), Congestion, Risen(192)]);
    }

    #[test]
    fn a_burst_is_no_reason_to_slow_down() {
        assert_eq!(verdicts([|frame| frame % 100 < 25; 3]), [Usual; 3]);
    }
}
