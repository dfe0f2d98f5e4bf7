//! The index file: the segments that should exist, and how old they are.
//!
//! `docs/store.md` specifies it. It never promises more than is on disk: a segment enters it after
//! it was synced, and leaves it before it is removed.

use std::io::{self, ErrorKind};

use emberwire_host::{Disk, checksum};
use serde::{Deserialize, Serialize};

use super::fault::is_damage;
use super::segment::{HEADER_LEN, Segment};

pub(super) const FILE: &str = "index";
const MAGIC: &[u8] = b"emberwire index\n\x01";
/// More bytes than the most segments can fill.
const MAX_LEN: usize = 16 << 20;

/// One segment. Times are milliseconds since 1970 on the collector's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub number: u64,
    /// The bytes that are known to be synced. The file may have more.
    pub size: u64,
    pub started: i64,
    pub ended: i64,
    /// The milliseconds that are known to have passed since it ended, unless it is being written.
    pub age: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Index {
    /// The latest credible reading of the collector's wall clock.
    pub clock: i64,
    /// Whether that reading was taken when the ages were.
    pub clock_is_current: bool,
    /// In order of their numbers.
    pub entries: Vec<Entry>,
}

/// Consecutive segments that are gone, or shorter than they were written.
pub(super) struct LostSegments {
    pub entries: Vec<Entry>,
    /// Whether the store only begins later for it: they were its oldest, and later ones hold data.
    pub only_shortens_history: bool,
}

impl Index {
    /// Reads the file, unless it is missing or damaged.
    pub fn load(disk: &impl Disk) -> io::Result<Option<Self>> {
        match disk.read(FILE, 0, MAX_LEN) {
            Ok(bytes) => Ok(Self::decode(&bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound || is_damage(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let index: Self =
            postcard::from_bytes(checksum::verify(bytes)?.strip_prefix(MAGIC)?).ok()?;
        let is_in_order = index.entries.is_sorted_by(|a, b| a.number < b.number);
        (is_in_order && index.entries.last().is_none_or(|last| last.number < Segment::LAST))
            .then_some(index)
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let bytes = postcard::to_extend(self, MAGIC.to_vec());
        let mut bytes = bytes.map_err(|cause| io::Error::other(cause.to_string()))?;
        checksum::append(&mut bytes);
        Ok(bytes)
    }

    pub fn contains(&self, number: u64) -> bool {
        self.entries.binary_search_by_key(&number, |entry| entry.number).is_ok()
    }

    /// Takes out the segments that a collector of the first release may have removed for their age
    /// or for room. It leaves the index as it is, and shows by segments beyond the index's last.
    pub fn allow_for_first_release(&mut self, segments: &[Segment]) {
        if let (Some(oldest), Some(newest)) = (segments.first(), segments.last())
            && self.entries.last().is_some_and(|last| last.number < newest.number)
        {
            self.entries.retain(|entry| entry.number >= oldest.number);
        }
    }

    /// What a store with these segments has lost.
    pub fn lost(&self, segments: &[Segment]) -> Vec<LostSegments> {
        let size_of = |entry: &Entry| {
            let at = segments.binary_search_by_key(&entry.number, |segment| segment.number);
            at.map_or(0, |at| segments[at].size)
        };
        let is_lost = |entry: &Entry| entry.size > HEADER_LEN && size_of(entry) < entry.size;
        let has_data = segments.iter().any(|segment| segment.size > HEADER_LEN);
        let runs =
            self.entries.chunk_by(|a, b| is_lost(a) == is_lost(b)).filter(|run| is_lost(&run[0]));
        let lost = runs.map(|run| {
            let were_oldest = segments
                .first()
                .is_some_and(|oldest| run.iter().all(|it| it.number < oldest.number));
            LostSegments { entries: run.into(), only_shortens_history: were_oldest && has_data }
        });
        lost.collect()
    }
}

impl LostSegments {
    /// The first and the last of the segments.
    pub fn ends(&self) -> (&Entry, &Entry) {
        (&self.entries[0], &self.entries[self.entries.len() - 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_is_written_and_read_as_specified() {
        let entry = Entry { number: 7, size: 300, started: 1, ended: 2, age: Some(5) };
        let index = Index { clock: 4, clock_is_current: true, entries: vec![entry] };
        let mut bytes = b"emberwire index\n\x01\x08\x01\x01\x07\xac\x02\x02\x04\x01\x05".to_vec();
        checksum::append(&mut bytes);
        assert_eq!(index.encode().unwrap(), bytes);
        assert_eq!(Index::decode(&bytes), Some(index));
        assert_eq!(Index::decode(&bytes[1..]), None);
    }
}
