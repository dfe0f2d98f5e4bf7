//! The worker's side: starts Level Zero, and reads all devices whenever the agent asks.

use anyhow::Result;
use emberwire_levelzero::{Code, Device, Kind, Loader, StartError, Sysman};
use serde::{Deserialize, Serialize};

use super::report::{Identity, Report};
use crate::providers::MAX_DEVICES;
use crate::worker;

const INTEL: u32 = 0x8086;

/// Which API the worker uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Sysman, for everything.
    Sysman,
    /// The core API, for the indices alone: under WSL, Sysman crashes.
    Wsl,
}

/// What is known of Level Zero as a whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Runtime {
    /// Empty if it does not tell.
    pub loader_version: String,
    /// The positions of Intel's GPUs in their driver's list.
    pub intel_indices: Vec<u32>,
}

/// The worker's answer.
pub type Survey = Result<(Runtime, Vec<Report>), StartError>;

/// The main function of the worker process.
pub fn serve() -> Result<()> {
    let mut surveyor = None;
    worker::serve(|mode| -> Survey {
        match mode {
            Mode::Wsl => core_indices(),
            Mode::Sysman => match &mut surveyor {
                Some(surveyor) => surveyor,
                None => surveyor.insert(Surveyor::start()?),
            }
            .survey(),
        }
    })
}

fn core_indices() -> Survey {
    let devices = (0..).zip(Loader::load()?.core_devices()?);
    let intel = devices.filter(|(_, device)| device.as_ref().is_ok_and(|d| d.vendor_id == INTEL));
    let intel_indices = intel.map(|(index, _)| index).collect();
    Ok((Runtime { intel_indices, ..Runtime::default() }, Vec::new()))
}

struct Surveyor {
    sysman: Sysman,
    loader_version: String,
    /// A device's properties are slow to read, and a lost device no longer tells its address.
    known: Vec<(Device, Identity)>,
}

impl Surveyor {
    fn start() -> Result<Self, StartError> {
        let sysman = Loader::load()?.sysman()?;
        let loader_version = sysman.loader_version().unwrap_or_default();
        Ok(Self { sysman, loader_version, known: Vec::new() })
    }

    fn survey(&mut self) -> Survey {
        let devices = self.sysman.devices().map_err(StartError::Init)?;
        if devices.is_empty() {
            return Err(StartError::Init(Code::NOT_AVAILABLE));
        }
        let listed = devices.into_iter().take(MAX_DEVICES).enumerate();
        let identified =
            listed.filter_map(|(n, device)| Some((device, self.identify(n, &device)?)));
        self.known = identified.collect();

        let intel = self.known.iter().filter(|(_, identity)| identity.is_intel_gpu);
        let mut intel_indices: Vec<_> = intel.map(|(_, identity)| identity.index).collect();
        intel_indices.sort_unstable();
        intel_indices.dedup();
        let reports = self.known.iter().map(|(device, known)| Report::read(known.clone(), device));
        Ok((
            Runtime { loader_version: self.loader_version.clone(), intel_indices },
            reports.collect(),
        ))
    }

    fn identify(&self, position: usize, device: &Device) -> Option<Identity> {
        let known = self.known.iter().find(|(known, _)| known == device).map(|(_, known)| known);
        let address = match (device.address().map(|bdf| bdf.to_string()), known) {
            (Ok(address), Some(known)) if address != known.address => Some(address),
            (_, Some(known)) => return Some(Identity { index: device.index(), ..known.clone() }),
            (Ok(address), None) => Some(address),
            (Err(Code::UNSUPPORTED), None) => None,
            (Err(code), None) => {
                eprintln!("device {position} is left out, as it does not tell its address: {code}");
                return None;
            }
        };
        let properties = device.properties().ok();
        let is_npu = properties.as_ref().is_some_and(|properties| properties.kind == Kind::Npu);
        let nickname = || format!("{}{position}", if is_npu { "npu" } else { "gpu" });
        let (address, index) = (address.unwrap_or_else(nickname), device.index());
        Some(match properties {
            Some(properties) => Identity {
                address,
                index,
                name: properties.name,
                device_id: properties.device_id,
                is_intel_gpu: properties.vendor_id == INTEL && !is_npu,
                integrated: properties.integrated,
                driver_version: properties.driver_version,
            },
            None => {
                Identity { address, index, name: "unnamed device".into(), ..Identity::default() }
            }
        })
    }
}
