//! Byte streams carry text and damage beside the frames, and come in pieces of any size.

use emberwire_core::MAX_FRAME;
use fastrand::Rng;

use crate::support::{BOOT_TEXT, FORMS, Listener, Medium, Setup, stream, traffic};

fn listen<'a>(setup: &Setup, pieces: impl IntoIterator<Item = &'a [u8]>) -> Listener {
    let mut listener = Listener::new(setup.keys());
    pieces.into_iter().for_each(|piece| listener.take(Medium::Stream, piece));
    listener.finish();
    listener
}

#[test]
fn a_stream_decodes_the_same_in_pieces_of_any_size() {
    let records = traffic::mixed(60);
    for setup in FORMS.map(|form| Setup { frame_size: MAX_FRAME, ..Setup::of(form) }) {
        let bytes = stream(&setup.send(&records));
        for size in [1, 7, 255, usize::MAX] {
            let listener = listen(&setup, bytes.chunks(size));
            listener.assert_flawless(&records);
            assert_eq!(listener.text, "");
        }
    }
}

#[test]
fn a_slow_line_that_pauses_after_each_byte_loses_nothing_and_invents_no_text() {
    let records = traffic::mixed(120);
    for setup in FORMS.map(Setup::of) {
        let mut listener = Listener::new(setup.keys());
        for byte in stream(&setup.send(&records)) {
            listener.take(Medium::Stream, &[byte]);
            listener.idle();
        }
        listener.finish();
        listener.assert_flawless(&records);
        assert_eq!(listener.text, "");
    }
}

#[test]
fn text_between_frames_is_shown_whole_and_costs_no_frame() {
    let (records, long) = (traffic::mixed(30), BOOT_TEXT[2].repeat(200));
    for setup in FORMS.map(Setup::of) {
        let frames = setup.send(&records);
        for text in [BOOT_TEXT[0], BOOT_TEXT[1], BOOT_TEXT[3], "\r\n", "\n", "# ", &long] {
            let bytes: Vec<_> =
                frames.chunks(1).flat_map(|frame| [text.into(), stream(frame)].concat()).collect();
            let listener = listen(&setup, [&bytes[..]]);
            listener.assert_flawless(&records);
            assert!(listener.text == text.repeat(frames.len()), "{text:?} in {:?}", setup.form);
        }
    }
}

#[test]
fn text_is_shown_as_soon_as_the_line_pauses_and_only_once() {
    let (mut listener, records) = (Listener::new(None), traffic::samples(1, 3));
    for (count, text) in BOOT_TEXT.iter().enumerate() {
        listener.take(Medium::Stream, text.as_bytes());
        listener.idle();
        assert_eq!(listener.text, BOOT_TEXT[..=count].concat());
    }
    listener.take(Medium::Stream, &stream(&Setup::BARE.send(&records)));
    listener.finish();
    listener.assert_flawless(&records);
    assert_eq!(listener.text, BOOT_TEXT.concat());
}

#[test]
fn text_in_the_middle_of_a_frame_is_shown_and_costs_only_that_frame() {
    let (setup, records) = (Setup { batch: 10, ..Setup::BARE }, traffic::samples(1, 50));
    let frames = setup.send(&records);
    let hit = frames.iter().rposition(|frame| frame.is_samples()).unwrap();
    let (bytes, start) = (stream(&frames), stream(&frames[..hit]).len());
    for at in start + 1..stream(&frames[..=hit]).len() {
        let listener = listen(&setup, [&bytes[..at], BOOT_TEXT[0].as_bytes(), &bytes[at..]]);
        listener.assert_lacks(10, &records);
        assert!(listener.text.contains(BOOT_TEXT[0]), "at byte {at}: {:?}", listener.text);
        assert!(listener.stats().damaged > 0, "at byte {at}");
    }
}

#[test]
fn a_corrupt_card_file_yields_no_bogus_record_and_resumes_behind_the_damage() {
    let records = traffic::samples(2, 3000);
    let bytes = stream(&Setup::BARE.send(&records));
    for seed in 0..60 {
        let (rng, mut damaged) = (&mut Rng::with_seed(seed), bytes.clone());
        let at = rng.usize(1..bytes.len() / 512 - 4) * 512;
        let sector = &mut damaged[at..at + 512];
        match seed % 4 {
            0 => sector.fill(0),
            1 => sector.fill(0xFF),
            2 => rng.fill(sector),
            _ => sector.copy_from_slice(&bytes[at - 512..at]),
        }
        let listener = listen(&Setup::BARE, [&damaged[..]]);
        // No frame is shorter than seven bytes.
        assert!((1..=512 / 7 + 2).contains(&listener.missing()), "seed {seed}");
        listener.assert_lacks(listener.missing(), &records);
        assert!(listener.stats().damaged > 0 || seed % 4 == 0, "seed {seed}");
    }
}

#[test]
fn endless_noise_without_a_zero_hides_no_frame_behind_it() {
    let (records, noise) = (traffic::mixed(10), vec![0xFF; 1 << 20]);
    let listener = listen(&Setup::BARE, [&noise[..], &stream(&Setup::BARE.send(&records))]);
    listener.assert_lacks(0, &records);
    assert!(listener.stats().damaged > 0 && listener.text.is_empty());
}
