//! Telling a file that is damaged from one that cannot be read just now.

use std::io::{self, ErrorKind};

use rustix::io::Errno;

/// Whether a read failed because the file's bytes are lost. Any other failure, such as a lack of
/// descriptors, of memory or of permission, says nothing about the file.
pub(crate) fn is_damage(error: &io::Error) -> bool {
    // File systems report a bad checksum as BADMSG, and a corrupt structure as UCLEAN.
    error.kind() == ErrorKind::InvalidData
        || matches!(Errno::from_io_error(error), Some(Errno::IO | Errno::BADMSG | Errno::UCLEAN))
}

/// Whether a sync failed before it reached the disk, because the file could not even be opened.
pub(crate) fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::OutOfMemory)
        || matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
