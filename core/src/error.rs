//! Why a sender refused a call.

use embedded_io::ErrorKind;

/// Why a sender refused a call, or could not finish it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The sink failed. The frame is lost and will be reported as a gap; the sender can go on.
    #[error("the link failed: {0:?}")]
    Link(ErrorKind),
    /// The frame size is out of range, or larger than the sender's buffers.
    #[error("the frame size must be from 64 bytes (128 when sealed) to 1400, and fit the buffers")]
    FrameSize,
    /// The catalog, which holds the node's name, does not fit one frame.
    #[error("the node's name is too long for this frame size")]
    NodeNameTooLong,
    /// A name or unit is longer than [`MAX_NAME`](crate::MAX_NAME).
    #[error("a name or unit is longer than 64 bytes")]
    NameTooLong,
    /// A device has more metrics than its capacity or [`MAX_METRICS`](crate::MAX_METRICS).
    #[error("a device has more metrics than it has room for (at most 32)")]
    TooManyMetrics,
    /// A metric has more than [`Metric::MAX_DECIMALS`](crate::Metric::MAX_DECIMALS).
    #[error("a metric has more than 7 decimal places")]
    TooManyDecimals,
    /// The session already has [`MAX_DEVICES`](crate::MAX_DEVICES).
    #[error("a session has at most 255 devices")]
    TooManyDevices,
    /// A sample does not have one value for each of its device's metrics.
    #[error("a sample needs exactly one value for each metric of its device")]
    ValueCount,
    /// The record is over its limit. It counts as sent, so the receiver reports the gap.
    #[error("the record is too large (at most 16 MiB for a compile entry, 32 KiB for others)")]
    TooLarge,
    /// The parity share is above 100%, or needs more rows than the log has.
    #[error("parity must be at most 100%, and needs at least two rows")]
    Parity,
    /// The session has used up its frame counter or its record indices. Start a new one.
    #[error("the session has run out of numbers")]
    Exhausted,
    /// A device or a compile log was last used with another session, and still held records that
    /// only that session could have sent. The call has done its own work, so do not repeat it.
    #[error("{records} records were dropped, because they were waiting in an earlier session")]
    Abandoned {
        /// How many samples or compile entries were waiting.
        records: u16,
    },
}

impl Error {
    /// The result of dropping this many records that waited in another session.
    pub(crate) fn check_abandoned(records: u16) -> Result<(), Self> {
        if records == 0 { Ok(()) } else { Err(Self::Abandoned { records }) }
    }
}
