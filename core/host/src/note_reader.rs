//! Acting on a store's notes while its frames are given to a receiver.

use emberwire_schema::UnixMillis;

use crate::clock::Now;
use crate::error::Error;
use crate::note::{FIRST_SEGMENT, Note, STORE_VERSION};
use crate::receiver::Receiver;

/// What the notes of one pass over segments have said so far.
#[derive(Debug, Default)]
pub struct NoteReader {
    /// The segment number in the first header that was read.
    first_segment: Option<u64>,
    /// The highest store version in any header.
    version: u8,
    /// When the frames that follow arrived at the collector.
    arrival: Option<UnixMillis>,
    /// Whether the next frame is a catalog that was copied from an earlier segment.
    copy_follows: bool,
}

impl NoteReader {
    /// Returns whether the frame is a note. If not, it readies the receiver for that frame.
    #[inline]
    pub fn take(&mut self, frame: &[u8], receiver: &mut Receiver) -> bool {
        match Note::parse(frame) {
            Some(Note::Header { version, number }) => {
                self.version = self.version.max(version);
                self.first_segment.get_or_insert(number);
                receiver.expect_store();
            }
            Some(Note::Arrival(time)) => self.arrival = Some(time),
            Some(Note::Copy(time)) => (self.arrival, self.copy_follows) = (Some(time), true),
            Some(Note::SessionLedgers(_) | Note::Unsynced(_) | Note::Unknown) => {}
            None => {
                // A session that starts with a copied catalog began in an earlier segment. Unless the
                // store is read from its start, its earlier records are not missing.
                let is_copy = std::mem::take(&mut self.copy_follows);
                receiver.set_joining(is_copy && self.first_segment != Some(FIRST_SEGMENT));
                return false;
            }
        }
        true
    }

    /// Returns `now` with the next frame's time of arrival, if a note has stated one.
    pub fn date(&self, now: Now) -> Now {
        Now { wall: self.arrival.unwrap_or(now.wall), ..now }
    }

    /// Whether the header of any segment has been read.
    pub fn saw_header(&self) -> bool {
        self.first_segment.is_some()
    }

    /// Fails after the header of a later version. `file` is its name in the message.
    #[inline]
    pub fn check(&self, file: &str) -> Result<(), Error> {
        match self.version {
            ..=STORE_VERSION => Ok(()),
            version => Err(Error::NewerStore { file: file.into(), version }),
        }
    }
}
