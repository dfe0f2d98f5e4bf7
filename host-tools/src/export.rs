//! Sends records on to other systems.
//!
//! [`series`] is the one mapping from records to time series, and [`pump`] follows a store for any
//! destination that takes pushed data. [`board`] knows which alerts stand. [`prometheus`] builds on
//! all three.

mod board;
mod control;
pub(crate) mod family;
mod hold;
pub(crate) mod prometheus;
mod pump;
mod restate;
mod series;
mod staleness;
mod state_file;
mod table_series;
mod tally;
mod update;

/// The most nodes that have series of their own.
const MAX_NODES: usize = 65_536;
