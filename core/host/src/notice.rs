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

impl Notice {
    /// The notice as a message for the user of a program that has a `--key-file` option.
    pub fn with_advice(&self) -> String {
        match self {
            Self::NoKey { .. } => format!("{self}; give a --key-file that has one"),
            _ => self.to_string(),
        }
    }
}
