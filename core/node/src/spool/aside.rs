//! Captures of frames that a collector refuses, such as those sealed with a key that it has dropped.

use std::io;

use emberwire_host::Disk;

const PREFIX: &str = "refused-";

/// Writes a capture, and removes the oldest until together they have at most `limit` bytes.
pub(super) fn save(
    disk: &mut impl Disk,
    first: u64,
    bytes: &[u8],
    limit: u64,
) -> io::Result<String> {
    let name = format!("{PREFIX}{first:016x}.ew");
    disk.replace(&name, bytes)?;
    let mut total = 0;
    for (other, size) in disk.list()?.iter().rev().filter(|(name, _)| name.starts_with(PREFIX)) {
        total += size;
        if total > limit && *other != name {
            disk.remove(other)?;
        }
    }
    Ok(name)
}
