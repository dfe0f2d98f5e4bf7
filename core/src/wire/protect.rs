//! Adding a session's header and check to a packet, and verifying them on receipt.

use super::catalog::Catalog;
use super::crc::{CrcMask, crc32c};
use super::envelope::{CRC_LEN, Envelope, Form, Header};
use super::identity::{Epoch, Origin, SessionDigest, SessionTag};
use super::kind;
#[cfg(feature = "seal")]
use super::seal::{NodeKey, SessionKeys};

/// Spreads the bits of an epoch over the whole of a CRC mask.
const EPOCH_MULTIPLIER: u32 = 0x9E37_79B1;

/// Protects the frames of one session, with a masked CRC or with encryption, and verifies them.
#[derive(Clone)]
pub(crate) struct FrameProtector {
    pub form: Form,
    pub digest: SessionDigest,
    /// The keys, which are present exactly if the form is sealed.
    #[cfg(feature = "seal")]
    pub keys: Option<SessionKeys>,
}

impl FrameProtector {
    /// The protector of a bare or tagged session.
    pub fn new(origin: &Origin<'_>, form: Form) -> Self {
        Self {
            form,
            digest: origin.digest(),
            #[cfg(feature = "seal")]
            keys: None,
        }
    }

    #[cfg(feature = "seal")]
    pub fn sealed(origin: &Origin<'_>, key: &NodeKey) -> Self {
        Self { keys: Some(key.for_session(origin.session)), ..Self::new(origin, Form::Sealed) }
    }

    pub fn tag(&self) -> SessionTag {
        self.digest.tag()
    }

    /// The check of an unsealed frame that holds a packet of this kind.
    pub fn crc(&self, covered: &[u8], kind: u8, epoch: Epoch) -> [u8; CRC_LEN] {
        (crc32c(covered) ^ self.crc_mask(kind, epoch).0).to_le_bytes()
    }

    fn crc_mask(&self, kind: u8, epoch: Epoch) -> CrcMask {
        if kind == kind::CATALOG {
            return CrcMask::NONE;
        }
        CrcMask(self.digest.high_half() ^ epoch.0.wrapping_mul(EPOCH_MULTIPLIER))
    }

    /// Fills in the header and the check of `frame`, which holds a packet with room for both.
    pub fn protect(&self, frame: &mut [u8], counter: u32, epoch: Epoch) {
        if let (Form::Tagged | Form::Sealed, Some(bytes)) = (self.form, frame.first_chunk_mut()) {
            Header { sealed: self.form == Form::Sealed, counter, tag: self.tag() }.write(bytes);
        }
        #[cfg(feature = "seal")]
        if let Some(keys) = &self.keys {
            return keys.seal(frame, counter, epoch);
        }
        if let Some((covered, check)) = frame.split_last_chunk_mut() {
            let kind = covered.get(self.form.header_len()).copied().unwrap_or(0);
            *check = self.crc(covered, kind, epoch);
        }
    }

    /// Whether this session sent the frame under that epoch.
    ///
    /// `mask` is the result of [`Envelope::crc_mask`]. A sealed frame that passes is left decrypted
    /// in `scratch`.
    pub fn verify(
        &self,
        envelope: &Envelope<'_>,
        mask: Option<CrcMask>,
        epoch: Epoch,
        #[cfg_attr(not(feature = "seal"), expect(unused))] scratch: &mut [u8],
    ) -> bool {
        if envelope.form != self.form || envelope.header.is_some_and(|it| it.tag != self.tag()) {
            return false;
        }
        #[cfg(feature = "seal")]
        if let Some(keys) = &self.keys {
            return keys.open(envelope, epoch, scratch).is_some();
        }
        // A catalog's CRC has no mask, so only the names in it tie it to a session.
        let names_this_session = || {
            Catalog::parse_name(envelope.packet)
                .is_some_and(|(origin, _)| origin.digest() == self.digest)
        };
        mask == Some(self.crc_mask(envelope.kind, epoch))
            && (envelope.kind != kind::CATALOG || names_this_session())
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    use crate::testing::BOX;

    const PACKET: [u8; 9] = hex!("80 f681f7f5307f50c4");

    /// Checks that the packet becomes `frame`, and that only the undamaged frame gives it back.
    fn assert_protects(protector: &FrameProtector, frame: &[u8]) {
        let mut ours = std::vec![0; frame.len()];
        ours[protector.form.header_len()..][..PACKET.len()].copy_from_slice(&PACKET);
        protector.protect(&mut ours, 2, Epoch(1));
        assert_eq!(ours, frame);

        let open = |frame: &[u8], epoch| {
            let (envelope, mut scratch) = (Envelope::parse(frame).ok()?, [0; 64]);
            let passes = protector.verify(&envelope, envelope.crc_mask(), epoch, &mut scratch);
            passes.then(|| envelope.plain_packet(&scratch).to_vec())
        };
        assert_eq!(open(frame, Epoch(1)), Some(PACKET.to_vec()));
        assert_eq!(open(frame, Epoch(2)), None);
        for bit in 0..8 * frame.len() {
            let mut damaged = frame.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(open(&damaged, Epoch(1)), None, "bit {bit}");
        }
    }

    #[test]
    fn a_bare_frame_has_its_bytes() {
        assert_protects(
            &FrameProtector::new(&BOX, Form::Bare),
            &hex!("80 f681f7f5307f50c4 f64c9728"),
        );
    }

    #[test]
    fn a_tagged_frame_has_its_bytes() {
        let frame = hex!("40000002 155d892d 80 f681f7f5307f50c4 199147c4");
        assert_protects(&FrameProtector::new(&BOX, Form::Tagged), &frame);
    }

    #[test]
    #[cfg(feature = "seal")]
    fn a_sealed_frame_has_its_bytes() {
        let key = crate::wire::seal::FleetKey::from_bytes([7; 32]).for_node("box");
        let frame = hex!("60000002 155d892d 80 940c3bb2233f69c2 b33151ad3af24c8d8323f4562c0d5d69");
        assert_protects(&FrameProtector::sealed(&BOX, &key), &frame);
    }
}
