//! What is known of Level Zero and its devices at one moment.

use emberwire_levelzero::{Code, StartError};

use super::outage::Outage;
use super::report::Report;

/// What is known of Level Zero as a whole.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    /// It is empty if the loader does not tell.
    pub loader_version: String,
    /// The positions of Intel's GPUs in their driver's list.
    pub intel_indices: Vec<u32>,
}

/// Level Zero at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// It is set while there are no fresh readings.
    pub outage: Option<Outage>,
    /// As last known, if it ever started.
    pub runtime: Option<Loaded>,
    /// Every device that it ever showed. One that has gone stays here, as lost.
    pub devices: Vec<Report>,
    /// Whether it lists a device that fails to tell its address, and so cannot be reported.
    pub has_unnamed: bool,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            outage: Some(Outage::Silent),
            runtime: None,
            devices: Vec::new(),
            has_unnamed: false,
        }
    }
}

impl Snapshot {
    /// Withdraws all readings. A lost device stays lost, and if no driver finds one, all are.
    pub fn fail(&mut self, outage: Outage) {
        let none_is_found = matches!(outage, Outage::NoStart(StartError::Init(_)));
        for report in &mut self.devices {
            if none_is_found || report.is_lost() {
                report.fail(Code::DEVICE_LOST);
            } else if !report.readings.left_alone {
                report.fail(outage.code());
            }
        }
        self.outage = Some(outage);
    }
}
