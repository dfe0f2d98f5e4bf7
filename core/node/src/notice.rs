//! What an operator should hear of, although sending goes on.

use emberwire_host::OsError;

/// Something about a node's spool that an operator should hear of.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpoolNotice {
    /// The spool has reached its limit, and has dropped a file.
    #[error("the spool is full, and its oldest {records} unacknowledged records were dropped")]
    Full {
        /// The records in that file. The collector may have some of them.
        records: u64,
    },
    /// The disk has no room or cannot be written, and the spool has dropped a file.
    #[error("the spool's disk takes no more, and {records} unacknowledged records were dropped")]
    DiskFull {
        /// The records in that file. The collector may have some of them.
        records: u64,
    },
    /// Writing has failed. Frames wait in memory, and it is tried again.
    #[error("cannot write to the spool: {0}; frames wait in memory")]
    Unwritable(OsError),
    /// Writing has succeeded after it had failed.
    #[error("the spool can be written again")]
    Recovered,
    /// A file could not be read. It stays, and is tried again.
    #[error("cannot read the spool's {file}: {cause}; it will be tried again")]
    Unreadable {
        /// The file's name.
        file: String,
        /// Why it could not be read.
        cause: OsError,
    },
    /// A file is damaged, empty or missing.
    #[error("the spool's {file} is damaged or missing, and what it lacks is skipped")]
    Damaged {
        /// The file's name.
        file: String,
    },
    /// The collector ignores frames of an earlier run, and they were moved to a capture.
    #[error(
        "the collector answers, but refuses the oldest frames; are they unsealed, or under a key that it has dropped? They are now in the spool's {file}"
    )]
    SetAside {
        /// The capture's name.
        file: String,
    },
    /// The collector ignores a frame of this run, which is tried again once a minute.
    #[error("the collector answers, but refuses some frames; the link may drop large datagrams")]
    Refused,
    /// The run has ended with records that the disk had no room for.
    #[error("up to {records} records could not be written to the spool; the next run reports them")]
    Unsaved {
        /// How many there are. The collector may have some of them.
        records: u64,
    },
}

/// Something that an operator should hear of. `Display` states the fact, and a program adds what its
/// own user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UplinkNotice {
    /// A node's encoder has refused a record.
    #[error("a record was dropped: {0}")]
    RecordDropped(emberwire_core::Error),
    /// A node's encoder has failed at anything else.
    #[error(transparent)]
    Encode(emberwire_core::Error),
    /// A node has used up its session, and cannot start another.
    #[error("cannot start a new session: {reason}")]
    NoSession {
        /// The error, in words.
        reason: String,
    },
    /// Something has happened to a node's spool.
    #[error("node {node:?}: {notice}")]
    Spool {
        /// The node's name.
        node: String,
        /// What has happened.
        notice: SpoolNotice,
    },
}
