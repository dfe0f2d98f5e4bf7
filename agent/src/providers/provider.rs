//! The interface that each kind of hardware implements.

use super::readings::{Missing, Readings, TableReading};

/// Finds and reads one kind of hardware.
///
/// A provider has a thread of its own, so one that blocks or panics holds up no other. To lose no
/// more than one reading to a fault, it reads files through [`Files`](super::files::Files), and
/// calls vendor code in a [`Worker`](crate::worker::Worker).
pub trait Provider: Send {
    /// What alerts and messages call it.
    fn name(&self) -> &'static str;

    /// Whether its next round can wait for the slow interval, because its quantities are slow or
    /// because it has found no hardware. Until then its readings are repeated.
    fn is_slow(&self) -> bool {
        false
    }

    /// The devices that are there now. It is called at the start of each round. Hardware that is
    /// not there is no error, but a device that was listed and no longer is counts as lost.
    fn discover(&mut self) -> Vec<Device> {
        Vec::new()
    }

    /// Reads a device that the last [`discover`](Self::discover) listed. Each reading is a value,
    /// counters, or the reason why it is [`Missing`].
    fn read(&mut self, _device: &Device) -> Readings {
        Readings::default()
    }

    /// Reads the things that come and go, such as processes. It is called at the end of each round.
    fn tables(&mut self) -> Vec<TableReading> {
        Vec::new()
    }

    /// The vendor's software that it needs, as last seen, if it needs any.
    fn runtime(&self) -> Option<Runtime> {
        None
    }
}

/// A device as one provider sees it. Devices with the same address are the same device.
#[derive(Clone, Debug, Default)]
pub struct Device {
    /// Its PCI address as sysfs writes it, or else a name such as `gpu` or `host`.
    pub address: String,
    /// What the inventory calls it.
    pub name: String,
    /// Its position in its Level Zero driver's list.
    pub index: Option<u32>,
    /// Whether the provider knows that it has gone.
    pub lost: bool,
    /// A number that changes when the device goes and comes back, which shows a loss that falls
    /// between two rounds.
    pub instance: Option<u64>,
}

impl Device {
    /// A device that is present.
    pub fn new(address: impl Into<String>, name: impl Into<String>) -> Self {
        Self { address: address.into(), name: name.into(), ..Self::default() }
    }
}

/// A vendor's library, as `probe` and the inventory show it.
#[derive(Clone, Debug)]
pub struct Runtime {
    pub name: &'static str,
    /// Its version in words, or why it is not available.
    pub state: Result<String, Missing>,
    /// Whether it is installed, or the box has hardware that needs it.
    pub is_needed: bool,
    /// The names and versions of its components.
    pub versions: Vec<(&'static str, String)>,
    /// The positions of Intel's GPUs in Level Zero's list.
    pub intel_indices: Option<Vec<u32>>,
}
