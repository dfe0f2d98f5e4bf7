//! Keeps slow work, such as a search for sensors or the reading of a fan, to the slow interval.

use std::time::{Duration, Instant};

/// Whether work that began at `last` is to be done again. Rounds wake a little late, by varying
/// amounts, so without the slack every other turn would come one round too late.
pub fn is_due(last: Option<Instant>, pace: Duration) -> bool {
    last.is_none_or(|last| last.elapsed() >= pace - pace / 20)
}

/// A value that is worked out anew once in each `pace`.
pub struct Paced<T> {
    pace: Duration,
    made_at: Option<Instant>,
    value: T,
}

impl<T: Default> Paced<T> {
    pub fn new(pace: Duration) -> Self {
        Self { pace, made_at: None, value: T::default() }
    }

    /// The value, which `make` replaces first if it is due.
    pub fn refresh(&mut self, make: impl FnOnce() -> T) -> &T {
        if is_due(self.made_at, self.pace) {
            self.made_at = Some(Instant::now());
            self.value = make();
        }
        &self.value
    }

    /// The value as it was last made.
    pub fn last(&self) -> &T {
        &self.value
    }
}
