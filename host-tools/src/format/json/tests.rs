//! JSON for the values that are hard to write.

use emberwire_schema::pb::xla::{CompilationLogEntry, PassMetrics};
use emberwire_schema::{Absence, Metric, UnixMillis};
use prost_types::{Any, Duration, Timestamp};

use super::*;
use crate::format::proto::Proto;
use crate::testing::{record, sample_of};

fn json(record: &Record, only: Option<MessageName>) -> String {
    let mut out = Vec::new();
    Json::new(&mut out, only).write(&record.clone().into()).unwrap();
    String::from_utf8(out).unwrap()
}

const V1_RECORD: &str = "emberwire.v1.Record";

/// What reflection makes of `decode --format proto`, with the message that has this name.
fn reflected(name: &str, record: &Record) -> String {
    let mut delimited = Vec::new();
    Proto::new(&mut delimited, None).write(&record.clone().into()).unwrap();
    let mut bytes = delimited.as_slice();
    prost::decode_length_delimiter(&mut bytes).unwrap();
    let message = reflect::decode(name, bytes).unwrap();
    assert_eq!(message.unknown_fields().count(), 0);
    let mut line = Vec::new();
    write_json(&mut line, &message).unwrap();
    String::from_utf8(line).unwrap() + "\n"
}

#[test]
fn each_released_kind_of_record_is_byte_for_byte_version_1() {
    let golden = std::path::PathBuf::from("../tests/e2e/fixtures/golden/v1/plain.ew");
    let source = emberwire_collector::Source::open(&golden.into(), &Default::default()).unwrap();
    let mut kinds = std::collections::BTreeSet::new();
    for record in source.map(Result::unwrap) {
        kinds.insert(record.body.kind());
        assert_eq!(json(&record, None), reflected(V1_RECORD, &record));
        let [current, v1] = [None, Some(MessageName::Record)].map(|only| {
            let mut bytes = Vec::new();
            Proto::new(&mut bytes, only).write(&record.clone().into()).unwrap();
            bytes
        });
        assert_eq!(current, v1);
    }
    assert_eq!(kinds.len(), 6);
}

#[test]
fn samples_have_the_bytes_that_reflection_writes() {
    let values = [
        Value::Scaled(0),
        Value::Scaled(1),
        Value::Scaled(0x7001_0000),
        Value::Scaled(i64::MAX),
        Value::Float(f64::NAN.to_bits()),
        Value::Float(f64::NEG_INFINITY.to_bits()),
        Value::Float(1e-300f64.to_bits()),
        Value::Absent(Absence::Unknown),
        Value::Absent(Absence::DriverError),
    ];
    let mut metrics = Metric::STANDARD.to_vec();
    metrics.push(Metric::custom("fan \"1\"\u{9b}", "rpm", 1));
    for (n, time) in
        [0, -1, 1_780_958_452_200, 253_402_300_799_999].iter().cycle().take(36).enumerate()
    {
        let pick =
            |(m, metric): (usize, &Metric<'static>)| (*metric, values[(n + m) % values.len()]);
        let readings: Vec<_> = metrics.iter().enumerate().skip(n % 20).map(pick).collect();
        let mut record = record("箱", *time, sample_of("gpu", &readings));
        record.clock = if n % 2 == 0 { v1::Clock::Synced } else { v1::Clock::Estimated };
        assert_eq!(json(&record, None), reflected(CURRENT_RECORD, &record));
        assert_eq!(json(&record, Some(MessageName::Record)), reflected(V1_RECORD, &record));
    }
}

#[test]
fn minus_zero_and_escape_sequences_survive() {
    let zero = [(Metric::TEMPERATURE_GPU, Value::Float((-0.0f64).to_bits()))];
    let record = record("\x1b[2J\u{9b}\u{202e}", 0, sample_of("gpu", &zero));
    assert!(json(&record, None).starts_with(r#"{"node":"\u001b[2J\u009b\u202e","#));
    let bare = json(&record, Some(MessageName::DeviceTemperature));
    assert_eq!(bare, "{\"global\":-999.0,\"gpu\":-0.0,\"memory\":-999.0,\"error\":{}}\n");
}

#[test]
fn times_out_of_range_become_the_nearest_valid_ones() {
    let entry = CompilationLogEntry {
        timestamp: Some(Timestamp { seconds: i64::MIN, nanos: 0 }),
        duration: Some(Duration { seconds: i64::MAX, nanos: 0 }),
        ..Default::default()
    };
    let mut record = record("a", 0, Body::Compilation(entry.encode_to_vec()));
    let expected = "{\"timestamp\":\"0001-01-01T00:00:00Z\",\"duration\":\"315576000000s\"}\n";
    assert_eq!(json(&record, Some(MessageName::Compilation)), expected);
    (record.time, record.body) = (UnixMillis(i64::MAX), sample_of("gpu", &[]));
    assert!(json(&record, None).contains("9999-12-31T23:59:59.807Z"));
}

#[test]
fn an_any_is_spelled_out_if_known_and_kept_as_bytes_if_not() {
    let with = |any| {
        let pass_metrics = vec![PassMetrics { custom_metrics: Some(any), ..Default::default() }];
        let entry = CompilationLogEntry { pass_metrics, ..Default::default() };
        json(&record("a", 0, Body::Compilation(entry.encode_to_vec())), None)
    };
    let known = Any::from_msg(&Duration { seconds: 2, nanos: 0 }).unwrap();
    assert!(with(known).contains(r#"google.protobuf.Duration","value":"2s"}"#));
    let unknown = Any { type_url: "x/y".into(), value: vec![1] };
    assert!(with(unknown).contains(r#"google.protobuf.BytesValue","value":"CgN4L3kSAQE="}"#));
}

#[test]
fn an_entry_that_is_not_protobuf_becomes_a_loss() {
    let name_not_utf8 = record("a", 0, Body::Compilation(vec![0x42, 1, 0xff]));
    assert!(
        json(&name_not_utf8, None).contains(r#""loss":{"cause":"CAUSE_REJECTED","records":"1""#)
    );
    assert_eq!(json(&name_not_utf8, Some(MessageName::Compilation)), "");
}
