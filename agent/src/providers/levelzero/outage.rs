//! The ways in which Level Zero as a whole gives no readings.

use emberwire_levelzero::{Code, StartError};
use emberwire_schema::pb;

use crate::providers::readings::Missing;
use crate::worker::Failure;

/// Why Level Zero gave no readings.
#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    /// There is no loader, or no driver found a device.
    NoStart(StartError),
    /// The worker crashed or hung.
    Worker(Failure),
    /// The worker is still busy, and the caller could wait no longer.
    Silent,
    /// It has not been started, because that would wake the cards, which all sleep.
    Asleep,
}

impl Outage {
    /// The result code that stands for it in samples and replies.
    pub fn code(&self) -> Code {
        match self {
            Self::NoStart(StartError::Init(code)) => *code,
            Self::NoStart(_) => Code::UNINITIALIZED,
            Self::Worker(_) | Self::Silent => Code::NOT_AVAILABLE,
            Self::Asleep => Code::LOW_POWER,
        }
    }

    /// Its cause and its remedy.
    pub fn explain(&self) -> Missing {
        let (cause, remedy) = match self {
            Self::NoStart(StartError::NoLoader(cause)) => (
                format!("no loader ({cause})"),
                "for an Intel GPU, install the loader (libze1 or level-zero) and Intel's driver, \
                 or put their folder on LD_LIBRARY_PATH",
            ),
            Self::NoStart(StartError::Init(Code::NO_PERMISSION)) => {
                ("no permission to open the device".into(), "join the render group")
            }
            Self::NoStart(StartError::Init(code)) => (
                format!(
                    "no device: no driver found one, {}",
                    pb::Error::from_code(code.0).description
                ),
                "if this box has an Intel GPU, check that Intel's driver (libze_intel_gpu) is \
                 installed, that /dev/dri/renderD* exists, and that this user is in the render group",
            ),
            Self::NoStart(other) => (other.to_string(), "upgrade the loader"),
            Self::Worker(failure) => (
                format!("the driver's process {failure}"),
                "upgrade the driver, and see the kernel log; sysfs is used meanwhile",
            ),
            Self::Silent => ("the driver has not answered yet".into(), "see the kernel log"),
            Self::Asleep => (
                "every card sleeps, and starting it would wake them".into(),
                "try again while one is in use",
            ),
        };
        Missing { remedy, ..Missing::failed(cause) }
    }
}
