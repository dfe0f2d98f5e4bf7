//! Acknowledged delivery.
//!
//! Each spooled frame has a [number](crate::SpoolId::number). The collector enters it in a
//! [`Ledger`] and, once the frame is on disk, sends the ledger back as an [`Ack`]. This module holds
//! what both ends share. The sender's logic is the `emberwire-delivery` crate, and [`Window`] is a
//! much simpler sender that has no priorities and counts frames in place of bytes.

mod ack;
mod feedback;
mod ledger;
mod window;

pub use ack::Ack;
pub use feedback::{AckDelay, Extensions, Feedback};
pub use ledger::{Entered, Ledger};
pub use window::{Permit, Window};
