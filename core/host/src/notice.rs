//! What an operator should hear of, although reading or collecting goes on.

use std::io;

use emberwire_core::FORMAT_VERSION;

/// An [`io::Error`] that can be copied and compared.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct OsError {
    /// The kind of error.
    pub kind: io::ErrorKind,
    /// The operating system's description of it.
    pub message: String,
}

impl From<&io::Error> for OsError {
    fn from(error: &io::Error) -> Self {
        Self { kind: error.kind(), message: error.to_string() }
    }
}

/// How it is known that two sessions under one name are not from one box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ClashCause {
    /// They have the same boot number in the same spool.
    #[error("its spool was cloned or restored, so two sessions have one boot number")]
    SameBoot,
    /// They were running at the same time.
    #[error("two of its sessions ran at the same time")]
    RanTogether,
}

/// A condition that an operator should hear of. `Display` states the fact, and a program adds what
/// its own user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    /// Frames are in this later version of the wire format.
    #[error(
        "frames are in format version {0}, and this emberwire reads up to version {FORMAT_VERSION}; upgrade it"
    )]
    NewerVersion(u8),
    /// Frames are not sealed, although keys are set.
    #[error("a key is set, so frames that are not sealed are dropped")]
    Unsealed,
    /// Frames are sealed, and there is no key for the node that they name.
    #[error("frames of node {node:?} are sealed, and there is no key for it")]
    NoKey {
        /// The name that the frames claim.
        node: String,
    },
    /// Frames are sealed, and none of the keys for the node that they name opens them.
    #[error(
        "wrong key: frames of node {node:?} were sealed with another key, or are damaged or forged"
    )]
    WrongKey {
        /// The name that the frames claim.
        node: String,
    },
    /// More than one box sends under one name. Their records are kept apart under numbered names.
    #[error(
        "more than one box sends as node {node:?}: {cause}. The second box's records are named {:?}, and so on",
        format!("{node}#2")
    )]
    NameClash {
        /// The name that they share.
        node: String,
        /// The evidence for the first clash under that name.
        cause: ClashCause,
    },
    /// A serial port went away, and is opened again when it comes back.
    #[error("cannot {action}: {cause}; it will be reopened")]
    PortLost {
        /// What was being done, and to which port.
        action: String,
        /// Why that failed.
        cause: OsError,
    },
    /// A serial port is not there yet, and is opened when it appears.
    #[error("the serial port {port} is not there; it will be opened when it appears")]
    PortAbsent {
        /// The port's path.
        port: String,
    },
    /// A segment of a store was removed while it was being read.
    #[error("{segment} was removed while being read")]
    SegmentRemoved {
        /// The segment, and the store that it was in.
        segment: String,
    },
    /// The rest of a segment could not be read.
    #[error("skipping the rest of {segment}: {cause}")]
    SegmentUnreadable {
        /// The segment, and the store that it is in.
        segment: String,
        /// Why it could not be read.
        cause: OsError,
    },
    /// A store that is being followed cannot be read just now. Nothing is skipped.
    #[error("cannot read {what}: {cause}; trying again")]
    StoreBusy {
        /// The store, or a segment and the store that it is in.
        what: String,
        /// Why it cannot be read.
        cause: OsError,
    },
    /// Consecutive segments that the store's index lists are gone, or have lost their ends.
    #[error("{store} has lost records: {} missing or cut short", segments_are(*first, *last))]
    SegmentsLost {
        /// The store's name.
        store: String,
        /// The number of the first such segment.
        first: u64,
        /// The number of the last.
        last: u64,
    },
    /// A store has no index, and a gap in the numbers of its segments.
    #[error(
        "{store} may have lost records: {} not there, and it has no index that tells a deleted segment from a failed write",
        segments_are(*first, *last)
    )]
    SegmentsSkipped {
        /// The store's name.
        store: String,
        /// The first number in the gap.
        first: u64,
        /// The last number in the gap.
        last: u64,
    },
    /// The store's index could not be written.
    #[error("cannot write the store's index: {0}")]
    IndexUnwritable(OsError),
    /// A saved position lies in a segment that has been removed since.
    #[error("segment {number} is no longer in {store}; going on at the oldest")]
    PositionRemoved {
        /// The number of that segment.
        number: u64,
        /// The store's path.
        store: String,
    },
    /// A node on the deny-list has sent frames.
    #[error("node {node:?} is on the deny-list, and its frames are dropped")]
    Denied {
        /// The node's name.
        node: String,
    },
    /// The collector has no room for another session.
    #[error("the table of sessions is full, so new ones are turned away")]
    TooManySessions,
    /// The store's state file was of no use, and the segments were read in its place.
    #[error(
        "the store's state file {}; it was rebuilt from the segments, so replays of older frames are no longer recognised",
        cause.as_ref().map_or("is damaged".into(), |cause| format!("cannot be read ({cause})"))
    )]
    StateRebuilt {
        /// Why it could not be read, or `None` if it was read and is damaged.
        cause: Option<OsError>,
    },
    /// The store's state file could not be written.
    #[error("cannot write the store's state file: {0}")]
    StateUnwritable(OsError),
    /// Frames could not be written to the store.
    #[error("cannot write to the store: {0}; acknowledgements are withheld")]
    StoreUnwritable(OsError),
    /// Frames can be written to the store again.
    #[error("the store can be written again")]
    StoreRecovered,
    /// The store has reached its size or its age, and old segments are removed.
    #[error("the store is at its limit, so its oldest segments are removed")]
    StoreAtLimit,
    /// An old segment could not be removed.
    #[error("cannot remove an old segment: {0}")]
    SegmentUnremovable(OsError),
}

fn segments_are(first: u64, last: u64) -> String {
    if first == last {
        format!("segment {first} is")
    } else {
        format!("segments {first} to {last} are")
    }
}

impl Notice {
    /// The notice as a message for the user of a program that has a `--key-file` option.
    pub fn with_advice(&self) -> String {
        match self {
            Self::NoKey { .. } => format!("{self}; give a --key-file that has one"),
            Self::NameClash { .. } => {
                format!("{self}; give each box a name and a spool of its own")
            }
            _ => self.to_string(),
        }
    }
}
