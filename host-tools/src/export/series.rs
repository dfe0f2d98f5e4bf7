//! The series that one record gives a value to, for every exporter alike.

use emberwire_schema::descriptor::alert::Alert;
use emberwire_schema::descriptor::table::{Table, TableKind};
use emberwire_schema::descriptor::{Quantity, group};
use emberwire_schema::pb::v1::{event::Kind, inference::Verdict};
use emberwire_schema::{Body, Record};

use super::family::{self, Family};
use super::table_series;
use crate::compiles::outline::Outline;
use crate::status::readings::{self, Reading};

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
    /// The address of a device, or of one of its groups.
    Device(String),
    Model {
        device: String,
        model: String,
    },
    Alert {
        device: String,
        name: String,
    },
    Stage(i32),
    Table(TableKind),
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
                let alert = Alert::new(record.body.device(), &event.name);
                Self::Alert { device, name: label_value(alert.name()).into() }
            }
            Body::Event { event, .. } => Self::Table(TableKind::of(event)?),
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
        Body::Event { event, .. } if TableKind::of(event).is_none() => {
            event.message = String::new()
        }
        _ => {}
    }
    Record { node: record.node.clone(), body, ..*record }
}

/// Calls `emit` with each series and its value. An absent reading has none.
pub(super) fn each(record: &Record, mut emit: impl FnMut(&'static Family, &Labels<'_>, f64)) {
    let (node, device) = (("node", &*record.node), record.body.device());
    match &record.body {
        Body::Sample(sample) => {
            let device = group::device_of(device);
            readings::of_sample(sample)
                .for_each(|it| of_reading(&record.node, device, it, &mut emit));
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
            let stands = event.kind() == Kind::AlertRaised;
            of_alert(&record.node, &Alert::new(device, &event.name), stands, emit);
        }
        Body::Event { event, .. } => {
            if let Some(table) = Table::from_event(event) {
                table_series::each(&record.node, &table, emit);
            }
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

/// Calls `emit` with the series of one alert of `node`.
pub(super) fn of_alert(
    node: &str,
    alert: &Alert,
    stands: bool,
    emit: impl FnOnce(&'static Family, &Labels<'_>, f64),
) {
    let labels = [("node", node), ("hw_id", alert.device()), ("alert", alert.name())];
    emit(family::ALERT, &labels, stands.into());
}

/// Calls `emit` with the series of one reading, and its value in a unit without a prefix.
///
/// An alert's flag gives none: it is only one of the things that the alert's series rests on.
pub(super) fn of_reading(
    node: &str,
    device: &str,
    Reading { metric, descriptor, value }: Reading<'_>,
    emit: impl FnOnce(&'static Family, &Labels<'_>, f64),
) {
    let (node, device) = (("node", node), ("hw_id", device));
    // One particular NaN would tell Prometheus that the series has ended.
    let value = if value.is_nan() { f64::NAN } else { value };
    let family = match descriptor.quantity {
        Quantity::Temperature => family::TEMPERATURE,
        Quantity::Power => family::POWER,
        Quantity::Frequency => family::FREQUENCY,
        Quantity::GpuUtilization => family::GPU_UTILIZATION,
        Quantity::CpuUtilization => family::CPU_UTILIZATION,
        Quantity::MemoryUsed => family::MEMORY_USAGE,
        Quantity::MemorySize => family::MEMORY_SIZE,
        Quantity::Health => family::STATUS,
        Quantity::Errors => family::ERRORS,
        Quantity::RailPower => family::RAIL_POWER,
        Quantity::PowerCap => family::POWER_CAP,
        Quantity::Undervoltage => family::UNDERVOLTAGE,
        Quantity::SupplyEvents => family::SUPPLY_EVENTS,
        Quantity::MemoryFrequency => family::MEMORY_FREQUENCY,
        Quantity::FanSpeed => family::FAN_SPEED,
        Quantity::FanDuty => family::FAN_DUTY,
        Quantity::GttUsed => family::GTT_USAGE,
        Quantity::GttSize => family::GTT_SIZE,
        Quantity::MemoryAvailable => family::MEMORY_AVAILABLE,
        Quantity::Pressure => family::PRESSURE,
        Quantity::OomKills => family::OOM_KILLS,
        Quantity::Alert => return,
        Quantity::AlertCount => return emit(family::ALERT_COUNT, &[node], value),
        _ => {
            let labels = [node, device, ("metric", &metric.name), ("unit", &metric.unit)];
            return emit(family::READING, &labels, value);
        }
    };
    let mut labels = [node, device, ("", ""), ("", "")];
    labels[2..].iter_mut().zip(descriptor.labels()).for_each(|(slot, label)| *slot = label);
    emit(family, &labels, descriptor.convert(value));
}
