//! The four calls of Intel's Levelzero service.

use std::sync::Arc;
use std::time::Duration;

use emberwire_levelzero::{Bdf, Code};
use emberwire_schema::{Sample, pb};
use prost::Message;
use tonic::Status;

use crate::providers::levelzero::outage::Outage;
use crate::providers::levelzero::{Monitor, Report};
use crate::providers::readings::Readings;
use crate::providers::sysfs::Sysfs;
use crate::providers::track::Track;

/// The client asks about each device in turn, and one reading of them all can serve that burst.
const MAX_AGE: Duration = Duration::from_millis(250);
/// The client sets no deadline, so we do: first for Level Zero, then for sysfs too.
const PATIENCE: Duration = Duration::from_millis(600);
const DEADLINE: Duration = Duration::from_millis(850);

/// A method of the service. All are unary.
#[derive(Clone, Copy)]
pub enum Method {
    DeviceHealth,
    DeviceTemperature,
    DeviceMemoryAmount,
    IntelIndices,
}

impl Method {
    /// The method that a request's path names, if the service has it.
    pub fn from_path(path: &str) -> Option<Self> {
        match path.strip_prefix("/Levelzero/")? {
            "GetDeviceHealth" => Some(Self::DeviceHealth),
            "GetDeviceTemperature" => Some(Self::DeviceTemperature),
            "GetDeviceMemoryAmount" => Some(Self::DeviceMemoryAmount),
            "GetIntelIndices" => Some(Self::IntelIndices),
            _ => None,
        }
    }
}

/// What the calls are answered from.
pub struct LevelzeroService {
    pub monitor: Monitor,
    pub sysfs: Sysfs,
}

impl LevelzeroService {
    /// Returns the encoded reply. As in Intel's sidecar, a device's fault is told in the reply, and
    /// never in the status.
    pub(super) async fn call(
        self: Arc<Self>,
        method: Method,
        request: &[u8],
    ) -> Result<Vec<u8>, Status> {
        Ok(match method {
            Method::DeviceHealth => self
                .sample(request, false)
                .await?
                .parts()
                .health
                .unwrap_or_default()
                .encode_to_vec(),
            Method::DeviceTemperature => {
                let sample = self.sample(request, true).await?;
                sample.parts().temperature.unwrap_or_default().encode_to_vec()
            }
            Method::DeviceMemoryAmount => {
                let sample = self.sample(request, false).await?;
                sample.parts().memory_amount.unwrap_or_default().encode_to_vec()
            }
            Method::IntelIndices => {
                let found = in_time(move || self.indices()).await.and_then(|found| found);
                let error =
                    Some(pb::Error::from_code(found.as_ref().err().map_or(0, |code| code.0)));
                pb::DeviceIndices { indices: found.unwrap_or_default(), error }.encode_to_vec()
            }
        })
    }

    /// A sample of the device that `request` names, so that a reply equals what the host decodes.
    async fn sample(self: Arc<Self>, request: &[u8], with_sysfs: bool) -> Result<Sample, Status> {
        let id = pb::DeviceId::decode(request)
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let readings = match id.bdf_address.parse() {
            Ok(address) => in_time(move || self.readings(address, with_sysfs)).await,
            Err(_) => Err(Code::UNKNOWN),
        };
        Ok(Track::new("").sample(readings.unwrap_or_else(Report::failed_readings)))
    }

    fn readings(&self, address: Bdf, with_sysfs: bool) -> Readings {
        let (snapshot, name) = (self.monitor.snapshot(MAX_AGE, PATIENCE), address.to_string());
        let mut readings = match snapshot.devices.iter().find(|d| d.identity.address == name) {
            Some(report) => report.readings.clone(),
            None => Report::failed_readings(
                snapshot.outage.as_ref().map_or(Code::UNKNOWN, Outage::code),
            ),
        };
        if with_sysfs && let Some(card) = self.sysfs.cards().iter().find(|c| c.address == address) {
            card.fill(&self.sysfs, &mut readings);
        }
        readings
    }

    fn indices(&self) -> Result<Vec<u32>, Code> {
        let snapshot = self.monitor.snapshot(MAX_AGE, PATIENCE);
        match &snapshot.outage {
            Some(outage) => Err(outage.code()),
            None => Ok(snapshot.runtime.clone().unwrap_or_default().intel_indices),
        }
    }
}

/// Runs something that may block, and gives up on it at the deadline.
async fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Code> {
    // Dropping the set cancels work that has not begun, so none queues up behind a stuck read.
    let mut task = tokio::task::JoinSet::new();
    task.spawn_blocking(work);
    match tokio::time::timeout(DEADLINE, task.join_next()).await {
        Ok(Some(Ok(done))) => Ok(done),
        _ => Err(Code::NOT_AVAILABLE),
    }
}
