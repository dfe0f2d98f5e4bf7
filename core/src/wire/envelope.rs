//! A frame's envelope: the optional header before its packet, and the check after it.
//!
//! ```text
//! bare                                       | packet | CRC (4)  |
//! tagged   | control (4) | session tag (4)   | packet | CRC (4)  |
//! sealed   | control (4) | session tag (4)   | packet | MAC (16) |
//! ```

use super::crc::{CrcMask, crc32c};
use super::identity::SessionTag;
use super::kind;

/// Where each field of the header lies.
mod field {
    use core::ops::Range;

    /// A big-endian word whose bits are given in [`control`](super::control).
    pub const CONTROL: Range<usize> = 0..4;
    /// The session's tag, little-endian.
    pub const SESSION_TAG: Range<usize> = 4..8;
}

/// The bits of the header's control word.
mod control {
    /// Bits 31 and 30 are `01` in a header. No packet starts that way.
    pub const MARKER_BITS: u32 = 0b11 << 30;
    pub const MARKER: u32 = 0b01 << 30;
    /// Bit 29 is set if the frame is sealed.
    pub const SEALED: u32 = 1 << 29;
    /// Bits 28 to 0 hold the frame counter.
    pub const COUNTER_BITS: u32 = (1 << 29) - 1;
}

pub(crate) const HEADER_LEN: usize = field::SESSION_TAG.end;
pub(crate) const CRC_LEN: usize = 4;
/// The length of the Poly1305 message authentication code that ends a sealed frame.
pub(crate) const MAC_LEN: usize = 16;

/// The highest frame counter of a tagged session: 17 years at one frame per second.
pub const MAX_COUNTER: u32 = control::COUNTER_BITS;

/// How a session's frames are wrapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Form {
    /// A packet and its CRC, for a byte stream with one sender.
    Bare,
    /// A header with a counter and a session tag comes first, for datagrams and spools.
    Tagged,
    /// The frame has a header, is encrypted, and ends in a MAC instead of a CRC.
    Sealed,
}

impl Form {
    /// Bytes in front of the packet.
    pub const fn header_len(self) -> usize {
        if matches!(self, Self::Bare) { 0 } else { HEADER_LEN }
    }

    /// Bytes behind the packet.
    pub const fn check_len(self) -> usize {
        if matches!(self, Self::Sealed) { MAC_LEN } else { CRC_LEN }
    }
}

/// The session tag of a frame that has one. Nothing is checked, so it only says which session to
/// try.
pub fn peek_tag(frame: &[u8]) -> Option<SessionTag> {
    Some(Envelope::parse(frame).ok()?.header?.tag)
}

/// How a frame claims to be wrapped. Nothing is checked.
pub fn peek_form(frame: &[u8]) -> Option<Form> {
    Some(Envelope::parse(frame).ok()?.form)
}

/// Whether a frame looks like a catalog, for a quick first pass over a file. Nothing is checked.
pub fn peek_catalog(frame: &[u8]) -> bool {
    Envelope::parse(frame).is_ok_and(|envelope| envelope.kind == kind::CATALOG)
}

/// Why some bytes are not a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EnvelopeError {
    /// They are too short for the header and the check of their form.
    Truncated,
    /// Nothing lies between the header and the check.
    EmptyPacket,
}

/// The header of a tagged or sealed frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub sealed: bool,
    /// The frame's number within its session, at most [`MAX_COUNTER`].
    pub counter: u32,
    pub tag: SessionTag,
}

impl Header {
    /// Reads the header at the start of a frame. A bare frame has none.
    fn parse(frame: &[u8]) -> Result<Option<Self>, EnvelopeError> {
        let word = |field: core::ops::Range<usize>| {
            frame.get(field).and_then(|bytes| bytes.try_into().ok()).ok_or(EnvelopeError::Truncated)
        };
        let control = u32::from_be_bytes(word(field::CONTROL)?);
        if control & control::MARKER_BITS != control::MARKER {
            return Ok(None);
        }
        Ok(Some(Self {
            sealed: control & control::SEALED != 0,
            counter: control & control::COUNTER_BITS,
            tag: SessionTag(u32::from_le_bytes(word(field::SESSION_TAG)?)),
        }))
    }

    pub fn write(self, bytes: &mut [u8; HEADER_LEN]) {
        let sealed = if self.sealed { control::SEALED } else { 0 };
        let control = control::MARKER | sealed | self.counter;
        bytes[field::CONTROL].copy_from_slice(&control.to_be_bytes());
        bytes[field::SESSION_TAG].copy_from_slice(&self.tag.0.to_le_bytes());
    }
}

/// A received frame that was taken apart, but not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope<'a> {
    pub form: Form,
    pub header: Option<Header>,
    /// The packet's first byte, which is readable in every form.
    pub kind: u8,
    /// The whole packet. In a sealed frame, all but its clear part is still encrypted.
    pub packet: &'a [u8],
    /// The bytes that the check covers: the header and the packet.
    pub covered: &'a [u8],
    /// The CRC or the MAC.
    pub check: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub fn parse(frame: &'a [u8]) -> Result<Self, EnvelopeError> {
        let header = Header::parse(frame)?;
        let form = match header {
            None => Form::Bare,
            Some(Header { sealed: false, .. }) => Form::Tagged,
            Some(Header { sealed: true, .. }) => Form::Sealed,
        };
        let check_start =
            frame.len().checked_sub(form.check_len()).ok_or(EnvelopeError::Truncated)?;
        let (covered, check) = frame.split_at(check_start);
        let packet = covered.get(form.header_len()..).ok_or(EnvelopeError::Truncated)?;
        let kind = *packet.first().ok_or(EnvelopeError::EmptyPacket)?;
        Ok(Self { form, header, kind, packet, covered, check })
    }

    /// The readable packet of a frame that has passed its check. Checking a sealed frame leaves it
    /// decrypted in `scratch`.
    pub fn plain_packet<'s>(&self, scratch: &'s [u8]) -> &'s [u8]
    where
        'a: 's,
    {
        let decrypted = scratch.get(self.form.header_len()..self.covered.len());
        decrypted.filter(|_| self.form == Form::Sealed).unwrap_or(self.packet)
    }

    /// The mask that the sender put on the CRC, if the frame is undamaged. A sealed frame has none.
    ///
    /// A receiver computes this once, and compares it with the mask of each session and epoch.
    pub fn crc_mask(&self) -> Option<CrcMask> {
        let crc = u32::from_le_bytes(self.check.try_into().ok()?);
        Some(CrcMask(crc32c(self.covered) ^ crc))
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    const TAG: SessionTag = SessionTag(0x2D89_5D15);

    #[test]
    fn headers_have_their_bytes() {
        for (sealed, counter, bytes) in [
            (false, 2, hex!("40000002 155d892d")),
            (true, 2, hex!("60000002 155d892d")),
            (false, MAX_COUNTER, hex!("5fffffff 155d892d")),
        ] {
            let (header, mut out) = (Header { sealed, counter, tag: TAG }, [0; HEADER_LEN]);
            header.write(&mut out);
            assert_eq!(out, bytes);
            assert_eq!(Header::parse(&bytes), Ok(Some(header)));
        }
    }

    #[test]
    fn each_form_is_taken_apart_at_its_own_boundaries() {
        let cases: [(Form, &[u8], &[u8]); 3] = [
            (Form::Bare, &[], &hex!("f64c9728")),
            (Form::Tagged, &hex!("40000002 155d892d"), &hex!("199147c4")),
            (Form::Sealed, &hex!("60000002 155d892d"), &hex!("b33151ad3af24c8d8323f4562c0d5d69")),
        ];
        for (form, header, check) in cases {
            let packet = hex!("80 f681f7f5307f50c4");
            let frame = [header, &packet, check].concat();
            let envelope = Envelope::parse(&frame).unwrap();
            assert_eq!(
                (envelope.form, envelope.packet, envelope.check),
                (form, &packet[..], check)
            );
            assert_eq!(peek_tag(&frame), (form != Form::Bare).then_some(TAG));
        }
    }

    #[test]
    fn a_frame_without_room_for_a_packet_is_refused() {
        let error = |frame: &[u8]| Envelope::parse(frame).err();
        assert_eq!(error(&hex!("800102")), Some(EnvelopeError::Truncated));
        assert_eq!(error(&hex!("40000002 155d")), Some(EnvelopeError::Truncated));
        assert_eq!(error(&hex!("60000002 155d892d 80 199147c4")), Some(EnvelopeError::Truncated));
        assert_eq!(error(&hex!("40000002 155d892d 199147c4")), Some(EnvelopeError::EmptyPacket));
    }
}
