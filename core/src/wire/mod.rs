//! The structures on the wire, outside in: COBS, the frame's envelope, and the packet within.
//!
//! `docs/wire-format.md` specifies them. No parser here panics, whatever its input.

mod catalog;
mod crc;
mod cursor;
mod deframe;
mod envelope;
mod identity;
pub(crate) mod packet;
#[cfg(feature = "seal")]
mod seal;
mod stream;

pub use catalog::{Catalog, Counts};
pub(crate) use crc::crc32c;
pub(crate) use cursor::{Put, Reader, Writer};
pub use deframe::{Deframer, Scan};
pub(crate) use envelope::{Envelope, Guard};
pub use envelope::{Form, MAX_COUNTER, peek_catalog, peek_tag};
pub use identity::{MAX_NAME, Origin, SessionId, SpoolId, Tag};
#[cfg(feature = "seal")]
pub use seal::{FleetKey, NodeKey};
pub use stream::{Queue, Stream};

/// The version of the wire format, to which the coders' constants belong.
pub const FORMAT_VERSION: u8 = 1;
/// The smallest frame size, COBS and delimiter included.
pub const MIN_FRAME: usize = 64;
/// The smallest frame size of a sealed session.
pub const MIN_SEALED_FRAME: usize = 128;
/// The largest frame size, COBS and delimiter included.
pub const MAX_FRAME: usize = 1400;
