//! The one mapping from owned records to protobuf.
//!
//! It writes bytes. `emberwire.current.Record` and `emberwire.v1.Record` are both decoded from those.

use std::sync::Arc;

use emberwire_core::{Metric, Value};
use prost::encoding::{self as wire, WireType};
use prost::{DecodeError, Message};

use crate::annotated::Annotated;
use crate::pb::{self, current, v1};
use crate::record::{Body, Record};
use crate::sample::{Layout, Sample};

/// The field numbers of the messages that are written by hand.
mod field {
    pub mod record {
        pub const NODE: u32 = 1;
        pub const TIME: u32 = 2;
        pub const DEVICE: u32 = 3;
        pub const CLOCK: u32 = 4;
        pub const SAMPLE: u32 = 5;
        pub const INVENTORY: u32 = 6;
        pub const COMPILATION: u32 = 7;
        pub const INFERENCE: u32 = 8;
        pub const EVENT: u32 = 9;
        pub const LOSS: u32 = 10;
    }

    pub mod sample {
        pub const HEALTH: u32 = 1;
        pub const TEMPERATURE: u32 = 2;
        pub const MEMORY_AMOUNT: u32 = 3;
        pub const READINGS: u32 = 4;
    }

    pub mod reading {
        pub const NAME: u32 = 1;
        pub const UNIT: u32 = 2;
        pub const VALUE: u32 = 3;
        pub const ABSENT: u32 = 4;
    }

    pub mod temperature {
        pub const GLOBAL: u32 = 1;
        pub const GPU: u32 = 2;
        pub const MEMORY: u32 = 3;
        pub const ERROR: u32 = 42;
    }
}

impl pb::DeviceTemperature {
    /// Appends the encoded message. Unlike prost's encoder, this keeps a reading of -0.0.
    pub fn encode_exact(&self, out: &mut Vec<u8>) {
        self.encode_noting(out, |_, _| ());
    }

    /// Calls `note` with each reading's metric, and the offset in `out` at which its double ends.
    fn encode_noting(&self, out: &mut Vec<u8>, mut note: impl FnMut(Metric<'_>, usize)) {
        for (number, metric, celsius) in [
            (field::temperature::GLOBAL, Metric::TEMPERATURE_GLOBAL, self.global),
            (field::temperature::GPU, Metric::TEMPERATURE_GPU, self.gpu),
            (field::temperature::MEMORY, Metric::TEMPERATURE_MEMORY, self.memory),
        ] {
            if celsius.to_bits() != 0 {
                double(number, celsius, out);
                note(metric, out.len());
            }
        }
        if let Some(error) = &self.error {
            wire::message::encode(field::temperature::ERROR, error, out);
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

impl Annotated {
    /// The record as an `emberwire.current.Record`, which drops a compile entry's unknown fields.
    /// [`Record::to_message`] gives the version 1 view.
    ///
    /// # Errors
    /// If a compile entry's bytes are no valid `xla.CompilationLogEntry`.
    pub fn to_current_message(&self) -> Result<current::Record, DecodeError> {
        let mut bytes = Vec::new();
        MessageEncoder::default().encode_current(self, &mut bytes);
        current::Record::decode(bytes.as_slice())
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
    /// Where each metric of that sample stands in its bytes.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug)]
enum Slot {
    /// The value is the double that ends at offset `end`.
    Double { end: usize, omitted_if_zero: bool },
    /// The value cannot be overwritten, since another could change the message's shape.
    Fixed(Value),
}

impl MessageEncoder {
    /// Appends `annotated` as an encoded `emberwire.current.Record`.
    ///
    /// The version 1 bytes come first. A protobuf reader merges what follows into them, also into a
    /// nested message, so an annotation is appended here and needs no second mapping.
    pub fn encode_current(&mut self, annotated: &Annotated, out: &mut Vec<u8>) {
        self.encode(&annotated.record, out);
    }

    /// Appends `record` as an encoded `emberwire.v1.Record`.
    pub fn encode(&mut self, record: &Record, out: &mut Vec<u8>) {
        string(field::record::NODE, &record.node, out);
        nested(field::record::TIME, out, |out| {
            prost_types::Timestamp::from(record.time).encode_raw(out)
        });
        string(field::record::DEVICE, record.body.device(), out);
        if record.clock != v1::Clock::Synced {
            wire::int32::encode(field::record::CLOCK, &record.clock.into(), out);
        }
        match &record.body {
            Body::Sample(sample) => {
                if self.overwrite(sample).is_none() {
                    self.write(sample);
                }
                wire::bytes::encode(field::record::SAMPLE, &self.sample, out);
            }
            Body::Inventory(inventory) => {
                wire::message::encode(field::record::INVENTORY, inventory, out)
            }
            Body::Compilation(entry) => wire::bytes::encode(field::record::COMPILATION, entry, out),
            Body::Inference { result, .. } => {
                wire::message::encode(field::record::INFERENCE, result, out)
            }
            Body::Event { event, .. } => wire::message::encode(field::record::EVENT, event, out),
            Body::Loss { loss, .. } => wire::message::encode(field::record::LOSS, loss, out),
        }
    }

    /// Puts the values of `sample` into the last one's bytes. Fails unless it has the same shape.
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
            wire::message::encode(field::sample::HEALTH, health, out);
        }
        if let Some(temperature) = &parts.temperature {
            // The message is shorter than 128 bytes, so its length takes one byte, and the offsets that
            // are noted here stay valid.
            nested(field::sample::TEMPERATURE, out, |out| {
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
            wire::message::encode(field::sample::MEMORY_AMOUNT, amount, out);
        }
        for (n, (metric, value)) in parts.numbered_readings() {
            let real = value.to_f64(metric.decimals);
            nested(field::sample::READINGS, out, |out| {
                string(field::reading::NAME, &metric.name, out);
                string(field::reading::UNIT, metric.stated_unit(), out);
                match value {
                    Value::Absent(why) => wire::int32::encode(
                        field::reading::ABSENT,
                        &v1::Absence::from(why).into(),
                        out,
                    ),
                    _ => double(field::reading::VALUE, real.unwrap_or_default(), out),
                }
            });
            if real.is_some() && !parts.overflows_its_message(n) {
                slots[n] = Slot::Double { end: out.len(), omitted_if_zero: false };
            }
        }
    }
}

/// The key of a field below 16, which takes one byte.
const fn key(field: u32, kind: WireType) -> u8 {
    (field as u8) << 3 | kind as u8
}

fn double(field: u32, value: f64, out: &mut Vec<u8>) {
    out.push(key(field, WireType::SixtyFourBit));
    out.extend_from_slice(&value.to_le_bytes());
}

fn string(field: u32, text: &str, out: &mut Vec<u8>) {
    if !text.is_empty() {
        nested(field, out, |out| out.extend_from_slice(text.as_bytes()));
    }
}

fn nested(field: u32, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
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
