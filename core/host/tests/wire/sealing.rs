//! Sealed frames hide their content, and only their own session's key opens them.

use emberwire_core::{FleetKey, Form, Origin, Role, SessionId};
use emberwire_host::Keys;

use crate::support::{FORMS, Listener, Medium, Sent, Setup, fleet, stream, traffic};

const SEALED: Setup = Setup::of(Form::Sealed);

fn listen(keys: Option<Keys>, frames: &[Sent]) -> Listener {
    let mut listener = Listener::new(keys);
    listener.frames(frames);
    listener.finish();
    listener
}

#[test]
fn sealing_hides_the_content_for_20_bytes_a_frame() {
    let records = traffic::mixed(10);
    let [bare, sealed] =
        [Setup::BARE, SEALED].map(|setup| Setup { frame_size: 1400, ..setup }.send(&records));
    assert!(
        bare.iter()
            .map(|frame| frame.bytes.len() + 20)
            .eq(sealed.iter().map(|frame| frame.bytes.len()))
    );
    let shows = |frames| stream(frames).windows(4).any(|word| word == b"test");
    assert!(shows(&bare) && !shows(&sealed));
}

#[test]
fn no_flipped_bit_and_no_shortened_frame_passes_in_any_form() {
    for setup in FORMS.map(|form| Setup { parity: 25, batch: 4, ..Setup::of(form) }) {
        let frames = setup.send(&traffic::mixed(15));
        let mut listener = Listener::new(setup.keys());
        listener.frames(&frames);
        for Sent { bytes, .. } in &frames {
            assert!(listener.receiver.verifies(bytes));
            assert!((0..bytes.len()).all(|len| !listener.receiver.verifies(&bytes[..len])));
            for bit in 0..bytes.len() * 8 {
                let mut flipped = bytes.clone();
                flipped[bit / 8] ^= 1 << (bit % 8);
                assert!(!listener.receiver.verifies(&flipped), "bit {bit} of {bytes:02x?}");
            }
        }
    }
}

#[test]
fn a_missing_key_a_wrong_key_and_unsealed_frames_each_get_their_own_notice() {
    let records = traffic::mixed(10);
    let other = FleetKey::from_bytes([8; 32]).into();
    let cases = [
        (SEALED, None, "frames of node \"box\" are sealed, and there is no key"),
        (SEALED, Some(fleet().only_for("other").unwrap()), "there is no key for it"),
        (SEALED, Some(other), "wrong key: frames of node \"box\""),
        (Setup::of(Form::Tagged), Some(fleet()), "frames that are not sealed are dropped"),
    ];
    for (setup, keys, expected) in cases {
        let listener = listen(keys, &setup.send(&records));
        let stats = listener.stats();
        assert_eq!(
            (stats.verified, stats.damaged + stats.wrong_key + stats.unsealed),
            (0, stats.frames)
        );
        assert!(
            matches!(&listener.notices[..], [notice] if notice.contains(expected)),
            "{:?}",
            listener.notices
        );
    }
}

#[test]
fn a_nodes_own_key_opens_its_frames_and_a_replay_repeats_nothing() {
    let records = traffic::mixed(100);
    let frames = SEALED.send(&records);
    listen(Some(fleet().only_for("box").unwrap()), &[&frames[..], &frames].concat())
        .assert_flawless(&records);
}

#[test]
fn a_frame_cannot_be_moved_to_another_session_or_node() {
    let records = traffic::mixed(10);
    for origin in [Origin::new("box", SessionId(2)), Origin::new("other", SessionId(1))] {
        let mut listener = Listener::new(Some(fleet()));
        listener.frames(&SEALED.send(&records)[..1]);
        for mut frame in (Setup { origin, ..SEALED }).send(&records) {
            frame.bytes[4..8].copy_from_slice(&SEALED.origin.tag().0.to_le_bytes());
            listener.take(Medium::Datagrams, &frame.bytes);
        }
        assert_eq!((listener.stats().verified, listener.records.len()), (1, 0));
    }
}

#[test]
fn each_frame_of_a_session_has_a_counter_and_so_a_nonce_of_its_own() {
    let frames = Setup { parity: 25, ..SEALED }.send(&traffic::mixed(200));
    assert!(frames.iter().filter(|frame| frame.role == Role::Catalog).count() > 5);
    let words = frames.iter().map(|frame| u32::from_be_bytes(*frame.bytes.first_chunk().unwrap()));
    assert!(words.eq((0x6000_0000..).take(frames.len())));
}
