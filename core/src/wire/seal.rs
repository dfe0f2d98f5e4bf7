//! Keys, and ChaCha20-Poly1305 over frames.

use core::fmt;

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit};
use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use super::envelope::{Envelope, HEADER_LEN, MAC_LEN};
use super::identity::{Epoch, SessionId};
use super::packet;

type Secret = Zeroizing<[u8; 32]>;

fn derive(from: &Secret, purpose: &[u8], subject: &[u8]) -> Secret {
    let mut derived = Secret::default();
    // HKDF fails only on more than 8,160 bytes of output.
    let _ =
        Hkdf::<Sha256>::new(None, &**from).expand_multi_info(&[purpose, subject], &mut *derived);
    derived
}

/// The key from which every node's key is derived. Only collectors hold it.
#[derive(Clone)]
pub struct FleetKey(Secret);

impl FleetKey {
    /// A key from 32 random bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }

    /// The secret, for writing a key file.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The key of the node of that name.
    pub fn for_node(&self, node: &str) -> NodeKey {
        NodeKey(derive(&self.0, b"emberwire 1 node ", node.as_bytes()))
    }
}

/// The key of one node. It cannot seal frames in the name of any other node.
#[derive(Clone)]
pub struct NodeKey(Secret);

impl NodeKey {
    /// A key that [`FleetKey::for_node`] derived.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }

    /// The secret, for writing a key file.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn for_session(&self, session: SessionId) -> SessionKeys {
        let session = session.0.to_le_bytes();
        SessionKeys {
            frames: derive(&self.0, b"emberwire 1 frames ", &session),
            #[cfg(feature = "ack")]
            acks: derive(&self.0, b"emberwire 1 acks ", &session),
        }
    }
}

impl fmt::Debug for FleetKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FleetKey(..)")
    }
}

impl fmt::Debug for NodeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NodeKey(..)")
    }
}

/// One key for each direction of one session.
#[derive(Clone)]
pub(crate) struct SessionKeys {
    frames: Secret,
    #[cfg(feature = "ack")]
    acks: Secret,
}

impl SessionKeys {
    /// Encrypts the packet in `frame`, except for its clear part, and fills in the MAC.
    pub fn seal(&self, frame: &mut [u8], counter: u32, epoch: Epoch) {
        let Some((covered, check)) = frame.split_last_chunk_mut::<MAC_LEN>() else { return };
        let Some((clear, secret)) = split_clear(covered) else { return };
        let nonce = nonce(counter, epoch).into();
        match self.cipher().encrypt_inout_detached(&nonce, clear, secret.into()) {
            Ok(mac) => *check = mac.into(),
            Err(_) => secret.fill(0),
        }
    }

    /// Decrypts a frame's header and packet into `scratch`, if they are authentic.
    pub fn open(&self, envelope: &Envelope<'_>, epoch: Epoch, scratch: &mut [u8]) -> Option<()> {
        let scratch = scratch.get_mut(..envelope.covered.len())?;
        scratch.copy_from_slice(envelope.covered);
        let (clear, secret) = split_clear(scratch)?;
        let nonce = nonce(envelope.header?.counter, epoch).into();
        let mac = envelope.check.try_into().ok()?;
        self.cipher().decrypt_inout_detached(&nonce, clear, secret.into(), mac).ok()
    }

    /// An HMAC over an acknowledgement. An HMAC needs no nonce, which a collector could repeat
    /// after a restart. It proves who wrote the acknowledgement, but not when: an old one can be
    /// replayed.
    #[cfg(feature = "ack")]
    pub fn ack_mac(&self, ack: &[u8]) -> Option<hmac::Hmac<Sha256>> {
        use hmac::Mac;
        Some(hmac::Hmac::new_from_slice(&*self.acks).ok()?.chain_update(ack))
    }

    fn cipher(&self) -> ChaCha20Poly1305 {
        ChaCha20Poly1305::new((&*self.frames).into())
    }
}

/// Splits header and packet into what stays readable and what is encrypted.
fn split_clear(covered: &mut [u8]) -> Option<(&mut [u8], &mut [u8])> {
    let clear = packet::clear_len(covered.get(HEADER_LEN..)?)?;
    covered.split_at_mut_checked(HEADER_LEN + clear)
}

/// A session's counter never repeats, and each session has its own key, so no nonce is used twice.
fn nonce(counter: u32, epoch: Epoch) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[0..4].copy_from_slice(&counter.to_le_bytes());
    nonce[4..8].copy_from_slice(&epoch.0.to_le_bytes());
    nonce
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    const NODE_KEY: [u8; 32] =
        hex!("e8f945d77a8fa364bb7e2a507c34e6809b10d392f7b704370521249760cc142b");

    #[test]
    fn a_node_key_has_its_bytes() {
        assert_eq!(FleetKey::from_bytes([7; 32]).for_node("box").as_bytes(), &NODE_KEY);
    }

    #[test]
    fn a_sealed_catalog_keeps_its_names_clear() {
        let clear = hex!("60000000 155d892d 01 01 0100000000000000 03626f78");
        let plain = [&clear[..], &hex!("04 00 0102030405060708 ac02 000000")].concat();
        let secret = hex!("a5bd730346a033a3377c76ef081176 2515549985fc7876f026a8e22ed3ca0f");
        let sealed = [&clear[..], &secret].concat();
        let keys = NodeKey::from_bytes(NODE_KEY).for_session(SessionId(1));

        let mut frame = [&plain[..], &[0; MAC_LEN]].concat();
        keys.seal(&mut frame, 0, Epoch::NONE);
        assert_eq!(frame, sealed);
        let mut scratch = std::vec![0; plain.len()];
        keys.open(&Envelope::parse(&sealed).unwrap(), Epoch::NONE, &mut scratch).unwrap();
        assert_eq!(scratch, plain);
    }
}
