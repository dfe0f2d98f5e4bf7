//! Tells systemd that the agent is ready, is alive, and is stopping. Elsewhere it does nothing.

use std::time::Duration;

use sd_notify::NotifyState;

use crate::log::say;
use crate::outbox::Outbox;
use crate::schedule::Shutdown;

/// Waits for the shutdown, and meanwhile feeds the watchdog for as long as records leave `outbox`.
///
/// A hung driver or a dead link does not starve the watchdog: a restart would mend neither.
pub fn keep_watch(outbox: &Outbox, shutdown: &Shutdown) {
    notify(NotifyState::Ready);
    let watchdog = sd_notify::watchdog_enabled();
    while !shutdown.wait(watchdog.map_or(Duration::from_secs(3600), |limit| limit / 3)) {
        if watchdog.is_some_and(|limit| outbox.stalled_for() < limit) {
            notify(NotifyState::Watchdog);
        }
    }
    notify(NotifyState::Stopping);
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        say!("cannot notify systemd: {error}");
    }
}
