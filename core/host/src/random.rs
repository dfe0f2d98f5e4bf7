//! The operating system's random source.

use crate::error::Error;

pub(crate) fn fill_random(bytes: &mut [u8]) -> Result<(), Error> {
    getrandom::fill(bytes).map_err(|cause| {
        Error::during("get random bytes")(std::io::Error::other(cause.to_string()))
    })
}

/// A number from the operating system's random source, for a session id.
pub fn random_u64() -> Result<u64, Error> {
    let mut bytes = [0; 8];
    fill_random(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}
