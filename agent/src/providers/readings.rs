//! What was read from one device in one round, before counters are turned into rates.

use emberwire_levelzero::{Code, Counter};
use emberwire_schema::{Absence, Metric, MetricInfo, Value};
use serde::{Deserialize, Serialize};

/// Where a reading came from. Counters of different origins cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// Level Zero, in the worker with this process id.
    LevelZero(u32),
    /// `/sys` or `/proc`.
    Kernel,
}

/// One metric, as read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// A final value, or an absence.
    Value(Value),
    /// Counters whose rates give the value.
    Counters {
        counters: Vec<Counter>,
        /// Where they wrap to zero, if that is known.
        range: Option<u64>,
    },
}

impl Reading {
    /// A whole number, for a metric without decimals.
    pub fn count(count: impl Into<u64>) -> Self {
        Self::Value(Value::Scaled(count.into().try_into().unwrap_or(i64::MAX)))
    }

    /// Thousandths of the unit, for a metric with three decimals.
    pub fn milli(count: i64) -> Self {
        Self::Value(Value::Scaled(count))
    }

    /// A driver's own number, which reaches the host bit for bit.
    pub fn exact(number: f64) -> Self {
        Self::Value(Value::from_f64(number, 3))
    }

    /// Bytes, to the nearest MiB: finer steps would cost wire bytes and tell nothing.
    pub fn mebibytes(bytes: u64) -> Self {
        Self::milli((bytes.saturating_add(1 << 19) >> 20) as i64 * 1000)
    }
}

impl From<Absence> for Reading {
    fn from(why: Absence) -> Self {
        Self::Value(Value::Absent(why))
    }
}

impl From<Code> for Reading {
    fn from(code: Code) -> Self {
        Self::from(match code {
            Code::UNSUPPORTED => Absence::Unsupported,
            Code::NO_PERMISSION => Absence::NoPermission,
            Code::LOW_POWER => Absence::Unknown,
            _ => Absence::DriverError,
        })
    }
}

/// A metric, its reading, and the reading's origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub metric: MetricInfo,
    pub reading: Reading,
    pub origin: Origin,
}

/// One round's readings of one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings(pub Vec<Entry>);

impl Readings {
    /// Calls `read` only if `metric` has no value yet. `None` means that the origin lacks it.
    ///
    /// Of two absences the first stays, unless all that it says is "unsupported".
    pub fn fill(
        &mut self,
        metric: Metric<'_>,
        origin: Origin,
        read: impl FnOnce() -> Option<Reading>,
    ) {
        let entry = |reading| Entry { metric: metric.into(), reading, origin };
        let Some(old) = self.0.iter_mut().find(|old| old.metric.name == metric.name()) else {
            return self.0.extend(read().map(entry));
        };
        let Reading::Value(Value::Absent(why)) = old.reading else { return };
        match read() {
            Some(Reading::Value(Value::Absent(_))) if why != Absence::Unsupported => {}
            Some(reading) => *old = entry(reading),
            None => {}
        }
    }

    /// The value of `metric` in its unit, if it has a final one.
    pub fn get(&self, metric: Metric<'_>) -> Option<f64> {
        match self.0.iter().find(|entry| entry.metric.name == metric.name())?.reading {
            Reading::Value(value) => value.to_f64(metric.decimals()),
            Reading::Counters { .. } => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(first: Reading, second: Reading) -> Reading {
        let mut readings = Readings::default();
        readings.fill(Metric::POWER, Origin::LevelZero(1), || Some(first));
        readings.fill(Metric::POWER, Origin::Kernel, || Some(second));
        readings.0.remove(0).reading
    }

    #[test]
    fn a_value_beats_a_cause_and_a_cause_beats_unsupported() {
        let (denied, lacking) = (Absence::NoPermission, Absence::Unsupported);
        assert_eq!(merged(Reading::milli(0), Reading::milli(5)), Reading::milli(0));
        assert_eq!(merged(denied.into(), Reading::milli(5)), Reading::milli(5));
        assert_eq!(merged(denied.into(), lacking.into()), denied.into());
        assert_eq!(merged(lacking.into(), denied.into()), denied.into());
    }
}
