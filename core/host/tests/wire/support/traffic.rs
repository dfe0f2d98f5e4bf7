//! Generated records. Their times all differ, so a time names a record.

use std::sync::Arc;

use emberwire_core::Millis;
use emberwire_schema::pb::{v1, xla};
use emberwire_schema::{Body, Layout, Metric, Sample, Value};
use fastrand::Rng;
use prost::Message;

use super::Timed;

/// Samples of six wandering sensors, once a second from each of `devices`.
pub fn samples(devices: usize, count: usize) -> Vec<Timed> {
    const STEPS: [i64; 6] = [125, 125, 1000, 40, 1000, 0];
    let metrics: Vec<_> = Metric::STANDARD[..6].iter().map(|&metric| metric.into()).collect();
    let layout = |n| Layout { device: format!("0000:{n:02x}:00.0"), metrics: metrics.clone() };
    let mut states: Vec<_> = (0..devices).map(|n| (Arc::new(layout(n)), [50_000; 6])).collect();
    let mut rng = Rng::with_seed(1);
    let sample = |n: usize| {
        let (layout, readings) = &mut states[n % devices];
        readings
            .iter_mut()
            .zip(STEPS)
            .for_each(|(reading, step)| *reading += step * rng.i64(-2..=2));
        let sample = Sample { layout: layout.clone(), values: readings.map(Value::Scaled).into() };
        (Millis((n / devices * 1000 + n % devices) as i64), Body::Sample(sample))
    };
    (0..count).map(sample).collect()
}

pub fn event(message: &str) -> Body {
    let event = v1::Event { name: "test".into(), message: message.into(), ..Default::default() };
    Body::Event { device: String::new(), event }
}

/// An entry whose passes take their names from a pipeline of 90, and any time up to 16 ms.
pub fn entry(rng: &mut Rng, passes: usize) -> Body {
    let pass = |n: usize| xla::PassMetrics {
        module_id: 3,
        pass_name: format!("{}-{}", ["fusion", "simplify", "layout"][n % 3], n % 90),
        pass_duration: Some(prost_types::Duration { seconds: 0, nanos: rng.i32(1..1 << 24) }),
        ..Default::default()
    };
    let pass_metrics = (0..passes).map(pass).collect();
    Body::Compilation(
        xla::CompilationLogEntry { stage: 2, pass_metrics, ..Default::default() }.encode_to_vec(),
    )
}

/// Compile entries of up to `passes` passes, 15 s apart.
pub fn entries(count: i64, passes: usize) -> Vec<Timed> {
    let mut rng = Rng::with_seed(2);
    let timed = |n| {
        let passes = rng.usize(1..=passes);
        (Millis(n * 15_000 + 700), entry(&mut rng, passes))
    };
    (0..count).map(timed).collect()
}

/// Three devices, events of one to three frames, and compile entries.
pub fn mixed(seconds: i64) -> Vec<Timed> {
    let event = |n: i64| (Millis(n * 7_000 + 500), event(&"too hot ".repeat(n as usize % 80)));
    let mut records = samples(3, 3 * seconds as usize);
    records.extend((0..seconds / 7).map(event).chain(entries(seconds / 15, 100)));
    records.sort_by_key(|(at, _)| *at);
    records
}
