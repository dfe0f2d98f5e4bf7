//! The round-trip estimator of RFC 9002, section 5. All times are in milliseconds.

/// The round trip that is assumed before one has been measured.
pub(super) const INITIAL: u32 = 500;
/// A collector commits once a second, and then needs a moment for its disk.
const ACK_DELAY: u32 = 1_250;
/// Longer samples are cut to this, which keeps all arithmetic on them in range.
pub(super) const LONGEST: u32 = 60_000;

/// A smoothed round trip and its variation, without the time spent at the collector.
#[derive(Clone, Copy, Debug)]
pub(super) struct RttEstimator {
    smoothed: Option<u32>,
    variation: u32,
    /// The longest that the collector has lately said it held a frame.
    ack_delay: u32,
}

impl RttEstimator {
    pub const NEW: Self = Self { smoothed: None, variation: INITIAL / 4, ack_delay: 0 };

    pub fn update(&mut self, rtt: u32, ack_delay: u32) {
        (self.smoothed, self.variation) = match self.smoothed {
            None => (Some(rtt), rtt / 4),
            Some(old) => (Some((7 * old + rtt) / 8), (3 * self.variation + old.abs_diff(rtt)) / 4),
        };
        self.ack_delay = ack_delay.max(self.ack_delay * 7 / 8);
    }

    /// How long an acknowledgement may take before it is overdue.
    pub fn probe_timeout(&self) -> u32 {
        let ack_delay = ACK_DELAY.max(self.ack_delay * 5 / 4);
        (self.smoothed() + 4 * self.variation + ack_delay).min(LONGEST)
    }

    /// How much later a frame must have left than another, if it is to prove that one lost.
    pub fn reordering(&self) -> u32 {
        (self.smoothed() / 8).max(self.variation).max(2)
    }

    fn smoothed(&self) -> u32 {
        self.smoothed.unwrap_or(INITIAL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_follows_the_link_and_a_slow_collector() {
        let mut estimator = RttEstimator::NEW;
        (0..50).for_each(|_| estimator.update(600, 20));
        assert_eq!((estimator.probe_timeout(), estimator.reordering()), (600 + 1250, 75));
        estimator.update(600, 4000);
        assert_eq!(estimator.probe_timeout(), 600 + 5000);
    }
}
