//! The lines of a spool's files: postcard with a CRC-32C, each COBS-coded and ended by a zero.
//!
//! A reader ignores the bytes behind the fields that it knows, so a line may gain a trailer.

use std::sync::Arc;

use emberwire_core::SpoolId;
use emberwire_core::delivery::Extensions;
use emberwire_delivery::{FrameKind, FrameMeta};
use emberwire_host::{append_frame, checksum};
use serde::{Deserialize, Serialize};

use super::error::SpoolError;

const VERSION: u8 = 1;
const MAGIC: [u8; 7] = *b"ewspool";

/// Whose spool this is. It is the state file, and the first line of every file of frames.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub generation: u64,
    pub boot: u32,
    pub node: String,
}

/// What a frame carries, as a file records it. The order of the variants is part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Content {
    Catalog,
    Keyframe { epoch: u32, part: u16 },
    Samples { epoch: u32 },
    Fragment { starts_segment: bool },
    Parity,
    Record,
}

impl From<emberwire_core::Role> for Content {
    fn from(role: emberwire_core::Role) -> Self {
        use emberwire_core::Role;
        match role {
            Role::Catalog => Self::Catalog,
            Role::Keyframe { epoch, part } => Self::Keyframe { epoch, part },
            Role::Samples { epoch } => Self::Samples { epoch },
            Role::Fragment { starts_segment, .. } => Self::Fragment { starts_segment },
            Role::Parity => Self::Parity,
            _ => Self::Record,
        }
    }
}

impl Content {
    pub fn is_compile_log(self) -> bool {
        matches!(self, Self::Fragment { .. } | Self::Parity)
    }

    pub fn starts_segment(self) -> bool {
        self == Self::Fragment { starts_segment: true }
    }

    /// Whether other frames need this one before a collector can check them.
    pub fn is_context(self) -> bool {
        matches!(self, Self::Catalog | Self::Keyframe { .. })
    }

    pub fn is_keyframe_of(self, wanted: u32) -> bool {
        matches!(self, Self::Keyframe { epoch, .. } if epoch == wanted)
    }
}

/// A spooled frame.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub number: u64,
    pub content: Content,
    /// The records that are lost with it: those that it completes, and any whose loss it reports.
    pub records: u64,
    /// Whether that is only an upper bound, because the loss that it reports is.
    pub is_upper_bound: bool,
    /// When it was made, in seconds since 1970.
    pub unix_seconds: i64,
    pub bytes: Arc<[u8]>,
    pub is_alert: bool,
    pub needs: Extensions,
}

impl Entry {
    pub fn meta(&self) -> FrameMeta {
        let kind = match self.content {
            Content::Catalog => FrameKind::Catalog,
            Content::Keyframe { epoch, .. } => FrameKind::Keyframe { epoch },
            Content::Samples { epoch } => FrameKind::Samples { epoch },
            Content::Fragment { starts_segment } => FrameKind::Fragment { starts_segment },
            Content::Parity => FrameKind::Parity,
            Content::Record => FrameKind::Record { last: self.records > 0 },
        };
        let mut meta = FrameMeta::new(self.number, kind);
        (meta.is_alert, meta.needs) = (self.is_alert, self.needs);
        meta
    }
}

/// The boot that a frame's number belongs to.
pub(crate) fn boot_of(number: u64) -> u32 {
    (number >> 32) as u32
}

/// One line of a file.
#[derive(Clone, Debug)]
pub(super) enum Line {
    /// In the state file, the offer is the collectors' at the end of the last run. A header that the
    /// first release has written has none.
    Header {
        header: Header,
        offer: Option<Extensions>,
    },
    Frame(Entry),
    /// A copy of a catalog or keyframe from an earlier file, which frames in this one need.
    Context(Entry),
    /// Every frame below this number was acknowledged.
    Acknowledged(u64),
    /// The compile segment with which this file begins has lost its start, and was counted as lost.
    /// Only the first release writes this line.
    SegmentStartLost,
}

/// A line without its trailer. The order of the variants is part of the format.
#[derive(Serialize, Deserialize)]
enum Fields<'a> {
    /// Magic and version come first in every version.
    Header([u8; 7], u8, Header),
    Frame(#[serde(borrow)] EntryFields<'a>),
    Context(#[serde(borrow)] EntryFields<'a>),
    Acknowledged(u64),
    SegmentStartLost,
}

#[derive(Serialize, Deserialize)]
struct EntryFields<'a> {
    boot: u32,
    counter: u32,
    content: Content,
    records: u64,
    unix_seconds: i64,
    bytes: &'a [u8],
}

/// Follows a frame for which any of these fields is set.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct EntryTrailer {
    is_alert: bool,
    needs: u16,
    is_upper_bound: bool,
}

impl<'a> From<&'a Entry> for EntryFields<'a> {
    fn from(entry: &'a Entry) -> Self {
        let Entry { number, content, records, unix_seconds, ref bytes, .. } = *entry;
        Self {
            boot: boot_of(number),
            counter: number as u32,
            content,
            records,
            unix_seconds,
            bytes,
        }
    }
}

impl EntryFields<'_> {
    fn with_trailer(self, trailer: &[u8]) -> Entry {
        let Self { boot, counter, content, records, unix_seconds, bytes } = self;
        let EntryTrailer { is_alert, needs, is_upper_bound } =
            postcard::from_bytes(trailer).unwrap_or_default();
        let number = SpoolId { generation: 0, boot }.number(counter);
        let (bytes, needs) = (bytes.into(), Extensions(needs));
        Entry { number, content, records, is_upper_bound, unix_seconds, bytes, is_alert, needs }
    }
}

/// Appends `value` in postcard.
pub(super) fn encode(value: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, bytes).expect("postcard takes any of the spool's types")
}

impl Line {
    pub fn append_to(&self, file: &mut Vec<u8>) {
        let fields = match self {
            Self::Header { header, .. } => Fields::Header(MAGIC, VERSION, header.clone()),
            Self::Frame(entry) => Fields::Frame(entry.into()),
            Self::Context(entry) => Fields::Context(entry.into()),
            Self::Acknowledged(floor) => Fields::Acknowledged(*floor),
            Self::SegmentStartLost => Fields::SegmentStartLost,
        };
        let mut line = encode(&fields, Vec::new());
        match self {
            Self::Header { offer: Some(offer), .. } => line = encode(&offer.0, line),
            &Self::Frame(Entry { is_alert, needs, is_upper_bound, .. }) => {
                let trailer = EntryTrailer { is_alert, needs: needs.0, is_upper_bound };
                if trailer != EntryTrailer::default() {
                    line = encode(&trailer, line);
                }
            }
            _ => {}
        }
        checksum::append(&mut line);
        append_frame(file, &line);
    }

    /// Reads one line as it stands between two zeros. Returns `None` if it is damaged.
    fn parse(coded: &mut [u8]) -> Result<Option<Self>, SpoolError> {
        let len = cobs::decode_in_place(coded).unwrap_or(0);
        let Some(line) = checksum::verify(&coded[..len]) else { return Ok(None) };
        let after_magic = line.strip_prefix(&[0]).and_then(|rest| rest.strip_prefix(&MAGIC));
        if let Some(&[found, ..]) = after_magic
            && found > VERSION
        {
            return Err(SpoolError::NewerVersion { found, known: VERSION });
        }
        Ok(postcard::take_from_bytes(line).ok().map(|(fields, trailer)| match fields {
            Fields::Header(_, _, header) => {
                Self::Header { header, offer: postcard::from_bytes(trailer).ok().map(Extensions) }
            }
            Fields::Frame(entry) => Self::Frame(entry.with_trailer(trailer)),
            Fields::Context(entry) => Self::Context(entry.with_trailer(trailer)),
            Fields::Acknowledged(floor) => Self::Acknowledged(floor),
            Fields::SegmentStartLost => Self::SegmentStartLost,
        }))
    }
}

/// The lines of a file in order, with `None` for each stretch that is damaged.
pub(super) fn parse(file: &mut [u8]) -> impl Iterator<Item = Result<Option<Line>, SpoolError>> {
    file.split_mut(|&byte| byte == 0).filter(|coded| !coded.is_empty()).map(Line::parse)
}

/// A file is named after the number of its first frame.
pub(super) fn file_name(first: u64) -> String {
    format!("{first:016x}.spool")
}

pub(super) fn first_number(name: &str) -> Option<u64> {
    let first = u64::from_str_radix(name.strip_suffix(".spool")?, 16).ok()?;
    (file_name(first) == name).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples of epoch 3 with the counter 5 in boot 2: ten records at second 60, in two bytes.
    const FIELDS: &[u8] = b"\x01\x02\x05\x02\x03\x0a\x78\x02\xaa\xbb";

    #[test]
    fn a_frame_is_a_line_of_the_first_release_unless_it_needs_a_trailer() {
        for (is_alert, trailer) in [(false, &b""[..]), (true, b"\x01\x00\x00")] {
            let (mut line, mut expected) = ([FIELDS, trailer].concat(), Vec::new());
            checksum::append(&mut line);
            append_frame(&mut expected, &line);

            let Some(Ok(Some(Line::Frame(entry)))) = parse(&mut expected.clone()).next() else {
                panic!("the line is not read as a frame");
            };
            assert_eq!((entry.number, entry.content), (2 << 32 | 5, Content::Samples { epoch: 3 }));
            assert_eq!((entry.records, entry.unix_seconds, entry.is_alert), (10, 60, is_alert));
            let mut written = Vec::new();
            Line::Frame(entry).append_to(&mut written);
            assert_eq!(written, expected);
        }
    }
}
