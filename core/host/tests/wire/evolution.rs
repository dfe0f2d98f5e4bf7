//! What a later sender may add is skipped and counted, and a later version is refused by name.

use emberwire_core::{FORMAT_VERSION, Form, Millis, Role};
use emberwire_schema::{Body, Metric};

use crate::support::{FORMS, Listener, Sent, Setup, traffic};

fn changed(frames: &[Sent], is_chosen: fn(Role) -> bool, change: fn(&mut Vec<u8>)) -> Vec<Sent> {
    assert!(frames.iter().any(|frame| is_chosen(frame.role)));
    let one =
        |frame: &Sent| if is_chosen(frame.role) { frame.forged(change) } else { frame.clone() };
    frames.iter().map(one).collect()
}

#[test]
fn a_later_version_is_refused_by_name_in_each_form() {
    for setup in FORMS.map(Setup::of) {
        let mut frames = setup.send(&traffic::mixed(10));
        for catalog in frames.iter_mut().filter(|frame| frame.role == Role::Catalog) {
            let at = setup.form.header_len() + 1;
            match setup.form {
                Form::Sealed => catalog.bytes[at] = FORMAT_VERSION + 1,
                _ => *catalog = catalog.forged(|bytes| bytes[at] = FORMAT_VERSION + 1),
            }
        }
        let listener = Listener::of(&setup, &frames);
        assert!(listener.records.is_empty() && listener.stats().unknown > 0);
        let notice =
            "frames are in format version 2, and this emberwire reads up to version 1; upgrade it";
        assert_eq!(listener.notices, [notice]);
    }
}

#[test]
fn noise_is_not_taken_for_a_later_version() {
    let (mut listener, mut rng) = (Listener::new(None), fastrand::Rng::with_seed(4));
    for _ in 0..1000 {
        let mut noise = [0; 60];
        rng.fill(&mut noise);
        (noise[0], noise[8]) = (0x60, 0x01);
        listener.receiver.handle_frame(&noise, listener.now);
    }
    listener.finish();
    assert_eq!((listener.stats().damaged, listener.notices.len()), (1000, 0));
}

#[test]
fn unknown_kinds_of_frame_are_skipped_and_counted() {
    let records = traffic::mixed(10);
    let mut frames = Setup::BARE.send(&records);
    let unknown: Vec<_> =
        (0x10..0x40).map(|kind| frames[1].forged(|bytes| bytes[0] = kind)).collect();
    frames.splice(5..5, unknown);
    let listener = Listener::of(&Setup::BARE, &frames);
    listener.assert_lacks(0, &records);
    assert_eq!((listener.stats().unknown, listener.stats().damaged), (0x30, 0));
}

#[test]
fn an_unknown_kind_of_record_is_counted_and_leaves_no_gap() {
    let frames = Setup::BARE.send(&[(Millis(0), traffic::event("hot"))]);
    let frames = changed(&frames, |role| matches!(role, Role::Record { .. }), |bytes| bytes[4] = 9);
    let listener = Listener::of(&Setup::BARE, &frames);
    assert_eq!((listener.records.len(), listener.stats().unknown, listener.missing()), (0, 1, 0));
}

#[test]
fn catalogs_keyframes_and_records_may_grow_at_their_ends() {
    let records = traffic::mixed(60);
    let may_grow = |role| {
        matches!(role, Role::Catalog | Role::Keyframe { .. } | Role::Record { last: true, .. })
    };
    let frames = changed(&Setup::BARE.send(&records), may_grow, |bytes| bytes.extend(b"more"));
    Listener::of(&Setup::BARE, &frames).assert_flawless(&records);
}

#[test]
fn a_standard_metric_of_a_later_release_decodes_under_its_number() {
    let records = traffic::samples(1, 30);
    let frames = changed(
        &Setup::BARE.send(&records),
        |role| matches!(role, Role::Keyframe { .. }),
        |bytes| {
            // The first metric's id follows the head, the device's number, its address and a count.
            assert_eq!(bytes[7], Metric::TEMPERATURE_GLOBAL.id() << 3 | 3);
            bytes.splice(7..8, [0x9B, 0x06]);
        },
    );
    let listener = Listener::of(&Setup::BARE, &frames);
    assert_eq!(listener.records.len(), records.len());
    for (record, (_, sent)) in listener.records.iter().zip(&records) {
        let (Body::Sample(received), Body::Sample(sent)) = (&record.body, sent) else {
            unreachable!()
        };
        assert_eq!(
            (&*received.layout.metrics[0].name, &received.values),
            ("metric_99", &sent.values)
        );
    }
}
