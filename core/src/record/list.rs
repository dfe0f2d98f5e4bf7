//! Lists inside control records, read without an allocator.

use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::size;
use crate::wire::cursor::Reader;

/// A list in a record: a slice when sending, and still encoded when received.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Items<'a, T> {
    slice: &'a [T],
    /// The encoded items, each preceded by its length.
    encoded: &'a [u8],
}

impl<T> Default for Items<'_, T> {
    fn default() -> Self {
        Self { slice: &[], encoded: &[] }
    }
}

impl<'a, T> From<&'a [T]> for Items<'a, T> {
    fn from(slice: &'a [T]) -> Self {
        Self { slice, encoded: &[] }
    }
}

impl<'a, T: Copy + Deserialize<'a>> Items<'a, T> {
    /// The items.
    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let mut reader = Reader(self.encoded);
        self.slice.iter().copied().chain(core::iter::from_fn(move || read(&mut reader)))
    }
}

fn read<'a, T: Deserialize<'a>>(reader: &mut Reader<'a>) -> Option<T> {
    postcard::from_bytes(reader.bytes()?).ok()
}

/// Writes what postcard reads back as one byte string, without building that string.
impl<T: Serialize> Serialize for Items<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.slice.is_empty() {
            return serializer.serialize_bytes(self.encoded);
        }
        let prefixed = || self.slice.iter().map(|item| (size(item), item));
        let mut tuple = serializer.serialize_tuple(1 + self.slice.len())?;
        tuple.serialize_element(&prefixed().map(|item| size(&item)).sum::<usize>())?;
        prefixed().try_for_each(|item| tuple.serialize_element(&item))?;
        tuple.end()
    }
}

/// Checks every item, so that a received list is never silently cut short.
impl<'de: 'a, 'a, T: Deserialize<'a>> Deserialize<'de> for Items<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let encoded: &'a [u8] = Deserialize::deserialize(deserializer)?;
        let mut reader = Reader(encoded);
        while !reader.0.is_empty() {
            read::<T>(&mut reader).ok_or_else(|| serde::de::Error::custom("bad list item"))?;
        }
        Ok(Self { slice: &[], encoded })
    }
}
