//! The provider for the CPUs' clock, and for what holds it down: heat, or a weak power supply.

use std::path::{Path, PathBuf};

use emberwire_schema::Metric;
use emberwire_schema::descriptor::hardware::UNDERVOLTAGE;
use emberwire_schema::descriptor::throttle;

use super::Sysfs;
use super::chip::Chip;
use crate::providers::pace::Paced;
use crate::providers::provider::{Device, Provider};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};
use crate::providers::{Environment, host};

/// Where a Raspberry Pi's firmware tells its state, from the root of sysfs.
const PI_STATE: &str = "devices/platform/soc/soc:firmware/get_throttled";
/// Its bits for the present. The higher ones are about the past.
const PI_UNDERVOLTAGE: u32 = 0b0001;
const PI_SLOWED: u32 = 0b0110;
const PI_SOFT_LIMIT: u32 = 0b1000;
/// How the types of the cooling devices begin that lower a clock. Older kernels do not tell which
/// devfreq block one of them is for, so it counts for the host.
const THROTTLING_COOLERS: [&str; 3] = ["cpufreq-", "thermal-cpufreq-", "thermal-devfreq-"];

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    let (sysfs, pace) = (environment.sysfs.clone(), environment.slow_interval);
    Box::new(Board { sysfs, layout: Paced::new(pace), clock: Paced::new(pace) })
}

struct Board {
    sysfs: Sysfs,
    layout: Paced<Layout>,
    clock: Paced<Readings>,
}

/// The files that tell of throttling on this board.
#[derive(Default, PartialEq)]
struct Layout {
    coolers: Vec<PathBuf>,
    pi_state: Option<PathBuf>,
    voltage_alarm: Option<PathBuf>,
}

impl Provider for Board {
    fn name(&self) -> &'static str {
        "board"
    }

    fn is_slow(&self) -> bool {
        *self.layout.last() == Layout::default()
    }

    fn discover(&mut self) -> Vec<Device> {
        self.layout.refresh(|| Layout::find(&self.sysfs));
        vec![host::device()]
    }

    fn read(&mut self, _: &Device) -> Readings {
        let (sysfs, layout) = (&self.sysfs, self.layout.last());
        let mut readings = self.clock.refresh(|| read_cpu_clock(sysfs)).clone();
        layout.coolers.iter().for_each(|cooler| fill_cooling(sysfs, cooler, &mut readings));
        // The firmware's word has been seen stuck at zero, so the driver's alarm counts beside it.
        if let Some(path) = &layout.voltage_alarm {
            let alarm = sysfs.files.number(path).unwrap_or_else(|| Err(Missing::unsupported()));
            let reasons = alarm.map(|alarm| if alarm == 0 { 0 } else { throttle::VOLTAGE });
            push_reasons(path, reasons, &mut readings);
        }
        if let Some(path) = &layout.pi_state {
            let reasons = sysfs.files.required_text(path).and_then(|text| pi_reasons(&text));
            push_reasons(path, reasons, &mut readings);
        }
        readings
    }
}

impl Layout {
    fn find(sysfs: &Sysfs) -> Self {
        let throttles = |kind: &str| THROTTLING_COOLERS.iter().any(|start| kind.starts_with(start));
        let coolers = cooling_devices(sysfs).into_iter().filter(|(kind, _)| throttles(kind));
        let mut chips = Chip::all_in(sysfs, sysfs.class("hwmon", "hwmon")).into_iter();
        let monitor = chips.find(|chip| chip.name == "rpi_volt");
        Self {
            coolers: coolers.map(|(_, folder)| folder).collect(),
            pi_state: Some(sysfs.root.join(PI_STATE)).filter(|path| path.exists()),
            voltage_alarm: monitor.map(|chip| chip.folder.join("in0_lcrit_alarm")),
        }
    }
}

/// The type and the folder of each cooling device.
pub(super) fn cooling_devices(sysfs: &Sysfs) -> Vec<(String, PathBuf)> {
    let typed = |folder: PathBuf| Some((sysfs.files.constant(&folder.join("type"))?, folder));
    sysfs.class("thermal", "cooling_device").into_iter().filter_map(typed).collect()
}

/// Adds heat as a reason for throttling while the cooling device in `folder` is at work.
pub(super) fn fill_cooling(sysfs: &Sysfs, folder: &Path, readings: &mut Readings) {
    let reasons = |state| Reading::whole(if state > 0 { throttle::THERMAL.into() } else { 0 });
    sysfs.files.fill(readings, Metric::THROTTLE_REASONS, folder.join("cur_state"), reasons);
}

/// Adds the reasons of a source that also knows whether the voltage is too low.
pub(super) fn push_reasons(path: &Path, reasons: Result<u32, Missing>, readings: &mut Readings) {
    let is_low = reasons.clone().map(|reasons| Reading::flag(reasons & throttle::VOLTAGE != 0));
    let reasons = reasons.map(|reasons| Reading::whole(reasons.into()));
    readings.push(Metric::THROTTLE_REASONS, Provenance::Kernel(path.into()), reasons);
    readings.push(UNDERVOLTAGE, Provenance::Kernel(path.into()), is_low);
}

/// The firmware slows the clock for only two causes, so one that is not the voltage is heat.
fn pi_reasons(text: &str) -> Result<u32, Missing> {
    let bits = u32::from_str_radix(text.trim_start_matches("0x"), 16);
    let bits = bits.map_err(|_| Missing::garbled())?;
    let is_low = bits & PI_UNDERVOLTAGE != 0;
    let is_hot = bits & PI_SOFT_LIMIT != 0 || bits & PI_SLOWED != 0 && !is_low;
    Ok((u32::from(is_low) * throttle::VOLTAGE) | (u32::from(is_hot) * throttle::THERMAL))
}

/// The clock of the fastest cluster. A PC has a policy for each core, which makes this slow work.
fn read_cpu_clock(sysfs: &Sysfs) -> Readings {
    let mut policies = sysfs.list("devices/system/cpu/cpufreq", "policy");
    if policies.is_empty() {
        let cpus = sysfs.list("devices/system/cpu", "cpu").into_iter();
        policies = cpus.map(|cpu| cpu.join("cpufreq")).collect();
    }
    let read = |path: PathBuf| Some((sysfs.files.number(&path)?, path));
    // The first file asks the hardware, and so shows what firmware has done behind the kernel's
    // back, but only root may read it.
    let kilohertz = |policy: &PathBuf| {
        let measured = read(policy.join("cpuinfo_cur_freq")).filter(|(clock, _)| clock.is_ok());
        measured.or_else(|| read(policy.join("scaling_cur_freq")))
    };
    let fastest = policies.iter().filter_map(kilohertz).max_by_key(|(it, _)| it.clone().ok());
    let mut readings = Readings::default();
    if let Some((clock, path)) = fastest {
        readings.push(Metric::FREQUENCY, Provenance::Kernel(path), clock.map(Reading::thousandths));
    }
    readings
}
