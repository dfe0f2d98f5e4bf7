//! The kinds of packet, and the head of each.

use super::catalog::Catalog;
use super::cursor::{Put, Reader};
use super::identity::Epoch;
use super::kind::{CATALOG, FLOOR, FRAGMENT, KEYFRAME, PARITY, RECORD, SAMPLES};
use crate::frame::Role;

pub const STARTS_SEGMENT: u8 = 0x01;
pub const ENDS_BLOCK: u8 = 0x02;
const FRAGMENT_FLAGS: u8 = STARTS_SEGMENT | ENDS_BLOCK;
const HAS_DEVICE: u8 = 0x40;
const SLOT: u8 = 0x3F;

/// The head of a sample packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleHead {
    pub device: u8,
    /// The frame's place in its epoch.
    pub slot: u8,
}

impl SampleHead {
    pub fn write(self, out: &mut impl Put) {
        if self.device == 0 {
            out.put(SAMPLES | self.slot);
        } else {
            out.put(SAMPLES | HAS_DEVICE | self.slot);
            out.put(self.device);
        }
    }

    /// The head and the rest, if this is a sample packet.
    pub fn parse(packet: &[u8]) -> Option<(Self, &[u8])> {
        let mut reader = Reader(packet);
        let kind = reader.byte().filter(|kind| kind & SAMPLES != 0)?;
        let device = if kind & HAS_DEVICE == 0 { 0 } else { reader.byte()? };
        Some((Self { device, slot: kind & SLOT }, reader.0))
    }
}

/// Part or all of a keyframe or a control record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// The keyframe's epoch, or the record's index.
    pub id: u32,
    pub part: u16,
    pub last: bool,
    pub bytes: &'a [u8],
}

impl<'a> Piece<'a> {
    /// Writes all but the bytes. The length of the head does not depend on `last`.
    pub fn write_head(&self, kind: u8, out: &mut impl Put) {
        out.put(kind);
        out.put_varint(self.id.into());
        out.put_varint(u64::from(self.part) << 1 | u64::from(self.last));
    }

    fn read(mut reader: Reader<'a>) -> Option<Self> {
        let (id, place) = (reader.narrow()?, reader.narrow::<u16>()?);
        Some(Self { id, part: place >> 1, last: place & 1 == 1, bytes: reader.0 })
    }
}

/// A checked packet.
#[derive(Clone, Copy, Debug)]
pub enum Packet<'a> {
    Catalog(Catalog<'a>),
    Keyframe(Piece<'a>),
    Record(Piece<'a>),
    Samples(SampleHead, &'a [u8]),
    /// A stretch of the compile log.
    Fragment {
        number: u32,
        flags: u8,
        bytes: &'a [u8],
    },
    /// One parity row over the `count` fragments from `first` on.
    Parity {
        first: u32,
        count: u8,
        row: u8,
        bytes: &'a [u8],
    },
    /// The lowest spool number that the sender may still send.
    Floor(u64),
    Unknown,
}

impl<'a> Packet<'a> {
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(packet);
        Some(match reader.byte()? {
            CATALOG => Self::Catalog(Catalog::parse(packet)?),
            KEYFRAME => Self::Keyframe(Piece::read(reader)?),
            RECORD => Self::Record(Piece::read(reader)?),
            kind if kind & !FRAGMENT_FLAGS == FRAGMENT => {
                let number = reader.narrow()?;
                Self::Fragment { number, flags: kind & FRAGMENT_FLAGS, bytes: reader.0 }
            }
            PARITY => {
                let (first, [count, row]) = (reader.narrow()?, reader.array()?);
                Self::Parity { first, count, row, bytes: reader.0 }
            }
            FLOOR => Self::Floor(reader.varint()?),
            SAMPLES.. => SampleHead::parse(packet).map(|(head, rest)| Self::Samples(head, rest))?,
            _ => Self::Unknown,
        })
    }

    /// `epoch` is the one under which the frame passed its check.
    pub fn role(&self, epoch: Epoch) -> Role {
        match *self {
            Self::Catalog(_) => Role::Catalog,
            Self::Keyframe(piece) => Role::Keyframe { epoch: piece.id, part: piece.part },
            Self::Record(piece) => {
                Role::Record { index: piece.id, part: piece.part, last: piece.last }
            }
            Self::Samples(..) => Role::Samples { epoch: epoch.0 },
            Self::Fragment { number, flags, .. } => {
                Role::Fragment { number, starts_segment: flags & STARTS_SEGMENT != 0 }
            }
            Self::Parity { .. } => Role::Parity,
            Self::Floor(floor) => Role::Floor(floor),
            Self::Unknown => Role::Unknown,
        }
    }
}

/// How much of a packet stays readable when it is sealed: enough to find its key and its epoch.
#[cfg(feature = "seal")]
pub fn clear_len(packet: &[u8]) -> Option<usize> {
    let rest = match *packet.first()? {
        CATALOG => Catalog::parse_name(packet)?.1.0,
        SAMPLES.. => SampleHead::parse(packet)?.1,
        _ => return Some(1),
    };
    Some(packet.len() - rest.len())
}
