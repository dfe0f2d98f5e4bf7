//! Where things land on the timeline.

use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage::*;
use emberwire_schema::{Absence, Metric};
use serde_json::Value;

use super::*;
use crate::testing::{compilation, entry, event, pass, record, sample_of, statement};

/// The events of one phase, each as `[tid, name, ts, dur]`, and their arguments.
fn trace(records: &[Record], phase: &str) -> (Value, Vec<Value>) {
    let mut out = Vec::new();
    let mut timeline = Timeline::new(&mut out).unwrap();
    records.iter().for_each(|record| timeline.add(record, None).unwrap());
    timeline.finish().unwrap();
    let trace: Value = serde_json::from_slice(&out).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|e| e["ph"] == phase);
    let brief = |e: &Value| (json!([e["tid"], e["name"], e["ts"], e["dur"]]), e["args"].clone());
    let (brief, args): (Vec<_>, _) = events.map(brief).unzip();
    (brief.into(), args)
}

#[test]
fn passes_nest_in_their_stage_and_other_threads_get_tracks_of_their_own() {
    let mut stage = entry("f", HloPasses, 9, 8);
    stage.pass_metrics = vec![
        pass("outer", 6_000_000, &[("start_ns", -7_000_000), ("depth", 0)]),
        pass("inner", 2_000_000, &[("start_ns", -6_000_000), ("depth", 1)]),
        pass("aside", 1_000_000, &[("start_ns", -5_500_000), ("depth", 0), ("thread", 1)]),
    ];
    let overlapping = entry("g", EndToEnd, 15, 10);
    let records = [stage, entry("f", EndToEnd, 10, 10), overlapping].map(|e| compilation(&e));
    let expected = json!([
        [2, "f", 0, 10_000],
        [2, "HLO_PASSES", 1000, 8000],
        [2, "outer", 2000, 6000],
        [2, "inner", 3000, 2000],
        [3, "aside", 3500, 1000],
        [4, "g", 5000, 10_000],
    ]);
    assert_eq!(trace(&records, "X").0, expected);
}

#[test]
fn passes_without_starts_follow_each_other_and_say_so() {
    let mut stage = entry("f", HloPasses, 10, 10);
    let passes = [("a", 2), ("simplification", 5), ("dce", 4), ("b", 3), ("c", 3)];
    stage.pass_metrics = passes.map(|(name, millis)| pass(name, millis * 1_000_000, &[])).into();
    let (slices, args) = trace(&[compilation(&stage)], "X");
    let expected = json!([
        [2, "HLO_PASSES", 0, 10_000],
        [3, "c", 0, 3000],
        [2, "a", 0, 2000],
        [2, "simplification", 2000, 5000],
        [2, "dce", 2000, 4000],
        [2, "b", 7000, 3000],
    ]);
    assert_eq!(slices, expected);
    assert_eq!(args[3], json!({"self_ns": 1_000_000, "start_estimated": true}));
}

#[test]
fn metrics_are_counters_and_alerts_and_inferences_are_slices() {
    let readings = [
        (Metric::POWER, 7500.into()),
        (Metric::FREQUENCY, emberwire_schema::Value::Absent(Absence::Unknown)),
    ];
    let latency = Some(v1::Latency { p50_ns: 500_000, ..Default::default() });
    let result = v1::Inference { model: "cnn".into(), latency, ..Default::default() };
    let records = [
        record("box", 1, sample_of("gpu", &readings)),
        record("box", 2, event(Kind::AlertRaised, "hot")),
        record("box", 3, event(Kind::AlertCleared, "hot")),
        record("box", 4, event(Kind::AlertRaised, "hot")),
        record("box", 6, Body::Inference { device: "cpu:0".into(), result }),
    ];
    let counters = [json!({"power_w": 7.5}), json!({"p50_ms": 0.5}), json!({"p99_ms": 0.0})];
    assert_eq!(trace(&records, "C").1, counters);
    let slices = json!([
        [3, "alert hot gpu", 2000, 1000],
        [4, "cnn", 5500, 500],
        [3, "alert hot gpu", 4000, 2000]
    ]);
    assert_eq!(trace(&records, "X").0, slices);
    assert_eq!(trace(&records, "i").1.len(), 3);
}

#[test]
fn a_stated_alert_is_a_slice_without_any_event() {
    let hot = || statement(Some(1), &[("hot", true)]);
    let bodies = [hot(), hot(), statement(Some(0), &[]), statement(Some(0), &[])];
    let records: Vec<_> = (1..).zip(bodies).map(|(time, body)| record("box", time, body)).collect();
    assert_eq!(trace(&records, "X").0, json!([[2, "alert hot gpu", 1000, 2000]]));
}

#[test]
fn a_group_counts_for_its_device_and_the_end_of_a_reading_is_marked() {
    let absent = emberwire_schema::Value::Absent(Absence::DriverError);
    let power =
        |(time, value)| record("box", time, sample_of("gpu#group2", &[(Metric::POWER, value)]));
    let records = [(1, 7500.into()), (2, absent), (3, absent)].map(power);
    assert_eq!(trace(&records, "C").0, json!([[1, "gpu", 1000, null]]));
    assert_eq!(trace(&records, "i").0, json!([[2, "gpu power_w is absent", 2000, null]]));
}
