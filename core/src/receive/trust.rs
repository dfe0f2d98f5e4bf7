//! Which sessions a decoder accepts, and opening the catalogs that start them.

use super::Rejection;
#[cfg(feature = "seal")]
use crate::NodeKey;
use crate::wire::{Envelope, Guard};
use crate::{Catalog, FORMAT_VERSION, Form, MAX_FRAME};

/// The keys that a receiver has.
#[cfg(feature = "seal")]
pub trait Keyring {
    /// The node's key at `index`, counting from 0, or `None` past its last.
    fn key(&self, node: &str, index: usize) -> Option<NodeKey>;
}

#[cfg(feature = "seal")]
impl Keyring for crate::FleetKey {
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
    /// Frames that are not sealed, from anyone.
    pub const UNSEALED: Self = Self {
        #[cfg(feature = "seal")]
        keys: None,
        unsealed: true,
        lifetime: core::marker::PhantomData,
    };

    /// Only frames that one of these keys opens.
    #[cfg(feature = "seal")]
    pub fn sealed(keys: &'a dyn Keyring) -> Self {
        Self { keys: Some(keys), unsealed: false, ..Self::UNSEALED }
    }

    /// These, and unsealed frames too: for a store from before the fleet had keys.
    #[must_use]
    pub fn or_unsealed(self) -> Self {
        Self { unsealed: true, ..self }
    }

    /// Takes a frame apart, if it is of a form that is accepted.
    pub(super) fn envelope<'f>(&self, frame: &'f [u8]) -> Result<Envelope<'f>, Rejection<'f>> {
        match Envelope::parse(frame).filter(|_| frame.len() <= MAX_FRAME) {
            Some(envelope) if envelope.form == Form::Sealed || self.unsealed => Ok(envelope),
            Some(_) => Err(Rejection::Unsealed),
            None => Err(Rejection::Unverified),
        }
    }

    /// Checks a catalog, and returns the guard of its session.
    pub(super) fn open_catalog<'f>(
        &self,
        envelope: &Envelope<'f>,
        residue: u32,
        #[cfg_attr(not(feature = "seal"), expect(unused))] scratch: &mut [u8],
    ) -> Result<Guard, Rejection<'f>> {
        let sealed = envelope.form == Form::Sealed;
        if !sealed && residue != 0 {
            return Err(Rejection::Unverified);
        }
        // A sealed catalog of a later version cannot be opened, but its tag tells it from noise.
        let origin = Catalog::parse_name(envelope.packet)
            .map(|(origin, _)| origin)
            .filter(|origin| envelope.header.is_none_or(|(_, tag)| tag == origin.tag()));
        let origin = match (envelope.packet.get(1), origin) {
            (Some(&FORMAT_VERSION), Some(origin)) => origin,
            (Some(&newer), _) if newer > FORMAT_VERSION && (!sealed || origin.is_some()) => {
                return Err(Rejection::NewerVersion(newer));
            }
            _ => return Err(Rejection::Unverified),
        };
        if !sealed {
            return Ok(Guard::new(&origin, envelope.form));
        }
        #[cfg(feature = "seal")]
        if let Some(keyring) = self.keys {
            let mut keys = (0..).map_while(|index| keyring.key(origin.node, index)).peekable();
            if keys.peek().is_some() {
                let mut guards = keys.map(|key| Guard::sealed(&origin, &key));
                let opens = |guard: &Guard| guard.open(envelope, residue, 0, scratch);
                return guards.find(opens).ok_or(Rejection::WrongKey(origin.node));
            }
        }
        Err(Rejection::NoKey(origin.node))
    }
}
