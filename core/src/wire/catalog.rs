//! The catalog: the packet that introduces a session, and repeats so that listeners can join.

use super::cursor::{Put, Reader};
use super::identity::{MAX_NAME, Origin, SessionId, SpoolId};
use super::{FORMAT_VERSION, kind};
use crate::time::{Anchor, Clock, Millis};

/// The bits of a catalog's flags byte.
mod flag {
    /// These are 0 without a wall clock, and otherwise 1 more than its [`Clock`](crate::Clock).
    pub const CLOCK_BITS: u8 = 0b0011;
    pub const SPOOLED: u8 = 0b0100;
    pub const CLOSED: u8 = 0b1000;
}

/// The most bytes in all fields but the node's name and the spool: kind, version, session id, the
/// name's length, flags, time, anchor, and three counts.
const MAX_FIXED_LEN: usize = 1 + 1 + 8 + 1 + 1 + 6 + 10 + 3 * 5;
/// The most bytes in a spool's generation and boot.
const MAX_SPOOL_LEN: usize = 8 + 5;

/// How many records of each kind a session has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counts {
    /// Samples, of all devices together.
    pub samples: u32,
    /// Control records.
    pub records: u32,
    /// Compile entries.
    pub compilations: u32,
}

/// A session's identity, clock and progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Catalog<'a> {
    /// The node and the session that it introduces.
    pub origin: Origin<'a>,
    /// When it was sent.
    pub now: Millis,
    /// The wall clock at that time, if the sender has one.
    pub anchor: Option<Anchor>,
    /// What was sent before it.
    pub counts: Counts,
    /// Whether it ends the session.
    pub closed: bool,
}

impl<'a> Catalog<'a> {
    /// The furthest that `now` may be from zero, in milliseconds. That is 69 years, and fits six
    /// bytes.
    pub(crate) const TIME_RANGE: i64 = (1 << 41) - 1;

    /// The length of the longest catalog of any session.
    pub(crate) const MAX_LEN: usize = MAX_FIXED_LEN + MAX_NAME + MAX_SPOOL_LEN;

    /// The length of the longest catalog of this session.
    pub(crate) const fn max_len(origin: &Origin<'_>) -> usize {
        MAX_FIXED_LEN + origin.node.len() + if origin.spool.is_some() { MAX_SPOOL_LEN } else { 0 }
    }

    pub(crate) fn write(&self, out: &mut impl Put) {
        out.put_all(&[kind::CATALOG, FORMAT_VERSION]);
        out.put_all(&self.origin.session.0.to_le_bytes());
        out.put_str(self.origin.node);
        let clock = self.anchor.map_or(0, |anchor| anchor.clock as u8 + 1);
        let spooled = if self.origin.spool.is_some() { flag::SPOOLED } else { 0 };
        out.put(clock | spooled | if self.closed { flag::CLOSED } else { 0 });
        out.put_signed(self.now.0);
        if let Some(anchor) = self.anchor {
            out.put_signed(anchor.unix_at_zero);
        }
        if let Some(spool) = self.origin.spool {
            out.put_all(&spool.generation.to_le_bytes());
            out.put_varint(spool.boot.into());
        }
        for count in [self.counts.samples, self.counts.records, self.counts.compilations] {
            out.put_varint(count.into());
        }
    }

    /// Reads the part that stays clear in a sealed catalog, and returns the rest. That part is the
    /// same in every version.
    pub(crate) fn parse_name(packet: &'a [u8]) -> Option<(Origin<'a>, Reader<'a>)> {
        let mut reader = Reader(packet);
        reader.array().filter(|&[kind, _version]| kind == kind::CATALOG)?;
        let session = SessionId(u64::from_le_bytes(reader.array()?));
        let node = reader.str().filter(|node| node.len() <= MAX_NAME)?;
        Some((Origin::new(node, session), reader))
    }

    /// Reads a catalog. Bytes after the known fields belong to later versions, and are ignored.
    pub(crate) fn parse(packet: &'a [u8]) -> Option<Self> {
        let (mut origin, mut reader) =
            Self::parse_name(packet).filter(|_| packet.get(1) == Some(&FORMAT_VERSION))?;
        let (flags, now) = (reader.byte()?, Millis(reader.signed()?));
        let clocks = [None, Some(Clock::Estimated), Some(Clock::Unsynced), Some(Clock::Synced)];
        let anchor = match clocks[usize::from(flags & flag::CLOCK_BITS)] {
            Some(clock) => Some(Anchor { unix_at_zero: reader.signed()?, clock }),
            None => None,
        };
        if flags & flag::SPOOLED != 0 {
            let generation = u64::from_le_bytes(reader.array()?);
            origin.spool = Some(SpoolId { generation, boot: reader.narrow()? });
        }
        let (samples, records) = (reader.narrow()?, reader.narrow()?);
        let counts = Counts { samples, records, compilations: reader.narrow()? };
        Some(Self { origin, now, anchor, counts, closed: flags & flag::CLOSED != 0 })
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    use crate::testing::{BOX, written};

    const OPENING: Catalog<'_> = Catalog {
        origin: BOX,
        now: Millis(0),
        anchor: None,
        counts: Counts { samples: 0, records: 0, compilations: 0 },
        closed: false,
    };

    fn assert_bytes(catalog: Catalog<'_>, after_names: &[u8]) {
        let bytes = [&hex!("01 01 0100000000000000 03626f78"), after_names].concat();
        assert_eq!(written(|out| catalog.write(out)), bytes);
        assert_eq!(Catalog::parse(&bytes), Some(catalog));
        assert_eq!(Catalog::parse(&bytes[..bytes.len() - 1]), None);
    }

    #[test]
    fn a_closing_catalog_has_its_bytes() {
        let anchor = Some(Anchor { unix_at_zero: 0, clock: Clock::Synced });
        let counts = Counts { samples: 3, records: 1, compilations: 1 };
        let catalog = Catalog { now: Millis(3000), anchor, counts, closed: true, ..OPENING };
        assert_bytes(catalog, &hex!("0b f02e 00 03 01 01"));
    }

    #[test]
    fn a_spooled_catalog_has_its_bytes() {
        let origin = BOX.spooled(SpoolId { generation: 0x0807_0605_0403_0201, boot: 300 });
        let anchor = Some(Anchor { unix_at_zero: 1000, clock: Clock::Unsynced });
        let catalog = Catalog { origin, now: Millis(-1), anchor, ..OPENING };
        assert_bytes(catalog, &hex!("06 01 d00f 0102030405060708 ac02 00 00 00"));
    }

    #[test]
    fn the_longest_catalog_has_the_stated_length() {
        let node = "n".repeat(MAX_NAME);
        let catalog = Catalog {
            origin: Origin::new(&node, SessionId(1))
                .spooled(SpoolId { generation: 1, boot: u32::MAX }),
            now: Millis(-Catalog::TIME_RANGE),
            anchor: Some(Anchor { unix_at_zero: i64::MIN, clock: Clock::Synced }),
            counts: Counts { samples: u32::MAX, records: u32::MAX, compilations: u32::MAX },
            closed: true,
        };
        assert_eq!(written(|out| catalog.write(out)).len(), Catalog::MAX_LEN);
    }
}
