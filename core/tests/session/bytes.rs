//! Whole frames with literal bytes, from `docs/wire-format.md` and from the first release.

use emberwire_core::record::{Event, EventKind};
use emberwire_core::{
    Config, Device, Metric, Millis, Origin, Record, Schema, Sender, SessionId, Value,
};
use hex_literal::hex;

use crate::link::{Link, decode};

const CONFIG: Config<'_> = Config::new(Origin::new("box", SessionId(1)));
const CATALOG: &[u8] = &hex!("01 01 0100000000000000 03626f78 03 00 00 000000 9e36c2bd");

#[test]
fn a_keyframe_and_its_sample_packet_have_their_bytes() {
    let keyframe: &[u8] = &hex!(
        "02 01 01 00 ff8060 02 13 00 0366616e 0372706d"
        "00 00 00 06 83888302 04 c48405 83888302 04 e012 83888302 ada992c3"
    );
    let packet: &[u8] = &hex!("80 f681f7f5307f50c4 f64c9728");
    let samples = [(0, [41_250, 1200]), (1000, [41_500, 1200]), (2000, [41_500, 1210])]
        .map(|(at, values)| (Millis(at), values.map(Value::Scaled).to_vec()));

    let (mut sender, mut link) = (Sender::<256>::new(&CONFIG.batch(3)).unwrap(), Link::default());
    let metrics = &[Metric::TEMPERATURE_GPU, Metric::custom("fan", "rpm", 0)];
    let mut device = Device::<_, 2>::new(Schema { address: "0000:03:00.0", metrics });
    for (at, values) in &samples {
        sender.sample(&mut device, *at, values, &mut link).unwrap();
    }
    assert_eq!(link.0[1..], [keyframe, packet]);
    assert_eq!(decode(&[CATALOG, keyframe, packet]).samples, samples);
}

#[test]
fn the_pieces_of_a_record_have_their_bytes_and_join_in_any_order() {
    let first =
        [&hex!("03 00 00 00 00 00 00 0474657374 32")[..], &[b'a'; 45], &hex!("007b9c1a")].concat();
    let last = hex!("03 00 03 6161616161 00 cff29bdd");
    let message = "a".repeat(50);

    let (mut sender, mut link) = (Sender::<64>::new(&CONFIG).unwrap(), Link::default());
    let event = Record::Event(Event::new(EventKind::NOTICE, "test", &message));
    sender.record(Millis(0), Millis(0), &event, &mut link).unwrap();
    assert_eq!(link.0[1..], [&first[..], &last]);
    assert_eq!(decode(&[CATALOG, &last, &first]).messages, [(Millis(0), message)]);
}

#[test]
#[cfg(feature = "parity")]
fn a_compile_fragment_and_its_parity_have_their_bytes() {
    let frames: [&[u8]; 3] = [
        &hex!("07 00 001af08b58e6b6708e67b7af0c 8b85df7d"),
        &hex!("08 00 01 00 ab00004365f4fb92b1648388aadfb4 091313df"),
        &hex!("08 00 01 01 ca00001b8a331746cbdf2a479f2cd7 bf4370bc"),
    ];
    // Stage 2, and a pass "dce" of 5 µs.
    let (at, entry) = (Millis(3000), hex!("1002 2a0a 1203646365 1a03108827"));

    let (mut sender, mut link) = (Sender::<256>::new(&CONFIG).unwrap(), Link::default());
    let mut log = emberwire_core::CompileLog::<256, 8>::new();
    log.set_parity(25).unwrap();
    sender.compilation(&mut log, at, Some(at), &mut link, |it| it.fields(&entry)).unwrap();
    sender.flush_log(&mut log, at, &mut link).unwrap();
    assert_eq!(link.0[1..], frames);
    for frame in frames {
        assert_eq!(decode(&[CATALOG, frame]).entries, [(Some(at), entry.to_vec())]);
    }
}
