//! The index: which files a spool should have, and which dropped frames are not yet counted.
//!
//! Without it a spool still drains. It is what lets a missing file be noticed and counted.

use std::io::ErrorKind;

use emberwire_host::{Disk, Error, checksum};
use serde::{Deserialize, Serialize};

use super::error::is_media_error;
use super::format;
use super::summary::Summary;
use super::tallies::Tallies;

pub(super) const FILE: &str = "index";
/// The last byte is the version. An index of another version is ignored.
const MAGIC: &[u8] = b"emberwire spool index\n\x01";
/// This is more than the index of the largest spool takes.
const MAX_LEN: usize = 64 << 20;
/// An empty file with this name and a number says how many records could not be written to a full
/// disk. A name takes no room of its own.
const LOSS_MARK: &str = "lost-";

/// The order of the fields is part of the format. `D` is [`Tallies`], or a reference to it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Index<D = Tallies> {
    pub generation: u64,
    /// A file that starts below this number and is not listed was meant to be removed.
    pub end: u64,
    /// Every frame below this number was acknowledged or dropped.
    pub floor: u64,
    pub files: Vec<Summary>,
    pub dropped: D,
    /// The state of the records' source, and the number behind the last frame that it accounts for.
    pub checkpoint: Vec<u8>,
    pub committed_end: Option<u64>,
}

impl Index<&Tallies> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = format::encode(self, MAGIC.into());
        checksum::append(&mut bytes);
        bytes
    }
}

impl Index {
    /// Reads the index, unless it is missing or damaged.
    pub fn read(disk: &impl Disk) -> Result<Option<Self>, Error> {
        let bytes = match disk.read(FILE, 0, MAX_LEN) {
            Err(error) if error.kind() == ErrorKind::NotFound || is_media_error(&error) => {
                Vec::new()
            }
            read => read.map_err(Error::during("read the spool's index"))?,
        };
        let fields = checksum::verify(&bytes).and_then(|bytes| bytes.strip_prefix(MAGIC));
        Ok(fields.and_then(|fields| postcard::from_bytes(fields).ok()))
    }
}

/// The records of one boot that a full disk had no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LossMark {
    pub boot: u32,
    pub records: u64,
}

impl LossMark {
    pub fn parse(name: &str) -> Option<Self> {
        let (boot, records) = name.strip_prefix(LOSS_MARK)?.split_once('-')?;
        let mark = Self { boot: boot.parse().ok()?, records: records.parse().ok()? };
        (mark.name() == name).then_some(mark)
    }

    pub fn name(self) -> String {
        format!("{LOSS_MARK}{}-{}", self.boot, self.records)
    }
}
