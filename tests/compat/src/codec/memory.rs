//! What the first release offers in `emberwire_core::memory`.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut};

use emberwire_core::memory::{Buffer, Inline, List, Memory};

use crate::{Auto, Minimal, any};

structs! {
    Inline[; ITEMS, FRAME, RECORD];
}

implements! {
    for[; N] impl heapless::Vec<u8, N>: [Buffer];
    for[; ITEMS, FRAME, RECORD] impl Inline<ITEMS, FRAME, RECORD>: [Auto + Debug + Memory];
    for[T; N] impl heapless::Vec<T, N>: [List<T>];
}

implements! {
    for[T, L] impl L where [L: List<T>]: [Default + DerefMut<Target = [T]>];
    for[B] impl B where [B: Buffer]: [Default + DerefMut<Target = [u8]>];
    for[M, T] impl M::Few<T> where [M: Memory]: [List<T>];
    for[M, T] impl M::Many<T> where [M: Memory]: [List<T>];
    for[M] impl M::Frame where [M: Memory]: [Buffer];
    for[M] impl M::Record where [M: Memory]: [Buffer];
}

impl Memory for Minimal {
    type Few<T> = Storage<T>;
    type Many<T> = Storage<T>;
    type Frame = Storage<u8>;
    type Record = Storage<u8>;
}

/// A user's own list, which has the traits that the release asks for and no others.
pub struct Storage<T>(*mut T);

impl<T> List<T> for Storage<T> {
    fn insert(&mut self, _: usize, _: T) -> Result<(), T> {
        any()
    }
    fn remove(&mut self, _: usize) -> T {
        any()
    }
    fn retain(&mut self, _: impl FnMut(&T) -> bool) {
        any()
    }
}

impl Buffer for Storage<u8> {
    fn append(&mut self, _: &[u8]) -> bool {
        any()
    }
    fn clear(&mut self) {
        any()
    }
}

impl<T> Default for Storage<T> {
    fn default() -> Self {
        any()
    }
}

impl<T> Deref for Storage<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        any()
    }
}

impl<T> DerefMut for Storage<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        any()
    }
}
