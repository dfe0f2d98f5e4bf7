//! The series that one record gives a value to, for every exporter alike.

use emberwire_schema::pb::v1::{event::Kind, inference::Verdict};
use emberwire_schema::{Body, MetricInfo, Record};

use super::family::{self, Family};
use crate::compiles::outline::Outline;

/// Longest label value, in characters. Servers refuse long ones, and each costs memory.
const MAX_LABEL: usize = 128;

/// Labels with an empty value are the same as none.
pub(crate) type Labels<'a> = [(&'static str, &'a str)];

/// A node's text as a label value: short, and harmless wherever it is shown.
pub(super) fn label_value(text: &str) -> std::borrow::Cow<'_, str> {
    let end = text.char_indices().nth(MAX_LABEL).map_or(text.len(), |(end, _)| end);
    emberwire_schema::text::printable(&text[..end])
}

/// What a record is about. Records of one node with the same subject give values to the same series.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Subject {
    Device(String),
    Model { device: String, model: String },
    Alert { device: String, name: String },
    Stage(i32),
}

impl Subject {
    /// Returns `None` for a record that has no series.
    pub fn of(record: &Record) -> Option<Self> {
        let device = label_value(record.body.device()).into();
        Some(match &record.body {
            Body::Sample(_) => Self::Device(device),
            Body::Inference { result, .. } => {
                Self::Model { device, model: label_value(&result.model).into() }
            }
            Body::Event { event, .. }
                if matches!(event.kind(), Kind::AlertRaised | Kind::AlertCleared) =>
            {
                Self::Alert { device, name: label_value(&event.name).into() }
            }
            Body::Compilation(entry) => Self::Stage(Outline::of(entry)?.stage().into()),
            _ => return None,
        })
    }
}

/// Drops what no series needs, so that the record is cheap to keep.
pub(super) fn strip_unused(record: &Record) -> Record {
    let mut body = match &record.body {
        Body::Compilation(entry) => {
            Body::Compilation(Outline::of(entry).unwrap_or_default().encode_stage_only())
        }
        other => other.clone(),
    };
    match &mut body {
        Body::Inference { result, .. } => result.operators = Vec::new(),
        Body::Event { event, .. } => event.message = String::new(),
        _ => {}
    }
    Record { node: record.node.clone(), body, ..*record }
}

/// Calls `emit` with each series and its value. An absent reading has none.
pub(super) fn each(record: &Record, mut emit: impl FnMut(&'static Family, &Labels<'_>, f64)) {
    let (node, device) = (("node", &*record.node), record.body.device());
    match &record.body {
        Body::Sample(sample) => {
            for (metric, value) in sample.readings() {
                let Some(value) = value.to_f64(metric.decimals) else { continue };
                let Reading { family, labels: [first, second], value } =
                    reading(metric, device, value);
                // One particular NaN would tell Prometheus that the series has ended.
                let value = if value.is_nan() { f64::NAN } else { value };
                emit(family, &[node, ("hw_id", device), first, second], value);
            }
        }
        Body::Inference { result, .. } => {
            let (device, model) = (("device", device), ("model", result.model.as_str()));
            if let Some(latency) = result.latency {
                let stats = [
                    ("min", latency.min_ns),
                    ("p50", latency.p50_ns),
                    ("p90", latency.p90_ns),
                    ("p99", latency.p99_ns),
                    ("max", latency.max_ns),
                ];
                for (stat, nanos) in stats {
                    emit(
                        family::LATENCY,
                        &[node, device, model, ("stat", stat)],
                        nanos as f64 / 1e9,
                    );
                }
            }
            if result.verdict() != Verdict::Unchecked {
                emit(
                    family::OUTPUT_OK,
                    &[node, device, model],
                    (result.verdict() == Verdict::Match).into(),
                );
            }
        }
        Body::Event { event, .. }
            if matches!(event.kind(), Kind::AlertRaised | Kind::AlertCleared) =>
        {
            let labels = [node, ("hw_id", device), ("alert", &event.name)];
            emit(family::ALERT, &labels, (event.kind() == Kind::AlertRaised).into());
        }
        Body::Compilation(entry) => {
            if let Some(outline) = Outline::of(entry) {
                let labels = [node, ("stage", outline.stage().as_str_name())];
                emit(family::COMPILE_DURATION, &labels, outline.nanos() / 1e9);
            }
        }
        _ => {}
    }
}

/// One metric's value in base units, and the series that it belongs to.
struct Reading<'a> {
    family: &'static Family,
    /// The labels beside `node` and `hw_id`. Unused ones are empty.
    labels: [(&'static str, &'a str); 2],
    value: f64,
}

fn reading<'a>(metric: &'a MetricInfo, device: &str, value: f64) -> Reading<'a> {
    const UNUSED: (&str, &str) = ("", "");
    let plain = |family, value| Reading { family, labels: [UNUSED; 2], value };
    let labelled = |family, label| Reading { family, labels: [label, UNUSED], value };
    let status = |part| Reading {
        family: family::STATUS,
        labels: [("hw_type", part), ("hw_state", "ok")],
        value,
    };
    let sensor = metric.name.strip_prefix("temperature_").and_then(|rest| rest.strip_suffix("_c"));
    // A sender's own metric may have a standard name and another unit.
    let name = if metric.stated_unit().is_empty() { metric.name.as_str() } else { "" };
    match (name, sensor) {
        (_, Some(sensor)) if metric.unit == "°C" || metric.unit.is_empty() => {
            labelled(family::TEMPERATURE, ("hw_sensor_location", sensor))
        }
        ("power_w", _) => plain(family::POWER, value),
        ("frequency_mhz", _) => plain(family::FREQUENCY, value * 1e6),
        ("utilization_percent", _) if device == "host" => {
            plain(family::CPU_UTILIZATION, value / 100.0)
        }
        ("utilization_percent", _) => plain(family::GPU_UTILIZATION, value / 100.0),
        ("memory_used_mib", _) => plain(family::MEMORY_USAGE, (value * 1_048_576.0).round()),
        ("memory_size_bytes", _) => plain(family::MEMORY_SIZE, value),
        ("memory_ok", _) => status("memory"),
        ("bus_ok", _) => status("bus"),
        ("soc_ok", _) => status("gpu"),
        ("errors_correctable", _) => labelled(family::ERRORS, ("error_type", "corrected")),
        ("errors_uncorrectable", _) => labelled(family::ERRORS, ("error_type", "uncorrected")),
        _ => Reading {
            family: family::READING,
            labels: [("metric", &metric.name), ("unit", &metric.unit)],
            value,
        },
    }
}
