//! The compile-log coder: `xla.CompilationLogEntry` bytes in, the very same bytes out.
//!
//! Fields are coded in the order in which they come. Those in their usual encoding get models of
//! their own, and all else travels as text. The models persist through a segment.

mod duration;
pub(crate) mod entry;
mod magnitude;
mod metrics;
pub(crate) mod model;
mod names;
mod odds;
#[cfg(feature = "parity")]
pub(crate) mod parity;
mod proto;
mod text;

pub use entry::Entry;

/// Most bytes in one compile entry.
pub const MAX_ENTRY: usize = 16 << 20;
/// A block ends with the entry that brings it to this many bytes of entries. That bounds what a
/// few frames can expand to.
pub(crate) const BLOCK_CONTENT: usize = 1 << 20;
