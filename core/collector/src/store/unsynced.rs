//! Remembering that a segment's sync has failed.
//!
//! Linux marks the pages of a failed sync as clean. They can still be read, and the next sync
//! succeeds without writing them. So a collector that restarts would take them for stored. A note at
//! the segment's end tells it otherwise, and that note is readable for as long as those pages are.

use std::io;

use emberwire_host::Disk;
use emberwire_host::note::Note;

use super::segment::Segment;

/// Enough bytes for the note and the zeros around it.
const TAIL: u64 = 32;
/// A segment is held in memory while it is rewritten. This is twice the default size.
const MAX_REWRITE: u64 = 128 << 20;

/// Syncs a segment of which the first `synced` bytes are on the disk. A failure is noted in it.
pub(crate) fn sync(disk: &mut impl Disk, name: &str, synced: u64) -> io::Result<()> {
    disk.sync(name).inspect_err(|cause| {
        if !super::is_refusal(cause) {
            let mut bytes = vec![0];
            Note::Unsynced(synced).append_to(&mut bytes);
            // Should this fail too, the state file that is written next passes over the segment.
            let _ = disk.append(name, &bytes);
        }
    })
}

/// Writes anew the segment that a collector was writing when it died. It may have died between a
/// failed sync and the note of that, and then no further sync would put those pages on the disk.
///
/// A segment that cannot be read, that is over 128 MiB or that the disk has no room for stays as it
/// is.
pub(crate) fn rewrite(disk: &mut impl Disk, segment: &Segment) -> io::Result<()> {
    let bytes =
        (segment.size <= MAX_REWRITE).then(|| disk.read(&segment.name, 0, segment.size as usize));
    match bytes {
        Some(Ok(bytes)) => match disk.replace(&segment.name, &bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => Ok(()),
            written => written,
        },
        Some(Err(cause)) if super::is_refusal(&cause) => Err(cause),
        _ => Ok(()),
    }
}

/// The part of a segment that no failed sync has put in doubt.
pub(crate) fn synced_part(disk: &impl Disk, segment: &Segment) -> io::Result<Segment> {
    let mut tail = disk.read(&segment.name, segment.size.saturating_sub(TAIL), TAIL as usize)?;
    let last = tail.rsplit_mut(|&byte| byte == 0).nth(1).unwrap_or_default();
    let len = cobs::decode_in_place(last).unwrap_or(0);
    let size = match Note::parse(&last[..len]) {
        Some(Note::Unsynced(from)) => from,
        _ => segment.size,
    };
    Ok(Segment { size, ..segment.clone() })
}
