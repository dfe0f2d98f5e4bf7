//! Putting keyframes and control records together from their pieces, in any order.

use super::handler::Rejection;
use crate::memory::{self, Buffer, List, Memory};
use crate::record::MAX_RECORD;
use crate::wire::packet::Piece;

/// The most pieces that wait for the rest of their record. That is enough for the largest record in
/// the smallest frames.
const MAX_WAITING: usize = 1024;

struct StoredPiece<M: Memory> {
    id: u32,
    part: u16,
    last: bool,
    bytes: M::Frame,
}

pub(super) struct Reassembler<M: Memory>(M::Many<StoredPiece<M>>);

impl<M: Memory> Reassembler<M> {
    pub fn new() -> Self {
        Self(Default::default())
    }

    pub fn contains(&self, piece: &Piece<'_>) -> bool {
        self.0.iter().any(|other| (other.id, other.part) == (piece.id, piece.part))
    }

    pub fn has_any_of(&self, id: u32) -> bool {
        self.0.iter().any(|piece| piece.id == id)
    }

    /// Adds a piece that is not yet contained. Returns the whole once all its pieces are there.
    pub fn add<'a>(
        &mut self,
        piece: &Piece<'a>,
        whole: &'a mut M::Record,
    ) -> Result<Option<&'a [u8]>, Rejection<'static>> {
        let Piece { id, part, last, bytes } = *piece;
        if part == 0 && last {
            return Ok(Some(bytes));
        }
        let waiting =
            StoredPiece { id, part, last, bytes: memory::copy(bytes).ok_or(Rejection::Malformed)? };
        memory::push_evicting(&mut self.0, MAX_WAITING, waiting);

        let siblings = || self.0.iter().filter(|other| other.id == id);
        let Some(count) = siblings().find(|other| other.last).map(|last| last.part + 1) else {
            return Ok(None);
        };
        if siblings().filter(|other| other.part < count).count() < usize::from(count) {
            return Ok(None);
        }
        whole.clear();
        let fits = (0..count).all(|part| {
            let sibling = siblings().find(|other| other.part == part);
            sibling.is_some_and(|other| whole.append(&other.bytes) && whole.len() <= MAX_RECORD)
        });
        self.0.retain(|other| other.id != id);
        if fits { Ok(Some(whole)) } else { Err(Rejection::Malformed) }
    }
}
