//! The compile-log coder: `xla.CompilationLogEntry` bytes in, the very same bytes out.
//!
//! Fields are coded in the order in which they come. Those in their usual protobuf encoding have
//! models of their own, and all other bytes are coded as text. The models keep what they have
//! learnt until the log starts a new segment.

mod adaptive;
mod duration;
pub(crate) mod entry;
mod magnitude;
mod metrics;
pub(crate) mod model;
mod names;
#[cfg(feature = "parity")]
pub(crate) mod parity;
mod proto;
mod text;

pub use entry::Entry;

/// Most bytes in one compile entry.
pub const MAX_ENTRY: usize = 16 << 20;
/// A block ends with the entry that brings it to this many bytes before coding. That limits how far
/// a few frames can expand in a receiver.
pub(crate) const BLOCK_CONTENT: usize = 1 << 20;
