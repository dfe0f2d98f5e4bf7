//! Level Zero result codes, in the words of the Levelzero service.

use crate::pb;

impl pb::Error {
    /// The error for a Level Zero result code: empty for success.
    ///
    /// Only the code travels on the wire. The sidecar and the host both word it here, so that
    /// they return equal messages.
    pub fn from_code(errorcode: u32) -> Self {
        let words = match errorcode {
            0 => return Self::default(),
            0x7000_0001 => "device lost",
            0x7000_0006 => "device requires reset",
            0x7000_0007 => "device in low power state",
            0x7001_0000 => "insufficient permissions",
            0x7001_0001 => "not available",
            0x7800_0001 => "uninitialized",
            0x7800_0003 => "unsupported feature",
            _ => "unknown",
        };
        Self { description: format!("{words} (0x{errorcode:X})"), errorcode }
    }
}
