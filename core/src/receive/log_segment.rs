//! Decoding one segment of a compile log from its fragments, in order.

use crate::coder::decode::RangeDecoder;
use crate::coder::{Coder, EVEN};
use crate::compile::entry::decode_entry;
use crate::compile::model::LogModel;
use crate::compile::{BLOCK_CONTENT, MAX_ENTRY};
use crate::memory::{Buffer, Memory};
use crate::time::Millis;
use crate::wire::packet::Fragment;

/// Most bytes in a block: the largest entry, if it grows by a quarter in coding.
const MAX_BLOCK: usize = MAX_ENTRY + MAX_ENTRY / 4;

/// A callback that takes an entry's index, its time and its bytes.
pub(super) trait OnEntry: FnMut(u32, Option<Millis>, &[u8]) {}
impl<F: FnMut(u32, Option<Millis>, &[u8])> OnEntry for F {}

pub(super) struct LogSegment<M: Memory> {
    /// The number of the segment's first fragment.
    pub first: u32,
    /// The number of the fragment that the segment needs next.
    pub next: u32,
    model: LogModel,
    /// The coded bytes of the block that is being collected.
    block: M::Record,
    /// The index of the next entry, once the first block has said it.
    index: Option<u32>,
}

impl<M: Memory> LogSegment<M> {
    pub fn new(first: u32) -> Self {
        Self { first, next: first, model: LogModel::NEW, block: Default::default(), index: None }
    }

    /// Takes the next fragment. Returns `false` if the segment cannot go on.
    pub fn push(&mut self, fragment: Fragment<'_>, deliver: impl OnEntry) -> bool {
        self.next = self.next.wrapping_add(1);
        self.block.len() <= MAX_BLOCK
            && self.block.append(fragment.bytes)
            && (!fragment.flags.ends_block || self.decode(true, deliver).is_some())
    }

    /// Gives up, after delivering the entries that lie wholly in the fragments so far.
    pub fn abandon(mut self, deliver: impl OnEntry) {
        if !self.block.is_empty() {
            self.decode(false, deliver);
        }
    }

    /// Decodes the collected block, which is `complete` or was cut short. Returns `None` if the
    /// segment cannot go on.
    fn decode(&mut self, complete: bool, mut deliver: impl OnEntry) -> Option<()> {
        let block = core::mem::take(&mut self.block);
        let coder = &mut RangeDecoder::new(&block);
        let index = self.index.get_or_insert_with(|| coder.number(0) as u32);
        let (mut entry, mut content) = (M::Record::default(), 0);
        while content < BLOCK_CONTENT {
            let decoded = decode_entry(&mut self.model, coder, &mut entry)?;
            // The decoder reads zeros past the end of a block. If the block was cut short, those
            // are not what was sent.
            if coder.is_exhausted() || !complete && coder.overrun() > 0 {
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
