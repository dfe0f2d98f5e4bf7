//! The worker's side: starts Level Zero, and makes the calls that the agent asks for.

use anyhow::Result;
use emberwire_levelzero::{Code, Device, ErrorKind, Loader, StartError, Sysman};

use super::protocol::{Answer, Call, Listing, Mode, Reply, Request, Task};
use crate::providers::MAX_DEVICES;
use crate::worker;

/// Intel's PCI vendor id.
pub const INTEL: u32 = 0x8086;

/// The main function of the worker process.
pub fn serve() -> Result<()> {
    let mut server = Server::default();
    worker::serve(|request| match request {
        Request::List(Mode::Wsl) => Reply::List(list_core_devices()),
        Request::List(Mode::Sysman) => Reply::List(server.list()),
        Request::Read(tasks) => Reply::Read(tasks.iter().map(|task| server.answer(task)).collect()),
    })
}

fn list_core_devices() -> Result<Listing, StartError> {
    let devices = (0..).zip(Loader::load()?.core_devices()?);
    let intel = devices.filter(|(_, device)| device.as_ref().is_ok_and(|d| d.vendor_id == INTEL));
    Ok(Listing { core_indices: intel.map(|(index, _)| index).collect(), ..Listing::default() })
}

#[derive(Default)]
struct Server {
    sysman: Option<Sysman>,
    loader_version: String,
    devices: Vec<Device>,
}

impl Server {
    fn list(&mut self) -> Result<Listing, StartError> {
        let sysman = match &mut self.sysman {
            Some(sysman) => sysman,
            none => {
                let sysman = none.insert(Loader::load()?.sysman()?);
                self.loader_version = sysman.loader_version().unwrap_or_default();
                sysman
            }
        };
        self.devices = sysman.devices().map_err(StartError::Init)?;
        self.devices.truncate(MAX_DEVICES);
        if self.devices.is_empty() {
            return Err(StartError::Init(Code::NOT_AVAILABLE));
        }
        Ok(Listing {
            loader_version: self.loader_version.clone(),
            indices: self.devices.iter().map(Device::index).collect(),
            core_indices: Vec::new(),
        })
    }

    fn answer(&self, task: &Task) -> Result<Answer, Code> {
        let device = self.devices.get(task.position).ok_or(Code::DEVICE_LOST)?;
        Ok(match task.call {
            Call::Address => Answer::Address(device.address()?),
            Call::Properties => Answer::Properties(device.properties()?),
            Call::Temperatures => Answer::Temperatures(device.temperatures()?),
            Call::State => Answer::State { needs_reset: device.needs_reset()? },
            Call::Link => Answer::Link(device.pci_link()?),
            Call::Memory => Answer::Memory(device.memory()?),
            Call::Energy => {
                let limit_watts = device.power_limit()?;
                Answer::Energy { counters: device.energy()?, limit_watts }
            }
            Call::Activity => Answer::Activity(device.activity()?),
            Call::Clock => Answer::Clock(device.clock()?),
            Call::Errors => Answer::Errors {
                correctable: device.errors(ErrorKind::Correctable),
                uncorrectable: device.errors(ErrorKind::Uncorrectable),
            },
        })
    }
}
