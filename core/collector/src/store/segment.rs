//! The names of segment files.

use std::io;

use emberwire_host::Disk;
use emberwire_schema::UnixMillis;
use jiff::civil::DateTime;
use jiff::{Timestamp, tz::Offset};

/// Bytes of a segment's header, with COBS.
pub(super) const HEADER_LEN: u64 = 17;
const TIME: &str = "%Y%m%dT%H%M%SZ";

/// One file of a store, such as `0000000042-20260301T120000Z.ew`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    /// Numbers rise from [`FIRST`](Self::FIRST). They alone give the order, as clocks can step back.
    pub number: u64,
    pub started: UnixMillis,
    pub name: String,
    pub size: u64,
}

impl Segment {
    pub const FIRST: u64 = emberwire_host::note::FIRST_SEGMENT;
    pub const LAST: u64 = 9_999_999_999;

    pub fn new(number: u64, started: UnixMillis) -> Self {
        let time = Timestamp::from_millisecond(started.0.max(0)).unwrap_or(Timestamp::UNIX_EPOCH);
        Self { number, started, name: format!("{number:010}-{}.ew", time.strftime(TIME)), size: 0 }
    }

    /// The segments on a disk, oldest first. Files with other names are ignored.
    pub fn list(disk: &impl Disk) -> io::Result<Vec<Self>> {
        let mut segments: Vec<_> = disk.list()?.into_iter().filter_map(Self::parse).collect();
        segments.sort_by_key(|segment| segment.number);
        Ok(segments)
    }

    fn parse((name, size): (String, u64)) -> Option<Self> {
        let (number, time) = name.strip_suffix(".ew")?.split_once('-')?;
        let time = Offset::UTC.to_timestamp(DateTime::strptime(TIME, time).ok()?).ok()?;
        // Ten digits last for ever, and leave the number far from overflowing.
        let number = number.parse().ok().filter(|_| number.len() == 10)?;
        Some(Self { number, started: UnixMillis(time.as_millisecond()), name, size })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_holds_number_and_start_and_other_files_are_passed_over() {
        let segment = Segment::new(42, UnixMillis(1_772_366_400_000));
        assert_eq!(segment.name, "0000000042-20260301T120000Z.ew");
        assert_eq!(Segment::parse((segment.name.clone(), 0)), Some(segment));
        for name in ["state", "box-7.ew", "42-20260301T120000Z.ew", "0000000042-2026.ew"] {
            assert_eq!(Segment::parse((name.into(), 0)), None);
        }
    }
}
