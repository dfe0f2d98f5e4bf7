//! Any records, under any settings, come back equal from frames that keep to their size.
#![no_main]

use std::sync::Arc;

use arbitrary::Arbitrary;
use emberwire_core::{Deframer, Frame, MAX_FRAME, MIN_FRAME, MIN_SEALED_FRAME, Millis};
use emberwire_fuzz::{Wrapping, records};
use emberwire_io::{Now, append_frame};
use emberwire_schema::pb::v1;
use emberwire_schema::{Absence, Body, Layout, Metric, Sample, Value, length_delimited};

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    wrapping: Wrapping,
    batch: u8,
    parity: u8,
    frame_size: u16,
    steps: Vec<Step<'a>>,
}

#[derive(Arbitrary, Debug)]
enum Step<'a> {
    /// Samples of the device that has as many metrics as there are `changes`.
    Samples {
        changes: Vec<Change>,
        count: u8,
        period: i16,
    },
    Jump(i64),
    Event {
        kind: u8,
        name: &'a str,
        message: &'a str,
        defmt: &'a [u8],
    },
    Compilation(Vec<Field<'a>>),
    EndSegment,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Change {
    Keep,
    Add(i16),
    /// Moves by a varying number of steps of this many sixteenths.
    Wander(u32),
    Scaled(i64),
    Float(u64),
    Absent(u8),
}

#[derive(Arbitrary, Debug)]
enum Field<'a> {
    Raw(&'a [u8]),
    Varint(u8, u64),
    Time { end: bool, seconds: u32, nanos: u32 },
    Pass { module: u8, name: &'a [u8], nanos: u32, metrics: Vec<(&'a [u8], u64)>, times: u8 },
}

fn change(value: &mut Value, change: Change, n: i64) {
    const ABSENCES: [Absence; 4] =
        [Absence::Unknown, Absence::Unsupported, Absence::NoPermission, Absence::DriverError];
    let last = if let Value::Scaled(last) = *value { last } else { 0 };
    *value = match change {
        Change::Keep => *value,
        Change::Add(step) => Value::Scaled(last.wrapping_add(step.into())),
        Change::Wander(step) => Value::Scaled((1000 + n * n % 11) * i64::from(step) / 16),
        Change::Scaled(count) => Value::Scaled(count),
        Change::Float(bits) => Value::Float(bits),
        Change::Absent(why) => Value::Absent(ABSENCES[usize::from(why % 4)]),
    };
}

fn varint(out: &mut Vec<u8>, number: u8, mut value: u64) {
    out.push(number << 3);
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn nested(out: &mut Vec<u8>, number: u8, body: impl FnOnce(&mut Vec<u8>)) {
    out.push(number << 3 | 2);
    length_delimited(out, body);
}

fn field(out: &mut Vec<u8>, field: &Field<'_>) {
    match *field {
        Field::Raw(bytes) => out.extend(bytes),
        Field::Varint(number, value) => varint(out, number % 16, value),
        Field::Time { end, seconds, nanos } => nested(out, if end { 1 } else { 3 }, |out| {
            varint(out, 1, seconds.into());
            varint(out, 2, nanos.into());
        }),
        Field::Pass { module, name, nanos, ref metrics, times } => (0..=times % 8).for_each(|n| {
            nested(out, 5, |out| {
                varint(out, 1, module.into());
                nested(out, 2, |out| out.extend(name.iter().map(|byte| byte ^ (n / 2))));
                nested(out, 3, |out| varint(out, 2, u64::from(nanos) >> n));
                for &(key, value) in metrics {
                    nested(out, 5, |out| {
                        nested(out, 1, |out| out.extend(key));
                        varint(out, 2, value >> n);
                    });
                }
            });
        }),
    }
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let least = if input.wrapping == Wrapping::Sealed { MIN_SEALED_FRAME } else { MIN_FRAME };
    let frame_size = least + usize::from(input.frame_size) % (MAX_FRAME - least + 1);
    let mut encoder = input.wrapping.encoder(input.batch.into(), input.parity % 101, frame_size);
    let (mut stream, mut sent, mut now) = (Vec::new(), Vec::new(), Millis(0));
    let mut sink = |frame: Frame<'_>| {
        let start = stream.len();
        append_frame(&mut stream, frame.bytes);
        assert!(stream.len() - start <= frame_size);
    };
    let mut values = [Value::Scaled(0); 32];
    for step in input.steps.iter().take(32) {
        let start = sent.len();
        match *step {
            Step::Samples { ref changes, count, period } => {
                let values = &mut values[..changes.len().min(32)];
                let metrics = vec![Metric::POWER.into(); values.len()];
                let layout = Arc::new(Layout { device: values.len().to_string(), metrics });
                for n in 0..=i64::from(count % 80) {
                    values.iter_mut().zip(changes).for_each(|(value, &how)| change(value, how, n));
                    now = Millis(now.0.wrapping_add(period.into()));
                    sent.push((
                        now,
                        Body::Sample(Sample { layout: layout.clone(), values: values.into() }),
                    ));
                }
            }
            Step::Jump(to) => now = Millis(to),
            Step::Event { kind, name, message, defmt } => {
                let (name, message, defmt) = (name.into(), message.into(), defmt.into());
                let event = v1::Event { kind: kind.into(), name, message, defmt };
                sent.push((now, Body::Event { device: "event".into(), event }));
            }
            Step::Compilation(ref fields) => {
                let mut entry = Vec::new();
                fields.iter().for_each(|one| field(&mut entry, one));
                sent.push((now, Body::Compilation(entry)));
            }
            Step::EndSegment => encoder.end_segment(now, &mut sink).unwrap(),
        }
        for (at, body) in &sent[start..] {
            encoder.write(*at, Some(*at), body, &mut sink).unwrap();
        }
    }
    encoder.close(now, &mut sink).unwrap();

    let (mut receiver, mut deframer) = (input.wrapping.receiver(), Deframer::new());
    let mut rest = &stream[..];
    while !rest.is_empty() {
        rest = deframer.feed(rest, |scan| receiver.handle_scan(scan, Now::default()));
    }
    receiver.finish(Now::default());
    let mut received: Vec<_> =
        records(&mut receiver).map(|record| (Millis(record.time.0), record.body)).collect();
    // Order is kept for each device, for events, and for compile entries.
    for list in [&mut sent, &mut received] {
        list.sort_by(|(_, a), (_, b)| a.device().cmp(b.device()));
    }
    assert_eq!(received, sent);
    assert!(receiver.stats().is_clean(), "{:?}", receiver.stats());
});
