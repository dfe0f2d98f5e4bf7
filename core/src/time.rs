//! Time as a sender knows it: a monotonic count, and perhaps an anchor to the wall clock.

/// Milliseconds on the sender's monotonic clock, from any origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Millis(pub i64);

impl Millis {
    /// This time plus a delay in milliseconds.
    #[must_use]
    pub const fn after(self, delay: u32) -> Self {
        Self(self.0.saturating_add(delay as i64))
    }
}

/// How far a wall clock can be trusted. Better ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Clock {
    /// Worked out from when frames arrived.
    Estimated,
    /// Read from a clock that nothing has synchronised.
    Unsynced,
    /// Read from a synchronised clock.
    Synced,
}

/// Ties the monotonic clock to the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Anchor {
    /// Milliseconds since 1970-01-01 UTC at `Millis(0)`.
    pub unix_at_zero: i64,
    /// How far the clock that gave this reading can be trusted.
    pub clock: Clock,
}

impl Anchor {
    /// Milliseconds since 1970-01-01 UTC at `time`.
    pub const fn unix_millis(self, time: Millis) -> i64 {
        self.unix_at_zero.wrapping_add(time.0)
    }
}
