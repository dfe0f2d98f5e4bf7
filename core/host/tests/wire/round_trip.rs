//! Any records, under any settings, come back equal from frames that keep to their size.

use std::sync::Arc;

use emberwire_core::{Form, MAX_FRAME, MAX_METRICS, MIN_FRAME, MIN_SEALED_FRAME, Millis};
use emberwire_schema::pb::{self, v1};
use emberwire_schema::{
    Absence, Body, Layout, Metric, MetricInfo, Record, Sample, UnixMillis, Value,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use prost::Message;
use prost::encoding::encode_varint;

use crate::support::{FORMS, Listener, Medium, Setup, Timed, stream, traffic};

const FLOATS: [f64; 9] =
    [f64::NAN, -0.0, 0.0, -999.0, f64::INFINITY, f64::MIN, f64::MIN_POSITIVE, 0.1 + 0.2, 51.218];

fn setup() -> impl Strategy<Value = Setup> {
    let sizes = prop_oneof![Just(MIN_FRAME), Just(MAX_FRAME), MIN_FRAME..=MAX_FRAME];
    let batches = select(&[1, 2, 10, 60, 1024][..]);
    (select(&FORMS[..]), batches, 0..=100u8, sizes).prop_map(|(form, batch, parity, size)| {
        let frame_size = if form == Form::Sealed { size.max(MIN_SEALED_FRAME) } else { size };
        Setup { batch, parity, frame_size, ..Setup::of(form) }
    })
}

fn integer() -> impl Strategy<Value = i64> {
    let extremes = select(&[i64::MIN, i64::MAX, i32::MIN as i64, u32::MAX as i64, -999_000][..]);
    prop_oneof![extremes, -2..=2i64, (any::<i64>(), 0..64).prop_map(|(bits, drop)| bits >> drop)]
}

fn unsigned() -> impl Strategy<Value = u64> {
    integer().prop_map(|number| number as u64)
}

fn float() -> impl Strategy<Value = f64> {
    prop_oneof![select(&FLOATS[..]), any::<u64>().prop_map(f64::from_bits)]
}

fn text() -> BoxedStrategy<String> {
    let any_letters = vec(any::<char>(), 0..12).prop_map(String::from_iter);
    let usual = select(&["", "fusion", "fusion.1", "dce", "温度\0°C"][..]).prop_map(String::from);
    let long = (1..200usize).prop_map(|times| "größe".repeat(times));
    prop_oneof![4 => any_letters, 4 => usual, 1 => long].boxed()
}

fn name() -> impl Strategy<Value = String> {
    let addresses = select(&["0000:03:00.0", "ffff:FF:1f.7", "0000:03:00.8"][..]);
    prop_oneof![
        addresses.prop_map(String::from),
        text().prop_map(|text| text.chars().take(16).collect())
    ]
}

/// A stretch of one metric: wild values, or a walk in steps, as sensors give.
fn column(len: usize) -> impl Strategy<Value = Vec<Value>> {
    let absences =
        [Absence::Unknown, Absence::Unsupported, Absence::NoPermission, Absence::DriverError];
    let wild = prop_oneof![
        integer().prop_map(Value::Scaled),
        float().prop_map(|float| Value::from_f64(float, 3)),
        select(absences.to_vec()).prop_map(Value::Absent),
    ];
    let moves = vec((-3..=3i64, option::weighted(0.03, wild.clone())), len);
    let walk = (integer(), integer(), moves).prop_map(|(mut level, step, moves)| {
        let next = |(steps, outlier): (i64, Option<Value>)| {
            level = level.wrapping_add(step.wrapping_mul(steps) / 4);
            outlier.unwrap_or(Value::Scaled(level))
        };
        moves.into_iter().map(next).collect()
    });
    prop_oneof![1 => vec(wild, len), 3 => walk]
}

/// The samples of one device, mostly at a steady pace.
pub fn samples() -> impl Strategy<Value = Vec<Timed>> {
    let custom = (name(), name(), 0..=Metric::MAX_DECIMALS)
        .prop_map(|(name, unit, decimals)| MetricInfo { name, unit, decimals });
    let metric = prop_oneof![select(Metric::STANDARD).prop_map(MetricInfo::from), custom].boxed();
    let width = prop_oneof![4 => 0..7usize, 1 => Just(MAX_METRICS)];
    let parts = (width, 1..100usize).prop_flat_map(move |(width, len)| {
        let pauses = vec(prop_oneof![30 => 998..1002i64, 1 => integer()], len);
        (name(), vec((metric.clone(), column(len)), width), pauses)
    });
    parts.prop_map(|(device, columns, pauses)| {
        let (metrics, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let (layout, mut now) = (Arc::new(Layout { device, metrics }), 0i64);
        let sample = |(row, pause): (usize, i64)| {
            now = now.wrapping_add(pause);
            let values = columns.iter().map(|column| column[row]).collect();
            (Millis(now), Body::Sample(Sample { layout: layout.clone(), values }))
        };
        pauses.into_iter().enumerate().map(sample).collect()
    })
}

fn control() -> impl Strategy<Value = Body> {
    let error = || {
        option::of(
            (text(), any::<u32>())
                .prop_map(|(description, errorcode)| pb::Error { description, errorcode }),
        )
    };
    let event = (text(), 0..256, text(), text(), vec(any::<u8>(), 0..40)).prop_map(
        |(device, kind, name, message, defmt)| Body::Event {
            device,
            event: v1::Event { kind, name, message, defmt },
        },
    );
    let amount = (unsigned(), error())
        .prop_map(|(memory_size, error)| pb::DeviceMemoryAmount { memory_size, error });
    let device = (text(), text(), any::<Option<u32>>(), option::of(amount)).prop_map(
        |(address, name, index, memory_amount)| v1::Device { address, name, index, memory_amount },
    );
    let version =
        (text(), text()).prop_map(|(component, version)| v1::Version { component, version });
    let indices = (vec(any::<u32>(), 0..5), error())
        .prop_map(|(indices, error)| pb::DeviceIndices { indices, error });
    let inventory = (vec(version, 0..3), vec(device, 0..4), option::of(indices)).prop_map(
        |(versions, devices, indices)| {
            Body::Inventory(v1::Inventory { versions, devices, indices })
        },
    );
    let latency = any::<[u64; 5]>().prop_map(|[min_ns, p50_ns, p90_ns, p99_ns, max_ns]| {
        v1::Latency { min_ns, p50_ns, p90_ns, p99_ns, max_ns }
    });
    let operator = (text(), any::<u32>(), unsigned())
        .prop_map(|(name, calls, total_ns)| v1::OperatorTime { name, calls, total_ns });
    let inference =
        (text(), text(), any::<u32>(), option::of(latency), vec(operator, 0..9), 0..256, float())
            .prop_map(|(device, model, runs, latency, operators, verdict, max_error)| {
                Body::Inference {
                    device,
                    result: v1::Inference { model, runs, latency, operators, verdict, max_error },
                }
            });
    let loss = (text(), 0..256, unsigned(), option::of(any::<i32>()), text()).prop_map(
        |(device, cause, records, since, detail)| {
            let since = since.map(|since| UnixMillis(since.into()).into());
            Body::Loss { device, loss: v1::Loss { cause, records, since, detail } }
        },
    );
    prop_oneof![event, inventory, inference, loss]
}

type Bytes = BoxedStrategy<Vec<u8>>;

/// A protobuf field of wire type 0 or 2. Now and then its varint is longer than it need be.
fn field(key: u64, content: impl Strategy<Value = (u64, Vec<u8>)> + 'static) -> Bytes {
    let encode = move |((varint, rest), padded): ((u64, Vec<u8>), bool)| {
        let mut bytes = Vec::new();
        encode_varint(key, &mut bytes);
        encode_varint(varint, &mut bytes);
        if padded {
            *bytes.last_mut().unwrap() |= 0x80;
            bytes.push(0);
        }
        [bytes, rest].concat()
    };
    (content, prop::bool::weighted(0.02)).prop_map(encode).boxed()
}

fn number(tag: u64, value: impl Strategy<Value = u64> + 'static) -> Bytes {
    field(tag << 3, value.prop_map(|value| (value, Vec::new())))
}

fn nested(tag: u64, content: impl Strategy<Value: Into<Vec<u8>>> + 'static) -> Bytes {
    field(
        tag << 3 | 2,
        content
            .prop_map(|content| content.into())
            .prop_map(|bytes: Vec<u8>| (bytes.len() as u64, bytes)),
    )
}

/// A message: mostly its fields in order, but also with some missing, unknown or out of order.
fn message(fields: Vec<Bytes>) -> Bytes {
    let fixed = any::<[u8; 8]>().prop_map(|bits| [&[0x79], &bits[..]].concat());
    let unknown = prop_oneof![number(77, unsigned()), nested(1000, text()), fixed].boxed();
    let mut parts: Vec<_> = fields.into_iter().map(|field| option::weighted(0.85, field)).collect();
    parts.push(option::weighted(0.1, unknown));
    let parts = prop_oneof![9 => parts.clone(), 1 => parts.prop_shuffle()];
    parts.prop_map(|parts| parts.into_iter().flatten().flatten().collect()).boxed()
}

fn repeated(field: Bytes, most: usize) -> Bytes {
    vec(field, 0..=most).prop_map(|fields| fields.concat()).boxed()
}

pub fn entry() -> impl Strategy<Value = Body> {
    let seconds = prop_oneof![0..4u64, 1_780_000_000..1_790_000_000u64, unsigned()];
    let nanos = prop_oneof![0..1_000_000_000u64, (0..1000u64).prop_map(|n| n * 1000), unsigned()];
    let time = message(vec![number(1, seconds), number(2, nanos)]);
    let metric = message(vec![nested(1, text()), number(2, unsigned())]);
    let pair = message(vec![nested(1, text()), nested(2, vec(any::<u8>(), 0..30))]);
    let pass = message(vec![
        number(1, unsigned()),
        nested(2, text()),
        nested(3, time.clone()),
        option::weighted(0.2, nested(4, pair.clone())).prop_map(Option::unwrap_or_default).boxed(),
        repeated(nested(5, metric), 3),
    ]);
    let entry = message(vec![
        nested(1, time.clone()),
        number(2, unsigned()),
        nested(3, time),
        number(4, unsigned()),
        repeated(nested(5, pass), 12),
        nested(
            6,
            repeated(
                unsigned().prop_map(|id| id.encode_to_vec().into_iter().skip(1).collect()).boxed(),
                2,
            ),
        ),
        nested(7, message(vec![nested(1, text()), number(7, unsigned())])),
        nested(8, text()),
        repeated(nested(9, pair), 2),
    ]);
    prop_oneof![9 => entry, 1 => vec(any::<u8>(), 0..200)].prop_map(Body::Compilation)
}

/// Checks that the records come back, each kind of each device in its order.
fn assert_round_trip(setup: &Setup, sent: &[Timed]) {
    let frames = setup.send(sent);
    assert!(frames.chunks(1).all(|frame| stream(frame).len() <= setup.frame_size));
    let mut listener = Listener::new(setup.keys());
    listener.take(Medium::Stream, &stream(&frames));
    listener.finish();
    let stats = listener.stats();
    assert_eq!((stats.records, stats.verified), (sent.len() as u64, stats.frames), "{stats:?}");

    // A NaN does not equal itself, but its bits do.
    let comparable = |(at, mut body): Timed| match &mut body {
        Body::Inference { result, .. } => {
            (std::mem::take(&mut result.max_error).to_bits(), at, body)
        }
        _ => (0, at, body),
    };
    let received = listener.records.into_iter().chain(listener.losses);
    let received = received.map(|record| (Millis(record.time.0), record.body)).collect();
    let [sent, received] = [sent.to_vec(), received].map(|mut list: Vec<Timed>| {
        list.sort_by_cached_key(|(_, body)| (body.kind(), body.device().to_owned()));
        list.into_iter().map(comparable).collect::<Vec<_>>()
    });
    assert_eq!(received.len(), sent.len());
    received.iter().zip(&sent).for_each(|(received, sent)| assert_eq!(received, sent));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 256,
        ..ProptestConfig::with_cases(200)
    })]

    #[test]
    fn samples_come_back_equal(setup in setup(), devices in vec(samples(), 1..3)) {
        assert_round_trip(&setup, &devices.concat());
    }

    #[test]
    fn control_records_come_back_equal(setup in setup(), records in vec((any::<i32>(), control()), 1..5)) {
        let records: Vec<_> = records.into_iter().map(|(at, body)| (Millis(at.into()), body)).collect();
        assert_round_trip(&setup, &records);
    }

    #[test]
    fn compile_entries_come_back_byte_for_byte(
        setup in setup(),
        entries in vec((integer().prop_map(Millis), entry(), 1..3usize), 1..4),
    ) {
        let repeat = |(at, body, times)| std::iter::repeat_n((at, body), times);
        assert_round_trip(&setup, &entries.into_iter().flat_map(repeat).collect::<Vec<_>>());
    }

    #[test]
    fn an_entry_is_unchanged_inside_its_record(body in entry()) {
        let Body::Compilation(entry) = body.clone() else { unreachable!() };
        let mut message = Vec::new();
        Record { node: "box".into(), time: UnixMillis(0), clock: v1::Clock::Synced, body }.encode_message(&mut message);
        assert!(message.ends_with(&entry));
    }

    #[test]
    fn any_float_keeps_its_bits_and_short_decimals_are_scaled(float in float(), count: i32, decimals in 0..=7u8) {
        let back = Value::from_f64(float, decimals).to_f64(decimals);
        assert_eq!(back.map(f64::to_bits), Some(float.to_bits()));
        let decimal = format!("{count}e-3").parse().unwrap();
        assert_eq!(Value::from_f64(decimal, 3), Value::Scaled(count.into()));
    }
}

#[test]
fn an_entry_of_100_000_passes_comes_back() {
    let entry = traffic::entry(&mut fastrand::Rng::with_seed(3), 100_000);
    assert_round_trip(&Setup { parity: 25, ..Setup::BARE }, &[(Millis(0), entry)]);
}
