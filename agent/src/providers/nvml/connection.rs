//! The agent's end of the NVML worker, and the ways in which NVML as a whole gives no readings.

use std::time::Duration;

use super::protocol::{Answer, Call, Code, Listing, Reply, Request, StartError, Task};
use crate::providers::readings::Missing;
use crate::worker::isolation::{Driver, START_TIMEOUT};
use crate::worker::{Failure, Worker};

pub struct Connection {
    pub worker: Worker<Request, Reply>,
    /// What the worker found at its last start.
    pub listing: Listing,
}

/// Why NVML gave no readings.
#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    NoStart(StartError),
    /// The worker crashed or hung.
    Worker(Failure),
    /// It has not been started, because that would wake the cards, which all sleep.
    Asleep,
}

impl Driver for Connection {
    type Call = Call;
    type Answer = Result<Answer, Code>;
    type Outage = Outage;

    const READINGS: &[Call] = &Call::READINGS;

    fn ensure_running(&mut self) -> Result<(), Outage> {
        if self.worker.is_running() {
            return Ok(());
        }
        let listing =
            match self.worker.call(&Request::List, START_TIMEOUT).map_err(Outage::Worker)? {
                Reply::List(Ok(Listing { devices: 0, .. })) => {
                    Err(StartError::Init(Code::NOT_FOUND))
                }
                Reply::List(listing) => listing,
                Reply::Read(_) => return Err(Outage::Worker(Failure::wrong_reply())),
            };
        self.listing = listing.map_err(|error| {
            // A box without a driver or a device has no worker that could be failing.
            self.worker.stop();
            self.worker.clear_alert();
            Outage::NoStart(error)
        })?;
        Ok(())
    }

    fn request(&mut self, tasks: &[Task], timeout: Duration) -> Result<Vec<Self::Answer>, Failure> {
        match self.worker.call(&Request::Read(tasks.to_vec()), timeout)? {
            Reply::Read(answers) => Ok(answers),
            Reply::List(_) => Err(Failure::wrong_reply()),
        }
    }

    fn allow_restart(&mut self) {
        self.worker.allow_restart();
    }
}

impl Outage {
    /// Its cause and its remedy.
    pub fn explain(&self) -> Missing {
        let (cause, remedy) = match self {
            Self::NoStart(StartError::NoLibrary(cause)) => (
                format!("no library ({cause})"),
                "install the part of NVIDIA's driver that has libnvidia-ml.so.1, or give the \
                 container NVIDIA's `utility` capability",
            ),
            Self::NoStart(StartError::Init(Code::MISMATCH)) => (
                "the library and the kernel's module are of different versions".into(),
                "reboot, to finish the upgrade of the driver",
            ),
            Self::NoStart(StartError::Init(Code::DRIVER_NOT_LOADED)) => (
                "the kernel's module is not loaded, or its device files are out of reach".into(),
                "load it with `modprobe nvidia`, check /dev/nvidiactl, and restart the agent",
            ),
            Self::NoStart(StartError::Init(Code::NOT_FOUND)) => {
                ("no device: the driver found none".into(), "see the kernel log")
            }
            Self::NoStart(StartError::Init(code)) => return code.explain(),
            Self::Worker(failure) => (
                format!("the driver's process {failure}"),
                "upgrade the driver, and see the kernel log",
            ),
            Self::Asleep => (
                "every card sleeps, and starting it would wake them".into(),
                "try again while one is in use",
            ),
        };
        Missing { remedy, ..Missing::failed(cause) }
    }
}

impl Code {
    /// What it means for a reading.
    pub fn explain(self) -> Missing {
        match self {
            Self::NOT_SUPPORTED | Self::NO_FUNCTION | Self::DEPRECATED => Missing::unsupported(),
            Self::NO_PERMISSION | Self::BLOCKED => {
                Missing::denied("give the agent access to /dev/nvidia*, as the shipped unit does")
            }
            Self::NO_DATA => Missing::unknown("the driver has no value yet"),
            Self::LOST => Missing::failed("the card has fallen off the bus"),
            Self::RESET_REQUIRED => Missing::failed("the card needs a reset"),
            Self(code) => Missing::failed(format!("NVML gives the error {code}")),
        }
    }
}
