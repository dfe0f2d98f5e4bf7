//! The acknowledgement frame: a ledger's floor, and as many of its ranges as fit.

use core::ops::Range;

use super::ledger::Ledger;
use crate::memory::Memory;
use crate::wire::cursor::{Put, Reader, Writer};
use crate::wire::identity::Epoch;
use crate::wire::kind;
use crate::wire::protect::FrameProtector;

/// An authentic acknowledgement, from [`Sender::read_ack`](crate::Sender::read_ack).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ack<'a> {
    floor: u64,
    /// Pairs of a hole's length and a range's length.
    ranges: &'a [u8],
}

impl<'a> Ack<'a> {
    /// The lowest number that the collector still wants.
    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// All that needs no further sending, in order: first the numbers below the floor.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<'a> {
        let mut reader = Reader(self.ranges);
        core::iter::successors(Some(0..self.floor), move |last| {
            let start = last.end.checked_add(reader.varint()?)?;
            Some(start..start.checked_add(reader.varint()?)?)
        })
    }

    pub(crate) fn write<'b>(
        protector: &FrameProtector,
        ledger: &Ledger<impl Memory>,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let room = buffer.len().checked_sub(protector.form.check_len())?;
        let mut writer = Writer::new(buffer);
        writer.put(kind::ACK);
        writer.put_all(&protector.tag().0.to_le_bytes());
        writer.put_varint(ledger.floor());
        let (mut len, mut last) = (writer.len(), ledger.floor());
        for range in ledger.ranges() {
            writer.put_varint(range.start - last);
            writer.put_varint(range.end - range.start);
            if writer.len() > room {
                break;
            }
            (len, last) = (writer.len(), range.end);
        }
        let frame = buffer.get_mut(..len + protector.form.check_len())?;
        let (covered, check) = frame.split_at_mut(len);
        #[cfg(feature = "seal")]
        if let Some(keys) = &protector.keys {
            check.copy_from_slice(&hmac::Mac::finalize(keys.ack_mac(covered)?).into_bytes()[..16]);
            return Some(frame);
        }
        check.copy_from_slice(&protector.crc(covered, kind::ACK, Epoch::NONE));
        Some(frame)
    }

    pub(crate) fn open(protector: &FrameProtector, frame: &'a [u8]) -> Option<Self> {
        let (covered, check) =
            frame.split_at_checked(frame.len().checked_sub(protector.form.check_len())?)?;
        let mut reader = Reader(covered);
        if reader.byte()? != kind::ACK || reader.array()? != protector.tag().0.to_le_bytes() {
            return None;
        }
        let ack = Self { floor: reader.varint()?, ranges: reader.0 };
        #[cfg(feature = "seal")]
        if let Some(keys) = &protector.keys {
            return hmac::Mac::verify_truncated_left(keys.ack_mac(covered)?, check)
                .ok()
                .map(|()| ack);
        }
        (check == protector.crc(covered, kind::ACK, Epoch::NONE)).then_some(ack)
    }
}
