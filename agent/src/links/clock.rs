//! The box's wall clock, as an anchor for its monotonic one.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use emberwire_core::{Anchor, Clock};
use emberwire_host::Now;

use super::timeline::Timeline;
use crate::config::links::ClockTrust;

/// A smaller change is the noise of reading two clocks, or too small to be worth a catalog.
const STEP_MILLIS: u64 = 50;
const ASK_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct WallClock {
    timeline: Arc<Timeline>,
    trust: ClockTrust,
    /// The anchor, and when the kernel was last asked.
    known: Option<(Anchor, Instant)>,
}

impl WallClock {
    /// A clock for the times on `timeline`.
    pub fn new(timeline: Arc<Timeline>, trust: ClockTrust) -> Self {
        Self { timeline, trust, known: None }
    }

    /// The anchor, which changes only when the clock is stepped or gains or loses synchronisation.
    pub fn anchor(&mut self) -> Anchor {
        let (before, wall) = (self.timeline.elapsed(), Now::at(SystemTime::now()).wall);
        let unix_at_zero = wall.0 - before.as_millis() as i64;
        // If this thread slept between the two readings, they say nothing.
        let disturbed = self.timeline.elapsed().saturating_sub(before).as_millis()
            > u128::from(STEP_MILLIS / 2);
        let steady = self
            .known
            .filter(|(old, _)| disturbed || old.unix_at_zero.abs_diff(unix_at_zero) < STEP_MILLIS);
        if let Some((anchor, _)) = steady.filter(|(_, asked)| asked.elapsed() < ASK_EVERY) {
            return anchor;
        }
        let synced = self.trust == ClockTrust::Synced || kernel_is_synced();
        let anchor = Anchor {
            unix_at_zero: steady.map_or(unix_at_zero, |(old, _)| old.unix_at_zero),
            clock: if synced { Clock::Synced } else { Clock::Unsynced },
        };
        self.known = Some((anchor, Instant::now()));
        anchor
    }
}

/// The test that systemd applies: the clock's error is known to be below 16 s. The status flags
/// would not do, because chrony leaves them unset unless it also keeps the RTC.
#[expect(unsafe_code, reason = "no maintained crate offers this system call safely")]
fn kernel_is_synced() -> bool {
    // SAFETY: `timex` holds only integers, so zeros are valid. With `modes` 0 the call changes
    // nothing, and only fills in the struct.
    unsafe {
        let mut timex: libc::timex = std::mem::zeroed();
        libc::adjtimex(&raw mut timex) >= 0 && timex.maxerror < 16_000_000
    }
}
