//! Where a receiver keeps its tables and assembles its records. The caller chooses.
//!
//! The receiver enforces its own limits on top of whatever capacity these have. When a table is
//! full, its oldest item is dropped, and any records that this loses are reported as a gap.

use core::ops::DerefMut;

/// A list with some capacity.
pub trait List<T>: Default + DerefMut<Target = [T]> {
    /// Inserts an item at an index up to the length, or gives it back if the list is full.
    fn insert(&mut self, index: usize, item: T) -> Result<(), T>;

    /// Removes the item at an index below the length.
    fn remove(&mut self, index: usize) -> T;

    /// Keeps the items that `keep` accepts, in order.
    fn retain(&mut self, keep: impl FnMut(&T) -> bool);
}

/// A byte buffer with some capacity.
pub trait Buffer: Default + DerefMut<Target = [u8]> {
    /// Appends all the bytes, or none and returns `false`.
    fn append(&mut self, bytes: &[u8]) -> bool;

    /// Empties the buffer.
    fn clear(&mut self);
}

/// A family of containers.
pub trait Memory {
    /// A list of large items, such as sessions and compile segments. A capacity of one is enough.
    type Few<T>: List<T>;
    /// A list of small items, such as devices, keyframes, waiting frames and ranges.
    type Many<T>: List<T>;
    /// Holds one frame or one keyframe.
    type Frame: Buffer;
    /// Holds one record.
    type Record: Buffer;
}

/// Memory without an allocator: one session, with `ITEMS` of each small thing.
#[derive(Debug)]
pub struct Inline<const ITEMS: usize, const FRAME: usize, const RECORD: usize>;

impl<const ITEMS: usize, const FRAME: usize, const RECORD: usize> Memory
    for Inline<ITEMS, FRAME, RECORD>
{
    type Few<T> = heapless::Vec<T, 1>;
    type Many<T> = heapless::Vec<T, ITEMS>;
    type Frame = heapless::Vec<u8, FRAME>;
    type Record = heapless::Vec<u8, RECORD>;
}

impl<T, const N: usize> List<T> for heapless::Vec<T, N> {
    fn insert(&mut self, index: usize, item: T) -> Result<(), T> {
        Self::insert(self, index, item)
    }

    fn remove(&mut self, index: usize) -> T {
        Self::remove(self, index)
    }

    fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        Self::retain(self, keep);
    }
}

impl<const N: usize> Buffer for heapless::Vec<u8, N> {
    fn append(&mut self, bytes: &[u8]) -> bool {
        self.extend_from_slice(bytes).is_ok()
    }

    fn clear(&mut self) {
        Self::clear(self);
    }
}

pub(crate) fn copy<B: Buffer>(bytes: &[u8]) -> Option<B> {
    let mut buffer = B::default();
    buffer.append(bytes).then_some(buffer)
}

/// Appends to a list of at most `limit` items, and returns the oldest if it had to make room.
pub(crate) fn push_evicting<T>(list: &mut impl List<T>, limit: usize, item: T) -> Option<T> {
    let refused = if list.len() < limit { list.insert(list.len(), item).err()? } else { item };
    if list.is_empty() {
        return Some(refused);
    }
    let oldest = list.remove(0);
    list.insert(list.len(), refused).err().or(Some(oldest))
}
