//! Notes: the frames that a collector adds to a segment, to say what the senders' frames cannot.

use emberwire_schema::UnixMillis;

use crate::checksum;
use crate::framing::append_frame;

/// The version of a store's own parts: its file names, its notes and its state file.
pub const STORE_VERSION: u8 = 1;

/// The number of the segment with which a store begins.
pub const FIRST_SEGMENT: u64 = 1;

/// The packet kind that the wire format reserves for notes.
const KIND: u8 = 0x0F;
const HEADER: u8 = 0;
const ARRIVAL: u8 = 1;
const COPY: u8 = 2;
const SESSION_LEDGERS: u8 = 3;
const UNSYNCED: u8 = 4;

/// A frame that a collector has added to a segment. On a link, such a frame means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Note<'a> {
    /// A segment starts here.
    Header {
        /// The version of the store.
        version: u8,
        /// The number of the segment.
        number: u64,
    },
    /// The frames that follow arrived at this time. It dates the records of senders without a clock.
    Arrival(UnixMillis),
    /// The catalog that follows is a copy from an earlier segment, and first arrived at this time.
    Copy(UnixMillis),
    /// The ledger of each session, in a collector's own encoding. Only a state file has this note.
    SessionLedgers(&'a [u8]),
    /// A sync has failed, so the segment may not be on the disk from this offset on.
    Unsynced(u64),
    /// A later release has added this note, and readers may pass over it.
    Unknown,
}

impl<'a> Note<'a> {
    /// Reads a frame as a note, if it is one and is undamaged.
    #[inline]
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        if frame.first() != Some(&KIND) {
            return None;
        }
        let covered = checksum::verify(frame)?;
        let word = |bytes: &[u8]| bytes.first_chunk().map_or(0, |&word| u64::from_le_bytes(word));
        Some(match *covered {
            [_, HEADER, version, ref rest @ ..] => Self::Header { version, number: word(rest) },
            [_, ARRIVAL, ref rest @ ..] => Self::Arrival(UnixMillis(word(rest) as i64)),
            [_, COPY, ref rest @ ..] => Self::Copy(UnixMillis(word(rest) as i64)),
            [_, SESSION_LEDGERS, ref body @ ..] => Self::SessionLedgers(body),
            [_, UNSYNCED, ref rest @ ..] => Self::Unsynced(word(rest)),
            _ => Self::Unknown,
        })
    }

    /// Appends the note to a byte stream.
    pub fn append_to(self, stream: &mut Vec<u8>) {
        let mut frame = match self {
            Self::Header { version, number } => {
                [&[KIND, HEADER, version][..], &number.to_le_bytes()].concat()
            }
            Self::Arrival(time) => [&[KIND, ARRIVAL][..], &time.0.to_le_bytes()].concat(),
            Self::Copy(time) => [&[KIND, COPY][..], &time.0.to_le_bytes()].concat(),
            Self::SessionLedgers(body) => [&[KIND, SESSION_LEDGERS], body].concat(),
            Self::Unsynced(from) => [&[KIND, UNSYNCED][..], &from.to_le_bytes()].concat(),
            Self::Unknown => return,
        };
        checksum::append(&mut frame);
        append_frame(stream, &frame);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_reads_back_unless_any_bit_is_changed() {
        for note in [
            Note::Header { version: 1, number: 42 },
            Note::Arrival(UnixMillis(-5)),
            Note::SessionLedgers(b"\0body"),
            Note::Unsynced(17),
        ] {
            let mut frame = Vec::new();
            note.append_to(&mut frame);
            let len = cobs::decode_in_place(&mut frame).unwrap();
            frame.truncate(len);
            assert_eq!(Note::parse(&frame), Some(note));
            for bit in 0..len * 8 {
                let mut damaged = frame.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(Note::parse(&damaged), None);
            }
        }
    }
}
