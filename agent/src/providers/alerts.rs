//! Raises and clears alerts about one device: heat, health and throttling.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use emberwire_levelzero::Clock;
use emberwire_schema::{Metric, Sample, pb};

use crate::config::providers::{Celsius, ProviderSettings};

/// A card at its power limit throttles on and off all the time. That is one alert, not hundreds.
const THROTTLE_HOLD: Duration = Duration::from_secs(30);

/// The other reasons say only that the clock is at the end of its range, which is normal.
const THROTTLE_REASONS: [(u32, &str); 5] = [
    (Clock::AVERAGE_POWER, "average power"),
    (Clock::BURST_POWER, "burst power"),
    (Clock::CURRENT, "current"),
    (Clock::THERMAL, "heat"),
    (Clock::POWER_SUPPLY, "the power supply"),
];

/// When a device is too hot, in °C.
#[derive(Clone, Copy)]
pub struct Limits {
    processor: f64,
    memory: f64,
    hysteresis: f64,
}

impl From<&ProviderSettings> for Limits {
    fn from(settings: &ProviderSettings) -> Self {
        let or = |setting: Option<Celsius>, default| setting.map_or(default, |limit| limit.0);
        let processor = or(settings.temperature_limit, 95.0);
        Self {
            processor,
            memory: or(settings.memory_temperature_limit, processor),
            hysteresis: or(settings.temperature_hysteresis, 5.0),
        }
    }
}

/// An alert that was raised or cleared.
#[derive(Debug)]
pub struct Change {
    pub name: &'static str,
    pub raised: bool,
    pub message: String,
}

/// The alerts that stand for one device. An absent reading neither raises nor clears one.
pub struct Alerts {
    limits: Limits,
    standing: BTreeSet<&'static str>,
    last_throttled: Option<Instant>,
    changes: Vec<Change>,
}

impl Alerts {
    pub fn new(limits: Limits) -> Self {
        Self { limits, standing: BTreeSet::new(), last_throttled: None, changes: Vec::new() }
    }

    /// What this sample, taken at `at`, changes.
    pub fn check(&mut self, at: Instant, sample: &Sample) -> Vec<Change> {
        self.check_heat(sample);
        self.check_health(sample);
        self.check_throttling(at, sample);
        std::mem::take(&mut self.changes)
    }

    fn check_heat(&mut self, sample: &Sample) {
        let Limits { processor, memory, hysteresis } = self.limits;
        for (metric, name, limit) in [
            // The hottest sensor may be the memory's.
            (Metric::TEMPERATURE_GLOBAL, "temperature_global", processor.max(memory)),
            (Metric::TEMPERATURE_GPU, "temperature_gpu", processor),
            (Metric::TEMPERATURE_MEMORY, "temperature_memory", memory),
            (Metric::TEMPERATURE_PACKAGE, "temperature_package", processor),
            (Metric::custom("temperature_cpu_c", "°C", 3), "temperature_cpu", processor),
        ] {
            let Some(degrees) = sample.get(metric) else { continue };
            if degrees > limit {
                self.set(name, true, || format!("{degrees} °C is above the limit of {limit} °C"));
            } else if degrees <= limit - hysteresis {
                self.set(name, false, || format!("down to {degrees} °C"));
            }
        }
    }

    fn check_health(&mut self, sample: &Sample) {
        let error = || pb::Error::from_code(sample.get(Metric::HEALTH_ERROR).unwrap_or(0.0) as u32);
        for (metric, name, trouble) in [
            (Metric::MEMORY_OK, "memory", Some("the memory is in a critical state")),
            (Metric::BUS_OK, "bus", Some("the PCI link has slowed down")),
            (Metric::SOC_OK, "soc", None),
        ] {
            match sample.get(metric) {
                Some(0.0) => {
                    self.set(name, true, || {
                        trouble.map_or_else(|| error().description, Into::into)
                    });
                }
                Some(_) => self.set(name, false, || "healthy again".into()),
                None => {}
            }
        }
    }

    fn check_throttling(&mut self, at: Instant, sample: &Sample) {
        let Some(flags) = sample.get(Metric::THROTTLE_REASONS) else { return };
        let reasons = THROTTLE_REASONS.iter().filter(|(flag, _)| flags as u32 & flag != 0);
        let reasons: Vec<_> = reasons.map(|(_, words)| *words).collect();
        if !reasons.is_empty() {
            self.last_throttled = Some(at);
            self.set("throttling", true, || format!("held down by {}", reasons.join(" and ")));
        } else if self.last_throttled.is_some_and(|last| at >= last + THROTTLE_HOLD) {
            self.set("throttling", false, || format!("not held down for {THROTTLE_HOLD:?}"));
        }
    }

    fn set(&mut self, name: &'static str, raised: bool, message: impl FnOnce() -> String) {
        let changed = if raised { self.standing.insert(name) } else { self.standing.remove(name) };
        if changed {
            self.changes.push(Change { name, raised, message: message() });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use emberwire_schema::{Absence, Layout, Value};

    use super::*;

    /// Feeds one reading every 10 s, and returns (round, raised) for each change.
    fn changes(metric: Metric<'_>, series: &[Option<f64>]) -> Vec<(u64, bool)> {
        let mut alerts = Alerts::new(Limits::from(&ProviderSettings::default()));
        let layout = Arc::new(Layout { device: "gpu".into(), metrics: vec![metric.into()] });
        let (start, mut changes) = (Instant::now(), Vec::new());
        for (round, reading) in (0..).zip(series) {
            let value = reading.map(|number| Value::from_f64(number, metric.decimals()));
            let values = vec![value.unwrap_or(Value::Absent(Absence::DriverError))];
            let sample = Sample { layout: layout.clone(), values };
            let found = alerts.check(start + Duration::from_secs(10 * round), &sample);
            changes.extend(found.iter().map(|change| (round, change.raised)));
        }
        changes
    }

    #[test]
    fn a_temperature_that_hovers_at_the_limit_raises_one_alert() {
        let series = [95.0, 95.1, 94.0, 96.0, 90.1, 90.0, 94.0, 97.0].map(Some);
        assert_eq!(changes(Metric::TEMPERATURE_GPU, &series), [(1, true), (5, false), (7, true)]);
    }

    #[test]
    fn a_missing_reading_does_not_clear_an_alert() {
        let series = [Some(99.0), None, Some(f64::NAN)];
        assert_eq!(changes(Metric::TEMPERATURE_GPU, &series), [(0, true)]);
        assert_eq!(changes(Metric::SOC_OK, &[Some(0.0), None, Some(1.0)]), [(0, true), (2, false)]);
    }

    #[test]
    fn throttling_on_and_off_is_one_alert_and_the_end_of_the_range_is_none() {
        let series = [64.0, 1.0, 0.0, 8.0, 0.0, 0.0, 0.0].map(Some);
        assert_eq!(changes(Metric::THROTTLE_REASONS, &series), [(1, true), (6, false)]);
    }
}
