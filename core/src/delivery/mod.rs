//! Acknowledged delivery.
//!
//! Each spooled frame has a [number](crate::SpoolId::number). The collector enters it in a
//! [`Ledger`] and, once the frame is on disk, sends the ledger back as an [`Ack`].

mod ack;
mod ledger;

pub use ack::Ack;
pub use ledger::{Entered, Ledger};
