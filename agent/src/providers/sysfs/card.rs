//! Intel GPUs and NPUs, as the i915, xe and intel_vpu kernel drivers show them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

use emberwire_levelzero::{Bdf, Clock, Counter};
use emberwire_schema::{Absence, Metric};

use super::{Sysfs, entries, highest, number, word};
use crate::providers::readings::{Origin, Reading, Readings};

/// Where Intel always puts an integrated GPU.
const INTEGRATED: Bdf = Bdf { domain: 0, bus: 0, device: 2, function: 0 };

/// How the names of the throttle files end, and the Sysman flag that each one matches.
const THROTTLE_FILES: [(&str, u32); 8] = [
    ("pl1", Clock::AVERAGE_POWER),
    ("pl2", Clock::BURST_POWER),
    ("pl4", Clock::CURRENT),
    ("vr_tdc", Clock::CURRENT),
    ("thermal", Clock::THERMAL),
    ("prochot", Clock::THERMAL),
    ("ratl", Clock::THERMAL),
    ("vr_thermalert", Clock::THERMAL),
];

/// A PCI device that a kernel driver has bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub address: Bdf,
    pub device_id: Option<u32>,
    is_npu: bool,
    /// `class/drm/cardN` or `class/accel/accelN`.
    folder: PathBuf,
}

impl Sysfs {
    /// The cards that are there now.
    pub fn cards(&self) -> Vec<Card> {
        let gpus = self.class("drm", "card").into_iter().map(|folder| Card::at(folder, false));
        let npus = self.class("accel", "accel").into_iter().map(|folder| Card::at(folder, true));
        gpus.chain(npus).flatten().collect()
    }

    /// RAPL's "uncore" domain, which is the integrated GPU.
    fn uncore_energy(&self) -> Option<Reading> {
        let domains = self.class("powercap", "intel-rapl:");
        let uncore =
            domains.iter().find(|dir| word(&dir.join("name")).is_some_and(|n| n == "uncore"))?;
        let range = number(&uncore.join("max_energy_range_uj")).and_then(Result::ok);
        counter(&uncore.join("energy_uj"), range.and_then(|range| range.try_into().ok()))
    }
}

impl Card {
    /// `None` for a connector such as `card0-DP-1`, and for another vendor's card.
    fn at(folder: PathBuf, is_npu: bool) -> Option<Self> {
        let address = link_name(&folder.join("device"))?.parse().ok()?;
        let id = |file: &str| {
            let text = word(&folder.join("device").join(file))?;
            u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
        };
        let (vendor, device_id) = (id("vendor"), id("device"));
        vendor.is_none_or(|id| id == 0x8086).then_some(Self { address, device_id, is_npu, folder })
    }

    /// sysfs has no product names, so this is like `Intel GPU 56a0 (i915)`.
    pub fn name(&self) -> String {
        let id = self.device_id.map(|id| format!(" {id:04x}")).unwrap_or_default();
        let driver = link_name(&self.folder.join("device/driver")).map(|name| format!(" ({name})"));
        format!(
            "Intel {}{id}{}",
            if self.is_npu { "NPU" } else { "GPU" },
            driver.unwrap_or_default()
        )
    }

    /// Reads only the metrics that `readings` lacks: some of these files wake a sleeping GPU.
    pub fn fill(&self, sysfs: &Sysfs, readings: &mut Readings) {
        let mut fill = |metric, read: &dyn Fn() -> Option<Reading>| {
            readings.fill(metric, Origin::Kernel, read);
        };
        let device = self.folder.join("device");
        if self.is_npu {
            fill(Metric::UTILIZATION, &|| counter(&device.join("npu_busy_time_us"), None));
            fill(Metric::MEMORY_USED, &|| {
                let bytes = number(&device.join("npu_memory_utilization"))?;
                Some(bytes.map_or_else(Reading::from, |n| Reading::mebibytes(n.max(0) as u64)))
            });
            return;
        }
        if let Some((hwmon, gpu, memory)) = self.hwmon() {
            let hottest = |files: &[&str]| {
                let millis = highest(files.iter().filter_map(|file| number(&hwmon.join(file))))?;
                Some(millis.map_or_else(Reading::from, Reading::milli))
            };
            fill(Metric::TEMPERATURE_GLOBAL, &|| hottest(&[gpu, memory].concat()));
            fill(Metric::TEMPERATURE_GPU, &|| hottest(gpu));
            fill(Metric::TEMPERATURE_MEMORY, &|| hottest(memory));
            // The card's energy, or on cards that count only the package's, that.
            let energy = |file| counter(&hwmon.join(file), None);
            fill(Metric::POWER, &|| energy("energy1_input").or_else(|| energy("energy2_input")));
        }
        if self.address == INTEGRATED {
            fill(Metric::TEMPERATURE_PACKAGE, &|| sysfs.package_temperature());
            fill(Metric::POWER, &|| sysfs.uncore_energy());
        }
        fill(Metric::FREQUENCY, &|| self.frequency());
        fill(Metric::THROTTLE_REASONS, &|| self.throttle_reasons());
    }

    /// The whole card's hwmon folder, with the names of its GPU and its memory sensors.
    fn hwmon(&self) -> Option<(PathBuf, &[&str], &[&str])> {
        entries(&self.folder.join("device/hwmon"), "hwmon").into_iter().find_map(|folder| {
            match word(&folder.join("name"))?.as_str() {
                "i915" => Some((folder, &["temp1_input"][..], &[][..])),
                "xe" => Some((folder, &["temp2_input"][..], &["temp3_input"][..])),
                _ => None,
            }
        })
    }

    fn frequency(&self) -> Option<Reading> {
        // The last is for kernels before 5.19.
        let files =
            ["gt/gt0/rps_act_freq_mhz", "device/tile0/gt0/freq0/act_freq", "gt_act_freq_mhz"];
        let mhz = files.iter().find_map(|file| number(&self.folder.join(file)))?;
        Some(mhz.map_or_else(Reading::from, |mhz| Reading::milli(mhz.saturating_mul(1000))))
    }

    fn throttle_reasons(&self) -> Option<Reading> {
        let prefixes = ["gt/gt0/throttle_reason_", "device/tile0/gt0/freq0/throttle/reason_"];
        let flags = prefixes.iter().find_map(|prefix| {
            let flags = THROTTLE_FILES.iter().filter_map(|(ending, flag)| {
                let state = number(&self.folder.join(format!("{prefix}{ending}")))?;
                Some(state.map(|state| if state == 0 { 0 } else { *flag }))
            });
            flags.reduce(|all, flag| Ok(all? | flag?))
        })?;
        Some(flags.map_or_else(Reading::from, Reading::count))
    }
}

/// The last part of a symbolic link's target.
fn link_name(link: &Path) -> Option<String> {
    Some(fs::read_link(link).ok()?.file_name()?.to_str()?.to_owned())
}

/// A file that counts up. sysfs gives no time with it, so it gets ours.
fn counter(path: &Path, range: Option<u64>) -> Option<Reading> {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    let value = number(path)?.and_then(|value| value.try_into().map_err(|_| Absence::DriverError));
    let micros = EPOCH.elapsed().as_micros() as u64;
    let counted = |value| Reading::Counters { counters: vec![Counter { value, micros }], range };
    Some(value.map_or_else(Reading::from, counted))
}
