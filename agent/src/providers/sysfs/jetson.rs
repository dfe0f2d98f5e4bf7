//! The provider for what only a Jetson has: its power rails, the events of its power supply, the
//! clock of its memory, and the list of who has GPU memory. devfreq has its GPU's load and clock.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use emberwire_schema::descriptor::hardware::{
    MEMORY_FREQUENCY, OVERCURRENT_EVENTS, UNDERVOLTAGE_EVENTS, rail_metric,
};
use emberwire_schema::descriptor::throttle;
use emberwire_schema::{Metric, MetricInfo};

use super::board::push_reasons;
use super::chip::Chip;
use super::{BOARD_GPU, Sysfs, metric_part};
use crate::providers::gpu_users::{GpuUser, GpuUsers};
use crate::providers::pace::Paced;
use crate::providers::provider::{Device, Provider};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};
use crate::providers::{Environment, files, host};

/// The rails that add up to a module's power: of Xavier NX, Orin NX and Orin Nano, of Thor, of the
/// first Nano, of AGX Orin, and of AGX Xavier. A module's other rails are parts of these.
const TOTALS: [&[&str]; 5] = [
    &["vdd_in"],
    &["vin"],
    &["pom_5v_in"],
    &["vdd_gpu_soc", "vdd_cpu_cv", "vin_sys_5v0"],
    &["gpu", "cpu", "soc", "cv", "vddrq", "sys5v"],
];
/// The rails that feed the GPU and nothing else. No Orin has one.
const GPU_RAILS: [&str; 3] = ["vdd_gpu", "gpu", "pom_5v_gpu"];
/// These are in debugfs, which only root may read.
const MEMORY_CLOCK: &str = "kernel/debug/bpmp/debug/clk/emc/rate";
const MEMORY_CLIENTS: &str = "kernel/debug/nvmap/iovmm/clients";

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    let pace = environment.slow_interval;
    Box::new(Jetson {
        sysfs: environment.sysfs.clone(),
        gpu_users: environment.gpu_users.clone(),
        module: Paced::new(pace),
        slow: Paced::new(pace),
        last_events: None,
    })
}

struct Jetson {
    sysfs: Sysfs,
    gpu_users: Arc<GpuUsers>,
    /// It is `None` on any other box.
    module: Paced<Option<Module>>,
    slow: Paced<Readings>,
    /// The counts of under-voltage and over-current in the round before.
    last_events: Option<[i64; 2]>,
}

struct Module {
    rails: Vec<Rail>,
    /// The hwmon folder that counts the events of the supply.
    events: Option<PathBuf>,
}

impl Provider for Jetson {
    fn name(&self) -> &'static str {
        "jetson"
    }

    fn is_slow(&self) -> bool {
        self.module.last().is_none()
    }

    fn discover(&mut self) -> Vec<Device> {
        let Some(module) = self.module.refresh(|| Module::find(&self.sysfs)) else {
            return Vec::new();
        };
        let gpu = module.gpu_rail().map(|_| Device::new(BOARD_GPU, "Jetson GPU"));
        gpu.into_iter().chain([host::device()]).collect()
    }

    fn read(&mut self, device: &Device) -> Readings {
        let (sysfs, mut readings) = (&self.sysfs, Readings::default());
        let Some(module) = self.module.last() else { return readings };
        if device.address == BOARD_GPU {
            fill_sum(sysfs, Metric::POWER, module.gpu_rail().as_slice(), &mut readings);
            return readings;
        }
        fill_sum(sysfs, Metric::POWER, &module.total_rails(), &mut readings);
        sysfs.files.fill(
            &mut readings,
            MEMORY_FREQUENCY,
            sysfs.root.join(MEMORY_CLOCK),
            Reading::hertz,
        );
        if let Some(folder) = &module.events {
            self.last_events = fill_events(sysfs, folder, self.last_events, &mut readings);
        }
        readings.append(self.slow.refresh(|| {
            self.gpu_users.publish("nvmap", BOARD_GPU, memory_clients(sysfs));
            let mut slow = Readings::default();
            for rail in &module.rails {
                fill_sum(sysfs, rail_metric(&rail.name), &[rail], &mut slow);
            }
            slow
        }));
        readings
    }
}

impl Module {
    fn find(sysfs: &Sysfs) -> Option<Self> {
        let mut folders = sysfs.class("hwmon", "hwmon");
        let mut rails = Vec::new();
        for device in sysfs.list("bus/i2c/devices", "") {
            folders.extend(files::entries(&device.join("hwmon"), "hwmon"));
            for folder in files::entries(&device, "iio:device") {
                rails.extend((0..3).filter_map(|channel| Rail::of_iio(sysfs, &folder, channel)));
            }
        }
        // The class and the bus lead to the same chips.
        folders = folders.iter().filter_map(|folder| fs::canonicalize(folder).ok()).collect();
        folders.sort();
        folders.dedup();
        let chips = Chip::all_in(sysfs, folders);
        rails.extend(chips.iter().flat_map(|chip| Rail::all_of(sysfs, chip)));
        rails.retain(|rail| rail.name != "nc");
        let events = chips.into_iter().find(|chip| chip.name == "soctherm_oc").map(|it| it.folder);
        let is_jetson =
            !rails.is_empty() || events.is_some() || sysfs.root.join(MEMORY_CLOCK).exists();
        is_jetson.then_some(Self { rails, events })
    }

    fn rail(&self, name: &str) -> Option<&Rail> {
        self.rails.iter().find(|rail| rail.name == name)
    }

    fn gpu_rail(&self) -> Option<&Rail> {
        GPU_RAILS.iter().find_map(|name| self.rail(name))
    }

    fn total_rails(&self) -> Vec<&Rail> {
        let all = |names: &&[&str]| names.iter().map(|name| self.rail(name)).collect();
        TOTALS.iter().find_map(all).unwrap_or_default()
    }
}

struct Rail {
    name: String,
    /// The files whose product is its power, and what that must be divided by to give milliwatts.
    factors: Vec<PathBuf>,
    divisor: i64,
}

impl Rail {
    fn all_of(sysfs: &Sysfs, chip: &Chip) -> Vec<Self> {
        let rail = |label: Option<String>, files: &[&str]| {
            let factors = files.iter().map(|file| chip.folder.join(file)).collect();
            Some(Self { name: metric_part(&label?), factors, divisor: 1000 })
        };
        // Its higher channels are the voltages across the shunts, and their sum.
        let of_channel = |n| {
            rail(chip.label(sysfs, "in", n), &[&format!("in{n}_input"), &format!("curr{n}_input")])
        };
        match chip.name.as_str() {
            "ina3221" => (1..=3).filter_map(of_channel).collect(),
            "ina238" => {
                let label = sysfs.files.constant(&chip.folder.join("label"));
                let label = label.or_else(|| chip.label(sysfs, "in", 1)).or(Some("vin".into()));
                let has_power = chip.folder.join("power1_input").exists();
                let files: &[&str] =
                    if has_power { &["power1_input"] } else { &["in1_input", "curr1_input"] };
                rail(label, files).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// JetPack 4 has a driver of its own for the same chip.
    fn of_iio(sysfs: &Sysfs, folder: &Path, channel: u32) -> Option<Self> {
        let name = sysfs.files.constant(&folder.join(format!("rail_name_{channel}")))?;
        let factors = vec![folder.join(format!("in_power{channel}_input"))];
        Some(Self { name: metric_part(&name), factors, divisor: 1 })
    }

    /// A failure comes with the file that has failed.
    fn milliwatts(&self, sysfs: &Sysfs) -> Result<i64, (&Path, Missing)> {
        let mut product = 1_i64;
        for path in &self.factors {
            let factor = sysfs.files.number(path).unwrap_or_else(|| Err(Missing::unsupported()));
            product = product.saturating_mul(factor.map_err(|missing| (&**path, missing))?);
        }
        Ok(product.saturating_add(self.divisor / 2) / self.divisor)
    }
}

/// Adds the power of these rails together. If one fails, the sum of the others would be wrong.
fn fill_sum(
    sysfs: &Sysfs,
    metric: impl Into<MetricInfo>,
    rails: &[&Rail],
    readings: &mut Readings,
) {
    let Some(first) = rails.first() else { return };
    let sum =
        rails.iter().try_fold(0, |sum: i64, rail| Ok(sum.saturating_add(rail.milliwatts(sysfs)?)));
    let (path, outcome) = match sum {
        Ok(milliwatts) => (&*first.factors[0], Reading::milliwatts(milliwatts, None)),
        Err((path, missing)) => (path, Err(missing)),
    };
    readings.push(metric, Provenance::Kernel(Path::to_owned(path)), outcome);
}

/// Adds the counts of the supply's events, and returns them. The hardware lowers all clocks for a
/// moment at each event, so counts that have risen since `before` are a reason for throttling.
fn fill_events(
    sysfs: &Sysfs,
    folder: &Path,
    before: Option<[i64; 2]>,
    readings: &mut Readings,
) -> Option<[i64; 2]> {
    let [low, average, instant] =
        [1, 2, 3].map(|alarm| sysfs.files.number(&folder.join(format!("oc{alarm}_event_cnt"))));
    let add = |a: Result<i64, Missing>, b: Result<i64, Missing>| Ok(a?.saturating_add(b?));
    let high = [average, instant].into_iter().flatten().reduce(add);
    let [low, high] = [low, high].map(|count| count.unwrap_or(Err(Missing::unsupported())));
    for (metric, count) in [(UNDERVOLTAGE_EVENTS, &low), (OVERCURRENT_EVENTS, &high)] {
        readings.push(metric, Provenance::Kernel(folder.into()), count.clone().map(Reading::whole));
    }
    let counts = low.and_then(|low| Ok([low, high?]));
    let reasons = counts.clone().and_then(|now| {
        let before = before.ok_or_else(|| Missing::unknown("its counter must be read twice"))?;
        let bit_if_risen = |index: usize, bit| if now[index] > before[index] { bit } else { 0 };
        Ok(bit_if_risen(0, throttle::VOLTAGE) | bit_if_risen(1, throttle::CURRENT))
    });
    push_reasons(folder, reasons, readings);
    counts.ok()
}

/// The lines are like `user  python3  1234  123456K`, and a process's name may hold spaces.
fn memory_clients(sysfs: &Sysfs) -> Vec<GpuUser> {
    let text = sysfs.files.private().required_text(&sysfs.root.join(MEMORY_CLIENTS));
    let client = |line: &str| {
        let mut words = line.split_whitespace().rev();
        let kibibytes: u64 = words.next()?.strip_suffix('K')?.parse().ok()?;
        let bytes = Some(kibibytes.saturating_mul(1024));
        Some(GpuUser { pid: words.next()?.parse().ok()?, percent: None, bytes })
    };
    text.unwrap_or_default().lines().filter_map(client).collect()
}
