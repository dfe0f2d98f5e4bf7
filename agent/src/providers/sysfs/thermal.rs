//! The provider for thermal zones. It finds them by type: their numbers differ from boot to boot.

use std::path::PathBuf;

use emberwire_schema::descriptor::{HOST, temperature_metric};
use emberwire_schema::{Metric, MetricInfo};

use super::{BOARD_GPU, Sysfs, metric_part};
use crate::providers::files::name_of;
use crate::providers::provider::{Device, Provider};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};
use crate::providers::{Environment, host};

/// What a Jetson shows for a sensor whose block is powered down, in m°C.
const SWITCHED_OFF: i64 = -256_000;
/// Zones that give a fixed number of m°C in place of a measurement. The Jetson's power chip has
/// only comparators, and gives 120 or 140 °C when one trips, which is then a real overheat.
const PLACEHOLDERS: [(&str, i64); 3] =
    [("pmic_die", 100_000), ("pmic_die", 50_000), ("int3400", 20_000)];
/// A zone with one of these in its name is a processor's, and the box is blind without it. Other
/// zones, such as a battery's or a modem's, often fail on a healthy box.
const PROCESSORS: [&str; 7] = ["cpu", "gpu", "npu", "soc", "core", "package", "tj"];

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    Box::new(Thermal { sysfs: environment.sysfs.clone(), zones: Vec::new() })
}

struct Thermal {
    sysfs: Sysfs,
    zones: Vec<Zone>,
}

impl Provider for Thermal {
    fn name(&self) -> &'static str {
        "thermal-zones"
    }

    fn is_slow(&self) -> bool {
        self.zones.is_empty()
    }

    fn discover(&mut self) -> Vec<Device> {
        self.zones = zones(&self.sysfs);
        let has_gpu = self.zones.iter().any(|zone| zone.address() == BOARD_GPU);
        let gpu = has_gpu.then(|| Device::new(BOARD_GPU, "GPU thermal zone"));
        gpu.into_iter().chain([host::device()]).collect()
    }

    fn read(&mut self, device: &Device) -> Readings {
        let mut readings = Readings::default();
        let zones = self.zones.iter().filter(|zone| zone.address() == device.address);
        fill(&self.sysfs, zones, &mut readings);
        readings
    }
}

/// Adds the temperature of the CPU package, which an integrated GPU is part of.
pub fn fill_package(sysfs: &Sysfs, readings: &mut Readings) {
    fill(sysfs, zones(sysfs).iter().filter(|zone| zone.name == "package"), readings);
}

/// The [short names](short_name) of the zones.
pub(super) fn zone_names(sysfs: &Sysfs) -> Vec<String> {
    zones(sysfs).into_iter().map(|zone| zone.name).collect()
}

struct Zone {
    name: String,
    folder: PathBuf,
}

fn zones(sysfs: &Sysfs) -> Vec<Zone> {
    let named = |folder: PathBuf| {
        // A zone whose type cannot be read may be hot all the same.
        let kind = sysfs.files.constant(&folder.join("type")).filter(|kind| !kind.is_empty());
        let numbered = name_of(&folder).trim_start_matches("thermal_");
        Zone { name: short_name(kind.as_deref().unwrap_or(numbered)), folder }
    };
    sysfs.class("thermal", "thermal_zone").into_iter().map(named).collect()
}

/// A zone's type as part of a metric's name: `CPU-therm` and `cpu_thermal` are both `cpu`.
pub(super) fn short_name(kind: &str) -> String {
    let name = metric_part(kind);
    match name.trim_end_matches("_thermal").trim_end_matches("_therm") {
        "x86_pkg_temp" => "package".into(),
        name => name.into(),
    }
}

/// Of several zones with one metric, the hottest has precedence.
fn fill<'a>(sysfs: &Sysfs, zones: impl Iterator<Item = &'a Zone>, readings: &mut Readings) {
    let mut read: Vec<_> = zones.filter_map(|zone| Some((zone, zone.millis(sysfs)?))).collect();
    read.sort_by_cached_key(|(zone, millis)| {
        (zone.metric().name, std::cmp::Reverse(millis.as_ref().ok().copied()))
    });
    for (zone, millis) in read {
        let celsius = millis.map(|millis| Reading::Number(millis as f64 / 1000.0));
        let entry =
            readings.push(zone.metric(), Provenance::Kernel(zone.folder.join("temp")), celsius);
        entry.limit = zone.limit(sysfs);
        entry.essential = PROCESSORS.iter().any(|processor| zone.name.contains(processor));
    }
}

impl Zone {
    fn address(&self) -> &'static str {
        if self.name.contains("gpu") { BOARD_GPU } else { HOST }
    }

    fn metric(&self) -> MetricInfo {
        match self.address() {
            BOARD_GPU => Metric::TEMPERATURE_GPU.into(),
            _ => temperature_metric(&self.name),
        }
    }

    fn millis(&self, sysfs: &Sysfs) -> Option<Result<i64, Missing>> {
        Some(match sysfs.files.number(&self.folder.join("temp"))? {
            Ok(SWITCHED_OFF) => Err(Missing::unknown("its sensor is switched off")),
            Ok(millis) if PLACEHOLDERS.contains(&(&self.name, millis)) => {
                Err(Missing::placeholder("the zone gives a constant, and not a temperature"))
            }
            // Older kernels answer with an I/O error while the radio is off.
            Err(_) if self.name.starts_with("iwlwifi") => Err(Missing::unknown("its radio is off")),
            outcome => outcome,
        })
    }

    /// Its lowest trip point at which the kernel shuts down or reports an emergency, in °C. The
    /// other trip points only start a fan or lower a clock, which is normal under load.
    fn limit(&self, sysfs: &Sysfs) -> Option<f64> {
        let file = |trip: u32, ending| self.folder.join(format!("trip_point_{trip}_{ending}"));
        let kinds =
            (0..).map_while(|trip| Some((trip, sysfs.files.constant(&file(trip, "type"))?)));
        let fatal = kinds.filter(|(_, kind)| kind == "critical" || kind == "hot");
        let millis = fatal.filter_map(|(trip, _)| sysfs.constant_number(&file(trip, "temp")));
        // A trip point that is switched off is at zero or far below it.
        millis.filter(|&millis| millis > 0.0).reduce(f64::min).map(|millis| millis / 1000.0)
    }
}
