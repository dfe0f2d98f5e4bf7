//! Senders, faulty links and listeners for the tests.

pub mod forge;
mod link;
mod listener;
mod sending;
pub mod traffic;

pub use link::{BOOT_TEXT, Faults, Medium};
pub use listener::Listener;
pub use sending::{FORMS, ORIGIN, Sent, Setup, Timed, fleet, stream};
