//! What can go wrong with links, captures and key files.

use std::io;
use std::path::PathBuf;

use crate::notice::Notice;

/// What can go wrong with links, captures and key files. Each message names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error("cannot {action}: {cause}{hint}")]
    Io {
        /// What was being done, and to what.
        action: String,
        /// The operating system's error.
        cause: io::Error,
        /// What to do about it, after a separator, or empty.
        hint: &'static str,
    },
    /// The encoder refused.
    #[error(transparent)]
    Encode(#[from] emberwire_core::Error),
    /// A line of a key file makes no sense.
    #[error("{}, line {line}: {problem}", path.display())]
    KeyFile {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong. It never quotes the line.
        problem: &'static str,
    },
    /// There is no key with which that node could send.
    #[error("the key file has neither a fleet key nor a key for node {0:?}")]
    NoKeyFor(String),
    /// A name that a key file cannot hold.
    #[error(
        "{0:?} is no node name: one has 1 to 64 bytes, without control characters or spaces at its ends"
    )]
    NodeName(String),
    /// A spool cannot be used as it is. Nothing in it was changed.
    #[error("{0}")]
    Spool(String),
    /// A store was written by a later release. Nothing in it was changed.
    #[error(
        "{file} is in store version {version}, and this emberwire reads up to version {}; upgrade it",
        crate::note::STORE_VERSION
    )]
    NewerStore {
        /// The file's name.
        file: String,
        /// Its version.
        version: u8,
    },
    /// The input has bytes, but not one frame could be read.
    #[error("{input}: {cause}")]
    Unreadable {
        /// The input's name.
        input: String,
        /// The likeliest reason.
        cause: String,
    },
    /// The input has frames, but every one was rejected. `poll_event` returns this where `poll`
    /// returns [`Unreadable`](Self::Unreadable).
    #[error("{input}: {reason}")]
    Rejected {
        /// The input's name.
        input: String,
        /// Why the first frame was rejected.
        reason: Notice,
    },
}

impl Error {
    /// For `map_err`: wraps an I/O error with what was being done, as in "read box.ew".
    pub fn during(action: impl std::fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.to_string(), cause, hint: "" }
    }

    /// The kind of the operating system's error, if there is one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { cause, .. } = self { Some(cause.kind()) } else { None }
    }
}
