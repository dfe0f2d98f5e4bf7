//! What the unit tests share.
//!
//! The literal bytes in those tests come from `docs/wire-format.md` and from the first release.
//! They are frozen: a test that fails on them has found a change to the wire format.

use std::vec::Vec;

use crate::wire::cursor::Put;
use crate::wire::identity::{Origin, SessionId};

/// The session of the specification's examples.
pub const BOX: Origin<'_> = Origin::new("box", SessionId(1));

impl Put for Vec<u8> {
    fn put(&mut self, byte: u8) {
        self.push(byte);
    }
}

/// The bytes that `write` puts.
pub fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes);
    bytes
}
