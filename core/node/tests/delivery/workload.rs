//! Records that each carry their own number.

use std::sync::{Arc, LazyLock};

use emberwire_core::{Metric, Value};
use emberwire_schema::pb::{v1, xla};
use emberwire_schema::{Body, Layout, Sample};
use fastrand::Rng;
use prost::Message;

static DEVICES: LazyLock<[Arc<Layout>; 2]> = LazyLock::new(|| {
    let metrics = [Metric::custom("number", "", 0), Metric::custom("noise", "V", 3)];
    ["gpu", "host"].map(|name| {
        Arc::new(Layout { device: name.into(), metrics: metrics.map(Into::into).into() })
    })
});

pub fn sample(number: usize, rng: &mut Rng) -> Body {
    let values = vec![Value::Scaled(number as i64), Value::Scaled(rng.i64(0..500))];
    Body::Sample(Sample { layout: DEVICES[number % 2].clone(), values })
}

pub fn event(number: usize, kind: v1::event::Kind, len: usize) -> Body {
    let (name, message) = (number.to_string(), "x".repeat(len));
    let event = v1::Event { kind: kind.into(), name, message, ..Default::default() };
    Body::Event { device: String::new(), event }
}

pub fn compilation(number: usize, passes: usize, rng: &mut Rng) -> Body {
    let pass = |index| xla::PassMetrics {
        pass_name: format!("pass-{}", index % 40),
        pass_duration: Some(prost_types::Duration { seconds: 0, nanos: rng.i32(1..1 << 29) }),
        ..Default::default()
    };
    let pass_metrics = (0..passes).map(pass).collect();
    let entry =
        xla::CompilationLogEntry { task_index: number as i32, pass_metrics, ..Default::default() };
    Body::Compilation(entry.encode_to_vec())
}

/// Mostly samples, and now and then a record of several frames.
pub fn any(number: usize, rng: &mut Rng) -> Body {
    match rng.u8(..200) {
        0..2 => compilation(number, rng.usize(..600), rng),
        2..4 => event(number, v1::event::Kind::AlertRaised, 20),
        4..7 => event(number, v1::event::Kind::Notice, rng.usize(..2000)),
        _ => sample(number, rng),
    }
}

/// The number of one of these records.
pub fn number(body: &Body) -> usize {
    match body {
        Body::Sample(Sample { values, .. }) => values[0].to_f64(0).unwrap() as usize,
        Body::Event { event, .. } => event.name.parse().unwrap(),
        Body::Compilation(bytes) => {
            xla::CompilationLogEntry::decode(&bytes[..]).unwrap().task_index as usize
        }
        other => panic!("nobody sent {other:?}"),
    }
}
