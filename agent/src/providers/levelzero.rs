//! Level Zero, kept in a worker process, and what the rest of the agent sees of it.

mod driver;
mod monitor;
pub mod outage;
mod report;
mod survey;

use emberwire_levelzero::Code;

pub use self::driver::Driver;
pub use self::monitor::Monitor;
use self::outage::Outage;
pub use self::report::Report;
pub use self::survey::{Mode, Runtime, serve};

/// Level Zero at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Set while there are no fresh readings.
    pub outage: Option<Outage>,
    /// As last known, if it ever started.
    pub runtime: Option<Runtime>,
    /// Every device that it ever showed. One that has gone stays here, as lost.
    pub devices: Vec<Report>,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self { outage: Some(Outage::Silent), runtime: None, devices: Vec::new() }
    }
}

impl Snapshot {
    /// Whether the first worker has neither answered nor failed yet.
    pub fn is_starting(&self) -> bool {
        self.outage == Some(Outage::Silent) && self.runtime.is_none()
    }

    /// Withdraws all readings. A lost device stays lost, and if no driver starts, all are.
    fn fail(&mut self, outage: Outage) {
        for report in &mut self.devices {
            let lost = report.is_lost() || matches!(outage, Outage::NoStart(_));
            report.fail(if lost { Code::DEVICE_LOST } else { outage.code() });
        }
        self.outage = Some(outage);
    }
}
