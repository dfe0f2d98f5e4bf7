//! The core's tables and buffers on the heap.

use std::ops::{Deref, DerefMut};

use emberwire_core::memory::{Buffer, List, Memory};

/// [`Memory`] that grows as needed, up to the core's own limits.
#[derive(Debug)]
pub struct Heap;

impl Memory for Heap {
    type Few<T> = Growing<T>;
    type Many<T> = Growing<T>;
    type Frame = Growing<u8>;
    type Record = Growing<u8>;
}

#[derive(Debug)]
pub struct Growing<T>(Vec<T>);

impl<T> Default for Growing<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Growing<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Growing<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> Growing<T> {
    /// Otherwise each of many lists would keep the room that one burst of garbage made it take.
    fn give_back(&mut self) {
        if self.0.capacity() > 4 * self.0.len() + 16 {
            self.0.shrink_to(2 * self.0.len());
        }
    }
}

impl<T> List<T> for Growing<T> {
    fn insert(&mut self, index: usize, item: T) -> Result<(), T> {
        // Most lists stay at one item, and a collector has tens of thousands of them.
        if self.0.len() < 4 {
            self.0.reserve_exact(1);
        }
        self.0.insert(index, item);
        Ok(())
    }

    fn remove(&mut self, index: usize) -> T {
        let item = self.0.remove(index);
        self.give_back();
        item
    }

    fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.0.retain(keep);
        self.give_back();
    }
}

impl Buffer for Growing<u8> {
    #[inline]
    fn append(&mut self, bytes: &[u8]) -> bool {
        self.0.extend_from_slice(bytes);
        true
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}
