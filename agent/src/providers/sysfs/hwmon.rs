//! The temperatures, the energy and the fans of a discrete Intel card, from its hwmon folder.

use std::path::Path;

use emberwire_schema::Metric;
use emberwire_schema::descriptor::hardware::{FAN_SPEED, POWER_CAP};

use super::Sysfs;
use super::card::Card;
use super::chip::Temperature;
use crate::providers::files;
use crate::providers::rate::{Counters, Formula};
use crate::providers::readings::{Provenance, Reading, Readings};

/// The numbers of a driver's temperature channels.
struct Channels {
    gpu: u8,
    memory: Option<u8>,
    /// Other dies, which show in the global temperature only when they are too hot.
    others: &'static [u8],
}

const I915: Channels = Channels { gpu: 1, memory: None, others: &[] };
/// The others are the memory controller and the PCIe block.
const XE: Channels = Channels { gpu: 2, memory: Some(3), others: &[4, 5] };

/// Adds what the hwmon folder of the whole card has, if there is one.
pub fn fill(sysfs: &Sysfs, card: &Card, readings: &mut Readings) {
    for folder in files::entries(&card.device.join("hwmon"), "hwmon") {
        let channels = match sysfs.files.constant(&folder.join("name")).as_deref() {
            Some("i915") => I915,
            Some("xe") => XE,
            // Such as `i915_gt0`, which is about one tile.
            _ => continue,
        };
        fill_temperatures(sysfs, &folder, &channels, readings);
        fill_power(sysfs, &folder, readings);
        for fan in ["fan1_input", "fan2_input", "fan3_input"] {
            sysfs.files.fill(readings, FAN_SPEED, folder.join(fan), Reading::whole);
        }
    }
}

fn fill_temperatures(sysfs: &Sysfs, folder: &Path, channels: &Channels, readings: &mut Readings) {
    let read = |channel: u8| Temperature::read(sysfs, folder, channel.into());
    let (gpu, memory) = (read(channels.gpu), channels.memory.and_then(read));
    let mut hottest_first: Vec<_> = gpu.iter().chain(&memory).cloned().collect();
    Temperature::sort(&mut hottest_first);
    for sensor in hottest_first.into_iter().chain(channels.others.iter().copied().filter_map(read))
    {
        sensor.push_as(Metric::TEMPERATURE_GLOBAL, readings);
    }
    if let Some(sensor) = gpu {
        sensor.push_as(Metric::TEMPERATURE_GPU, readings).essential = true;
    }
    if let Some(sensor) = memory {
        sensor.push_as(Metric::TEMPERATURE_MEMORY, readings);
    }
}

fn fill_power(sysfs: &Sysfs, folder: &Path, readings: &mut Readings) {
    let limits = ["power1_max", "power1_rated_max", "power1_cap", "power1_crit", "power2_max"];
    let microwatts = limits.iter().filter_map(|file| sysfs.constant_number(&folder.join(file)));
    // A limit of zero is one that is switched off.
    let limit = microwatts.reduce(f64::max).filter(|&limit| limit > 0.0).map(|limit| limit / 1e6);
    // The whole card's energy comes first. Some cards lack it or leave it at zero, and count only
    // the package's.
    for path in ["energy1_input", "energy2_input"].map(|file| folder.join(file)) {
        let Some(energy) = sysfs.count(&path) else { continue };
        let counters = energy.map(|energy| Counters {
            must_advance: true,
            ..Counters::new(Formula::watts(limit), vec![energy])
        });
        readings.push(Metric::POWER, Provenance::Kernel(path), counters.map(Reading::Counters));
    }
    for path in ["power1_max", "power1_cap", "power2_max"].map(|file| folder.join(file)) {
        if let Some(microwatts) = sysfs.constant_number(&path).filter(|&cap| cap > 0.0) {
            let watts = Reading::thousandths(microwatts as i64 / 1000);
            readings.push(POWER_CAP, Provenance::Kernel(path), Ok(watts));
        }
    }
}
