//! Sends records on to other systems.
//!
//! [`series`] is the one mapping from records to time series, and [`pump`] follows a store for any
//! destination that takes pushed data. [`prometheus`] builds on both.

mod control;
pub(crate) mod family;
mod hold;
pub(crate) mod prometheus;
mod pump;
mod series;
mod state_file;
mod tally;

/// The most nodes that have series of their own.
const MAX_NODES: usize = 65_536;
/// A time that is further ahead of ours than this comes from a wrong clock.
const MAX_AHEAD_MILLIS: i64 = 5 * 60 * 1000;
