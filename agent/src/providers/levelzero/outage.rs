//! The ways in which Level Zero as a whole gives no readings.

use emberwire_levelzero::{Code, StartError};

use crate::worker::Failure;

/// Why Level Zero gave no readings.
#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    /// There is no loader, or no driver found a device.
    NoStart(StartError),
    /// The worker crashed or hung.
    Worker(Failure),
    /// The worker is still at it, and the caller could wait no longer.
    Silent,
}

impl Outage {
    /// The result code that stands for it in samples and replies.
    pub fn code(&self) -> Code {
        match self {
            Self::NoStart(StartError::Init(code)) => *code,
            Self::NoStart(_) => Code::UNINITIALIZED,
            Self::Worker(_) | Self::Silent => Code::NOT_AVAILABLE,
        }
    }
}
