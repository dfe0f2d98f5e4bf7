//! The ways in which `decode` writes records.

pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod message;
pub(crate) mod proto;
mod reflect;
pub(crate) mod text;

use anyhow::Result;
use emberwire_schema::Annotated;

/// Somewhere that records are written to.
pub(crate) trait Sink {
    fn write(&mut self, record: &Annotated) -> Result<()>;

    /// Passes on what has been written, because a live source has paused.
    fn flush(&mut self) -> Result<()>;

    /// No more records will come.
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.flush()
    }
}
