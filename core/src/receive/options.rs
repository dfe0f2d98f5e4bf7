//! A decoder's settings.

/// How a [`Decoder`](super::Decoder) treats its input.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Options {
    /// Whether a spooled session's gaps are reported only when it ends, because its backlog may
    /// still fill them. This suits a collector and its store. A passive listener cannot count on
    /// retransmissions.
    pub await_backlog: bool,
    /// Whether compile logs are decoded. That takes at least 12 KiB for each session that sends
    /// one.
    pub compilations: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { await_backlog: false, compilations: true }
    }
}
