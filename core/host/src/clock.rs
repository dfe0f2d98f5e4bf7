//! The two clocks that a receiver is given.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use emberwire_core::Millis;
use emberwire_schema::UnixMillis;

/// A wall clock that reads less than this, the start of 2020, has never been set.
pub const EARLIEST_PLAUSIBLE_TIME: UnixMillis = UnixMillis(1_577_836_800_000);

/// The receiver's own clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Monotonic, for time-outs. When reading a file it stands still.
    pub elapsed: Millis,
    /// For senders without a clock: when the frame arrived.
    pub wall: UnixMillis,
}

impl Now {
    /// This machine's clocks, counted from `start`.
    pub fn since(start: Instant) -> Self {
        Self { elapsed: Millis(start.elapsed().as_millis() as i64), ..Self::at(SystemTime::now()) }
    }

    /// What the wall clock, as it is set now, read at another time of the monotonic clock.
    pub fn wall_at(self, elapsed: Millis) -> UnixMillis {
        UnixMillis(self.wall.0.saturating_add(elapsed.0.saturating_sub(self.elapsed.0)))
    }

    /// A clock that stands still at `time`.
    pub fn at(time: SystemTime) -> Self {
        let millis = time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64);
        Self { elapsed: Millis(0), wall: UnixMillis(millis) }
    }
}
