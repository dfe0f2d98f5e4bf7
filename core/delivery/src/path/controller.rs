//! The congestion controller: it keeps the link's queue short, and so yields to other traffic.
//!
//! Like LEDBAT (RFC 6817) it steers by delay, towards a small target. A flow that steers by loss
//! fills the queue beyond that target, and this controller then backs away. Its window is not a
//! limit on the bytes in flight but sets a rate, window per round trip. So lost acknowledgements
//! do not stall it.

use emberwire_core::Millis;

use super::loss_rate::{LossRate, LossVerdict, WHOLE};
use super::rtt;

/// Bytes per second. The least is one large datagram in three seconds, as in RFC 8085.
const LEAST_RATE: u32 = 400;
pub(super) const MOST_RATE: u32 = 12_500_000;
/// Bytes in the first round trip.
const INITIAL_WINDOW: u32 = 4_000;
/// Milliseconds. Shorter round trips are mostly the noise of timers.
const SHORTEST_ROUND_TRIP: u32 = 10;
/// The target for the queue is the time that this many bytes take, within these milliseconds. A fast
/// link has a short queue, which a target has to be well below. A slow one is often a radio, whose
/// round trips vary with no queue at all.
const TARGET_BYTES: u32 = 600;
const LEAST_TARGET: u32 = 20;
const MOST_TARGET: u32 = 70;
/// A queue that overflows below the least target lowers it to half its length, but to no less than
/// this. That holds for [`DRAIN_EVERY`].
const SHALLOWEST_TARGET: u32 = 3;
/// After this many rounds with an empty queue, the window grows as fast as it does at first: it
/// doubles each round, but by no more than the link carries in `MOST_OVERSHOOT` milliseconds.
const CALM_ROUNDS: u8 = 6;
const MOST_OVERSHOOT: u32 = 250;
/// A queue that outlasts this many rounds of slowing down is another flow's.
const CONTESTED_ROUNDS: u8 = 3;
/// After the link has dropped frames without queueing them, the window grows by a 64th for this
/// many rounds.
const CAUTIOUS_ROUNDS: u8 = 16;
/// Milliseconds between the rounds that let the queue run empty. Without them, the sender's own
/// queue would in time pass for the base.
const DRAIN_EVERY: u32 = 120_000;

/// What was seen since the window last changed.
#[derive(Clone, Copy, Debug)]
struct Round {
    began: Millis,
    paced_bytes: u32,
    /// The sum of the times in queues that were measured, in milliseconds, and their number.
    queue_sum: u32,
    samples: u32,
    is_draining: bool,
}

impl Round {
    const fn new(began: Millis, is_draining: bool) -> Self {
        Self { began, paced_bytes: 0, queue_sum: 0, samples: 0, is_draining }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Controller {
    window: u32,
    most_rate: u32,
    /// The window before the last slowdown for loss.
    undo_window: u32,
    /// The round trip of the empty link, and the latest two times in queues, in milliseconds.
    base: Option<u32>,
    queue: [u32; 2],
    round: Round,
    /// The latest rounds in a row whose queue was at its target or above, and well below it.
    queued_rounds: u8,
    calm_rounds: u8,
    cautious_rounds: u8,
    drain_at: Option<Millis>,
    /// The least target for a queue that has proved shallow, and until when it holds.
    shallow_target: Option<(u32, Millis)>,
    pub loss: LossRate,
}

impl Controller {
    /// A controller that knows nothing of the link, and never exceeds `most_rate` bytes a second.
    pub const fn new(most_rate: u32, now: Millis) -> Self {
        Self {
            window: INITIAL_WINDOW,
            most_rate,
            undo_window: 0,
            base: None,
            queue: [0; 2],
            round: Round::new(now, false),
            queued_rounds: 0,
            calm_rounds: CALM_ROUNDS,
            cautious_rounds: 0,
            drain_at: None,
            shallow_target: None,
            loss: LossRate::new(now),
        }
    }

    /// The bytes per second to send.
    pub fn rate(&self) -> u32 {
        let rate = scale(self.window, 1000, self.round_trip());
        let rate = if self.round.is_draining { rate / 4 } else { rate };
        rate.max(LEAST_RATE).min(self.most_rate)
    }

    pub fn handle_sent(&mut self, bytes: u16, now: Millis) {
        if self.round.paced_bytes == 0 {
            self.round.began = now;
        }
        self.round.paced_bytes = self.round.paced_bytes.saturating_add(bytes.into());
    }

    /// Takes the delay of a frame that left at `sent`.
    ///
    /// A round ends with a frame that left half a round trip after the window changed, or later.
    /// By then a rate that is too high has built a queue that shows.
    pub fn handle_delay(&mut self, base: u32, queue: u32, sent: Millis, now: Millis) {
        let base = base.max(SHORTEST_ROUND_TRIP);
        self.base.get_or_insert(base);
        self.queue = [self.queue[1], queue];
        if sent < self.round.began.after(base / 4) {
            return;
        }
        self.round.queue_sum = self.round.queue_sum.saturating_add(queue);
        self.round.samples += 1;
        if sent < self.round.began.after(base / 2) || self.round.samples < 2 {
            return;
        }
        // Frames of another size have another base, which is no reason to change the rate.
        self.window = scale(self.window, base + self.queue(), self.round_trip());
        self.base = Some(base);
        if self.round.paced_bytes > 0 && !self.round.is_draining {
            self.adjust_window(self.round.queue_sum / self.round.samples, now);
        }
        let is_draining = now >= *self.drain_at.get_or_insert(now.after(DRAIN_EVERY));
        self.drain_at.take_if(|_| is_draining);
        self.round = Round::new(now, is_draining);
    }

    fn adjust_window(&mut self, queue: u32, now: Millis) {
        let base = self.base.unwrap_or(rtt::INITIAL);
        let verdict = self.loss.judge(now);
        self.shallow_target.take_if(|(_, until)| now >= *until);
        let is_shallow = (2 * SHALLOWEST_TARGET..LEAST_TARGET).contains(&queue);
        if is_shallow && matches!(verdict, LossVerdict::Risen(_)) {
            self.shallow_target.get_or_insert((queue / 2, now.after(DRAIN_EVERY)));
        }
        let least_target = self.shallow_target.map_or(LEAST_TARGET, |(target, _)| target);
        let target = (TARGET_BYTES * 1000 / self.rate()).clamp(least_target, MOST_TARGET);
        // The window that would have given the target, had all else stayed as it was.
        let fitting = scale(self.window, base + target, base + queue);
        let lasted = now.0.saturating_sub(self.round.began.0).clamp(0, rtt::LONGEST.into()) as u32;
        let was_used = self.round.paced_bytes >= scale(self.rate(), lasted, 2000);
        self.queued_rounds = if queue >= target { self.queued_rounds.saturating_add(1) } else { 0 };
        let is_calm = queue < target / 2 && self.cautious_rounds == 0;
        self.calm_rounds = if is_calm { self.calm_rounds.saturating_add(1) } else { 0 };
        self.cautious_rounds = self.cautious_rounds.saturating_sub(1);

        let window = match verdict {
            LossVerdict::Risen(share) => {
                (self.calm_rounds, self.undo_window) = (0, self.window);
                scale(self.window, share, WHOLE).min(fitting)
            }
            LossVerdict::Congestion => {
                self.cautious_rounds = CAUTIOUS_ROUNDS;
                self.window.min(fitting)
            }
            _ if self.queued_rounds >= CONTESTED_ROUNDS => {
                scale(fitting, base + target, base + queue)
            }
            _ if queue >= target => fitting,
            LossVerdict::Random => self.window.max(self.undo_window),
            LossVerdict::Usual if !was_used || self.loss.is_testing() => self.window,
            LossVerdict::Usual if self.cautious_rounds > 0 => self.window + self.window / 64,
            LossVerdict::Usual if self.calm_rounds >= CALM_ROUNDS => {
                scale(self.window, base + MOST_OVERSHOOT, base)
            }
            // Growing more slowly than shrinking is what makes it yield.
            LossVerdict::Usual => self.window.midpoint(fitting),
        };
        let per_round_trip = |rate| scale(rate, self.round_trip(), 1000).max(1);
        self.window = window
            .clamp(self.window / 2, 2 * self.window)
            .max(per_round_trip(LEAST_RATE))
            .min(per_round_trip(self.most_rate));
    }

    /// The lesser of the latest two times in queues, because one frame may just have been slow.
    fn queue(&self) -> u32 {
        self.queue[0].min(self.queue[1])
    }

    fn round_trip(&self) -> u32 {
        self.base.unwrap_or(rtt::INITIAL) + self.queue()
    }
}

/// `value` times `numerator` over `denominator`, and at most a quarter of `u32::MAX`.
pub(super) fn scale(value: u32, numerator: u32, denominator: u32) -> u32 {
    let scaled = u64::from(value) * u64::from(numerator) / u64::from(denominator.max(1));
    scaled.min((u32::MAX / 4).into()) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends at the full rate for a round trip of 500 ms and `queue`, and returns the next rate.
    fn round(controller: &mut Controller, now: &mut Millis, queue: u32) -> u32 {
        controller.handle_sent(controller.rate().min(u16::MAX.into()) as u16, *now);
        let sent = now.after(250);
        *now = sent.after(500 + queue);
        controller.handle_delay(500, queue, sent, *now);
        controller.handle_delay(500, queue, sent, *now);
        controller.rate()
    }

    #[test]
    fn the_rate_grows_quickly_on_an_empty_link_up_to_its_cap() {
        let (controller, now) = (&mut Controller::new(30_000, Millis(0)), &mut Millis(0));
        assert_eq!(
            [0; 4].map(|queue| round(controller, now, queue)),
            [12_000, 18_000, 27_000, 30_000]
        );
    }

    #[test]
    fn the_rate_holds_at_the_target_and_falls_to_its_least_beside_a_full_queue() {
        let (controller, now) = (&mut Controller::new(MOST_RATE, Millis(0)), &mut Millis(0));
        round(controller, now, MOST_TARGET);
        let steady = round(controller, now, MOST_TARGET);
        assert_eq!(round(controller, now, MOST_TARGET), steady);
        assert_eq!((0..20).map(|_| round(controller, now, 500)).last(), Some(LEAST_RATE));
    }
}
