//! How often something may happen: an exponential back-off, and a token bucket.

use core::time::Duration;

use crate::time::Millis;

/// The waits between attempts at something that keeps failing. Each is twice the one before, up to
/// a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    /// A back-off that starts with a wait of `first`, and never waits more than `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// The wait that [`next_delay`](Self::next_delay) would return.
    pub fn delay(&self) -> Duration {
        self.next.min(self.longest)
    }

    /// Returns the wait after a failure, and doubles the wait after the next one.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.delay();
        self.next = delay.saturating_mul(2);
        delay
    }

    /// Goes back to the first wait. Call it after a success.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

/// A token bucket whose tokens are measured in the time that it takes to earn them.
///
/// It reads no clock: `now` is the time since any moment that the caller keeps fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TokenBucket {
    depth: Duration,
    /// When the bucket will be full again, if nothing more is taken.
    full_at: Duration,
}

impl TokenBucket {
    /// A full bucket that takes `depth` to fill. For a burst of 20 and then one a minute, `depth` is
    /// 20 minutes, and each take costs a minute.
    pub const fn new(depth: Duration) -> Self {
        Self { depth, full_at: Duration::ZERO }
    }

    /// Takes `cost` from the bucket if it holds that much, and returns whether it did.
    pub fn try_take(&mut self, cost: Duration, now: Duration) -> bool {
        let fits = self.full_at.max(now).saturating_add(cost) <= now.saturating_add(self.depth);
        if fits {
            self.take(cost, now);
        }
        fits
    }

    /// Takes `cost` from the bucket even if that leaves it in debt.
    pub fn take(&mut self, cost: Duration, now: Duration) {
        self.full_at = self.full_at.max(now).saturating_add(cost);
    }

    /// The time from which the bucket is out of debt.
    pub fn ready_at(&self) -> Duration {
        self.full_at.saturating_sub(self.depth)
    }

    /// Like [`take`](Self::take), for a caller that keeps all its times in [`Millis`].
    pub fn take_at(&mut self, cost: Duration, now: Millis) {
        // The bucket's times cannot be negative, so they count from the earliest `Millis`.
        self.take(cost, Duration::from_millis(now.0.abs_diff(i64::MIN)));
    }

    /// Like [`ready_at`](Self::ready_at), for a bucket that is used with [`take_at`](Self::take_at).
    pub fn ready_millis(&self) -> Millis {
        let millis = self.ready_at().as_micros().div_ceil(1000);
        Millis(i64::MIN.saturating_add_unsigned(millis.try_into().unwrap_or(u64::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn waits_double_up_to_the_limit_and_start_over_after_a_success() {
        let mut backoff = Backoff::new(SECOND, 5 * SECOND);
        assert_eq!([(); 5].map(|()| backoff.next_delay().as_secs()), [1, 2, 4, 5, 5]);
        backoff.reset();
        assert_eq!(backoff.next_delay(), SECOND);
    }

    #[test]
    fn a_bucket_allows_a_burst_and_then_its_rate() {
        let mut bucket = TokenBucket::new(3 * SECOND);
        let mut taken_at = |now| (0..10).filter(|_| bucket.try_take(SECOND, now)).count();
        assert_eq!([0, 1, 100].map(|seconds| taken_at(seconds * SECOND)), [3, 1, 3]);
    }

    #[test]
    fn a_debt_is_paid_off_at_the_rate() {
        let mut bucket = TokenBucket::new(SECOND);
        bucket.take(5 * SECOND, 10 * SECOND);
        assert_eq!(bucket.ready_at(), 14 * SECOND);
    }
}
