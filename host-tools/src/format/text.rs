//! One line for people to read for each record.

use std::io::Write;

use anyhow::Result;
use emberwire_schema::pb::v1::{self, event, inference::Verdict, loss::Cause};
use emberwire_schema::pb::xla::CompilationLogEntry;
use emberwire_schema::text::printable;
use emberwire_schema::{
    Absence, Annotated, Body, Metric, MetricInfo, Record, Sample, UnixMillis, Value, pb,
};
use prost::Message;

use super::message::MessageName;
use super::{Sink, reflect};
use crate::console::say;
use crate::units;

pub(crate) struct Text<W> {
    out: W,
    only: Option<MessageName>,
}

impl<W> Text<W> {
    pub fn new(out: W, only: Option<MessageName>) -> Self {
        Self { out, only }
    }
}

impl<W: Write> Sink for Text<W> {
    fn write(&mut self, record: &Annotated) -> Result<()> {
        let Some(only) = self.only else {
            return Ok(writeln!(self.out, "{}", printable(&line(record)))?);
        };
        for bytes in only.extract(record) {
            match reflect::decode(&only.full_name(), &bytes) {
                Ok(message) => writeln!(self.out, "{}", printable(&message.to_text_format()))?,
                Err(cause) => say!("a record of {} at {}: {cause}", record.node, record.time),
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }
}

fn line(record: &Record) -> String {
    let clock = match record.clock {
        v1::Clock::Synced => "",
        v1::Clock::Unsynced => " (unsynced)",
        v1::Clock::Estimated => " (estimated)",
    };
    let (kind, what) = match &record.body {
        Body::Sample(body) => ("sample", sample(body)),
        Body::Inventory(body) => ("inventory", inventory(body)),
        Body::Compilation(entry) => ("compilation", compilation(entry)),
        Body::Inference { result, .. } => ("inference", inference(result)),
        Body::Event { event, .. } => ("event", describe_event(event)),
        Body::Loss { loss, .. } => ("loss", describe_loss(loss)),
        _ => ("record", String::new()),
    };
    let device = Some(record.body.device()).filter(|device| !device.is_empty()).unwrap_or("-");
    format!("{}{clock} {} {device} {kind} {what}", record.time, record.node)
}

fn sample(sample: &Sample) -> String {
    let readings = sample
        .readings()
        .filter_map(|(metric, value)| Some(format!("{}={}", metric.name, reading(metric, value)?)));
    readings.collect::<Vec<_>>().join(" ")
}

fn reading(metric: &MetricInfo, value: Value) -> Option<String> {
    let results = [Metric::HEALTH_ERROR, Metric::TEMPERATURE_ERROR, Metric::MEMORY_ERROR];
    let is_result = results.contains(&metric.as_metric());
    Some(match value {
        Value::Absent(Absence::Unknown) => "unknown".into(),
        Value::Absent(Absence::Unsupported) => "unsupported".into(),
        Value::Absent(Absence::NoPermission) => "no-permission".into(),
        Value::Absent(Absence::DriverError) => "driver-error".into(),
        Value::Scaled(0) if is_result => return None,
        Value::Scaled(code @ 1..=0xffff_ffff) if is_result => {
            format!("{:?}", pb::Error::from_code(code as u32).description)
        }
        _ => format!("{}{}", value.to_f64(metric.decimals)?, metric.stated_unit()),
    })
}

fn inventory(inventory: &v1::Inventory) -> String {
    let versions = inventory.versions.iter().map(|v| format!("{} {}", v.component, v.version));
    let devices = inventory.devices.iter().map(|device| {
        let memory = device.memory_amount.as_ref().filter(|amount| amount.memory_size > 0);
        let memory = memory.map(|amount| format!(" {} MiB", amount.memory_size >> 20));
        format!("{} {:?}{}", device.address, device.name, memory.unwrap_or_default())
    });
    versions.chain(devices).collect::<Vec<_>>().join(", ")
}

fn compilation(bytes: &[u8]) -> String {
    let Ok(entry) = CompilationLogEntry::decode(bytes) else {
        return format!("of {} bytes that are not valid protobuf", bytes.len());
    };
    let span = entry.duration.unwrap_or_default();
    let took = units::nanos(span.seconds as f64 * 1e9 + f64::from(span.nanos));
    let mut text = format!("{} {} {took}", entry.hlo_module_name, entry.stage().as_str_name());
    if !entry.pass_metrics.is_empty() {
        text += &format!(" passes={}", entry.pass_metrics.len());
    }
    text.extend(entry.tag.iter().map(|tag| format!(" {}={}", tag.key, tag.value)));
    text
}

fn inference(result: &v1::Inference) -> String {
    let times = result.latency.map(|latency| [latency.p50_ns, latency.p99_ns]);
    let [p50, p99] =
        times.map_or(["-", "-"].map(Into::into), |it| it.map(|ns| units::nanos(ns as f64)));
    let verdict = match result.verdict() {
        Verdict::Unchecked => String::new(),
        Verdict::Match => ", output matches".into(),
        Verdict::Mismatch => format!(", OUTPUT DIFFERS by up to {:e}", result.max_error),
    };
    let slowest = result.operators.iter().max_by_key(|operator| operator.total_ns);
    let slowest =
        slowest.map(|op| format!(", slowest {} {}", op.name, units::nanos(op.total_ns as f64)));
    let runs = units::count(result.runs.into(), "run");
    format!("{} p50 {p50}, p99 {p99}, {runs}{verdict}{}", result.model, slowest.unwrap_or_default())
}

/// An event in words. The text is the node's: pass it through `printable`.
pub(crate) fn describe_event(event: &v1::Event) -> String {
    let kind = match event.kind() {
        event::Kind::Notice => "notice",
        event::Kind::AlertRaised => "ALERT",
        event::Kind::AlertCleared => "cleared",
        event::Kind::WorkerFailed => "worker failed",
        event::Kind::DeviceAttached => "device attached",
        event::Kind::DeviceLost => "DEVICE LOST",
        event::Kind::Log => "log",
    };
    let title = format!("{kind} {}", event.name);
    match (event.message.as_str(), event.defmt.as_slice()) {
        ("", []) => title.trim_end().into(),
        ("", raw) => format!("{}: defmt {raw:02x?}", title.trim_end()),
        (message, _) => format!("{}: {message}", title.trim_end()),
    }
}

/// A loss in words. The text is the node's: pass it through `printable`.
pub(crate) fn describe_loss(loss: &v1::Loss) -> String {
    let cause = match loss.cause() {
        Cause::Link => "lost on the link",
        Cause::QueueFull => "dropped from a full queue",
        Cause::SpoolFull => "dropped from a full spool",
        Cause::Damaged => "lost in a damaged file",
        Cause::Unclosed => "may be missing, as the session ended without closing",
        Cause::Rejected => "rejected",
    };
    let mut text = match loss.records {
        0 => format!("records {cause}"),
        records => format!("{} {cause}", units::count(records, "record")),
    };
    text.extend(loss.since.map(|since| format!(" since {}", UnixMillis::from(since))));
    if !loss.detail.is_empty() {
        text += &format!(" ({})", loss.detail);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{record, sample_of};

    #[test]
    fn a_sample_is_one_inert_line_that_says_why_a_value_is_absent() {
        let readings = [
            (Metric::TEMPERATURE_GPU, Value::Absent(Absence::NoPermission)),
            (Metric::HEALTH_ERROR, Value::Scaled(0x7000_0001)),
            (Metric::FREQUENCY, Value::Scaled(0)),
            (Metric::custom("fan", "rpm", 1), Value::Scaled(9005)),
        ];
        let mut out = Vec::new();
        Text::new(&mut out, None)
            .write(&record("a\x1b[2J\n", 0, sample_of("gpu", &readings)).into())
            .unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "1970-01-01T00:00:00.000Z a\\u{1b}[2J\\n gpu sample temperature_gpu_c=no-permission \
             health_error=\"device lost (0x70000001)\" frequency_mhz=0 fan=900.5rpm\n"
        );
    }
}
