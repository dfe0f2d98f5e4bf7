//! Telling systemd that a program is ready, is alive, and is stopping.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;

/// A program that systemd may be watching. Elsewhere it does nothing.
///
/// Dropping it says that the program is stopping.
#[derive(Debug)]
pub struct Service {
    watchdog: Option<Duration>,
    fed: Instant,
    warn: fn(&str),
}

impl Service {
    /// Says that the program is ready. `warn` hears of each message that cannot be sent.
    pub fn ready(warn: fn(&str)) -> Self {
        let service = Self { watchdog: sd_notify::watchdog_enabled(), fed: Instant::now(), warn };
        service.notify(NotifyState::Ready);
        service
    }

    /// How long systemd waits for [`alive`](Self::alive), if it does.
    pub fn watchdog(&self) -> Option<Duration> {
        self.watchdog
    }

    /// Feeds the watchdog, unless that was done within a quarter of its time.
    pub fn alive(&mut self) {
        if self.watchdog.is_some_and(|limit| self.fed.elapsed() >= limit / 4) {
            self.fed = Instant::now();
            self.notify(NotifyState::Watchdog);
        }
    }

    fn notify(&self, state: NotifyState<'_>) {
        if let Err(error) = sd_notify::notify(&[state]) {
            (self.warn)(&format!("cannot notify systemd: {error}"));
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.notify(NotifyState::Stopping);
    }
}
