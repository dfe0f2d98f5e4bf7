//! A sender and a decoder together, through the public API.

mod bytes;
mod learning;
mod link;
mod new_session;
