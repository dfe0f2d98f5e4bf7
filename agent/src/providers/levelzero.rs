//! The provider for Level Zero, which it keeps in a worker process.

mod driver;
mod monitor;
pub mod outage;
mod protocol;
mod report;
mod server;
mod session;
mod snapshot;

use std::sync::Arc;
use std::time::Duration;

use emberwire_levelzero::StartError;
use emberwire_schema::descriptor::alert::Alert;

pub use self::monitor::Monitor;
use self::outage::Outage;
pub use self::protocol::Mode;
pub use self::report::Report;
pub use self::server::serve;
use self::snapshot::Snapshot;
use super::provider::{Device, Provider, Runtime};
use super::readings::Readings;
use super::sysfs::Sysfs;
use super::{Environment, standing};
use crate::outbox::Outbox;

/// How long the first reading may take, which is more than two starts that both time out.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// How long a later one may take before the devices are reported as not answering.
const PATIENCE: Duration = Duration::from_millis(1400);

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    let monitor = environment.level_zero.clone();
    let (sysfs, is_patient) = (environment.sysfs.clone(), environment.is_patient);
    let outbox = environment.outbox.clone();
    Box::new(LevelZero {
        monitor,
        sysfs,
        outbox,
        snapshot: Arc::default(),
        is_patient,
        has_read: false,
    })
}

struct LevelZero {
    monitor: Monitor,
    sysfs: Sysfs,
    outbox: Option<Outbox>,
    snapshot: Arc<Snapshot>,
    is_patient: bool,
    has_read: bool,
}

impl Provider for LevelZero {
    fn name(&self) -> &'static str {
        "level-zero"
    }

    fn is_slow(&self) -> bool {
        self.snapshot.devices.is_empty() && matches!(self.snapshot.outage, Some(Outage::NoStart(_)))
    }

    fn discover(&mut self) -> Vec<Device> {
        self.monitor.set_sampled();
        let patience = if self.has_read && !self.is_patient { PATIENCE } else { START_PATIENCE };
        self.has_read = true;
        self.snapshot = self.monitor.snapshot(Duration::ZERO, patience);
        let (alert, stands) =
            (Alert::new("", "quiet/level-zero/device"), self.snapshot.has_unnamed);
        let message =
            if stands { "a device does not tell its address" } else { "each device answers" };
        if let (Some(change), Some(outbox)) =
            (standing::set(alert, stands, || message.into()), &self.outbox)
        {
            change.announce(outbox);
        }
        let device = |report: &Report| Device {
            index: Some(report.identity.index),
            lost: report.is_lost(),
            ..Device::new(&report.identity.address, &report.identity.name)
        };
        self.snapshot.devices.iter().map(device).collect()
    }

    fn read(&mut self, device: &Device) -> Readings {
        let mut reports = self.snapshot.devices.iter();
        let report = reports.find(|report| report.identity.address == device.address);
        report.map(|report| report.readings.clone()).unwrap_or_default()
    }

    fn runtime(&self) -> Option<Runtime> {
        let Snapshot { outage, runtime, devices, .. } = &*self.snapshot;
        let loader =
            runtime.as_ref().map(|loaded| loaded.loader_version.clone()).unwrap_or_default();
        let state = match outage {
            None => Ok(format!("loader {loader}")),
            Some(outage) => Err(outage.explain()),
        };
        let driver =
            |report: &Report| ("level-zero-driver", report.identity.driver_version.clone());
        Some(Runtime {
            name: "Level Zero",
            state,
            is_needed: !matches!(outage, Some(Outage::NoStart(StartError::NoLoader(_))))
                || !self.sysfs.cards().is_empty(),
            versions: devices.iter().map(driver).chain([("level-zero-loader", loader)]).collect(),
            intel_indices: runtime.as_ref().map(|loaded| loaded.intel_indices.clone()),
        })
    }
}
