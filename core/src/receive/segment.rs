//! Decoding one segment of a compile log from its fragments, in order.

use crate::coder::decode::RangeDecoder;
use crate::coder::{Coder, EVEN};
use crate::compile::entry::decode_entry;
use crate::compile::model::Model;
use crate::compile::{BLOCK_CONTENT, MAX_ENTRY};
use crate::memory::{Buffer, Memory};
use crate::time::Millis;

/// Most bytes in a block: the largest entry, if it grows by a quarter in coding.
const MAX_BLOCK: usize = MAX_ENTRY + MAX_ENTRY / 4;

/// Takes an entry's index, time and bytes.
pub(super) trait Deliver: FnMut(u32, Option<Millis>, &[u8]) {}
impl<F: FnMut(u32, Option<Millis>, &[u8])> Deliver for F {}

pub(super) struct Segment<M: Memory> {
    /// The number of its first fragment, and of the one that it needs next.
    pub first: u32,
    pub next: u32,
    model: Model,
    block: M::Record,
    /// The index of the next entry, once the first block has said it.
    index: Option<u32>,
}

impl<M: Memory> Segment<M> {
    pub fn new(first: u32) -> Self {
        Self { first, next: first, model: Model::NEW, block: Default::default(), index: None }
    }

    /// Takes the next fragment. Returns `false` if the segment cannot go on.
    pub fn push(&mut self, bytes: &[u8], ends_block: bool, deliver: impl Deliver) -> bool {
        self.next = self.next.wrapping_add(1);
        self.block.len() <= MAX_BLOCK
            && self.block.append(bytes)
            && (!ends_block || self.decode(true, deliver).is_some())
    }

    /// Gives up, after delivering the entries that lie wholly in the fragments so far.
    pub fn abandon(mut self, deliver: impl Deliver) {
        if !self.block.is_empty() {
            self.decode(false, deliver);
        }
    }

    fn decode(&mut self, complete: bool, mut deliver: impl Deliver) -> Option<()> {
        let block = core::mem::take(&mut self.block);
        let coder = &mut RangeDecoder::new(&block);
        let index = self.index.get_or_insert_with(|| coder.number(0) as u32);
        let (mut entry, mut content) = (M::Record::default(), 0);
        while content < BLOCK_CONTENT {
            let decoded = decode_entry(&mut self.model, coder, &mut entry)?;
            // The zeros behind a block that was cut short are not what was sent.
            if coder.is_dry() || !complete && coder.overrun() > 0 {
                return None;
            }
            if decoded.whole {
                deliver(*index, decoded.at, &entry);
            }
            *index = index.checked_add(1)?;
            content += decoded.len;
            if !coder.fixed(EVEN, false) {
                return Some(());
            }
        }
        None
    }
}
