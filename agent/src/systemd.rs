//! Tells systemd that the agent is ready, is alive, and is stopping. Without systemd it does
//! nothing.

use std::time::Duration;

use emberwire_host::Service;

use crate::log::say;
use crate::outbox::Outbox;
use crate::schedule::Shutdown;

/// Waits for the shutdown, and meanwhile feeds the watchdog for as long as records leave `outbox`.
///
/// A hung driver or a dead link does not starve the watchdog: a restart would mend neither.
pub fn notify_until_shutdown(outbox: &Outbox, shutdown: &Shutdown) {
    let mut service = Service::ready(|warning| say!("{warning}"));
    let watchdog = service.watchdog();
    while !shutdown.wait(watchdog.map_or(Duration::from_secs(3600), |limit| limit / 3)) {
        if watchdog.is_some_and(|limit| outbox.stalled_for() < limit) {
            service.alive();
        }
    }
}
