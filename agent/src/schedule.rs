//! How threads wait for the signal to stop, and for the next point of a fixed grid of times.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// A flag that tells threads to finish, and wakes those that sleep on it. Clones share the flag.
#[derive(Clone, Debug, Default)]
pub struct Shutdown(Arc<ShutdownState>);

#[derive(Debug, Default)]
struct ShutdownState {
    requested: Mutex<bool>,
    changed: Condvar,
    first_signal: OnceLock<Instant>,
}

impl Shutdown {
    /// A flag that SIGTERM and SIGINT raise. A second signal ends the process at once.
    pub fn on_signals() -> io::Result<Self> {
        let shutdown = Self::default();
        let flag = shutdown.clone();
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        thread::Builder::new().name("signals".into()).spawn(move || {
            for (earlier, signal) in signals.forever().enumerate() {
                if earlier > 0 {
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
                flag.0.first_signal.get_or_init(Instant::now);
                flag.request();
            }
        })?;
        Ok(shutdown)
    }

    /// Raises the flag.
    pub fn request(&self) {
        *self.0.requested.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.0.changed.notify_all();
    }

    /// When the first signal came, if one did.
    pub fn signalled(&self) -> Option<Instant> {
        self.0.first_signal.get().copied()
    }

    /// Whether the flag is raised.
    pub fn is_requested(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    /// Sleeps until the flag is raised.
    #[cfg(feature = "grpc")]
    pub fn wait_until_requested(&self) {
        while !self.wait(Duration::from_secs(3600)) {}
    }

    /// Sleeps for `timeout`, or until the flag is raised. Returns whether it is.
    pub fn wait(&self, timeout: Duration) -> bool {
        let flag = self.0.requested.lock().unwrap_or_else(PoisonError::into_inner);
        let woken = self.0.changed.wait_timeout_while(flag, timeout, |raised| !*raised);
        *woken.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// The instants `start + n * interval`. However long the work between them takes, they never drift.
#[derive(Clone, Debug)]
pub struct Grid {
    next: Instant,
    interval: Duration,
}

impl Grid {
    /// A grid whose first point is now. With an interval of zero, every moment is a point.
    pub fn new(interval: Duration) -> Self {
        Self { next: Instant::now(), interval }
    }

    /// Sleeps until the next point and returns it, or `None` once it is time to stop.
    pub fn wait(&mut self, shutdown: &Shutdown) -> Option<Instant> {
        let stop = shutdown.wait(self.next.saturating_duration_since(Instant::now()));
        (!stop).then(|| self.advance(Instant::now()))
    }

    /// Returns the latest point up to `now`. Earlier points are skipped, because a reading cannot be
    /// taken in the past.
    fn advance(&mut self, now: Instant) -> Instant {
        let late = now.saturating_duration_since(self.next).as_nanos();
        let past_point = late.checked_rem(self.interval.as_nanos()).unwrap_or(0);
        let point = now - Duration::from_nanos(past_point as u64);
        self.next = point + self.interval;
        point
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_wakeups_stay_on_the_grid() {
        let mut grid = Grid::new(Duration::from_secs(1));
        let start = grid.next;
        let points = [3, 1_900, 2_001, 5_400]
            .map(|woken| (grid.advance(start + Duration::from_millis(woken)) - start).as_millis());
        assert_eq!(points, [0, 1_000, 2_000, 5_000]);
    }

    #[test]
    fn a_shutdown_ends_the_wait() {
        let (mut grid, shutdown) = (Grid::new(Duration::from_secs(3600)), Shutdown::default());
        assert!(grid.wait(&shutdown).is_some());
        thread::scope(|scope| {
            scope.spawn(|| shutdown.request());
            assert_eq!(grid.wait(&shutdown), None);
        });
    }
}
