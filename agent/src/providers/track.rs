//! Turns one device's readings into samples, round after round.

use std::sync::Arc;

use emberwire_core::MAX_METRICS;
use emberwire_schema::{Absence, Layout, Metric, Sample, Value};

use super::rate::{Quantity, Rate};
use super::readings::{Entry, Reading, Readings};
use crate::log::say;

/// What carries over from one sample of a device to the next.
pub struct Track {
    /// It only grows, because each change costs a catalog on the wire.
    layout: Arc<Layout>,
    power: Rate,
    utilization: Rate,
    overflowed: bool,
}

impl Track {
    /// A device that has not been sampled yet.
    pub fn new(device: &str) -> Self {
        let layout = Arc::new(Layout { device: device.into(), metrics: Vec::new() });
        Self { layout, power: Rate::default(), utilization: Rate::default(), overflowed: false }
    }

    /// The sample for this round. A metric that was there before, and now is not, is a driver error.
    pub fn sample(&mut self, readings: Readings) -> Sample {
        let mut values = vec![Value::Absent(Absence::DriverError); self.layout.metrics.len()];
        for Entry { metric, reading, origin } in readings.0 {
            let value = match reading {
                Reading::Value(value) => value,
                Reading::Counters { counters, range } if metric.name == Metric::POWER.name() => {
                    self.power.update(Quantity::Watts, origin, counters, range)
                }
                Reading::Counters { counters, range } => {
                    self.utilization.update(Quantity::Percent, origin, counters, range)
                }
            };
            if let Some(column) = self.layout.metrics.iter().position(|known| *known == metric) {
                values[column] = value;
            } else if values.len() < MAX_METRICS {
                Arc::make_mut(&mut self.layout).metrics.push(metric);
                values.push(value);
            } else if !std::mem::replace(&mut self.overflowed, true) {
                let (device, first) = (&self.layout.device, metric.name);
                say!(
                    "{device} has over {MAX_METRICS} metrics: {first} and later ones are left out"
                );
            }
        }
        Sample { layout: self.layout.clone(), values }
    }
}
