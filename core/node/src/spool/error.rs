//! Why a spool cannot be opened, and which read errors are worth another try.

use std::io;

use emberwire_host::Error;

/// Why a spool cannot be used. Its frames are left as they were.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpoolError {
    /// A later release has written the spool.
    #[error(
        "the spool is in format version {found}, and this emberwire reads up to version {known}; upgrade it"
    )]
    NewerVersion {
        /// The spool's version.
        found: u8,
        /// The latest version that this release reads.
        known: u8,
    },
    /// The spool has frames that were made under another name.
    #[error(
        "the spool holds frames of node {found:?}, not {wanted:?}; run under that name until it is empty, or use another directory"
    )]
    OtherNode {
        /// The name in the spool.
        found: String,
        /// The name under which it was to be opened.
        wanted: String,
    },
    /// The spool has had as many sessions as it can number.
    #[error("the spool has run out of boot numbers; use another directory")]
    OutOfBoots,
    /// The disk or the random source has failed.
    #[error(transparent)]
    System(#[from] Error),
}

impl From<SpoolError> for Error {
    fn from(error: SpoolError) -> Self {
        match error {
            SpoolError::System(error) => error,
            other => Self::Spool(other.to_string()),
        }
    }
}

/// Whether a failed read says that the medium has lost the data. Any other error, such as too many
/// open files, says nothing about the file.
pub(super) fn is_media_error(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::IO | Errno::BADMSG | Errno::UCLEAN))
}

pub(super) fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
