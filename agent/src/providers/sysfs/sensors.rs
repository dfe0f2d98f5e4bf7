//! The provider for the box's other hwmon chips: the temperatures of its CPU, its NVMe drives and
//! whatever else has one, and its fans.

use std::collections::BTreeSet;
use std::path::PathBuf;

use emberwire_schema::descriptor::hardware::{FAN_DUTY, FAN_SPEED, fan_metric};
use emberwire_schema::descriptor::temperature_metric;

use super::chip::{Chip, Temperature};
use super::{Sysfs, metric_part, thermal};
use crate::providers::files::link_name;
use crate::providers::pace::Paced;
use crate::providers::provider::{Device, Provider};
use crate::providers::readings::{Provenance, Reading, Readings};
use crate::providers::{Environment, host};

/// The chips of the GPUs that have providers of their own, and that of hard disks, which a read
/// would keep from spinning down.
const LEFT_ALONE: [&str; 5] = ["amdgpu", "radeon", "i915", "xe", "drivetemp"];
/// How the names of Super I/O chips begin. Their inputs that are not wired give any temperature,
/// often above 100 °C, and nothing tells which those are.
const SUPER_IO: [&str; 5] = ["nct6", "it8", "w836", "f718", "f818"];
/// The CPUs' own chips, each with its sensor's name and with how the labels of the channels begin
/// that stand for the whole CPU, in the order of preference. `Tctl` can have an offset.
const CPU_CHIPS: [(&str, &str, &[&str]); 3] = [
    ("coretemp", "package", &["Package"]),
    ("k10temp", "cpu", &["Tdie", "Tctl"]),
    ("zenpower", "cpu", &["Tdie", "Tctl"]),
];
/// How the labels of their other dies begin.
const CPU_PARTS: [&str; 2] = ["Core", "Tccd"];

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    let (sysfs, pace) = (environment.sysfs.clone(), environment.slow_interval);
    let have_turned = BTreeSet::new();
    Box::new(Sensors { sysfs, layout: Paced::new(pace), slow: Paced::new(pace), have_turned })
}

struct Sensors {
    sysfs: Sysfs,
    layout: Paced<Layout>,
    slow: Paced<Readings>,
    /// The names of the fans that have been seen to turn. Most headers of a board have no fan.
    have_turned: BTreeSet<String>,
}

#[derive(Default)]
struct Layout {
    /// These are read in each round, and all else at the slow pace.
    cpus: Vec<Thermometer>,
    others: Vec<Thermometer>,
    /// Each one's name and file.
    fans: Vec<(String, PathBuf)>,
    duties: Vec<PathBuf>,
}

/// The channels of one chip, which give one temperature.
struct Thermometer {
    name: String,
    folder: PathBuf,
    channels: Vec<u32>,
}

impl Provider for Sensors {
    fn name(&self) -> &'static str {
        "hwmon"
    }

    fn is_slow(&self) -> bool {
        self.layout.last().cpus.is_empty()
    }

    fn discover(&mut self) -> Vec<Device> {
        self.layout.refresh(|| Layout::find(&self.sysfs));
        vec![host::device()]
    }

    fn read(&mut self, _: &Device) -> Readings {
        let (sysfs, layout, mut readings) = (&self.sysfs, self.layout.last(), Readings::default());
        fill_temperatures(sysfs, &layout.cpus, &mut readings);
        readings.entries.iter_mut().for_each(|entry| entry.essential = true);
        readings.append(self.slow.refresh(|| {
            let mut slow = Readings::default();
            fill_temperatures(sysfs, &layout.others, &mut slow);
            fill_fans(sysfs, layout, &mut self.have_turned, &mut slow);
            slow
        }));
        readings
    }
}

impl Layout {
    fn find(sysfs: &Sysfs) -> Self {
        let (mut layout, zones) = (Self::default(), thermal::zone_names(sysfs));
        for chip in Chip::all_in(sysfs, sysfs.class("hwmon", "hwmon")) {
            if LEFT_ALONE.contains(&chip.name.split('_').next().unwrap_or_default()) {
                continue;
            }
            layout.add_fans(&chip);
            // A thermal zone may show here a second time, and newer kernels add its number.
            let zone = chip.name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('_');
            let is_known = |name: &str| zones.contains(&thermal::short_name(name));
            let is_zone = is_known(&chip.name) || zone.is_some_and(is_known);
            if !is_zone && !SUPER_IO.iter().any(|start| chip.name.starts_with(start)) {
                layout.add_thermometer(sysfs, chip);
            }
        }
        layout
    }

    fn add_fans(&mut self, chip: &Chip) {
        let (name, file) = (metric_part(&chip.name), |file: &str| chip.folder.join(file));
        let fan = |number| (format!("{name}_{number}"), file(&format!("fan{number}_input")));
        self.fans.extend(chip.channels("fan").into_iter().map(fan));
        match chip.name.as_str() {
            // A Jetson's tachometer is a chip of its own.
            "pwm_tach" => self.fans.push((name, file("rpm"))),
            "pwmfan" => self.duties.push(file("pwm1")),
            _ => {}
        }
    }

    fn add_thermometer(&mut self, sysfs: &Sysfs, chip: Chip) {
        let mut channels = chip.channels("temp");
        let Some((_, name, labels)) = CPU_CHIPS.iter().find(|(name, ..)| *name == chip.name) else {
            // A drive goes by its own name, such as `nvme0`, since a box may have several.
            let device = link_name(&chip.folder.join("device"));
            let name = device.filter(|device| chip.name == "nvme" && device.starts_with("nvme"));
            // Its first channel is the one that its limits are for.
            channels.truncate(if chip.name == "nvme" { 1 } else { channels.len() });
            let name = thermal::short_name(&name.unwrap_or(chip.name));
            return self.others.push(Thermometer { name, folder: chip.folder, channels });
        };
        let labelled = |start: &&str| {
            let label = |channel| chip.label(sysfs, "temp", channel).unwrap_or_default();
            channels.iter().copied().find(|&channel| label(channel).starts_with(start))
        };
        if let Some(whole) = labels.iter().find_map(labelled) {
            // A core or a chiplet shows only when it is too hot.
            let is_part = |&channel: &u32| {
                let label = chip.label(sysfs, "temp", channel).unwrap_or_default();
                CPU_PARTS.iter().any(|start| label.starts_with(start))
            };
            let parts = std::mem::replace(&mut channels, vec![whole]).into_iter().filter(is_part);
            let (name, folder) = ((*name).into(), chip.folder.clone());
            self.others.push(Thermometer { name, folder, channels: parts.collect() });
        }
        self.cpus.push(Thermometer { name: (*name).into(), folder: chip.folder, channels });
    }
}

/// Of all channels under one name, the hottest has precedence.
fn fill_temperatures(sysfs: &Sysfs, all: &[Thermometer], readings: &mut Readings) {
    for name in all.iter().map(|it| &it.name).collect::<BTreeSet<_>>() {
        let mut sensors = Vec::new();
        for Thermometer { folder, channels, .. } in all.iter().filter(|it| it.name == *name) {
            sensors.extend(channels.iter().filter_map(|&it| Temperature::read(sysfs, folder, it)));
        }
        Temperature::sort(&mut sensors);
        for sensor in sensors {
            sensor.push_as(temperature_metric(name), readings);
        }
    }
}

fn fill_fans(
    sysfs: &Sysfs,
    layout: &Layout,
    have_turned: &mut BTreeSet<String>,
    readings: &mut Readings,
) {
    let mut turning = Vec::new();
    for (name, path) in &layout.fans {
        let Some(entry) = sysfs.files.fill(readings, FAN_SPEED, path.clone(), Reading::whole)
        else {
            continue;
        };
        if matches!(entry.outcome, Ok(Reading::Number(rpm)) if rpm > 0.0) {
            have_turned.insert(name.clone());
        }
        if have_turned.contains(name) {
            turning.push((fan_metric(name), path.clone(), entry.outcome.clone()));
        }
    }
    // The fastest of several would hide one that has stopped.
    if turning.len() > 1 {
        for (metric, path, outcome) in turning {
            readings.push(metric, Provenance::Kernel(path), outcome);
        }
    }
    for path in &layout.duties {
        sysfs.files.fill(readings, FAN_DUTY, path.clone(), duty);
    }
}

/// The number in a `pwmN` file, from 0 to 255, in whole percent.
pub(super) fn duty(level: i64) -> Reading {
    Reading::Number((level as f64 / 2.55).round())
}
