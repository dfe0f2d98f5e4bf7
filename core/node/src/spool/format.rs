//! The spool's files: lines of postcard with a CRC-32C, each COBS-coded and ended by a zero.

use emberwire_core::Role;
use emberwire_host::{Error, append_frame, checksum};
use serde::{Deserialize, Serialize};

pub(super) const VERSION: u8 = 1;
const MAGIC: [u8; 7] = *b"ewspool";

/// Whose spool this is. It is the state file, and the first line of every other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub generation: u64,
    pub boot: u32,
    pub node: String,
}

/// What the spool needs to know of a frame's [`Role`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Need {
    Catalog,
    Keyframe { epoch: u32, part: u16 },
    Samples { epoch: u32 },
    Fragment { starts_segment: bool },
    Parity,
    Other,
}

impl From<Role> for Need {
    fn from(role: Role) -> Self {
        match role {
            Role::Catalog => Self::Catalog,
            Role::Keyframe { epoch, part } => Self::Keyframe { epoch, part },
            Role::Samples { epoch } => Self::Samples { epoch },
            Role::Fragment { starts_segment, .. } => Self::Fragment { starts_segment },
            Role::Parity => Self::Parity,
            _ => Self::Other,
        }
    }
}

impl Need {
    /// Whether it is part of the compile log, which takes only the bandwidth that is left.
    pub fn is_bulk(self) -> bool {
        matches!(self, Self::Fragment { .. } | Self::Parity)
    }

    pub fn is_keyframe_of(self, wanted: u32) -> bool {
        matches!(self, Self::Keyframe { epoch, .. } if epoch == wanted)
    }
}

/// A spooled frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub boot: u32,
    pub counter: u32,
    pub need: Need,
    /// The records that are lost with it: its own, and any whose loss it reports.
    pub records: u64,
    /// When it was made, in seconds since 1970.
    pub time: i64,
    pub bytes: Vec<u8>,
}

impl Entry {
    pub fn number(&self) -> u64 {
        emberwire_core::SpoolId { generation: 0, boot: self.boot }.number(self.counter)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Line<E = Entry> {
    /// Magic and version come first in every version.
    Header([u8; 7], u8, Header),
    Frame(E),
    /// A copy of a catalog or keyframe from an earlier file, which frames in this one need.
    Context(E),
    /// Everything below this number was acknowledged.
    Acknowledged(u64),
    /// The compile segment with which this file begins has lost its start, and is counted as lost.
    Beheaded,
}

impl<E: Serialize> Line<E> {
    pub fn header(header: &Header) -> Self {
        Self::Header(MAGIC, VERSION, header.clone())
    }

    pub fn append_to(&self, file: &mut Vec<u8>) {
        let mut line = postcard::to_allocvec(self).expect("postcard takes any of these types");
        checksum::append(&mut line);
        append_frame(file, &line);
    }
}

/// The lines of a file that are whole, and how many stretches of it are not.
pub(super) fn parse(file: &mut [u8]) -> Result<(Vec<Line>, usize), Error> {
    let (mut lines, mut damaged) = (Vec::new(), 0);
    for coded in file.split_mut(|&byte| byte == 0).filter(|coded| !coded.is_empty()) {
        let len = cobs::decode_in_place(coded).unwrap_or(0);
        let line = checksum::verify(&coded[..len]).unwrap_or_default();
        if let Some(&[version, ..]) =
            line.strip_prefix(&[0]).and_then(|rest| rest.strip_prefix(&MAGIC))
            && version > VERSION
        {
            return Err(Error::Spool(format!(
                "the spool is in format version {version}, and this emberwire reads up to version {VERSION}; upgrade it"
            )));
        }
        match postcard::from_bytes(line) {
            Ok(line) => lines.push(line),
            Err(_) => damaged += 1,
        }
    }
    Ok((lines, damaged))
}

/// A file is named after the number of its first frame.
pub(super) fn file_name(first: u64) -> String {
    format!("{first:016x}.spool")
}

pub(super) fn first_number(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_suffix(".spool")?, 16)
        .ok()
        .filter(|&first| file_name(first) == name)
}
