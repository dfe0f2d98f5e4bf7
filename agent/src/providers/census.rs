//! Joins what Level Zero and sysfs know into one list of devices.

use emberwire_schema::Metric;

use super::MAX_DEVICES;
use super::levelzero::Snapshot;
use super::readings::Readings;
use super::sysfs::Sysfs;

/// One device in one round.
pub struct Found {
    /// Its BDF address, or a name if it has none.
    pub address: String,
    pub name: String,
    /// Its position in its Level Zero driver's list.
    pub index: Option<u32>,
    /// Level Zero knew it, and has lost it.
    pub lost: bool,
    pub readings: Readings,
}

impl Found {
    /// Bytes of memory, if they were read.
    pub fn memory_size(&self) -> Option<u64> {
        self.readings.get(Metric::MEMORY_SIZE).map(|bytes| bytes as u64)
    }
}

/// Every GPU and NPU, with sysfs filling in whatever Level Zero could not read.
pub fn read(snapshot: &Snapshot, sysfs: &Sysfs) -> Vec<Found> {
    let mut devices: Vec<_> = (snapshot.devices.iter())
        .map(|report| Found {
            address: report.identity.address.clone(),
            name: report.identity.name.clone(),
            index: Some(report.identity.index),
            lost: report.is_lost(),
            readings: report.readings.clone(),
        })
        .collect();
    let sysfs_only =
        |address, name, readings| Found { address, name, index: None, lost: false, readings };
    for card in sysfs.cards() {
        let address = card.address.to_string();
        match devices.iter_mut().find(|device| device.address == address) {
            Some(device) => card.fill(sysfs, &mut device.readings),
            None => {
                let mut readings = Readings::default();
                card.fill(sysfs, &mut readings);
                devices.push(sysfs_only(address, card.name(), readings));
            }
        }
    }
    if let Some(readings) = sysfs.board_gpu() {
        devices.push(sysfs_only("gpu".into(), "GPU thermal zone".into(), readings));
    }
    devices.truncate(MAX_DEVICES);
    devices
}
