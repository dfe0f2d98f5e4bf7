//! The receiving end: frames in, whole records and exact gaps out.

mod decoder;
#[cfg(feature = "compile")]
mod fragment;
#[cfg(feature = "compile")]
mod fragments;
mod handler;
#[cfg(feature = "compile")]
mod log_segment;
mod options;
mod pieces;
#[cfg(feature = "parity")]
mod repair;
mod samples;
mod session;
mod tally;
mod timeout;
mod trust;

pub use decoder::{Decoder, FrameOutcome};
// A shorter name for the same type. It is part of the stable API.
pub use decoder::FrameOutcome as Fate;
pub use handler::{Arrival, Gap, Handler, Missing, Rejection};
pub use options::Options;
#[cfg(feature = "seal")]
pub use trust::Keyring;
pub use trust::Trust;
