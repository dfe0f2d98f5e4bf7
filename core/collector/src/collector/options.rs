//! How a collector is set up, and what it counts.

use std::time::Duration;

use emberwire_core::delivery::Extensions;
use emberwire_host::{Keys, Stats};

/// How a [`Collector`](super::Collector) is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Accept only frames that these keys open, and none of the nodes that they deny.
    pub keys: Option<Keys>,
    /// Start a new segment after this many bytes of frames.
    pub segment_bytes: u64,
    /// Start a new segment after this long.
    pub segment_age: Duration,
    /// Remove the oldest segments to stay within this many bytes.
    pub max_bytes: u64,
    /// Remove segments that ended this long ago.
    pub max_age: Option<Duration>,
    /// Hand out each new record from [`pop`](super::Collector::pop).
    pub records: bool,
    /// With `records`, compile entries too. That takes 12 KiB and more for each node that sends any.
    pub compilations: bool,
    /// The extensions that every acknowledgement offers to its sender.
    pub offer: Extensions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            keys: None,
            segment_bytes: 64 << 20,
            segment_age: Duration::from_secs(3600),
            max_bytes: 10 << 30,
            max_age: None,
            records: false,
            compilations: false,
            offer: Extensions::SESSION_LEDGERS,
        }
    }
}

/// What a [`Collector`](super::Collector) has counted since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// What came in, and what failed its check.
    pub received: Stats,
    /// Frames that are synced to the store.
    pub stored: u64,
    /// Frames that the store already had: retransmitted, sent on two links, or replayed.
    pub repeated: u64,
    /// Frames of nodes on the deny-list.
    pub denied: u64,
    /// Frames that were left unacknowledged because a table was full.
    pub untracked: u64,
    /// Frames that could not be written. Their senders keep those that were spooled.
    pub unwritten: u64,
    /// Acknowledgements that were handed out.
    pub acks: u64,
    /// Segments that were removed for their age or for room.
    pub removed_segments: u64,
    /// Nodes that have a session now.
    pub nodes: u64,
    /// Whether the last write to the store failed.
    pub failing: bool,
}
