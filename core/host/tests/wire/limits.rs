//! Each stated limit can be reached, and what goes beyond it is refused in bounded memory.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use emberwire_core::memory::{Buffer, Inline, Memory};
use emberwire_core::receive::{Gap, Handler, Options, Trust};
use emberwire_core::record::MAX_RECORD;
use emberwire_core::{
    Decoder, Error, Form, Frame, MAX_DEVICES, MAX_ENTRY, MAX_FRAME, MAX_METRICS, MAX_NAME, Millis,
    Origin, Role, SessionId,
};
use emberwire_host::{Encoder, Heap};
use emberwire_schema::pb::xla;
use emberwire_schema::{Body, Layout, Metric, Sample, Value};
use prost::Message;
use prost::encoding::encode_varint;

use crate::support::{Listener, Sent, Setup, traffic};

thread_local! {
    /// The most bytes that any [`Watched`] buffer has held.
    static PEAK: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
struct Watched(Vec<u8>);

impl Memory for Watched {
    type Few<T> = <Heap as Memory>::Few<T>;
    type Many<T> = <Heap as Memory>::Many<T>;
    type Frame = Self;
    type Record = Self;
}

impl Deref for Watched {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Watched {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Buffer for Watched {
    fn append(&mut self, bytes: &[u8]) -> bool {
        self.0.extend_from_slice(bytes);
        PEAK.set(PEAK.get().max(self.0.len()));
        true
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

/// The sizes of the entries that a decoder yields, and how many records it reports missing.
#[derive(Debug, Default, PartialEq)]
struct Sizes(Vec<usize>, u32);

impl Handler for Sizes {
    fn compilation(&mut self, _: &Origin<'_>, _: Option<Millis>, entry: &[u8]) {
        self.0.push(entry.len());
    }

    fn gap(&mut self, _: &Origin<'_>, gap: &Gap<'_>) {
        self.1 += gap.records;
    }
}

fn decode<M: Memory>(frames: impl IntoIterator<Item = Sent>) -> Sizes {
    let (mut decoder, mut sizes) = (Decoder::<M>::new(Options::default()), Sizes::default());
    for frame in frames {
        decoder.handle_frame(&frame.bytes, Millis(0), Trust::UNSEALED, &mut sizes);
    }
    decoder.finish(&mut sizes);
    sizes
}

/// The frames of a session that goes on after each refusal, and the refusals.
fn attempt(setup: &Setup, bodies: &[Body]) -> (Vec<Sent>, Vec<Error>) {
    let (mut encoder, mut frames) = (setup.encoder(), Vec::new());
    let mut sink = |frame: Frame<'_>| frames.push(Sent::new(Millis(0), frame));
    let errors = bodies
        .iter()
        .filter_map(|body| encoder.write(Millis(0), None, body, &mut sink).err())
        .collect();
    encoder.close(Millis(0), &mut sink).unwrap();
    (frames, errors)
}

/// An entry of passes of 256 bytes each, which takes next to nothing on the wire.
fn bomb(bytes: usize) -> Body {
    let pass = xla::PassMetrics { pass_name: "x".repeat(250), ..Default::default() };
    let one = xla::CompilationLogEntry { pass_metrics: vec![pass], ..Default::default() };
    Body::Compilation(one.encode_to_vec().repeat(bytes / 256))
}

fn sample(device: &str, metrics: &[Metric<'_>]) -> Body {
    let layout =
        Layout { device: device.into(), metrics: metrics.iter().map(|&it| it.into()).collect() };
    Body::Sample(Sample {
        layout: Arc::new(layout),
        values: vec![Value::Scaled(i64::MIN); metrics.len()],
    })
}

#[test]
fn an_entry_of_16_mib_arrives_and_a_larger_one_is_a_reported_gap() {
    let (frames, errors) = attempt(&Setup::BARE, &[MAX_ENTRY, 2 * MAX_ENTRY, 256].map(bomb));
    assert_eq!(errors, [Error::TooLarge]);
    assert_eq!(decode::<Watched>(frames), Sizes(vec![MAX_ENTRY, 256], 1));
    assert!(PEAK.get() <= MAX_ENTRY + 2048, "{} bytes", PEAK.get());
}

#[test]
fn an_entry_beyond_the_callers_buffer_is_a_reported_gap_and_the_next_one_arrives() {
    let (frames, _) = attempt(&Setup::BARE, &[1024, 1280, 512].map(bomb));
    assert_eq!(decode::<Inline<8, 256, 1024>>(frames), Sizes(vec![1024, 512], 1));
}

#[test]
fn a_block_that_expands_without_end_is_cut_off_at_the_limit() {
    let (frames, _) = attempt(&Setup { frame_size: MAX_FRAME, ..Setup::BARE }, &[bomb(1 << 20)]);
    // Once the model expects more of the same, a run of one byte or the other says "again".
    for (keep, filler) in [(300, 0x00), (300, 0xFF), (0, 0x00), (0, 0xFF)] {
        let mut packet = frames[1].covered()[2..].to_vec();
        packet.truncate(keep.min(packet.len() - 8));
        let fragment = |number: u8| {
            frames[1].forged(|bytes| {
                *bytes = vec![
                    [0x05, 0x04, 0x06][usize::from(number > 0) + usize::from(number == 99)],
                    number,
                ];
                bytes.append(&mut packet);
                bytes.resize(1300, filler);
            })
        };
        let sizes =
            decode::<Watched>([frames[0].clone()].into_iter().chain((0..100).map(fragment)));
        assert!(sizes.0.iter().sum::<usize>() <= MAX_ENTRY + (1 << 20));
    }
    assert!((MAX_ENTRY..MAX_ENTRY + 4096).contains(&PEAK.get()), "{} bytes", PEAK.get());
}

#[test]
fn a_block_that_never_ends_is_dropped_at_20_mib() {
    let (frames, _) = attempt(&Setup::BARE, &[bomb(256)]);
    let fragment = |number| {
        frames[1].forged(|bytes| {
            *bytes = vec![0x04 | u8::from(number == 0)];
            encode_varint(number, bytes);
            bytes.resize(1390, 0x55);
        })
    };
    assert!(
        decode::<Watched>([frames[0].clone()].into_iter().chain((0..17_000).map(fragment)))
            .0
            .is_empty()
    );
    assert!((20 << 20..(20 << 20) + MAX_FRAME).contains(&PEAK.get()), "{} bytes", PEAK.get());
}

#[test]
fn the_largest_control_record_arrives_in_the_smallest_frames_and_a_larger_one_is_a_reported_gap() {
    let setup = Setup { frame_size: 64, ..Setup::of(Form::Tagged) };
    let bodies = [MAX_RECORD - 13, MAX_RECORD - 12].map(|len| traffic::event(&"x".repeat(len)));
    let (frames, errors) = attempt(&setup, &bodies);
    assert_eq!(errors, [Error::TooLarge]);
    let listener = Listener::of(&setup, frames.iter().rev());
    assert_eq!((listener.records.len(), listener.missing()), (1, 1));
    assert_eq!(listener.records[0].body, bodies[0]);
}

#[test]
fn pieces_that_add_up_to_more_than_a_record_are_refused_and_counted() {
    let frames = Setup::BARE.send(&[(Millis(0), traffic::event("hot"))]);
    let piece = |part: u8| {
        frames[1].forged(|bytes| {
            *bytes = vec![0x03, 0, part << 1 | u8::from(part == 60)];
            bytes.resize(1000, 0);
        })
    };
    let forged: Vec<_> = [frames[0].clone()].into_iter().chain((0..=60).map(piece)).collect();
    let listener = Listener::of(&Setup::BARE, &forged);
    assert_eq!((listener.records.len(), listener.stats().damaged), (0, 1));
    decode::<Watched>(forged);
    assert!(PEAK.get() <= MAX_RECORD + MAX_FRAME);
}

#[test]
fn a_length_that_claims_more_than_its_frame_holds_is_refused() {
    let frames = Setup::BARE.send(&[(Millis(0), traffic::event("hot"))]);
    let claim = frames[1].forged(|bytes| {
        bytes.truncate(bytes.len() - 5);
        encode_varint(1 << 40, bytes);
    });
    let listener = Listener::of(&Setup::BARE, [&frames[0], &claim, &frames[2]]);
    assert_eq!((listener.records.len(), listener.stats().damaged, listener.missing()), (0, 1, 1));
}

#[test]
fn the_widest_device_arrives_and_one_beyond_any_limit_is_refused_by_name() {
    let (name, too_long) = ("n".repeat(MAX_NAME), "n".repeat(MAX_NAME + 1));
    let metric = Metric::custom(&name, &name, Metric::MAX_DECIMALS);
    let bodies = [
        sample(&name, &[metric; MAX_METRICS]),
        sample("a", &[metric; MAX_METRICS + 1]),
        sample(&too_long, &[metric]),
        sample("b", &[Metric::custom(&too_long, "", 0)]),
        sample("c", &[Metric::custom("fan", "", Metric::MAX_DECIMALS + 1)]),
    ];
    let setup = Setup { frame_size: 64, ..Setup::BARE };
    let (frames, errors) = attempt(&setup, &bodies);
    assert_eq!(
        errors,
        [Error::TooManyMetrics, Error::NameTooLong, Error::NameTooLong, Error::TooManyDecimals]
    );
    Listener::of(&setup, &frames).assert_flawless(&[(Millis(0), bodies[0].clone())]);
}

#[test]
fn a_session_has_255_devices() {
    let bodies: Vec<_> =
        (0..=MAX_DEVICES).map(|n| sample(&n.to_string(), &[Metric::POWER])).collect();
    let (frames, errors) = attempt(&Setup::BARE, &bodies);
    assert_eq!(errors, [Error::TooManyDevices]);
    let records = Listener::of(&Setup::BARE, &frames).records;
    assert!(records.iter().map(|record| &record.body).eq(&bodies[..MAX_DEVICES]));
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    let refusal = |form, frame_size, name: usize| {
        let options = Setup { frame_size, ..Setup::of(form) }.options();
        match Encoder::new(Origin::new(&"n".repeat(name), SessionId(1)), &options) {
            Err(emberwire_host::Error::Encode(error)) => Some(error),
            _ => None,
        }
    };
    for (form, size) in [(Form::Bare, 63), (Form::Sealed, 127), (Form::Tagged, MAX_FRAME + 1)] {
        assert_eq!(refusal(form, size, 1), Some(Error::FrameSize));
    }
    assert_eq!(refusal(Form::Bare, 64, MAX_NAME), Some(Error::NodeNameTooLong));
    assert_eq!(refusal(Form::Bare, 256, MAX_NAME + 1), Some(Error::NameTooLong));
    assert_eq!(refusal(Form::Sealed, 256, MAX_NAME), None);
}

#[test]
fn frames_whose_keyframe_never_comes_wait_for_a_bounded_time_and_in_bounded_number() {
    let mut frames = Setup::BARE.send(&traffic::samples(1, 5000));
    frames.retain(|frame| !matches!(frame.role, Role::Keyframe { .. }));
    let mut listener = Listener::new(None);
    frames.iter().for_each(|frame| _ = listener.receiver.handle_frame(&frame.bytes, listener.now));
    assert_eq!(listener.stats().damaged, 5000 - 4096);
    listener.wait_until(Millis(200_000));
    assert_eq!((listener.stats().damaged, listener.missing()), (5000, 5000));
}
