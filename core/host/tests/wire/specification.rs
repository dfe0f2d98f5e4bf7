//! `docs/wire-format.md` is true: its example bytes are ours, and its decoder reads what we write.

use std::fs;
use std::sync::Arc;

use emberwire_core::delivery::Ledger;
use emberwire_core::{Form, Millis, Role};
use emberwire_e2e::{Run, root, tools};
use emberwire_host::Heap;
use emberwire_schema::pb::xla;
use emberwire_schema::{Body, Layout, Metric, Sample, Value};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use prost::Message;

use crate::round_trip;
use crate::support::{Listener, ORIGIN, Setup, Timed, stream, traffic};

/// Prints the records of the capture on standard input, as [`line`] does.
const DRIVER: &str = r#"
import sys
for kind, time, content in decode(sys.stdin.buffer.read()):
    if kind == "sample":
        print(kind, content[0].encode().hex(), time, *(f"{k}:{bits}" for k, bits in content[1]))
    else:
        print(kind, "", time, content.hex() if kind == "compilation" else "")
"#;

fn blocks(language: &str) -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/wire-format.md")).unwrap();
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)).map(String::from).collect()
}

/// Each line of an example is bytes, then after two spaces what they mean.
fn examples() -> Vec<String> {
    let bytes = |line: &str| line.split("  ").next().unwrap().replace(' ', "");
    blocks("hex").iter().map(|block| block.lines().map(bytes).collect()).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn example_records() -> Vec<Timed> {
    let metrics = vec![Metric::TEMPERATURE_GPU.into(), Metric::custom("fan", "rpm", 0).into()];
    let layout = Arc::new(Layout { device: "0000:03:00.0".into(), metrics });
    let sample = |at, values: [i64; 2]| {
        (
            Millis(at),
            Body::Sample(Sample {
                layout: layout.clone(),
                values: values.map(Value::Scaled).into(),
            }),
        )
    };
    let pass_duration = Some(prost_types::Duration { seconds: 0, nanos: 5000 });
    let pass = xla::PassMetrics { pass_name: "dce".into(), pass_duration, ..Default::default() };
    let entry =
        xla::CompilationLogEntry { stage: 2, pass_metrics: vec![pass], ..Default::default() };
    vec![
        sample(0, [41_250, 1200]),
        sample(1000, [41_500, 1200]),
        sample(2000, [41_500, 1210]),
        (Millis(2500), traffic::event("hot")),
        (Millis(3000), Body::Compilation(entry.encode_to_vec())),
    ]
}

#[test]
fn the_example_bytes_are_what_the_encoder_writes_and_the_decoder_reads() {
    let records = example_records();
    let [bare, tagged, sealed] = [Form::Bare, Form::Tagged, Form::Sealed].map(|form| {
        let setup = Setup { batch: 3, parity: 25, ..Setup::of(form) };
        let frames = setup.send(&records);
        let listener = Listener::of(&setup, &frames);
        listener.assert_flawless(&records);
        let (mut ledger, mut buffer) = (Ledger::<Heap>::new(), [0; 64]);
        [0, 1, 2, 5, 6].into_iter().for_each(|number| _ = ledger.enter(number));
        let mut collector = Listener::new(setup.keys());
        collector.frames(&frames);
        let decoder = collector.receiver.decoder(&ORIGIN).unwrap();
        (frames, hex(decoder.write_ack(&ORIGIN, &ledger, &mut buffer).unwrap()))
    });
    let mut ours: Vec<_> = bare.0.iter().map(|frame| hex(&frame.bytes)).collect();
    // The keyframe's closing copy is shown once.
    ours.remove(
        bare.0.iter().rposition(|frame| matches!(frame.role, Role::Keyframe { .. })).unwrap(),
    );
    ours.push(hex(&stream(&bare.0[..1])));
    for (frames, ack) in [tagged, sealed] {
        ours.extend([hex(&frames[2].bytes), ack]);
    }
    assert_eq!(examples(), ours);
}

fn line((Millis(at), body): &Timed) -> String {
    let value = |value: &Value| match *value {
        Value::Absent(why) => format!(" {}:0", why as u8),
        Value::Scaled(count) => format!(" 4:{count}"),
        Value::Float(bits) => format!(" 5:{}", bits as i64),
    };
    match body {
        Body::Sample(sample) => {
            let values: String = sample.values.iter().map(value).collect();
            format!("sample {} {at}{values}", hex(sample.layout.device.as_bytes()))
        }
        Body::Compilation(entry) => format!("compilation  {at} {}", hex(entry)),
        _ => format!("control  {at} "),
    }
}

fn generate<T>(strategy: impl Strategy<Value = T>, count: usize) -> Vec<T> {
    let runner = &mut TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(runner).unwrap().current()).collect()
}

#[test]
#[ignore = "needs Python"]
fn the_pages_own_decoder_reads_what_the_encoder_writes() {
    let xla = fs::read(root().join("tests/e2e/fixtures/xla/mlp-newer.pb")).unwrap();
    let mut rest = &xla[..];
    let real = std::iter::from_fn(|| {
        let len = prost::decode_length_delimiter(&mut rest).ok()?;
        Some(Body::Compilation(rest.split_off(..len)?.into()))
    });
    let entries = real.chain(generate(round_trip::entry(), 150));
    let mut records = traffic::mixed(400);
    records.extend(generate(round_trip::samples(), 40).concat());
    records.extend((0..).map(Millis).zip(entries));

    let program = blocks("python").concat() + DRIVER;
    for (form, batch, frame_size) in
        [(Form::Bare, 1, 256), (Form::Tagged, 10, 64), (Form::Bare, 60, 1400)]
    {
        let capture = stream(&Setup { batch, frame_size, ..Setup::of(form) }.send(&records));
        let output =
            tools::python().args(["-c", &program]).run_with_input(&capture).success().text();
        let mut lines = [
            output.lines().map(String::from).collect(),
            records.iter().map(line).collect::<Vec<_>>(),
        ];
        // Order is kept within each kind of each device.
        for lines in &mut lines {
            lines.sort_by_cached_key(|line| line.split(' ').take(2).collect::<String>());
        }
        let [theirs, ours] = lines;
        theirs.iter().zip(&ours).for_each(|(theirs, ours)| assert_eq!(theirs, ours));
        assert_eq!(theirs.len(), ours.len());
    }
}
