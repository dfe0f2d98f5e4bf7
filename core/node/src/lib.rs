//! The box's end of an emberwire link: the [`uplink`], and the spool of files behind it.

mod notice;
mod spool;
pub mod uplink;
