//! A folder of the hwmon class. Its number differs from boot to boot, so it is found by its name.

use std::path::{Path, PathBuf};

use emberwire_schema::MetricInfo;

use super::Sysfs;
use crate::providers::files::{self, link_name, name_of};
use crate::providers::readings::{Entry, Missing, Provenance, Reading, Readings};

#[derive(Clone)]
pub struct Chip {
    pub name: String,
    pub folder: PathBuf,
}

impl Chip {
    /// The chips in these folders. One whose name cannot be read goes by its driver's or its folder's.
    pub fn all_in(sysfs: &Sysfs, folders: Vec<PathBuf>) -> Vec<Self> {
        let named = |folder: PathBuf| {
            let file = folder.join("name");
            let stand_in =
                || link_name(&folder.join("device/driver")).unwrap_or(name_of(&folder).into());
            let name = sysfs.files.constant(&file).or_else(|| file.exists().then(stand_in))?;
            Some(Self { name, folder })
        };
        folders.into_iter().filter_map(named).collect()
    }

    /// The numbers of its channels of one kind, such as `temp` or `fan`, in order.
    pub fn channels(&self, kind: &str) -> Vec<u32> {
        let number =
            |file: &PathBuf| name_of(file).strip_prefix(kind)?.strip_suffix("_input")?.parse().ok();
        let mut all: Vec<_> =
            files::entries(&self.folder, kind).iter().filter_map(number).collect();
        all.sort_unstable();
        all
    }

    /// What the driver or the board calls a channel.
    pub fn label(&self, sysfs: &Sysfs, kind: &str, channel: u32) -> Option<String> {
        sysfs.files.constant(&self.folder.join(format!("{kind}{channel}_label")))
    }
}

/// One reading of a chip's temperature channel.
#[derive(Clone)]
pub struct Temperature {
    path: PathBuf,
    pub celsius: Result<f64, Missing>,
    limit: Option<f64>,
}

impl Temperature {
    /// Gives `None` if the chip in `folder` has no such channel.
    pub fn read(sysfs: &Sysfs, folder: &Path, channel: u32) -> Option<Self> {
        let path = folder.join(format!("temp{channel}_input"));
        let celsius = sysfs.files.number(&path)?.map(|millis| millis as f64 / 1000.0);
        // `tempN_max` is no limit: a B580 gives 60 °C there, which it passes under any load.
        let limit = sysfs.constant_number(&folder.join(format!("temp{channel}_crit")));
        Some(Self { path, celsius, limit: limit.map(|millis| millis / 1000.0) })
    }

    /// Puts the hottest first, which gives it precedence.
    pub fn sort(all: &mut [Self]) {
        let degrees = |sensor: &Self| sensor.celsius.clone().unwrap_or(f64::MIN);
        all.sort_by(|a, b| degrees(b).total_cmp(&degrees(a)));
    }

    pub fn push_as(self, metric: impl Into<MetricInfo>, readings: &mut Readings) -> &mut Entry {
        let outcome = self.celsius.map(Reading::Number);
        let entry = readings.push(metric, Provenance::Kernel(self.path), outcome);
        entry.limit = self.limit;
        entry
    }
}
