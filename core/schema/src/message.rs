//! Turns a [`Record`] into an `emberwire.v1.Record`.

use emberwire_core::{Absence, Value};
use prost::encoding::{self as wire, WireType};
use prost::{DecodeError, Message};

use crate::pb::{self, v1};
use crate::{Body, MetricInfo, Record, Sample};

/// What `DeviceTemperature` shows for a sensor that cannot be read.
const NO_TEMPERATURE: f64 = -999.0;

/// A sample, split as `emberwire.v1.Sample` splits it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampleParts<'a> {
    /// Present if the device declares a health metric. An unknown flag is true, as upstream's is.
    pub health: Option<pb::DeviceHealth>,
    /// Present if the device declares one of these temperatures.
    pub temperature: Option<pb::DeviceTemperature>,
    /// Present if the device declares its memory size.
    pub memory_amount: Option<pb::DeviceMemoryAmount>,
    sample: &'a Sample,
    /// Bit `n` is set if the messages above say all that there is to say about metric `n`.
    covered: u64,
}

impl<'a> SampleParts<'a> {
    /// The metrics that no upstream message holds: the others, and those that are absent.
    pub fn readings(&self) -> impl Iterator<Item = (&'a MetricInfo, Value)> + use<'a> {
        let covered = self.covered;
        let readings = self.sample.readings().enumerate();
        readings.filter(move |(n, _)| covered & bit(*n) == 0).map(|(_, reading)| reading)
    }
}

fn bit(n: usize) -> u64 {
    1u64.checked_shl(n as u32).unwrap_or(0)
}

impl Sample {
    /// Sorts the readings into the upstream messages and the rest.
    pub fn parts(&self) -> SampleParts<'_> {
        let (mut health, mut temperature, mut memory) = (None, None, None);
        let mut covered = 0;
        for (n, (metric, value)) in self.readings().enumerate() {
            let real = || value.to_f64(metric.decimals);
            let count = || whole(value, metric.decimals);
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
                _ => false,
            };
            if held {
                covered |= bit(n);
            }
        }
        SampleParts { health, temperature, memory_amount: memory, sample: self, covered }
    }
}

fn set<T>(field: &mut T, value: Option<T>) -> bool {
    value.map(|value| *field = value).is_some()
}

fn whole(value: Value, decimals: u8) -> Option<u64> {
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
        let standard =
            || crate::Metric::standard(&self.name).is_some_and(|m| m.unit() == self.unit);
        if self.unit.is_empty() || standard() { "" } else { &self.unit }
    }
}

impl pb::DeviceTemperature {
    /// Appends the encoded message. Unlike prost's encoder, this keeps a reading of -0.0.
    pub fn encode_exact(&self, out: &mut Vec<u8>) {
        for (field, celsius) in [(1, self.global), (2, self.gpu), (3, self.memory)] {
            if celsius.to_bits() != 0 {
                double(field, celsius, out);
            }
        }
        if let Some(error) = &self.error {
            wire::message::encode(42, error, out);
        }
    }
}

impl Record {
    /// Appends the record as an encoded `emberwire.v1.Record`.
    ///
    /// A compile entry's bytes are embedded unchanged, with the fields that prost does not know.
    pub fn encode_message(&self, out: &mut Vec<u8>) {
        string(1, &self.node, out);
        nested(2, out, |out| prost_types::Timestamp::from(self.time).encode_raw(out));
        string(3, self.body.device(), out);
        if self.clock != v1::Clock::Synced {
            wire::int32::encode(4, &self.clock.into(), out);
        }
        match &self.body {
            Body::Sample(sample) => nested(5, out, |out| encode_sample(&sample.parts(), out)),
            Body::Inventory(inventory) => wire::message::encode(6, inventory, out),
            Body::Compilation(entry) => wire::bytes::encode(7, entry, out),
            Body::Inference { result, .. } => wire::message::encode(8, result, out),
            Body::Event { event, .. } => wire::message::encode(9, event, out),
            Body::Loss { loss, .. } => wire::message::encode(10, loss, out),
        }
    }

    /// The record as prost's struct, which drops a compile entry's unknown fields.
    ///
    /// # Errors
    /// If a compile entry's bytes are no valid `xla.CompilationLogEntry`.
    pub fn to_message(&self) -> Result<v1::Record, DecodeError> {
        let mut bytes = Vec::new();
        self.encode_message(&mut bytes);
        v1::Record::decode(bytes.as_slice())
    }
}

// Samples come by the million, so they are written straight out: prost's structs would cost an
// allocation for each name.
fn encode_sample(parts: &SampleParts<'_>, out: &mut Vec<u8>) {
    if let Some(health) = &parts.health {
        wire::message::encode(1, health, out);
    }
    if let Some(temperature) = &parts.temperature {
        nested(2, out, |out| temperature.encode_exact(out));
    }
    if let Some(amount) = &parts.memory_amount {
        wire::message::encode(3, amount, out);
    }
    for (metric, value) in parts.readings() {
        nested(4, out, |out| {
            string(1, &metric.name, out);
            string(2, metric.stated_unit(), out);
            if let Value::Absent(why) = value {
                wire::int32::encode(4, &v1::Absence::from(why).into(), out);
            } else if let Some(real) = value.to_f64(metric.decimals) {
                double(3, real, out);
            }
        });
    }
}

/// The key of a field below 16, which takes one byte.
const fn key(field: u8, kind: WireType) -> u8 {
    field << 3 | kind as u8
}

fn double(field: u8, value: f64, out: &mut Vec<u8>) {
    out.push(key(field, WireType::SixtyFourBit));
    out.extend_from_slice(&value.to_le_bytes());
}

fn string(field: u8, text: &str, out: &mut Vec<u8>) {
    if !text.is_empty() {
        nested(field, out, |out| out.extend_from_slice(text.as_bytes()));
    }
}

fn nested(field: u8, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    out.push(key(field, WireType::LengthDelimited));
    length_delimited(out, body);
}

/// Appends what `body` writes, behind its length as a varint.
#[inline]
pub fn length_delimited(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    // Most lengths take one byte. A longer one moves the body up afterwards.
    let at = out.len();
    out.push(0);
    body(out);
    let mut length = out.len() - at - 1;
    let mut last = at;
    while length >= 0x80 {
        out[last] = length as u8 | 0x80;
        length >>= 7;
        last += 1;
        out.insert(last, 0);
    }
    out[last] = length as u8;
}
