//! A received fragment of the compile log, as it is kept for reordering and for parity.

use super::timeout::Instant;
use crate::memory::Memory;
use crate::wire::packet::{Fragment, FragmentFlags};

pub(super) struct StoredFragment<M: Memory> {
    pub number: u32,
    pub flags: FragmentFlags,
    pub bytes: M::Frame,
    /// Whether the fragment was fed to its segment, and is kept only for parity.
    pub used: bool,
    pub arrived: Instant,
}

impl<M: Memory> StoredFragment<M> {
    pub fn as_fragment(&self) -> Fragment<'_> {
        Fragment { number: self.number, flags: self.flags, bytes: &self.bytes }
    }
}
