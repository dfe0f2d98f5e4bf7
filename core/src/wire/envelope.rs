//! A frame's envelope: the optional tagged header before its packet, and the check behind it.

use super::packet;
#[cfg(feature = "seal")]
use super::seal::{NodeKey, SessionKeys};
use super::{Catalog, Origin, Tag, crc32c};

/// The highest frame counter of a tagged session: 17 years at one frame per second.
pub const MAX_COUNTER: u32 = (1 << 29) - 1;

const MARKER_MASK: u32 = 0xC000_0000;
const TAGGED: u32 = 0x4000_0000;
const SEALED: u32 = 0x2000_0000;

/// How a session's frames are wrapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Form {
    /// Packet and CRC, for a byte stream with one sender.
    Bare,
    /// With a counter and a tag in front, for datagrams and spools.
    Tagged,
    /// Tagged and encrypted, with an AEAD tag in place of the CRC.
    Sealed,
}

impl Form {
    /// Bytes in front of the packet.
    pub const fn header_len(self) -> usize {
        if matches!(self, Self::Bare) { 0 } else { 8 }
    }

    /// Bytes behind the packet.
    pub const fn check_len(self) -> usize {
        if matches!(self, Self::Sealed) { 16 } else { 4 }
    }
}

/// The tag of a frame that has one. Nothing is checked: it only says where to try the frame.
pub fn peek_tag(frame: &[u8]) -> Option<Tag> {
    Envelope::parse(frame).and_then(|envelope| envelope.header).map(|(_, tag)| tag)
}

/// Whether a frame looks like a catalog, for a quick first pass over a file. Nothing is checked.
pub fn peek_catalog(frame: &[u8]) -> bool {
    Envelope::parse(frame).is_some_and(|envelope| envelope.packet[0] == packet::CATALOG)
}

/// A received frame, taken apart but not yet checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope<'a> {
    pub form: Form,
    /// Counter and tag.
    pub header: Option<(u32, Tag)>,
    /// Never empty. If sealed, only its first [`packet::clear_len`] bytes are readable.
    pub packet: &'a [u8],
    /// Header and packet.
    covered: &'a [u8],
    check: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let word = u32::from_be_bytes(*frame.first_chunk()?);
        let (form, header) = if word & MARKER_MASK == TAGGED {
            let tag = Tag(u32::from_le_bytes(*frame.get(4..)?.first_chunk()?));
            let form = if word & SEALED == 0 { Form::Tagged } else { Form::Sealed };
            (form, Some((word & MAX_COUNTER, tag)))
        } else {
            (Form::Bare, None)
        };
        let (covered, check) = frame.split_at(frame.len().checked_sub(form.check_len())?);
        let packet = covered.get(form.header_len()..).filter(|packet| !packet.is_empty())?;
        Some(Self { form, header, packet, covered, check })
    }

    /// The packet, once [`Guard::open`] has accepted the frame with this `scratch`.
    pub fn plain_packet<'s>(&self, scratch: &'s [u8]) -> &'s [u8]
    where
        'a: 's,
    {
        let decrypted = scratch.get(self.form.header_len()..self.covered.len());
        decrypted.filter(|_| self.form == Form::Sealed).unwrap_or(self.packet)
    }

    /// The salt that an unsealed frame was checked with, if it is undamaged.
    pub fn residue(&self) -> u32 {
        crc32c(self.covered) ^ self.check.first_chunk().map_or(0, |&crc| u32::from_le_bytes(crc))
    }
}

/// What one session needs to close its frames and to open them again.
#[derive(Clone)]
pub(crate) struct Guard {
    pub form: Form,
    pub tag: Tag,
    salt: u32,
    #[cfg(feature = "seal")]
    pub keys: Option<SessionKeys>,
}

impl Guard {
    pub fn new(origin: &Origin<'_>, form: Form) -> Self {
        let digest = origin.digest();
        Self {
            form,
            tag: Tag(digest as u32),
            salt: (digest >> 32) as u32,
            #[cfg(feature = "seal")]
            keys: None,
        }
    }

    #[cfg(feature = "seal")]
    pub fn sealed(origin: &Origin<'_>, key: &NodeKey) -> Self {
        Self { keys: Some(key.for_session(origin.session)), ..Self::new(origin, Form::Sealed) }
    }

    /// What is XORed into the CRC. A catalog has to check out before its session is known.
    pub fn salt(&self, kind: u8, epoch: u32) -> u32 {
        if kind == packet::CATALOG { 0 } else { self.salt ^ epoch.wrapping_mul(0x9E37_79B1) }
    }

    /// Fills in header and check around the packet that stands in `frame`.
    ///
    /// `epoch` names the keyframe of a sample packet, and is 0 for any other.
    pub fn close(&self, frame: &mut [u8], counter: u32, epoch: u32) {
        if let (Form::Tagged | Form::Sealed, Some(header)) = (self.form, frame.first_chunk_mut()) {
            let word = TAGGED | if self.form == Form::Sealed { SEALED } else { 0 } | counter;
            *header = (u64::from(self.tag.0) << 32 | u64::from(word.swap_bytes())).to_le_bytes();
        }
        #[cfg(feature = "seal")]
        if let Some(keys) = &self.keys {
            return keys.seal(frame, counter, epoch);
        }
        if let Some((covered, check)) = frame.split_last_chunk_mut() {
            let kind = covered.get(self.form.header_len()).copied().unwrap_or(0);
            *check = (crc32c(covered) ^ self.salt(kind, epoch)).to_le_bytes();
        }
    }

    /// Whether this session sent the frame, under that epoch. `residue` is the envelope's. A sealed
    /// frame is left decrypted in `scratch`.
    pub fn open(
        &self,
        envelope: &Envelope<'_>,
        residue: u32,
        epoch: u32,
        #[cfg_attr(not(feature = "seal"), expect(unused))] scratch: &mut [u8],
    ) -> bool {
        if envelope.form != self.form || envelope.header.is_some_and(|(_, tag)| tag != self.tag) {
            return false;
        }
        #[cfg(feature = "seal")]
        if let (Some(keys), Some((counter, _))) = (&self.keys, envelope.header) {
            return keys.open(envelope.covered, envelope.check, counter, epoch, scratch).is_some();
        }
        let kind = envelope.packet[0];
        let is_ours =
            |(origin, _): (Origin<'_>, _)| Self::new(&origin, self.form).id() == self.id();
        residue == self.salt(kind, epoch)
            && (kind != packet::CATALOG
                || Catalog::parse_name(envelope.packet).is_some_and(is_ours))
    }

    fn id(&self) -> (Tag, u32) {
        (self.tag, self.salt)
    }
}
