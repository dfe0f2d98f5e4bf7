//! Turns one device's readings into one checked value for each metric, round after round.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use emberwire_schema::descriptor::{
    Descriptor, DeviceKind, MetricKind, Quantity, UTILIZATION_ESTIMATED, Unit,
};
use emberwire_schema::{MetricInfo, Value};

use super::merge::{Limits, merge};
use super::rate::{Formula, NoRate, Rate};
use super::readings::{Entry, Missing, Provenance, Reading, Readings};
use crate::config::providers::ProviderSettings;

/// No working chip is colder or hotter. Broken sensors give values such as -273, 255 or 511 °C.
const POSSIBLE_CELSIUS: RangeInclusive<f64> = -60.0..=200.0;
const POSSIBLE_HERTZ: RangeInclusive<f64> = 0.0..=20e9;
/// A tachometer that has no signal can give 65,535.
const POSSIBLE_RPM: RangeInclusive<f64> = 0.0..=50_000.0;
const POSSIBLE_BYTES: RangeInclusive<f64> = 0.0..=(1u64 << 50) as f64;

/// One round of one device.
pub struct Measurements {
    /// One entry for each metric that the device has ever had, in a fixed order.
    pub metrics: Vec<Entry<f64>>,
    /// The sources that failed, whether or not another one stood in for them.
    pub failures: Vec<Entry<f64>>,
    /// Whether a rate will have a value once its counters have been read again.
    pub awaits_rates: bool,
}

impl Measurements {
    /// The value of the metric with this name, if it has one.
    pub fn get(&self, name: &str) -> Option<f64> {
        let entry = self.metrics.iter().find(|entry| entry.metric.name == name)?;
        entry.outcome.as_ref().ok().copied()
    }

    /// Each metric with its value as a sample carries it.
    pub fn values(&self) -> impl Iterator<Item = (&MetricInfo, Value)> {
        self.metrics.iter().map(|Entry { metric, outcome, .. }| match outcome {
            Ok(number) => (metric, Value::from_f64(*number, metric.decimals)),
            Err(missing) => (metric, Value::Absent(missing.absence)),
        })
    }
}

/// What carries over from one round of a device to the next.
pub struct Track {
    address: String,
    limits: Limits,
    /// The last round's entries. Their list only grows, since each change costs a keyframe.
    known: Vec<Entry<f64>>,
    /// By the metric's name and the counters' source.
    rates: HashMap<(String, Provenance), Rate>,
}

impl Track {
    /// A device that has not been read yet, and has the default temperature limits.
    pub fn new(address: &str) -> Self {
        let limits = Limits::from(&ProviderSettings::default());
        Self { address: address.into(), limits, known: Vec::new(), rates: HashMap::new() }
    }

    /// The same with other limits.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The device's address.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Takes the rates, drops what cannot be true, and merges the sources of each metric.
    pub fn measure(&mut self, readings: Readings) -> Measurements {
        // A counter that misses a round starts over, for it may have been reset meanwhile.
        let mut earlier_rates = std::mem::take(&mut self.rates);
        let mut metrics: Vec<Entry<f64>> = Vec::new();
        let (mut failures, mut estimates, mut awaits_rates) = (Vec::new(), Vec::new(), false);
        for Entry { metric, source, outcome, limit, essential } in readings.entries {
            let outcome = match outcome {
                Ok(Reading::Number(number)) => check(&metric, number),
                Ok(Reading::Counters(counters)) => {
                    if counters.formula == Formula::AwakePercent {
                        estimates.push(source.clone());
                    }
                    let key = (metric.name.clone(), source.clone());
                    let mut rate =
                        earlier_rates.remove(&key).unwrap_or_else(|| Rate::new(counters.clone()));
                    let result = rate.update(counters);
                    self.rates.insert(key, rate);
                    awaits_rates |= result == Err(NoRate::NoBaseline);
                    result.map_err(explain)
                }
                Err(missing) => Err(missing),
            };
            let entry = Entry { metric, source, outcome, limit, essential };
            if entry.has_failed() {
                failures.push(entry.clone());
            }
            match metrics.iter_mut().find(|first| first.metric == entry.metric) {
                Some(first) => merge(first, entry, &self.limits),
                None => metrics.push(entry),
            }
        }
        metrics.extend(label_estimate(&metrics, &estimates));
        self.keep_order(metrics, readings.left_alone);
        Measurements { metrics: self.known.clone(), failures, awaits_rates }
    }

    /// One round as a single sample, for a reply of the gRPC service.
    #[cfg(feature = "grpc")]
    pub fn sample(&mut self, readings: Readings) -> emberwire_schema::Sample {
        let measurements = self.measure(readings);
        let (metrics, values) =
            measurements.values().map(|(metric, value)| (metric.clone(), value)).unzip();
        let layout = emberwire_schema::Layout { device: self.address.clone(), metrics };
        emberwire_schema::Sample { layout: layout.into(), values }
    }

    fn keep_order(&mut self, mut fresh: Vec<Entry<f64>>, left_alone: bool) {
        for known in &mut self.known {
            match fresh.iter().position(|entry| entry.metric == known.metric) {
                Some(index) => *known = fresh.remove(index),
                None if left_alone => known.outcome = Err(Missing::unknown("the device sleeps")),
                None if known.essential => {
                    known.outcome = Err(Missing::failed("its sensor is gone"))
                }
                None => known.outcome = Err(Missing::unsupported()),
            }
        }
        self.known.append(&mut fresh);
    }
}

/// For a device that has an estimate of its utilisation, says whether that is what was chosen.
fn label_estimate(metrics: &[Entry<f64>], estimates: &[Provenance]) -> Option<Entry<f64>> {
    let source = estimates.first()?.clone();
    let name = emberwire_schema::Metric::UTILIZATION.name();
    let chosen = metrics.iter().find(|entry| entry.metric.name == name)?;
    let outcome = chosen.outcome.clone().map(|_| estimates.contains(&chosen.source).into());
    let metric = UTILIZATION_ESTIMATED.into();
    Some(Entry { metric, source, outcome, limit: None, essential: false })
}

fn check(metric: &MetricInfo, number: f64) -> Result<f64, Missing> {
    let descriptor = Descriptor::of(metric, DeviceKind::Host);
    let possible = match descriptor.quantity {
        Quantity::Temperature => POSSIBLE_CELSIUS,
        Quantity::Frequency | Quantity::MemoryFrequency => POSSIBLE_HERTZ,
        Quantity::FanSpeed => POSSIBLE_RPM,
        Quantity::Power | Quantity::RailPower | Quantity::PowerCap => 0.0..=f64::MAX,
        _ if descriptor.unit == Unit::Bytes => POSSIBLE_BYTES,
        _ if descriptor.unit == Unit::Ratio => 0.0..=1.0,
        _ if descriptor.kind == MetricKind::Counter => 0.0..=f64::MAX,
        _ => f64::MIN..=f64::MAX,
    };
    if possible.contains(&descriptor.convert(number)) {
        Ok(number)
    } else {
        let value = format!("{number} {}", metric.unit);
        Err(Missing::failed(format!("{} cannot be true", value.trim_end())))
    }
}

fn explain(why: NoRate) -> Missing {
    match why {
        NoRate::NoBaseline => Missing::unknown("its counter must be read twice"),
        NoRate::Jumped => Missing::unknown("its counter jumped"),
        NoRate::StoodStill => Missing::failed("its counter stands still"),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use emberwire_schema::{Absence, Metric};

    use super::super::rate::{Count, Counters};
    use super::*;

    #[test]
    fn what_cannot_be_true_is_absent_and_a_real_overheat_is_not() {
        for (metric, number, is_possible) in [
            (Metric::TEMPERATURE_GPU, 255.0, false),
            (Metric::TEMPERATURE_GPU, -273.15, false),
            (Metric::TEMPERATURE_GPU, f64::NAN, false),
            (Metric::TEMPERATURE_GPU, 140.0, true),
            (Metric::TEMPERATURE_GPU, -40.0, true),
            (Metric::FREQUENCY, 4_294_967_295.0, false),
            (Metric::UTILIZATION, 20_000.0, false),
        ] {
            let mut readings = Readings::default();
            readings.push(metric, Provenance::Library("test"), Ok(Reading::Number(number)));
            let measured = Track::new("gpu").measure(readings);
            let absent =
                measured.values().eq([(&metric.into(), Value::Absent(Absence::DriverError))]);
            assert_eq!(
                (absent, measured.failures.len() == 1),
                (!is_possible, !is_possible),
                "{number}"
            );
        }
    }

    #[test]
    fn each_counter_has_a_rate_of_its_own() {
        let (mut track, start) = (Track::new("host"), Instant::now());
        let mut round = |seconds: u64| {
            let mut readings = Readings::default();
            for (name, percent) in [("first", 25), ("second", 75)] {
                let count = Count { value: percent * seconds, clock: 100 * seconds };
                let mut counters = Counters::new(Formula::BusyPercent, vec![count]);
                counters.read_at = start + Duration::from_secs(seconds);
                let metric = Metric::custom(name, "%", 3);
                readings.push(metric, Provenance::Library("test"), Ok(Reading::Counters(counters)));
            }
            let measured = track.measure(readings);
            ["first", "second"].map(|name| measured.get(name))
        };
        assert_eq!([round(1), round(2)], [[None, None], [Some(25.0), Some(75.0)]]);
    }
}
