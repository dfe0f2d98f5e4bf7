//! One link's round trip, congestion controller and pacer.

mod base_delay;
mod controller;
mod loss_rate;
mod rtt;

use core::time::Duration;

use base_delay::BaseDelay;
use controller::{Controller, MOST_RATE, scale};
use emberwire_core::Millis;
use emberwire_core::pacing::TokenBucket;
use rtt::RttEstimator;

/// Bytes per second that alerts and live data may use whatever the controller says. Holding them
/// back would help no one, and a box makes far less than this.
const LIVE_RATE: u32 = 8_000;
const LIVE_BURST: Duration = Duration::from_millis(500);
/// The pacer may catch up on this much time at once, because timers are no finer.
const PACER_BURST: Duration = Duration::from_millis(5);

/// The time from sending a frame to its acknowledgement.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundTrip {
    pub sent: Millis,
    pub bytes: u16,
    pub is_paced: bool,
    /// Milliseconds that the frame has spent at the collector: at least, and at most.
    pub least_held: u32,
    pub most_held: u32,
}

/// What is known of one link, and how fast to send on it. Everything is counted in bytes.
#[derive(Clone, Debug)]
pub struct Path {
    overhead: u16,
    rate_cap: Option<u32>,
    jitter: u32,
    rtt: RttEstimator,
    base: BaseDelay,
    controller: Controller,
    pacer: TokenBucket,
    live: TokenBucket,
}

impl Path {
    /// A link that adds `overhead` bytes to each frame: 28 for IPv4 and UDP, or 2 for COBS.
    ///
    /// `rate_cap` is the most bytes per second that the link is to carry, if the user has said so.
    /// The driver has to enforce it, since it may send frames that no engine knows of. Alerts and
    /// live data may use all of it.
    pub fn new(overhead: u16, rate_cap: Option<u32>) -> Self {
        Self::starting_at(Millis(i64::MIN), overhead, rate_cap)
    }

    fn starting_at(start: Millis, overhead: u16, rate_cap: Option<u32>) -> Self {
        let most_rate = rate_cap.map_or(MOST_RATE, |cap| cap.clamp(1, MOST_RATE));
        Self {
            overhead,
            rate_cap,
            jitter: 0,
            rtt: RttEstimator::NEW,
            base: BaseDelay::NEW,
            controller: Controller::new(most_rate, start),
            pacer: TokenBucket::new(PACER_BURST),
            live: TokenBucket::new(LIVE_BURST),
        }
    }

    /// Takes up to this many milliseconds of each round trip for the delays of the two ends, and not
    /// for a queue. This is for a link whose replies are polled, such as a serial port.
    pub fn tolerate_jitter(&mut self, millis: u32) {
        self.jitter = millis;
    }

    /// The bytes per second at which compile logs and the backlog go out now.
    pub fn rate(&self) -> u32 {
        self.controller.rate()
    }

    /// From when the controller lets another frame go.
    pub(crate) fn paced_at(&self) -> Millis {
        self.pacer.ready_millis()
    }

    /// From when an alert or live data may go without the controller.
    pub(crate) fn live_at(&self) -> Millis {
        if self.rate_cap.is_some() { Millis(i64::MIN) } else { self.live.ready_millis() }
    }

    /// The most bytes that the controller lets be in flight: what it sends until a probe is due.
    pub(crate) fn most_in_flight(&self) -> u32 {
        scale(self.rate(), self.probe_timeout(), 1000)
    }

    /// How many frames can be in flight before `holes` of them are likely to be lost.
    pub(crate) fn frames_for_holes(&self, holes: u32) -> usize {
        (holes * loss_rate::WHOLE / self.controller.loss.latest().max(1)) as usize
    }

    pub(crate) fn probe_timeout(&self) -> u32 {
        self.rtt.probe_timeout()
    }

    pub(crate) fn reordering(&self) -> u32 {
        self.rtt.reordering()
    }

    /// The shortest round trip that has been seen lately.
    pub(crate) fn least_round_trip(&self) -> u32 {
        self.base.least().unwrap_or(0)
    }

    /// The bytes on the link of `frames` frames that have `bytes` together.
    pub(crate) fn link_bytes(&self, bytes: usize, frames: usize) -> u16 {
        (bytes + frames * usize::from(self.overhead)).try_into().unwrap_or(u16::MAX)
    }

    /// Charges a transmission to the controller, or else to the allowance for live data.
    pub(crate) fn handle_sent(&mut self, bytes: u16, is_paced: bool, now: Millis) {
        let time_at = |rate: u32| Duration::from_secs(bytes.into()) / rate.max(1);
        if is_paced {
            self.pacer.take_at(time_at(self.rate()), now);
            self.controller.handle_sent(bytes, now);
        } else {
            self.live.take_at(time_at(LIVE_RATE), now);
        }
    }

    pub(crate) fn handle_round_trip(&mut self, trip: RoundTrip, now: Millis) {
        let elapsed = now.0.saturating_sub(trip.sent.0).clamp(0, rtt::LONGEST.into()) as u32;
        // The two ends' clocks each cut off a part of a millisecond.
        let Some(rtt) = (elapsed + 1).checked_sub(trip.least_held) else { return };
        self.rtt.update(rtt, trip.least_held);
        let queue = self.base.update(rtt, trip.bytes, now);
        let likely = queue.saturating_sub(self.jitter + (trip.most_held - trip.least_held) / 2);
        // A live frame may have waited behind one of our own large frames, which is no congestion.
        if trip.is_paced {
            let base = self.base.of_size(trip.bytes).unwrap_or(rtt);
            self.controller.handle_delay(base, likely, trip.sent, now);
        }
    }

    /// Notes the fate of a frame that the controller had let go at `sent`.
    pub(crate) fn handle_outcome(&mut self, sent: Millis, is_lost: bool) {
        self.controller.loss.count(sent, is_lost);
    }

    /// Forgets what was learned, because after an outage this may be quite another route.
    pub(crate) fn restart(&mut self, now: Millis) {
        *self =
            Self { jitter: self.jitter, ..Self::starting_at(now, self.overhead, self.rate_cap) };
    }
}
