//! The temperatures and the energy of a discrete Intel card, from its hwmon folder.

use std::path::{Path, PathBuf};

use emberwire_schema::Metric;

use super::Sysfs;
use super::card::Card;
use crate::providers::files;
use crate::providers::rate::{Counters, Formula};
use crate::providers::readings::{Missing, Reading, Readings, Source};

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

struct Temperature {
    path: PathBuf,
    celsius: Result<f64, Missing>,
    limit: Option<f64>,
}

impl Temperature {
    fn push_as(&self, metric: Metric<'_>, readings: &mut Readings) {
        let outcome = self.celsius.clone().map(Reading::Number);
        let entry = readings.push(metric, Source::Kernel(self.path.clone()), outcome);
        (entry.limit, entry.essential) = (self.limit, metric == Metric::TEMPERATURE_GPU);
    }
}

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
    }
}

fn fill_temperatures(sysfs: &Sysfs, folder: &Path, channels: &Channels, readings: &mut Readings) {
    let read = |channel: u8| {
        let path = folder.join(format!("temp{channel}_input"));
        let celsius = sysfs.files.number(&path)?.map(|millis| millis as f64 / 1000.0);
        // `tempN_max` is no limit: a B580 gives 60 °C there, which it passes under any load.
        let limit = sysfs.constant_number(&folder.join(format!("temp{channel}_crit")));
        Some(Temperature { path, celsius, limit: limit.map(|millis| millis / 1000.0) })
    };
    let (gpu, memory) = (read(channels.gpu), channels.memory.and_then(read));
    let others: Vec<_> = channels.others.iter().copied().filter_map(read).collect();

    let mut hottest_first: Vec<_> = gpu.iter().chain(&memory).collect();
    let degrees = |sensor: &Temperature| sensor.celsius.clone().unwrap_or(f64::MIN);
    hottest_first.sort_by(|a, b| degrees(b).total_cmp(&degrees(a)));
    for sensor in hottest_first.into_iter().chain(&others) {
        sensor.push_as(Metric::TEMPERATURE_GLOBAL, readings);
    }
    gpu.iter().for_each(|sensor| sensor.push_as(Metric::TEMPERATURE_GPU, readings));
    memory.iter().for_each(|sensor| sensor.push_as(Metric::TEMPERATURE_MEMORY, readings));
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
        readings.push(Metric::POWER, Source::Kernel(path), counters.map(Reading::Counters));
    }
}
