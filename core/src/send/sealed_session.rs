//! The right to seal one session, which cannot be copied and so cannot repeat a nonce.

use crate::wire::identity::{Origin, SessionId};

/// A session id that no sender has used. [`Sender::sealed`](crate::Sender::sealed) consumes it.
///
/// A session's frames are sealed under a key that follows from the node's key and the session id.
/// Two sessions with one id would share a keystream, which gives away the frames of both.
///
/// ```
/// use emberwire_core::{Config, NodeKey, SealedSession, Sender};
/// # fn hardware_random(bytes: &mut [u8]) -> Result<(), emberwire_core::Error> { Ok(()) }
/// # let key = NodeKey::from_bytes([7; 32]);
///
/// let session = SealedSession::from_random(hardware_random)?;
/// let config = Config::new(session.origin("oven-3"));
/// let sender = Sender::<256>::sealed(&config, &key, session)?;
/// # Ok::<(), emberwire_core::Error>(())
/// ```
///
/// A second sender needs a second session:
///
/// ```compile_fail,E0382
/// # use emberwire_core::{Config, NodeKey, SealedSession, Sender};
/// # fn twice(config: Config, key: NodeKey, session: SealedSession) {
/// let first = Sender::<256>::sealed(&config, &key, session);
/// let second = Sender::<256>::sealed(&config, &key, session);
/// # }
/// ```
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct SealedSession {
    pub(super) id: SessionId,
    boot: Option<u32>,
}

/// A number that outlasts resets and power cuts, such as a word of flash.
///
/// It must never go back for as long as the node keeps its key. A board whose counter was erased
/// needs a new key.
///
/// ```
/// use emberwire_core::{BootCounter, Config, NodeKey, SealedSession, Sender};
///
/// fn start(counter: &mut impl BootCounter, key: &NodeKey) -> Option<Sender> {
///     let session = SealedSession::from_boot_counter(counter).ok()?;
///     let config = Config::new(session.origin("oven-3"));
///     Sender::sealed(&config, key, session).ok()
/// }
/// ```
pub trait BootCounter {
    /// Why the storage could not be used.
    type Error;

    /// Reads the number that was last stored, or 0 if none ever was.
    fn load(&mut self) -> Result<u32, Self::Error>;

    /// Stores a number durably. A power cut during the call must leave the old number or the new.
    fn store(&mut self, boots: u32) -> Result<(), Self::Error>;
}

/// Why a [`BootCounter`] gave no session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum BootCounterError<E> {
    /// The storage has failed.
    #[error("cannot use the boot counter's storage")]
    Storage(E),
    /// The new number did not read back, as when flash is worn out or write-protected.
    #[error("the boot counter did not keep its new value")]
    NotStored,
    /// The counter reads `u32::MAX`, as erased flash does.
    #[error("the boot counter is at its highest value, or was read from erased flash")]
    Exhausted,
}

impl SealedSession {
    /// Draws a session at random. `fill` must fill its argument from a true random source: a
    /// generator that starts from the same seed at each boot repeats its sessions.
    pub fn from_random<E>(fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Self, E> {
        let mut bytes = [0; 8];
        fill(&mut bytes)?;
        Ok(Self { id: SessionId(u64::from_le_bytes(bytes)), boot: None })
    }

    /// Raises the counter by one, and takes the new number as the session once it has read back.
    pub fn from_boot_counter<C: BootCounter>(
        counter: &mut C,
    ) -> Result<Self, BootCounterError<C::Error>> {
        let last = counter.load().map_err(BootCounterError::Storage)?;
        let boot = last.checked_add(1).ok_or(BootCounterError::Exhausted)?;
        counter.store(boot).map_err(BootCounterError::Storage)?;
        if counter.load().map_err(BootCounterError::Storage)? != boot {
            return Err(BootCounterError::NotStored);
        }
        Ok(Self { id: SessionId(boot.into()), boot: Some(boot) })
    }

    /// This session of the node of that name, for its [`Config`](crate::Config).
    pub const fn origin<'a>(&self, node: &'a str) -> Origin<'a> {
        Origin::new(node, self.id)
    }

    /// The boot counter's new number, if the session came from one. It suits a
    /// [`SpoolId`](crate::SpoolId).
    pub const fn boot(&self) -> Option<u32> {
        self.boot
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::frame::Frame;
    use crate::send::{Config, Sender};
    use crate::time::Millis;
    use crate::wire::seal::NodeKey;

    /// A word of flash, and what it does with a write.
    struct Word(u32, fn(&mut u32, u32) -> Result<(), ()>);

    impl BootCounter for Word {
        type Error = ();

        fn load(&mut self) -> Result<u32, ()> {
            Ok(self.0)
        }

        fn store(&mut self, boots: u32) -> Result<(), ()> {
            self.1(&mut self.0, boots)
        }
    }

    fn working(boots: u32) -> Word {
        Word(boots, |word, boots| {
            *word = boots;
            Ok(())
        })
    }

    fn catalog(mut sender: Sender) -> Vec<u8> {
        let mut bytes = Vec::new();
        sender.announce(Millis(0), &mut |frame: Frame<'_>| bytes.extend(frame.bytes)).unwrap();
        bytes
    }

    #[test]
    fn one_config_seals_each_session_under_its_own_id() {
        let (key, mut counter) = (NodeKey::from_bytes([7; 32]), working(6));
        let config = Config::new(Origin::new("oven", SessionId(1)));
        for id in [7, 8] {
            let session = SealedSession::from_boot_counter(&mut counter).unwrap();
            assert_eq!((session.boot(), counter.0), (Some(id), id));
            #[expect(deprecated, reason = "both ways must give the same frames")]
            let by_id = Config::new(Origin::new("oven", SessionId(id.into()))).sealed(&key);
            let sender = Sender::sealed(&config, &key, session).unwrap();
            assert_eq!(catalog(sender), catalog(Sender::new(&by_id).unwrap()));
        }
    }

    #[test]
    fn a_counter_that_could_repeat_gives_no_session() {
        for (mut counter, error) in [
            (Word(6, |_, _| Err(())), BootCounterError::Storage(())),
            (Word(6, |_, _| Ok(())), BootCounterError::NotStored),
            (working(u32::MAX), BootCounterError::Exhausted),
        ] {
            assert_eq!(SealedSession::from_boot_counter(&mut counter).unwrap_err(), error);
        }
    }
}
