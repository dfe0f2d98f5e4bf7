//! Records for unit tests.

use std::sync::Arc;
use std::time::Duration;

use emberwire_schema::descriptor::alert::Alert;
use emberwire_schema::descriptor::{ALERT_COUNT, HOST};
use emberwire_schema::pb::v1::{Clock, Event, event};
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage;
use emberwire_schema::pb::xla::{CompilationLogEntry, KeyValueMetric, PassMetrics};
use emberwire_schema::{Absence, Body, Layout, Metric, Record, Sample, UnixMillis, Value};
use prost::Message;

pub fn record(node: &str, millis: i64, body: Body) -> Record {
    Record { node: node.into(), time: UnixMillis(millis), clock: Clock::Synced, body }
}

pub fn sample_of(device: &str, readings: &[(Metric<'_>, Value)]) -> Body {
    let metrics = readings.iter().map(|(metric, _)| (*metric).into()).collect();
    let layout = Arc::new(Layout { device: device.into(), metrics });
    Body::Sample(Sample { layout, values: readings.iter().map(|(_, value)| *value).collect() })
}

pub fn pass(name: &str, nanos: u64, pairs: &[(&str, i64)]) -> PassMetrics {
    let pair = |&(key, value): &(&str, i64)| KeyValueMetric { key: key.into(), value };
    PassMetrics {
        pass_name: name.into(),
        pass_duration: Duration::from_nanos(nanos).try_into().ok(),
        kv_metrics: pairs.iter().map(pair).collect(),
        ..PassMetrics::default()
    }
}

/// A stage of `module` that took `millis`, and ended at `end`.
pub fn entry(module: &str, stage: CompilationStage, end: i64, millis: u64) -> CompilationLogEntry {
    CompilationLogEntry {
        timestamp: Some(UnixMillis(end).into()),
        stage: stage.into(),
        duration: Duration::from_millis(millis).try_into().ok(),
        hlo_module_name: module.into(),
        ..CompilationLogEntry::default()
    }
}

pub fn compilation(entry: &CompilationLogEntry) -> Record {
    let time = entry.timestamp.map_or(0, |time| UnixMillis::from(time).0);
    record("box", time, Body::Compilation(entry.encode_to_vec()))
}

pub fn event(kind: event::Kind, name: &str) -> Body {
    let event = Event { kind: kind.into(), name: name.into(), ..Event::default() };
    Body::Event { device: "gpu".into(), event }
}

/// A sample of the host in which an agent states its alerts: their count, and flags of `gpu`.
pub fn statement(count: Option<i32>, flags: &[(&str, bool)]) -> Body {
    let names: Vec<_> = flags.iter().map(|(name, _)| Alert::new("gpu", name).metric()).collect();
    let flags = names.iter().zip(flags).map(|(name, (_, flag))| (name.as_metric(), (*flag).into()));
    let flags = flags.map(|(metric, flag): (_, i32)| (metric, flag.into()));
    let count = count.map_or(Value::Absent(Absence::Unknown), Value::from);
    sample_of(HOST, &[(ALERT_COUNT, count)].into_iter().chain(flags).collect::<Vec<_>>())
}
