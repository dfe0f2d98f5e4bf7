//! What can be known of a node's state from its records, for every output alike.
//!
//! [`node::NodeStatus`] follows the alerts, [`readings::DeviceReadings`] puts a device's groups
//! together, and [`health::Health`] is the verdict.

pub(crate) mod health;
mod inferred;
pub(crate) mod node;
pub(crate) mod readings;
mod session;
#[cfg(test)]
mod tests;

use emberwire_schema::{Record, UnixMillis};

/// A time that is further ahead of ours than this comes from a wrong clock.
const MAX_AHEAD_MILLIS: i64 = 5 * 60 * 1000;

/// Whether `time` is so far beyond `now` that the clock which gave it must be wrong.
pub(crate) fn is_ahead(time: UnixMillis, now: UnixMillis) -> bool {
    time.0 > now.0.saturating_add(MAX_AHEAD_MILLIS)
}

/// Whether a node sent it. A loss without a node is the store's own, such as a missing segment.
pub(crate) fn has_node(record: &Record) -> bool {
    !record.node.is_empty()
}

/// The milliseconds from `earlier` to `later`. A sender may state any time, so it saturates.
pub(crate) fn millis_between(earlier: UnixMillis, later: UnixMillis) -> i64 {
    later.0.saturating_sub(earlier.0)
}
