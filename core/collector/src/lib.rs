//! The host's end of an emberwire link: the [`Collector`], the [`store`] that it writes, and a
//! [`Source`] that reads records from a store or from any link.

pub mod collector;
mod source;
pub mod store;

pub use collector::Collector;
pub use source::Source;
