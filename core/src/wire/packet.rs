//! The kinds of packet, and the head of each.

use super::catalog::Catalog;
use super::cursor::{Put, Reader};
use super::identity::Epoch;
use super::kind::{CATALOG, FLOOR, FRAGMENT, KEYFRAME, PARITY, RECORD, SAMPLES};
use crate::frame::Role;

/// The bit of a sample packet's first byte that is set if a device number follows.
const HAS_DEVICE: u8 = 0x40;
/// The bits of a sample packet's first byte that hold its slot.
const SLOT_BITS: u8 = 0x3F;

/// The head of a sample packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleHead {
    /// The device's number within its session.
    pub device: u8,
    /// The frame's position among the sample frames of its epoch, from 0.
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
        Some((Self { device, slot: kind & SLOT_BITS }, reader.0))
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
    /// Writes all that comes before the bytes. The length of this head does not depend on `last`.
    pub fn write_head(&self, kind: u8, out: &mut impl Put) {
        out.put(kind);
        out.put_varint(self.id.into());
        out.put_varint(u64::from(self.part) << 1 | u64::from(self.last));
    }

    fn read(mut reader: Reader<'a>) -> Option<Self> {
        let (id, part_and_last) = (reader.narrow()?, reader.narrow::<u16>()?);
        Some(Self { id, part: part_and_last >> 1, last: part_and_last & 1 == 1, bytes: reader.0 })
    }
}

/// The low two bits of a fragment's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FragmentFlags {
    /// Whether the compile log's model starts afresh with this fragment.
    pub starts_segment: bool,
    /// Whether the fragment completes a block, which can then be decoded.
    pub ends_block: bool,
}

impl FragmentFlags {
    pub const NONE: Self = Self { starts_segment: false, ends_block: false };
    const STARTS_SEGMENT: u8 = 0b01;
    const ENDS_BLOCK: u8 = 0b10;
    const ALL: u8 = Self::STARTS_SEGMENT | Self::ENDS_BLOCK;

    /// Reads the flags from the low two bits.
    pub fn from_bits(bits: u8) -> Self {
        Self {
            starts_segment: bits & Self::STARTS_SEGMENT != 0,
            ends_block: bits & Self::ENDS_BLOCK != 0,
        }
    }

    pub fn bits(self) -> u8 {
        let bit = |set: bool, bit: u8| if set { bit } else { 0 };
        bit(self.starts_segment, Self::STARTS_SEGMENT) | bit(self.ends_block, Self::ENDS_BLOCK)
    }
}

/// One frame's share of the coded compile log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragment<'a> {
    /// Its position among the session's fragments, from 0.
    pub number: u32,
    pub flags: FragmentFlags,
    pub bytes: &'a [u8],
}

impl Fragment<'_> {
    /// Writes all that comes before the bytes. The length of this head does not depend on the
    /// flags.
    pub fn write_head(&self, out: &mut impl Put) {
        out.put(FRAGMENT | self.flags.bits());
        out.put_varint(self.number.into());
    }
}

/// One row of parity over a group of consecutive fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParityRow<'a> {
    /// The number of the group's first fragment.
    pub first: u32,
    /// How many fragments the group has.
    pub count: u8,
    /// Which of the group's rows this is, from 0.
    pub row: u8,
    pub sum: &'a [u8],
}

impl ParityRow<'_> {
    pub fn write(&self, out: &mut impl Put) {
        out.put(PARITY);
        out.put_varint(self.first.into());
        out.put_all(&[self.count, self.row]);
        out.put_all(self.sum);
    }
}

/// Writes a floor packet, which names the lowest spool number that the sender may still send.
pub fn write_floor(floor: u64, out: &mut impl Put) {
    out.put(FLOOR);
    out.put_varint(floor);
}

/// The content of a frame that has passed its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    Catalog(Catalog<'a>),
    Keyframe(Piece<'a>),
    Record(Piece<'a>),
    /// The head of a sample packet, and its range-coded payload.
    Samples(SampleHead, &'a [u8]),
    Fragment(Fragment<'a>),
    Parity(ParityRow<'a>),
    /// The lowest spool number that the sender may still send.
    Floor(u64),
    /// A kind from a later version.
    Unknown,
}

impl<'a> Packet<'a> {
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(packet);
        Some(match reader.byte()? {
            CATALOG => Self::Catalog(Catalog::parse(packet)?),
            KEYFRAME => Self::Keyframe(Piece::read(reader)?),
            RECORD => Self::Record(Piece::read(reader)?),
            kind if kind & !FragmentFlags::ALL == FRAGMENT => {
                let number = reader.narrow()?;
                Self::Fragment(Fragment {
                    number,
                    flags: FragmentFlags::from_bits(kind),
                    bytes: reader.0,
                })
            }
            PARITY => {
                let (first, [count, row]) = (reader.narrow()?, reader.array()?);
                Self::Parity(ParityRow { first, count, row, sum: reader.0 })
            }
            FLOOR => Self::Floor(reader.varint()?),
            SAMPLES.. => SampleHead::parse(packet).map(|(head, rest)| Self::Samples(head, rest))?,
            _ => Self::Unknown,
        })
    }

    /// What the packet carries. `epoch` is the one under which its frame passed the check.
    pub fn role(&self, epoch: Epoch) -> Role {
        match *self {
            Self::Catalog(_) => Role::Catalog,
            Self::Keyframe(piece) => Role::Keyframe { epoch: piece.id, part: piece.part },
            Self::Record(piece) => {
                Role::Record { index: piece.id, part: piece.part, last: piece.last }
            }
            Self::Samples(..) => Role::Samples { epoch: epoch.0 },
            Self::Fragment(Fragment { number, flags, .. }) => {
                Role::Fragment { number, starts_segment: flags.starts_segment }
            }
            Self::Parity(_) => Role::Parity,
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

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    use crate::testing::written;

    #[test]
    fn sample_heads_have_their_bytes() {
        for (device, slot, bytes) in
            [(0, 0, &hex!("80")[..]), (0, 62, &hex!("be")), (7, 5, &hex!("c5 07"))]
        {
            let head = SampleHead { device, slot };
            assert_eq!(written(|out| head.write(out)), bytes);
            assert_eq!(Packet::parse(bytes), Some(Packet::Samples(head, &[])));
        }
    }

    #[test]
    fn piece_heads_have_their_bytes() {
        let whole = Piece { id: 1, part: 0, last: true, bytes: &[] };
        assert_eq!(written(|out| whole.write_head(KEYFRAME, out)), hex!("02 01 01"));
        assert_eq!(Packet::parse(&hex!("02 01 01")), Some(Packet::Keyframe(whole)));
        let middle = Piece { id: 300, part: 64, last: false, bytes: &[] };
        assert_eq!(written(|out| middle.write_head(RECORD, out)), hex!("03 ac02 8001"));
        assert_eq!(Packet::parse(&hex!("03 ac02 8001")), Some(Packet::Record(middle)));
    }

    #[test]
    fn fragment_heads_have_their_bytes() {
        for (starts_segment, ends_block, bytes) in [
            (false, false, hex!("04 ac02")),
            (true, false, hex!("05 ac02")),
            (false, true, hex!("06 ac02")),
        ] {
            let flags = FragmentFlags { starts_segment, ends_block };
            let fragment = Fragment { number: 300, flags, bytes: &[] };
            assert_eq!(written(|out| fragment.write_head(out)), bytes);
            assert_eq!(Packet::parse(&bytes), Some(Packet::Fragment(fragment)));
        }
    }

    #[test]
    fn a_parity_row_has_its_bytes() {
        let row = ParityRow { first: 300, count: 4, row: 1, sum: &hex!("ca00") };
        assert_eq!(written(|out| row.write(out)), hex!("08 ac02 04 01 ca00"));
        assert_eq!(Packet::parse(&hex!("08 ac02 04 01 ca00")), Some(Packet::Parity(row)));
    }

    #[test]
    fn a_floor_has_its_bytes() {
        assert_eq!(written(|out| write_floor(300, out)), hex!("09 ac02"));
        assert_eq!(Packet::parse(&hex!("09 ac02")), Some(Packet::Floor(300)));
    }

    #[test]
    fn a_reserved_kind_is_unknown_and_a_truncated_head_is_malformed() {
        assert_eq!(Packet::parse(&hex!("3f 00")), Some(Packet::Unknown));
        for bytes in [&hex!("c5")[..], &hex!("02 01"), &hex!("04"), &hex!("08 00 01"), &hex!("09")]
        {
            assert_eq!(Packet::parse(bytes), None, "{bytes:02x?}");
        }
    }
}
