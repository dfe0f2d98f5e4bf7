//! Thermal zones, found by their type: their numbers differ from boot to boot.

use std::collections::BTreeMap;
use std::path::PathBuf;

use emberwire_schema::{Absence, Metric};

use super::{Sysfs, highest, number, word};
use crate::providers::readings::{Origin, Reading, Readings};

/// Boards show a sensor that is switched off as far below anything real, in m°C.
const COLDEST: i64 = -100_000;
/// Keeps a metric's name within the wire format's limit.
const MAX_NAME: usize = 40;

impl Sysfs {
    /// The GPU of a board that shows it only as a thermal zone, as Jetson and Rockchip boards do.
    pub fn board_gpu(&self) -> Option<Readings> {
        let zones = self.zones();
        let files = zones.iter().filter(|(name, _)| is_gpu(name)).flat_map(|(_, files)| files);
        let reading = hottest(files)?;
        let mut readings = Readings::default();
        readings.fill(Metric::TEMPERATURE_GPU, Origin::Kernel, || Some(reading));
        Some(readings)
    }

    /// Adds `temperature_NAME_c` for each kind of zone but the GPU's.
    pub fn fill_zones(&self, readings: &mut Readings) {
        for (name, files) in self.zones().iter().filter(|(name, _)| !is_gpu(name)) {
            let name = format!("temperature_{name}_c");
            readings.fill(Metric::custom(&name, "°C", 3), Origin::Kernel, || hottest(files));
        }
    }

    /// The temperature of the CPU package, which an integrated GPU is part of.
    pub(super) fn package_temperature(&self) -> Option<Reading> {
        hottest(self.zones().get("package")?)
    }

    /// The temperature files of each kind of zone.
    fn zones(&self) -> BTreeMap<String, Vec<PathBuf>> {
        let mut zones = BTreeMap::<_, Vec<_>>::new();
        for zone in self.class("thermal", "thermal_zone") {
            if let Some(kind) = word(&zone.join("type")) {
                zones.entry(short_name(&kind)).or_default().push(zone.join("temp"));
            }
        }
        zones
    }
}

fn is_gpu(name: &str) -> bool {
    name.contains("gpu")
}

/// A zone's type as part of a metric's name: `CPU-therm` and `cpu_thermal` are both `cpu`.
fn short_name(kind: &str) -> String {
    let tidy = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let name: String = kind.chars().map(tidy).take(MAX_NAME).collect();
    match name.trim_end_matches("_thermal").trim_end_matches("_therm") {
        "x86_pkg_temp" => "package".into(),
        name => name.into(),
    }
}

fn hottest<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Option<Reading> {
    let real = |millis| if millis > COLDEST { Ok(millis) } else { Err(Absence::Unknown) };
    let readings = files.into_iter().filter_map(|file| Some(number(file)?.and_then(real)));
    Some(highest(readings)?.map_or_else(Reading::from, Reading::milli))
}
