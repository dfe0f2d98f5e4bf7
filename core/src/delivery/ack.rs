//! The acknowledgement frame: a ledger's floor, as many of its ranges as fit, and feedback.

use core::ops::Range;

use super::feedback::Feedback;
use super::ledger::Ledger;
use crate::memory::Memory;
use crate::wire::cursor::{Put, Reader, Writer};
use crate::wire::identity::Epoch;
use crate::wire::kind;
use crate::wire::protect::FrameProtector;

/// The most bytes that a varint takes.
const MAX_VARINT: usize = 10;

/// An authentic acknowledgement, from [`Sender::read_ack`](crate::Sender::read_ack).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ack<'a> {
    floor: u64,
    /// Pairs of a hole's length and a range's length. A varint without a partner is the feedback.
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

    /// Whether the frame with this number needs no further sending.
    pub fn contains(&self, number: u64) -> bool {
        self.ranges().any(|range| range.contains(&number))
    }

    /// The number behind the last range. An acknowledgement that was cut short to fit says nothing
    /// about the frames from there on.
    pub fn end(&self) -> u64 {
        self.ranges().last().map_or(self.floor, |range| range.end)
    }

    /// What the collector has added, unless it is of the first release.
    pub fn feedback(&self) -> Option<Feedback> {
        let mut reader = Reader(self.ranges);
        loop {
            let first = reader.varint()?;
            if reader.0.is_empty() {
                return Some(Feedback::from_bits(first));
            }
            reader.varint()?;
        }
    }

    pub(crate) fn write<'b>(
        protector: &FrameProtector,
        ledger: &Ledger<impl Memory>,
        feedback: Option<Feedback>,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let mut trailer = [0; MAX_VARINT];
        let mut writer = Writer::new(&mut trailer);
        if let Some(feedback) = feedback {
            writer.put_varint(feedback.to_bits());
        }
        let trailer_len = writer.len();
        let room = buffer.len().checked_sub(trailer_len + protector.form.check_len())?;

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
        let frame = buffer.get_mut(..len + trailer_len + protector.form.check_len())?;
        let (covered, check) = frame.split_at_mut_checked(len + trailer_len)?;
        covered.get_mut(len..)?.copy_from_slice(trailer.get(..trailer_len)?);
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

#[cfg(test)]
mod tests {
    use super::super::feedback::{AckDelay, Extensions};
    use super::*;
    use crate::memory::Inline;
    use crate::wire::envelope::Form;
    use crate::wire::identity::{Origin, SessionId};

    /// All below 300 is stored, and so are 302 to 304.
    const PLAIN: &[u8] = b"\x0a\x15\x5d\x89\x2d\xac\x02\x02\x03\xa0\x2a\x2a\x87";
    /// The same with an offer, from a collector that held frame 304 for 20 ms.
    const WITH_FEEDBACK: &[u8] =
        b"\x0a\x15\x5d\x89\x2d\xac\x02\x02\x03\x94\x80\x2c\xf1\x1d\x0d\x97";

    fn protector() -> FrameProtector {
        FrameProtector::new(&Origin::new("box", SessionId(1)), Form::Tagged)
    }

    fn ledger() -> Ledger<Inline<4, 0, 0>> {
        let mut ledger = Ledger::new();
        ledger.raise_floor(300);
        ledger.enter_range(302..305);
        ledger
    }

    fn feedback() -> Feedback {
        Feedback::new(Extensions::SESSION_LEDGERS, AckDelay::new(304, 20))
    }

    #[test]
    fn an_acknowledgement_is_written_as_specified() {
        assert_eq!(Ack::write(&protector(), &ledger(), None, &mut [0; 64]), Some(PLAIN));
        let buffer = &mut [0; 64];
        assert_eq!(
            Ack::write(&protector(), &ledger(), Some(feedback()), buffer),
            Some(WITH_FEEDBACK)
        );
    }

    #[test]
    fn an_acknowledgement_is_read_as_specified() {
        for (frame, feedback) in [(PLAIN, None), (WITH_FEEDBACK, Some(feedback()))] {
            let ack = Ack::open(&protector(), frame).unwrap();
            assert!(ack.ranges().eq([0..300, 302..305]));
            assert_eq!((ack.feedback(), ack.end()), (feedback, 305));
            assert!(ack.contains(302) && !ack.contains(301));
        }
    }

    #[test]
    fn a_short_buffer_costs_ranges_and_never_the_feedback() {
        let buffer = &mut [0; WITH_FEEDBACK.len() - 1];
        let frame = Ack::write(&protector(), &ledger(), Some(feedback()), buffer).unwrap();
        let ack = Ack::open(&protector(), frame).unwrap();
        assert_eq!((ack.end(), ack.feedback()), (300, Some(feedback())));
    }

    #[test]
    fn another_sessions_acknowledgement_is_refused() {
        let other = FrameProtector::new(&Origin::new("box", SessionId(2)), Form::Tagged);
        assert!(Ack::open(&other, PLAIN).is_none());
    }
}
