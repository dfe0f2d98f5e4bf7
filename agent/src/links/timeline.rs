//! The monotonic time that records carry, which goes on while the box is suspended.
//!
//! An `Instant` stands still during a suspend. Records dated by it alone would be early by the
//! length of every suspend before them, unless the wall clock were known to be right afterwards.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use emberwire_core::Millis;
use rustix::time::{ClockId, clock_gettime};

/// A smaller difference between the two clocks is the noise of reading them.
const SHORTEST_SUSPEND: Duration = Duration::from_millis(100);

/// Milliseconds since the agent started.
pub struct Timeline {
    start: Instant,
    /// A clock that counts suspends, and what it read at the start.
    boot_clock: fn() -> Duration,
    boot_start: Duration,
    suspended_millis: AtomicU64,
}

impl Timeline {
    /// A timeline that starts now.
    pub fn new() -> Self {
        Self::with_boot_clock(|| clock_gettime(ClockId::Boottime).try_into().unwrap_or_default())
    }

    fn with_boot_clock(boot_clock: fn() -> Duration) -> Self {
        let start = Instant::now();
        Self { start, boot_clock, boot_start: boot_clock(), suspended_millis: AtomicU64::new(0) }
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        self.suspended() + self.start.elapsed()
    }

    pub fn now(&self) -> Millis {
        self.millis(Instant::now())
    }

    /// The time of something that happened at `at`, since the last suspend.
    pub fn millis(&self, at: Instant) -> Millis {
        Millis((self.suspended() + at.saturating_duration_since(self.start)).as_millis() as i64)
    }

    /// How long it is until `time`.
    pub fn until(&self, time: Millis) -> Duration {
        Duration::from_millis(time.0.max(0) as u64).saturating_sub(self.elapsed())
    }

    /// How long the box has been suspended. It changes only with a suspend, so that records which
    /// are evenly spaced stay so.
    fn suspended(&self) -> Duration {
        let known = Duration::from_millis(self.suspended_millis.load(Ordering::Relaxed));
        // In this order, a thread that is held up between the two readings finds too little.
        let with_suspends = (self.boot_clock)().saturating_sub(self.boot_start);
        let found = with_suspends.saturating_sub(self.start.elapsed());
        if found < known + SHORTEST_SUSPEND {
            return known;
        }
        self.suspended_millis.fetch_max(found.as_millis() as u64, Ordering::Relaxed);
        found
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    #[test]
    fn a_suspend_moves_later_records_by_its_length() {
        static BOOTED: LazyLock<Instant> = LazyLock::new(Instant::now);
        static SLEPT_SECONDS: AtomicU64 = AtomicU64::new(0);
        let timeline = Timeline::with_boot_clock(|| {
            BOOTED.elapsed() + Duration::from_secs(SLEPT_SECONDS.load(Ordering::Relaxed))
        });
        let at = timeline.start + Duration::from_secs(1);
        assert_eq!(timeline.millis(at), Millis(1000));
        SLEPT_SECONDS.store(3600, Ordering::Relaxed);
        // The clocks are read one after the other, and a busy machine may take its time over that.
        assert!((3_591_000..=3_601_000).contains(&timeline.millis(at).0));
    }
}
