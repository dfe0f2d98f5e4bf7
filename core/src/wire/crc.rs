//! The CRC-32C that checks unsealed frames.

use crc::{CRC_32_ISCSI, Crc};

/// A table of 1 KiB makes the check several times faster. The result is the same without it.
#[cfg(not(feature = "small-crc"))]
type Method = crc::Table<1>;
#[cfg(feature = "small-crc")]
type Method = crc::NoTable;

static CRC_32C: Crc<u32, Method> = Crc::<u32, Method>::new(&CRC_32_ISCSI);

pub(crate) fn crc32c(bytes: &[u8]) -> u32 {
    CRC_32C.checksum(bytes)
}

/// What a sender XORs into a frame's CRC, to bind the frame to a session and an epoch that it does
/// not name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CrcMask(pub u32);

impl CrcMask {
    /// The mask of a catalog, which must pass its check before its session is known.
    pub const NONE: Self = Self(0);
}
