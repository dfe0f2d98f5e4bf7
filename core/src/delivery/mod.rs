//! Acknowledged delivery.
//!
//! Each spooled frame has a [number](crate::SpoolId::number). The collector enters it in a
//! [`Ledger`] and, once the frame is on disk, sends the ledger back as an [`Ack`]. The sender's
//! [`Window`] says when to send again what was not acknowledged.

mod ack;
mod ledger;
mod window;

pub use ack::Ack;
pub use ledger::{Entered, Ledger};
pub use window::{Permit, Window};
