//! Sorts a sample's readings into Intel's messages and the rest.

use emberwire_core::{Absence, Metric, Value};

use crate::pb::{self, v1};
use crate::sample::{MetricInfo, Sample};

/// What `DeviceTemperature` shows for a sensor that cannot be read.
const NO_TEMPERATURE: f64 = -999.0;

/// A sample, split as `emberwire.v1.Sample` splits it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampleParts<'a> {
    /// Present if the device declares a health metric. An unknown flag is true, as upstream's is.
    pub health: Option<pb::DeviceHealth>,
    /// Present if the device declares the global, GPU or memory temperature, or their error.
    pub temperature: Option<pb::DeviceTemperature>,
    /// Present if the device declares its memory size.
    pub memory_amount: Option<pb::DeviceMemoryAmount>,
    sample: &'a Sample,
    /// Bit `n` is set if one of the messages above holds the value of metric `n`.
    covered: u64,
    /// Bit `n` is set if metric `n` belongs in one of those messages, whether or not its value fits.
    upstream: u64,
}

impl<'a> SampleParts<'a> {
    /// The metrics that no upstream message holds: the others, and those that are absent.
    pub fn readings(&self) -> impl Iterator<Item = (&'a MetricInfo, Value)> + use<'a> {
        self.numbered_readings().map(|(_, reading)| reading)
    }

    /// Whether metric `n` is a reading only because its message cannot hold this value.
    pub(crate) fn overflows_its_message(&self, n: usize) -> bool {
        (self.upstream & !self.covered) & bit(n) != 0
    }

    pub(crate) fn numbered_readings(
        &self,
    ) -> impl Iterator<Item = (usize, (&'a MetricInfo, Value))> + use<'a> {
        let covered = self.covered;
        self.sample.readings().enumerate().filter(move |(n, _)| covered & bit(*n) == 0)
    }
}

fn bit(n: usize) -> u64 {
    1u64.checked_shl(n as u32).unwrap_or(0)
}

impl Sample {
    /// Sorts the readings into the upstream messages and the rest.
    pub fn parts(&self) -> SampleParts<'_> {
        let (mut health, mut temperature, mut memory) = (None, None, None);
        let (mut covered, mut upstream) = (0, 0);
        for (n, (metric, value)) in self.readings().enumerate() {
            let real = || value.to_f64(metric.decimals);
            let count = || whole_number(value, metric.decimals);
            let flag = || count().filter(|&n| n <= 1).map(|n| n == 1);
            let error = || Some(Some(pb::Error::from_code(count()?.try_into().ok()?)));
            let held = match metric.name.as_str() {
                "temperature_global_c" => set(&mut temperature_of(&mut temperature).global, real()),
                "temperature_gpu_c" => set(&mut temperature_of(&mut temperature).gpu, real()),
                "temperature_memory_c" => set(&mut temperature_of(&mut temperature).memory, real()),
                "temperature_error" => set(&mut temperature_of(&mut temperature).error, error()),
                "memory_ok" => set(&mut health_of(&mut health).memory_ok, flag()),
                "bus_ok" => set(&mut health_of(&mut health).bus_ok, flag()),
                "soc_ok" => set(&mut health_of(&mut health).soc_ok, flag()),
                "health_error" => set(&mut health_of(&mut health).error, error()),
                "memory_size_bytes" => set(&mut memory_of(&mut memory).memory_size, count()),
                "memory_error" => set(&mut memory_of(&mut memory).error, error()),
                _ => continue,
            };
            upstream |= bit(n);
            if held {
                covered |= bit(n);
            }
        }
        SampleParts { health, temperature, memory_amount: memory, sample: self, covered, upstream }
    }
}

fn set<T>(field: &mut T, value: Option<T>) -> bool {
    value.map(|value| *field = value).is_some()
}

/// The value as a count, if it is a whole number that is not negative.
fn whole_number(value: Value, decimals: u8) -> Option<u64> {
    if let (Value::Scaled(count), 0) = (value, decimals) {
        return count.try_into().ok();
    }
    let real = value.to_f64(decimals)?;
    (real.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&real)).then_some(real as u64)
}

fn health_of(slot: &mut Option<pb::DeviceHealth>) -> &mut pb::DeviceHealth {
    slot.get_or_insert_with(|| pb::DeviceHealth {
        memory_ok: true,
        bus_ok: true,
        soc_ok: true,
        error: Some(pb::Error::default()),
    })
}

fn temperature_of(slot: &mut Option<pb::DeviceTemperature>) -> &mut pb::DeviceTemperature {
    slot.get_or_insert_with(|| pb::DeviceTemperature {
        global: NO_TEMPERATURE,
        gpu: NO_TEMPERATURE,
        memory: NO_TEMPERATURE,
        error: Some(pb::Error::default()),
    })
}

fn memory_of(slot: &mut Option<pb::DeviceMemoryAmount>) -> &mut pb::DeviceMemoryAmount {
    slot.get_or_insert_with(|| pb::DeviceMemoryAmount {
        memory_size: 0,
        error: Some(pb::Error::default()),
    })
}

impl From<Absence> for v1::Absence {
    fn from(absence: Absence) -> Self {
        match absence {
            Absence::Unknown => Self::Unknown,
            Absence::Unsupported => Self::Unsupported,
            Absence::NoPermission => Self::NoPermission,
            Absence::DriverError => Self::DriverError,
        }
    }
}

impl MetricInfo {
    /// The unit that a `Reading` states: none for a standard metric, whose name ends in it.
    pub fn stated_unit(&self) -> &str {
        let standard = || Metric::standard(&self.name).is_some_and(|m| m.unit() == self.unit);
        if self.unit.is_empty() || standard() { "" } else { &self.unit }
    }
}
