//! Turns a [`Record`] into an `emberwire.v1.Record`.

use std::sync::Arc;

use emberwire_core::{Metric, Value};
use prost::encoding::{self as wire, WireType};
use prost::{DecodeError, Message};

use crate::pb::{self, v1};
use crate::{Body, Layout, Record, Sample};

impl pb::DeviceTemperature {
    /// Appends the encoded message. Unlike prost's encoder, this keeps a reading of -0.0.
    pub fn encode_exact(&self, out: &mut Vec<u8>) {
        self.encode_noting(out, |_, _| ());
    }

    /// Tells `note` of each reading's metric, and where its bytes end.
    fn encode_noting(&self, out: &mut Vec<u8>, mut note: impl FnMut(Metric<'_>, usize)) {
        for (field, metric, celsius) in [
            (1, Metric::TEMPERATURE_GLOBAL, self.global),
            (2, Metric::TEMPERATURE_GPU, self.gpu),
            (3, Metric::TEMPERATURE_MEMORY, self.memory),
        ] {
            if celsius.to_bits() != 0 {
                double(field, celsius, out);
                note(metric, out.len());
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
        MessageEncoder::default().encode(self, out);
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

/// Does what [`Record::encode_message`] does, and is fast on runs of one device's samples.
///
/// Such samples differ in little but their doubles, so it keeps the last one's bytes and overwrites
/// those.
#[derive(Debug, Default)]
pub struct MessageEncoder {
    layout: Option<Arc<Layout>>,
    /// The last `emberwire.v1.Sample`.
    sample: Vec<u8>,
    /// One for each of its metrics.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug)]
enum Slot {
    /// A double that ends here.
    Double { end: usize, omitted_if_zero: bool },
    /// Any other value would change the message's shape.
    Fixed(Value),
}

impl MessageEncoder {
    /// Appends `record` as an encoded `emberwire.v1.Record`.
    pub fn encode(&mut self, record: &Record, out: &mut Vec<u8>) {
        string(1, &record.node, out);
        nested(2, out, |out| prost_types::Timestamp::from(record.time).encode_raw(out));
        string(3, record.body.device(), out);
        if record.clock != v1::Clock::Synced {
            wire::int32::encode(4, &record.clock.into(), out);
        }
        match &record.body {
            Body::Sample(sample) => {
                if self.overwrite(sample).is_none() {
                    self.write(sample);
                }
                wire::bytes::encode(5, &self.sample, out);
            }
            Body::Inventory(inventory) => wire::message::encode(6, inventory, out),
            Body::Compilation(entry) => wire::bytes::encode(7, entry, out),
            Body::Inference { result, .. } => wire::message::encode(8, result, out),
            Body::Event { event, .. } => wire::message::encode(9, event, out),
            Body::Loss { loss, .. } => wire::message::encode(10, loss, out),
        }
    }

    /// Fails unless `sample` has the shape of the last one.
    fn overwrite(&mut self, sample: &Sample) -> Option<()> {
        let same_layout = Arc::ptr_eq(self.layout.as_ref()?, &sample.layout);
        (same_layout && sample.values.len() == self.slots.len()).then_some(())?;
        sample.readings().zip(&self.slots).try_for_each(|((metric, value), slot)| match *slot {
            Slot::Fixed(last) => (value == last).then_some(()),
            Slot::Double { end, omitted_if_zero } => {
                let bits = value.to_f64(metric.decimals)?.to_bits();
                self.sample[end - 8..end].copy_from_slice(&bits.to_le_bytes());
                (bits != 0 || !omitted_if_zero).then_some(())
            }
        })
    }

    fn write(&mut self, sample: &Sample) {
        let (parts, out, slots) = (sample.parts(), &mut self.sample, &mut self.slots);
        self.layout = Some(sample.layout.clone());
        out.clear();
        slots.clear();
        slots.extend(sample.values.iter().copied().map(Slot::Fixed));

        if let Some(health) = &parts.health {
            wire::message::encode(1, health, out);
        }
        if let Some(temperature) = &parts.temperature {
            // It is shorter than 128 bytes, so its length does not move what is noted.
            nested(2, out, |out| {
                temperature.encode_noting(out, |sensor, end| {
                    let named = sample.readings().enumerate();
                    let last = named.filter(|(_, (metric, _))| metric.name == sensor.name()).last();
                    if let Some((n, (_, Value::Scaled(_) | Value::Float(_)))) = last {
                        slots[n] = Slot::Double { end, omitted_if_zero: true };
                    }
                });
            });
        }
        if let Some(amount) = &parts.memory_amount {
            wire::message::encode(3, amount, out);
        }
        for (n, (metric, value)) in parts.numbered_readings() {
            let real = value.to_f64(metric.decimals);
            nested(4, out, |out| {
                string(1, &metric.name, out);
                string(2, metric.stated_unit(), out);
                match value {
                    Value::Absent(why) => {
                        wire::int32::encode(4, &v1::Absence::from(why).into(), out)
                    }
                    _ => double(3, real.unwrap_or_default(), out),
                }
            });
            if real.is_some() && !parts.is_misfit(n) {
                slots[n] = Slot::Double { end: out.len(), omitted_if_zero: false };
            }
        }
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
