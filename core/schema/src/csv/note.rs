//! What the reader assumes or leaves out, without failing.

use std::fmt;

/// The device of rows in a file that has no `device` column.
pub(super) const UNNAMED_DEVICE: &str = "device0";

/// Something that the user should hear of, although the file can be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Note {
    /// The column with this name holds text, and is left out.
    TextColumn(String),
    /// The column with this number, from 1, has no name and is left out.
    UnnamedColumn(usize),
    /// The file has no `device` column.
    NoDeviceColumn,
    /// Neither the times nor the options name a zone.
    AssumedUtc,
    /// Times have digits beyond the millisecond, which are dropped.
    TruncatedTimes,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TextColumn(name) => write!(f, "column {name:?} holds no numbers: left out"),
            Self::UnnamedColumn(number) => write!(f, "column {number} has no name: left out"),
            Self::NoDeviceColumn => {
                write!(f, "there is no `device` column: the device is {UNNAMED_DEVICE}")
            }
            Self::AssumedUtc => f.write_str("times name no zone: read as UTC"),
            Self::TruncatedTimes => {
                f.write_str("times are finer than a millisecond: cut to the millisecond")
            }
        }
    }
}
