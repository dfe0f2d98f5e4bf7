//! The store: a directory of segment files, each an ordinary capture that can be read alone.
//!
//! A [`Collector`](crate::Collector) writes it. [`Source`](crate::Source) reads it like any link,
//! [`Reader`] reads it from any [`Disk`](emberwire_host::Disk), and [`Tail`] follows it from a saved place.

mod audit;
mod fault;
mod history;
mod index;
mod reader;
mod scanner;
mod segment;
mod tail;
pub(crate) mod unsynced;
mod writer;

pub(crate) use fault::{is_damage, is_refusal};
pub use reader::Reader;
pub(crate) use scanner::{Scanned, Scanner};
pub(crate) use segment::Segment;
pub use tail::{Position, Tail};
pub(crate) use writer::{Batch, Limits, Writer};

/// The version of the store's own parts: file names, notes and the state file.
pub const VERSION: u8 = emberwire_host::STORE_VERSION;
