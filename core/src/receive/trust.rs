//! Which sessions a decoder accepts, and opening the catalogs that start them.

use super::handler::Rejection;
use crate::wire::catalog::Catalog;
use crate::wire::crc::CrcMask;
use crate::wire::envelope::{Envelope, Form};
#[cfg(feature = "seal")]
use crate::wire::identity::Epoch;
use crate::wire::protect::FrameProtector;
#[cfg(feature = "seal")]
use crate::wire::seal::NodeKey;
use crate::wire::{FORMAT_VERSION, MAX_FRAME};

/// The keys that a receiver has.
#[cfg(feature = "seal")]
pub trait Keyring {
    /// The node's key at `index`, counting from 0, or `None` past its last.
    fn key(&self, node: &str, index: usize) -> Option<NodeKey>;
}

#[cfg(feature = "seal")]
impl Keyring for crate::wire::seal::FleetKey {
    fn key(&self, node: &str, index: usize) -> Option<NodeKey> {
        (index == 0).then(|| self.for_node(node))
    }
}

/// Which frames a decoder accepts.
#[derive(Clone, Copy)]
pub struct Trust<'a> {
    #[cfg(feature = "seal")]
    keys: Option<&'a dyn Keyring>,
    unsealed: bool,
    lifetime: core::marker::PhantomData<&'a ()>,
}

impl<'a> Trust<'a> {
    /// Accepts frames that are not sealed, from anyone.
    pub const UNSEALED: Self = Self {
        #[cfg(feature = "seal")]
        keys: None,
        unsealed: true,
        lifetime: core::marker::PhantomData,
    };

    /// Accepts only frames that one of these keys opens.
    #[cfg(feature = "seal")]
    pub fn sealed(keys: &'a dyn Keyring) -> Self {
        Self { keys: Some(keys), unsealed: false, ..Self::UNSEALED }
    }

    /// Accepts unsealed frames as well, as a store from before the fleet had keys needs.
    #[must_use]
    pub fn or_unsealed(self) -> Self {
        Self { unsealed: true, ..self }
    }

    /// Takes a frame apart, if it is of a form that is accepted.
    pub(super) fn envelope<'f>(&self, frame: &'f [u8]) -> Result<Envelope<'f>, Rejection<'f>> {
        match Envelope::parse(frame).ok().filter(|_| frame.len() <= MAX_FRAME) {
            Some(envelope) if envelope.form == Form::Sealed || self.unsealed => Ok(envelope),
            Some(_) => Err(Rejection::Unsealed),
            None => Err(Rejection::Unverified),
        }
    }

    /// Checks a catalog, and returns the protector of its session.
    pub(super) fn open_catalog<'f>(
        &self,
        envelope: &Envelope<'f>,
        mask: Option<CrcMask>,
        #[cfg_attr(not(feature = "seal"), expect(unused))] scratch: &mut [u8],
    ) -> Result<FrameProtector, Rejection<'f>> {
        let sealed = envelope.form == Form::Sealed;
        if !sealed && mask != Some(CrcMask::NONE) {
            return Err(Rejection::Unverified);
        }
        // A sealed catalog of a later version cannot be opened, but a session tag that matches its
        // names shows that it is not noise.
        let origin = Catalog::parse_name(envelope.packet)
            .map(|(origin, _)| origin)
            .filter(|origin| envelope.header.is_none_or(|header| header.tag == origin.tag()));
        let origin = match (envelope.packet.get(1), origin) {
            (Some(&FORMAT_VERSION), Some(origin)) => origin,
            (Some(&newer), _) if newer > FORMAT_VERSION && (!sealed || origin.is_some()) => {
                return Err(Rejection::NewerVersion(newer));
            }
            _ => return Err(Rejection::Unverified),
        };
        if !sealed {
            return Ok(FrameProtector::new(&origin, envelope.form));
        }
        #[cfg(feature = "seal")]
        if let Some(keyring) = self.keys {
            let mut keys = (0..).map_while(|index| keyring.key(origin.node, index)).peekable();
            if keys.peek().is_some() {
                let mut protectors = keys.map(|key| FrameProtector::sealed(&origin, &key));
                let opens = |protector: &FrameProtector| {
                    protector.verify(envelope, mask, Epoch::NONE, scratch)
                };
                return protectors.find(opens).ok_or(Rejection::WrongKey(origin.node));
            }
        }
        Err(Rejection::NoKey(origin.node))
    }
}
