//! The provider for Intel's GPUs and NPUs as sysfs shows them.

use emberwire_schema::Metric;

use super::card::Card;
use super::sleep::{Power, Sleepers};
use super::{Sysfs, clocks, hwmon, link, thermal};
use crate::providers::Environment;
use crate::providers::provider::{Device, Provider};
use crate::providers::rate::{Counters, Formula};
use crate::providers::readings::{Provenance, Reading, Readings};

/// No integrated GPU is limited to more watts than this.
const INTEGRATED_LIMIT: f64 = 65.0;

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    let sysfs = environment.sysfs.clone();
    Box::new(Intel { sysfs, cards: Vec::new(), sleepers: Sleepers::default() })
}

struct Intel {
    sysfs: Sysfs,
    cards: Vec<Card>,
    sleepers: Sleepers,
}

impl Provider for Intel {
    fn name(&self) -> &'static str {
        "intel-sysfs"
    }

    fn is_slow(&self) -> bool {
        self.cards.is_empty()
    }

    fn discover(&mut self) -> Vec<Device> {
        self.cards = self.sysfs.cards();
        let device = |card: &Card| Device {
            instance: Some(card.inode),
            ..Device::new(card.address.to_string(), card.name())
        };
        self.cards.iter().map(device).collect()
    }

    fn read(&mut self, device: &Device) -> Readings {
        let mut readings = Readings::default();
        let card = self.cards.iter().find(|card| card.address.to_string() == device.address);
        let Some(card) = card else { return readings };
        let power = card.fill(&self.sysfs, &mut readings);
        self.sleepers.fill(&device.address, &card.device, power, &mut readings);
        readings
    }
}

impl Card {
    /// Adds all that sysfs has about the card, unless it is to be left alone: reading nearly any of
    /// its files would wake it. Returns the state in which it was found.
    pub fn fill(&self, sysfs: &Sysfs, readings: &mut Readings) -> Power {
        let power = self.power(sysfs);
        // sysfs can tell of a fault, but not that there is none.
        if power == Power::Failed || self.is_wedged(sysfs) {
            let source = Provenance::Kernel(self.device.clone());
            readings.push(Metric::SOC_OK, source, Ok(Reading::flag(false)));
        }
        if power.forbids_reading() {
            readings.left_alone = true;
        } else if self.is_npu {
            self.fill_npu(sysfs, readings);
        } else {
            hwmon::fill(sysfs, self, readings);
            let is_running = clocks::fill(sysfs, self, readings);
            if self.is_integrated() {
                thermal::fill_package(sysfs, readings);
                fill_uncore_power(sysfs, is_running, readings);
            } else {
                link::fill(sysfs, self, readings);
            }
        }
        power
    }

    fn fill_npu(&self, sysfs: &Sysfs, readings: &mut Readings) {
        let path = self.device.join("npu_busy_time_us");
        if let Some(busy) = sysfs.count(&path) {
            let counters = busy.map(|busy| Counters::new(Formula::BusyPercent, vec![busy]));
            readings.push(
                Metric::UTILIZATION,
                Provenance::Kernel(path),
                counters.map(Reading::Counters),
            );
        }
        let path = self.device.join("npu_current_frequency_mhz");
        sysfs.files.fill(readings, Metric::FREQUENCY, path, Reading::whole);
        let path = self.device.join("npu_memory_utilization");
        if let Some(bytes) = sysfs.files.number(&path) {
            let used = bytes.map(|bytes| Reading::mebibytes(bytes as u64));
            readings.push(Metric::MEMORY_USED, Provenance::Kernel(path), used);
        }
    }
}

/// Adds the power of RAPL's "uncore" domain, which is the integrated GPU. That domain is powered
/// down while the GPU is idle, so only then may its counter stand still.
fn fill_uncore_power(sysfs: &Sysfs, is_running: bool, readings: &mut Readings) {
    let mut domains = sysfs.class("powercap", "intel-rapl:").into_iter();
    let name = |domain: &std::path::Path| sysfs.files.constant(&domain.join("name"));
    let Some(uncore) = domains.find(|domain| name(domain).as_deref() == Some("uncore")) else {
        return;
    };
    let path = uncore.join("energy_uj");
    let Some(energy) = sysfs.count(&path) else { return };
    let counters = energy.map(|energy| Counters {
        wraps_at: sysfs.constant_number(&uncore.join("max_energy_range_uj")).map(|at| at as u64),
        must_advance: is_running,
        ..Counters::new(Formula::watts(Some(INTEGRATED_LIMIT)), vec![energy])
    });
    readings.push(Metric::POWER, Provenance::Kernel(path), counters.map(Reading::Counters));
}
