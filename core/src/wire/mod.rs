//! The structures on the wire, outside in: COBS, the frame's envelope, and the packet within.
//!
//! `docs/wire-format.md` specifies them. No parser here panics, whatever its input.

pub(crate) mod catalog;
pub(crate) mod crc;
pub(crate) mod cursor;
pub(crate) mod deframe;
pub(crate) mod envelope;
pub(crate) mod identity;
pub(crate) mod kind;
pub(crate) mod packet;
pub(crate) mod protect;
#[cfg(feature = "seal")]
pub(crate) mod seal;
pub(crate) mod stream;

/// The version of the wire format, to which the coders' constants belong.
pub const FORMAT_VERSION: u8 = 1;
/// The smallest frame size, COBS and delimiter included.
pub const MIN_FRAME: usize = 64;
/// The smallest frame size of a sealed session.
pub const MIN_SEALED_FRAME: usize = 128;
/// The largest frame size, COBS and delimiter included.
pub const MAX_FRAME: usize = 1400;
