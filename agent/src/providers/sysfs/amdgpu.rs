//! The provider for AMD's cards and APUs, under the amdgpu or the older radeon kernel driver.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use emberwire_schema::Metric;
use emberwire_schema::descriptor::hardware::{
    FAN_DUTY, FAN_SPEED, GTT_SIZE, GTT_USED, MEMORY_FREQUENCY, POWER_CAP,
};
use emberwire_schema::descriptor::{UTILIZATION_ESTIMATED, temperature_metric};

use super::Sysfs;
use super::card::{AMD, Card};
use super::chip::{Chip, Temperature};
use super::link::Link;
use super::sensors::duty;
use super::sleep::{Power, Sleepers};
use crate::providers::pace::Paced;
use crate::providers::provider::{Device, Provider};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};
use crate::providers::{Environment, files};

/// Beside a die that is warmer than this, memory that reads exactly 0 °C has no sensor.
const WARM_DIE: f64 = 15.0;
/// A card that is fully busy draws more than this share of its power cap.
const BUSY_POWER_SHARE: f64 = 0.25;

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    Box::new(Amdgpu {
        sysfs: environment.sysfs.clone(),
        slow_interval: environment.slow_interval,
        gpus: Vec::new(),
        slow: HashMap::new(),
        sleepers: Sleepers::default(),
    })
}

struct Amdgpu {
    sysfs: Sysfs,
    slow_interval: Duration,
    gpus: Vec<Gpu>,
    /// The slow readings of each card, by its address.
    slow: HashMap<String, Paced<Readings>>,
    sleepers: Sleepers,
}

impl Provider for Amdgpu {
    fn name(&self) -> &'static str {
        "amdgpu"
    }

    fn is_slow(&self) -> bool {
        self.gpus.is_empty()
    }

    fn discover(&mut self) -> Vec<Device> {
        let cards = self.sysfs.gpus_of(AMD).into_iter();
        self.gpus = cards.map(|card| Gpu::new(&self.sysfs, card)).collect();
        let device = |Gpu { card, is_apu, .. }: &Gpu| {
            let name = card.name_as(if *is_apu { "AMD APU" } else { "AMD GPU" });
            Device { instance: Some(card.inode), ..Device::new(card.address.to_string(), name) }
        };
        self.gpus.iter().map(device).collect()
    }

    fn read(&mut self, device: &Device) -> Readings {
        let (sysfs, mut readings) = (&self.sysfs, Readings::default());
        let gpu = self.gpus.iter().find(|gpu| gpu.card.address.to_string() == device.address);
        let Some(gpu) = gpu else { return readings };
        let power = gpu.card.power(sysfs);
        if !power.forbids_reading() {
            gpu.fill(sysfs, &mut readings);
            let slow = self.slow.entry(device.address.clone());
            let slow = slow.or_insert_with(|| Paced::new(self.slow_interval));
            readings.append(slow.refresh(|| gpu.read_slow(sysfs)));
            blame_reset(&mut readings);
        }
        if power == Power::Failed || gpu.card.is_wedged(sysfs) {
            let source = Provenance::Kernel(gpu.card.device.clone());
            readings.push(Metric::SOC_OK, source, Ok(Reading::flag(false)));
        }
        self.sleepers.fill(&device.address, &gpu.card.device, power, &mut readings);
        readings
    }
}

/// Anyone may read these files. The driver refuses only while it resets the card.
fn blame_reset(readings: &mut Readings) {
    for entry in &mut readings.entries {
        if entry.outcome.as_ref().is_err_and(|missing| *missing == Missing::refused()) {
            entry.outcome = Err(Missing::failed("the driver refuses, as it does during a reset"));
        }
    }
}

struct Gpu {
    card: Card,
    /// A card that is passed into a virtual machine may have none.
    chip: Option<Chip>,
    is_apu: bool,
}

impl Gpu {
    fn new(sysfs: &Sysfs, card: Card) -> Self {
        let folder = files::entries(&card.device.join("hwmon"), "hwmon").pop();
        let chip =
            folder.map(|folder| Chip { name: card.driver.clone().unwrap_or_default(), folder });
        // Only an APU has a second voltage, its north bridge's. Reading a label calls no hardware.
        let label = chip.as_ref().and_then(|chip| chip.label(sysfs, "in", 1));
        Self { card, chip, is_apu: label.as_deref() == Some("vddnb") }
    }

    fn fill(&self, sysfs: &Sysfs, readings: &mut Readings) {
        let (files, device) = (&sysfs.files, &self.card.device);
        let mut power_share = None;
        if let Some(Chip { folder, .. }) = &self.chip {
            fill_temperatures(sysfs, folder, readings);
            power_share = fill_power(sysfs, folder, readings);
            files.fill(readings, Metric::FREQUENCY, folder.join("freq1_input"), Reading::hertz);
        } else {
            let source = Provenance::Kernel(device.join("hwmon"));
            readings.push(Metric::TEMPERATURE_GPU, source, Err(Missing::unsupported()));
        }
        let path = device.join("gpu_busy_percent");
        let load = files.fill(readings, Metric::UTILIZATION, path.clone(), Reading::whole);
        // The firmware shows full load for as long as a compute context is open, even an idle one.
        if load.is_some_and(|load| matches!(load.outcome, Ok(Reading::Number(100.0))))
            && power_share.is_some_and(|share| share < BUSY_POWER_SHARE)
        {
            readings.push(UTILIZATION_ESTIMATED, Provenance::Kernel(path), Ok(Reading::flag(true)));
        }
        self.fill_memory_clock(sysfs, readings);
        let mebibytes = |bytes| Reading::mebibytes(bytes as u64);
        files.fill(readings, Metric::MEMORY_USED, device.join("mem_info_vram_used"), mebibytes);
        files.fill(readings, GTT_USED, device.join("mem_info_gtt_used"), mebibytes);
    }

    /// An APU's hwmon lacks it, but marks the level in use among lines like `2: 687Mhz *`.
    fn fill_memory_clock(&self, sysfs: &Sysfs, readings: &mut Readings) {
        if let Some(Chip { folder, .. }) = &self.chip
            && sysfs
                .files
                .fill(readings, MEMORY_FREQUENCY, folder.join("freq2_input"), Reading::hertz)
                .is_some()
        {
            return;
        }
        let path = self.card.device.join("pp_dpm_mclk");
        let megahertz = |levels: String| {
            let level = level_in_use(&levels).ok_or_else(Missing::unsupported)?;
            let digits = level.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            digits.parse().map(Reading::whole).map_err(|_| Missing::garbled())
        };
        if let Some(levels) = sysfs.files.text(&path) {
            readings.push(MEMORY_FREQUENCY, Provenance::Kernel(path), levels.and_then(megahertz));
        }
    }

    fn read_slow(&self, sysfs: &Sysfs) -> Readings {
        let (files, device, mut all) = (&sysfs.files, &self.card.device, Readings::default());
        let readings = &mut all;
        let vram = device.join("mem_info_vram_total");
        files.fill(readings, Metric::MEMORY_SIZE, vram, Reading::whole);
        files.fill(readings, GTT_SIZE, device.join("mem_info_gtt_total"), Reading::whole);
        if let Some(Chip { folder, .. }) = &self.chip {
            let watts = |microwatts| Reading::thousandths(microwatts / 1000);
            files.fill(readings, POWER_CAP, folder.join("power1_cap"), watts);
            if files.fill(readings, FAN_SPEED, folder.join("fan1_input"), Reading::whole).is_none()
            {
                files.fill(readings, FAN_DUTY, folder.join("pwm1"), duty);
            }
        }
        if let Some(link) = self.link(sysfs).filter(|_| !self.is_apu) {
            link.fill(device, readings);
        }
        all
    }

    /// Newer cards have a switch of their own, and the GPU's function shows only its link to that.
    /// The firmware knows the link to the slot, in lines like `1: 8.0GT/s, x8 619Mhz *`.
    fn link(&self, sysfs: &Sysfs) -> Option<Link> {
        let text = |file| sysfs.files.text(&self.card.device.join(file))?.ok();
        match text("pp_dpm_pcie").as_deref().and_then(level_in_use) {
            Some(level) => {
                let (speed, rest) = level.split_once("GT/s, x")?;
                Link::parse(speed, rest.split(' ').next()?)
            }
            None => Link::parse(&text("current_link_speed")?, &text("current_link_width")?),
        }
    }
}

/// The text of the level that is marked with a star.
fn level_in_use(levels: &str) -> Option<&str> {
    Some(levels.lines().find(|line| line.contains('*'))?.split_once(':')?.1.trim())
}

/// The channels are the die's edge, its hottest spot and the memory. APUs and old cards have one.
fn fill_temperatures(sysfs: &Sysfs, folder: &Path, readings: &mut Readings) {
    let [edge, junction, mut memory] = [1, 2, 3].map(|it| Temperature::read(sysfs, folder, it));
    let is_warm = |die: &Temperature| die.celsius.as_ref().is_ok_and(|celsius| *celsius > WARM_DIE);
    if let Some(memory) = memory.as_mut().filter(|memory| memory.celsius == Ok(0.0))
        && edge.iter().chain(&junction).any(is_warm)
    {
        memory.celsius =
            Err(Missing::placeholder("it gives 0 °C beside a warm die, so it has no sensor"));
    }
    let mut all: Vec<_> = [&edge, &junction, &memory].into_iter().flatten().cloned().collect();
    Temperature::sort(&mut all);
    for sensor in all {
        sensor.push_as(Metric::TEMPERATURE_GLOBAL, readings);
    }
    // Data-centre cards have no sensor at the edge.
    if let Some(sensor) = edge.or(junction.clone()) {
        sensor.push_as(Metric::TEMPERATURE_GPU, readings).essential = true;
    }
    if let Some(sensor) = junction {
        sensor.push_as(temperature_metric("junction"), readings).essential = true;
    }
    if let Some(sensor) = memory {
        sensor.push_as(Metric::TEMPERATURE_MEMORY, readings);
    }
}

/// Returns the power as a share of the cap, if both are known.
fn fill_power(sysfs: &Sysfs, folder: &Path, readings: &mut Readings) -> Option<f64> {
    let cap = sysfs.constant_number(&folder.join("power1_cap")).map(|micros| micros / 1e6);
    let cap = cap.filter(|&watts| watts > 0.0);
    // Cards have one of these files or both, and some fail the first.
    for path in ["power1_average", "power1_input"].map(|file| folder.join(file)) {
        let Some(microwatts) = sysfs.files.number(&path) else { continue };
        let outcome = microwatts.and_then(|micros| Reading::milliwatts(micros / 1000, cap));
        let entry = readings.push(Metric::POWER, Provenance::Kernel(path), outcome);
        if let Ok(Reading::Number(watts)) = entry.outcome {
            return Some(watts / cap?);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use emberwire_schema::Absence;
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_refusal_during_a_reset_is_no_matter_of_permissions() {
        let mut readings = Readings::default();
        for errno in [Errno::PERM, Errno::ACCESS] {
            let outcome = Err(files::explain(&errno.into()));
            readings.push(Metric::TEMPERATURE_GPU, Provenance::Library("test"), outcome);
        }
        blame_reset(&mut readings);
        let absences: Vec<_> = readings.entries.iter().filter_map(|it| it.absence()).collect();
        assert_eq!(absences, [Absence::DriverError, Absence::NoPermission]);
    }
}
