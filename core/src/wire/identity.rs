//! Who a frame is from: a node's name and one of its sessions, never an address.

/// Most bytes in the name of a node, a device, a metric or a unit.
pub const MAX_NAME: usize = 64;

/// Tells one run of a sender from all its others. Take it from a random source or a boot counter.
///
/// With a key, a repeated id repeats nonces, which gives away the frames of both sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SessionId(pub u64);

/// A hash of node and session that sorts frames by sender. Two senders can share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tag(pub u32);

/// A session's place in the life of a spool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SpoolId {
    /// Chosen at random when the spool is created.
    pub generation: u64,
    /// Rises with each session of that generation.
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
    /// Present if the sender keeps its frames until they are acknowledged.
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
    pub fn tag(&self) -> Tag {
        Tag(self.digest() as u32)
    }

    /// FNV-1a over session and name, then mixed so that neighbouring boot counters share nothing.
    /// The low half is the tag and the high half salts the check, so that it tells apart senders
    /// whose tags collide.
    pub(crate) fn digest(&self) -> u64 {
        let mut hash = 0xCBF2_9CE4_8422_2325_u64;
        for part in [&self.session.0.to_le_bytes(), self.node.as_bytes()] {
            for &byte in part {
                hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
            }
        }
        hash = (hash ^ hash >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        hash ^ hash >> 29
    }
}
