//! Who a frame is from: a node's name and one of its sessions, never an address.

/// Most bytes in the name of a node, a device, a metric or a unit.
pub const MAX_NAME: usize = 64;

/// Tells one run of a sender from all its others. Take it from a random source or a boot counter.
///
/// A sealed session must never reuse an id: that repeats nonces, which reveals the frames of both
/// sessions. So a sealed sender takes its id from a `SealedSession`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SessionId(pub u64);

/// A short hash of node and session, by which a receiver sorts frames. Two sessions can share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SessionTag(pub u32);

/// A 64-bit hash of a node's name and a session id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SessionDigest(u64);

impl SessionDigest {
    /// The low half, which is sent in each frame's header.
    pub fn tag(self) -> SessionTag {
        SessionTag(self.0 as u32)
    }

    /// The high half. It is never sent but masks each CRC, so that the CRC tells apart two sessions
    /// whose tags collide.
    pub fn high_half(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// The number of a keyframe within its session, from 1. A sample packet can be checked and decoded
/// only under the epoch of its keyframe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch(pub u32);

impl Epoch {
    /// The epoch under which all packets but sample packets are checked. No keyframe has it.
    pub const NONE: Self = Self(0);
}

/// A session's place in the life of a spool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SpoolId {
    /// A number that is chosen at random when the spool is created.
    pub generation: u64,
    /// A count that rises with each session of that generation.
    pub boot: u32,
}

impl SpoolId {
    /// The number of this session's frame with that counter. Numbers rise across boots.
    pub const fn number(self, counter: u32) -> u64 {
        (self.boot as u64) << 32 | counter as u64
    }
}

/// One session of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The node's name.
    pub node: &'a str,
    /// The session.
    pub session: SessionId,
    /// The spool, if the sender keeps its frames until they are acknowledged.
    pub spool: Option<SpoolId>,
}

impl<'a> Origin<'a> {
    /// A session without a spool.
    pub const fn new(node: &'a str, session: SessionId) -> Self {
        Self { node, session, spool: None }
    }

    /// The same session, with a spool.
    #[must_use]
    pub const fn spooled(self, spool: SpoolId) -> Self {
        Self { spool: Some(spool), ..self }
    }

    /// The tag on this session's frames.
    pub fn tag(&self) -> SessionTag {
        self.digest().tag()
    }

    /// Hashes the session id and the node's name with FNV-1a. A final mix makes the digests of
    /// consecutive boot counts unrelated.
    pub(crate) fn digest(&self) -> SessionDigest {
        let mut hash = 0xCBF2_9CE4_8422_2325_u64;
        for part in [&self.session.0.to_le_bytes(), self.node.as_bytes()] {
            for &byte in part {
                hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
            }
        }
        hash = (hash ^ hash >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        SessionDigest(hash ^ hash >> 29)
    }
}
