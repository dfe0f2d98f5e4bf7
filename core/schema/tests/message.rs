//! Records as `emberwire.v1.Record`.

use std::sync::Arc;

use emberwire_schema::pb::v1::{self, reading::Result as Outcome};
use emberwire_schema::{
    Absence, Body, Layout, MessageEncoder, Metric, Record, Sample, UnixMillis, Value, pb,
};
use prost::Message;

fn record(body: Body) -> Record {
    Record { node: "box".into(), time: UnixMillis(-1), clock: v1::Clock::Unsynced, body }
}

fn sample(readings: &[(Metric<'_>, Value)]) -> Record {
    let metrics = readings.iter().map(|(metric, _)| (*metric).into()).collect();
    let layout = Arc::new(Layout { device: "0000:03:00.0".into(), metrics });
    record(Body::Sample(Sample { layout, values: readings.iter().map(|r| r.1).collect() }))
}

fn encoded(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::new();
    record.encode_message(&mut bytes);
    bytes
}

#[test]
fn a_sample_has_the_bytes_that_prost_would_write() {
    let long = "fan".repeat(6000);
    let record = sample(&[
        (Metric::TEMPERATURE_GPU, Value::Scaled(51_218)),
        (Metric::TEMPERATURE_MEMORY, Value::Absent(Absence::NoPermission)),
        (Metric::TEMPERATURE_ERROR, Value::Scaled(0x7001_0000)),
        (Metric::SOC_OK, Value::Scaled(0)),
        (Metric::BUS_OK, Value::Scaled(2)),
        (Metric::MEMORY_SIZE, Value::Scaled(i64::MAX)),
        (Metric::FREQUENCY, Value::Scaled(0)),
        (Metric::custom(&long, "rpm", 1), Value::Scaled(12_005)),
    ]);
    let reading = |name: &str, unit: &str, result| v1::Reading {
        name: name.into(),
        unit: unit.into(),
        result: Some(result),
    };
    let error = Some(pb::Error::default());
    let sample = v1::Sample {
        health: Some(pb::DeviceHealth {
            memory_ok: true,
            bus_ok: true,
            soc_ok: false,
            error: error.clone(),
        }),
        temperature: Some(pb::DeviceTemperature {
            global: -999.0,
            gpu: 51.218,
            memory: -999.0,
            error: Some(pb::Error::from_code(0x7001_0000)),
        }),
        memory_amount: Some(pb::DeviceMemoryAmount { memory_size: i64::MAX as u64, error }),
        readings: vec![
            reading("temperature_memory_c", "", Outcome::Absent(v1::Absence::NoPermission.into())),
            reading("bus_ok", "", Outcome::Value(2.0)),
            reading("frequency_mhz", "", Outcome::Value(0.0)),
            reading(&long, "rpm", Outcome::Value(1200.5)),
        ],
    };
    let expected = v1::Record {
        node: "box".into(),
        time: Some(prost_types::Timestamp { seconds: -1, nanos: 999_000_000 }),
        device: "0000:03:00.0".into(),
        clock: v1::Clock::Unsynced.into(),
        body: Some(v1::record::Body::Sample(sample)),
    };
    assert_eq!(encoded(&record), expected.encode_to_vec());
}

#[test]
fn a_temperature_keeps_every_bit() {
    for bits in [(-0.0f64).to_bits(), f64::NAN.to_bits() | 5] {
        let message =
            sample(&[(Metric::TEMPERATURE_GPU, Value::Float(bits))]).to_message().unwrap();
        let Some(v1::record::Body::Sample(sample)) = message.body else { panic!("not a sample") };
        assert_eq!(sample.temperature.unwrap().gpu.to_bits(), bits);
    }
}

#[test]
fn a_compile_entry_is_embedded_unchanged() {
    // An unknown field, and then the stage as a varint that is longer than it has to be.
    let entry = vec![0xf8, 0x06, 0x01, 0x10, 0x82, 0x00];
    let bytes = encoded(&record(Body::Compilation(entry.clone())));
    assert!(bytes.ends_with(&[&[0x3a, 6], entry.as_slice()].concat()));
}

#[test]
fn a_run_of_samples_has_the_bytes_of_each_alone() {
    let values = [
        Value::Scaled(0),
        Value::Scaled(1),
        Value::Scaled(7),
        Value::Float(1),
        Value::Absent(Absence::Unknown),
    ];
    let readings: Vec<_> = Metric::STANDARD.iter().map(|metric| (*metric, values[1])).collect();
    let (mut record, mut encoder) = (sample(&readings), MessageEncoder::default());
    // Each metric goes from each value to each other one.
    let steps = values.iter().flat_map(|from| values.iter().flat_map(move |to| [*from, *to]));
    for (n, value) in (0..readings.len()).flat_map(|n| steps.clone().map(move |value| (n, value))) {
        let Body::Sample(sample) = &mut record.body else { panic!("not a sample") };
        sample.values[n] = value;
        let mut bytes = Vec::new();
        encoder.encode(&record, &mut bytes);
        assert_eq!(bytes, encoded(&record), "metric {n} is {value:?}");
    }
}
