//! Canonical proto3 JSON, one message to a line.

use std::io::{self, Write};

use anyhow::Result;
use emberwire_schema::pb::{self, v1};
use emberwire_schema::text::is_active;
use emberwire_schema::{Annotated, Body, MessageEncoder, MetricInfo, Record, Sample, Value};
use prost::Message;
use serde::Serialize;
use serde_json::ser::Formatter;

use super::Sink;
use super::message::MessageName;
use super::reflect::{self, TIMESTAMP_SECONDS};
use crate::console::say;

const CURRENT_RECORD: &str = "emberwire.current.Record";

pub(crate) struct Json<W> {
    out: W,
    only: Option<MessageName>,
    line: Vec<u8>,
}

impl<W: Write> Json<W> {
    pub fn new(out: W, only: Option<MessageName>) -> Self {
        Self { out, only, line: Vec::new() }
    }

    /// Appends a line for the message that has this full name in the schemas.
    fn reflected(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        if name == "DeviceTemperature" {
            // Reflection would leave out a reading of -0.0.
            temperature(&mut self.line, &pb::DeviceTemperature::decode(bytes)?)?;
        } else {
            write_json(&mut self.line, &reflect::decode(name, bytes)?)?;
        }
        self.line.push(b'\n');
        Ok(())
    }

    fn render(&mut self, record: &Annotated) -> Result<()> {
        self.line.clear();
        match (&record.body, self.only) {
            (Body::Sample(body), None | Some(MessageName::Record))
                if TIMESTAMP_SECONDS.contains(&record.time.0.div_euclid(1000)) =>
            {
                Ok(sample_record(&mut self.line, record, body)?)
            }
            (_, None) => {
                let mut bytes = Vec::new();
                MessageEncoder::default().encode_current(record, &mut bytes);
                self.reflected(CURRENT_RECORD, &bytes)
            }
            (_, Some(only)) => {
                let name = only.full_name();
                only.extract(record).iter().try_for_each(|bytes| self.reflected(&name, bytes))
            }
        }
    }
}

impl<W: Write> Sink for Json<W> {
    fn write(&mut self, record: &Annotated) -> Result<()> {
        if let Err(cause) = self.render(record) {
            // The wire carries a compile entry whatever its bytes are. JSON cannot.
            let detail = format!("not valid protobuf, so only --format proto has it: {cause}");
            say!("a record of {} at {} is {detail}", record.node, record.time);
            let cause = v1::loss::Cause::Rejected.into();
            let loss = v1::Loss { cause, records: 1, since: Some(record.time.into()), detail };
            let body = Body::Loss { device: record.body.device().into(), loss };
            self.render(&Record { node: record.node.clone(), body, ..record.record }.into())?;
        }
        Ok(self.out.write_all(&self.line)?)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }
}

/// Writes compact JSON in which no string can act on a terminal.
pub(crate) fn write_json(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, TerminalSafe))?)
}

/// Escapes every character that can act on a terminal. JSON itself escapes only the first 32.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match is_active(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}

// Samples come by the million, and reflection would take most of their time. A test checks
// that the code below writes the same bytes as reflection.

/// An object whose closing brace is still due.
struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> Object<'a> {
    fn open(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, empty: true }
    }

    /// Writes a field's name, and returns where its value goes.
    fn key(&mut self, name: &str) -> &mut Vec<u8> {
        let start: &[u8] = if std::mem::take(&mut self.empty) { b"\"" } else { b",\"" };
        for part in [start, name.as_bytes(), b"\":"] {
            self.out.extend_from_slice(part);
        }
        self.out
    }

    /// Writes a field, unless it has its default value.
    fn field<T: Serialize + Default + PartialEq>(
        &mut self,
        name: &str,
        value: T,
    ) -> io::Result<()> {
        if value == T::default() { Ok(()) } else { write_json(self.key(name), &value) }
    }

    fn error(&mut self, error: Option<&pb::Error>) -> io::Result<()> {
        let Some(error) = error else { return Ok(()) };
        let mut object = Object::open(self.key("error"));
        object.field("description", error.description.as_str())?;
        object.field("errorcode", error.errorcode)?;
        object.close()
    }

    fn close(self) -> io::Result<()> {
        self.out.write_all(b"}")
    }
}

fn sample_record(out: &mut Vec<u8>, record: &Record, body: &Sample) -> io::Result<()> {
    let mut object = Object::open(out);
    object.field("node", &*record.node)?;
    let time = object.key("time");
    match jiff::Timestamp::from_millisecond(record.time.0) {
        Ok(instant) if record.time.0 % 1000 == 0 => write!(time, "\"{instant}\"")?,
        Ok(instant) => write!(time, "\"{instant:.3}\"")?,
        Err(_) => write!(time, "\"{}\"", prost_types::Timestamp::from(record.time))?,
    }
    object.field("device", body.layout.device.as_str())?;
    if record.clock != v1::Clock::Synced {
        object.field("clock", record.clock.as_str_name())?;
    }
    sample(object.key("sample"), body)?;
    object.close()?;
    out.write_all(b"\n")
}

fn sample(out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
    let parts = sample.parts();
    let mut object = Object::open(out);
    if let Some(health) = &parts.health {
        let mut object = Object::open(object.key("health"));
        object.field("memoryOk", health.memory_ok)?;
        object.field("busOk", health.bus_ok)?;
        object.field("socOk", health.soc_ok)?;
        object.error(health.error.as_ref())?;
        object.close()?;
    }
    if let Some(message) = &parts.temperature {
        temperature(object.key("temperature"), message)?;
    }
    if let Some(amount) = &parts.memory_amount {
        let mut object = Object::open(object.key("memoryAmount"));
        if amount.memory_size != 0 {
            write!(object.key("memorySize"), "\"{}\"", amount.memory_size)?;
        }
        object.error(amount.error.as_ref())?;
        object.close()?;
    }
    let mut readings = parts.readings().peekable();
    if readings.peek().is_some() {
        let out = object.key("readings");
        for (n, (metric, value)) in readings.enumerate() {
            out.push(if n == 0 { b'[' } else { b',' });
            reading(out, metric, value)?;
        }
        out.push(b']');
    }
    object.close()
}

fn temperature(out: &mut Vec<u8>, message: &pb::DeviceTemperature) -> io::Result<()> {
    let mut object = Object::open(out);
    for (name, celsius) in
        [("global", message.global), ("gpu", message.gpu), ("memory", message.memory)]
    {
        if celsius.to_bits() != 0 {
            double(object.key(name), celsius)?;
        }
    }
    object.error(message.error.as_ref())?;
    object.close()
}

fn reading(out: &mut Vec<u8>, metric: &MetricInfo, value: Value) -> io::Result<()> {
    let mut object = Object::open(out);
    object.field("name", metric.name.as_str())?;
    object.field("unit", metric.stated_unit())?;
    if let Value::Absent(why) = value {
        object.field("absent", v1::Absence::from(why).as_str_name())?;
    } else if let Some(real) = value.to_f64(metric.decimals) {
        double(object.key("value"), real)?;
    }
    object.close()
}

fn double(out: &mut Vec<u8>, value: f64) -> io::Result<()> {
    match value {
        f64::INFINITY => out.write_all(b"\"Infinity\""),
        f64::NEG_INFINITY => out.write_all(b"\"-Infinity\""),
        _ if value.is_nan() => out.write_all(b"\"NaN\""),
        _ => write_json(out, &value),
    }
}

#[cfg(test)]
mod tests;
