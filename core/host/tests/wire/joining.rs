//! A listener that starts at any byte decodes within 64 sample frames, and then also what it held.

use emberwire_core::{Form, Role};
use emberwire_host::append_frame;
use emberwire_schema::Kind;

use crate::support::{FORMS, Listener, Medium, Sent, Setup, stream, traffic};

/// Joins `skip` bytes into the first frame. Returns the listener once it has a sample of each
/// device, and the frames that it has had whole by then.
fn join<'a>(
    setup: &Setup,
    frames: &'a [Sent],
    skip: usize,
    devices: usize,
) -> (Listener, &'a [Sent]) {
    let (mut listener, mut heard) = (Listener::new(setup.keys()), std::collections::HashSet::new());
    for (count, frame) in frames.iter().enumerate() {
        let mut bytes = Vec::new();
        append_frame(&mut bytes, &frame.bytes);
        let known = listener.records.len();
        listener.wait_until(frame.at);
        listener.take(Medium::Stream, &bytes[if count == 0 { skip } else { 0 }..]);
        heard
            .extend(listener.records[known..].iter().map(|record| record.body.device().to_owned()));
        if heard.len() == devices {
            return (listener, &frames[usize::from(skip > 0)..=count]);
        }
    }
    panic!("only {heard:?} were decoded");
}

fn records_in(frames: &[Sent]) -> usize {
    frames.iter().map(|frame| usize::from(frame.records)).sum()
}

#[test]
fn a_listener_that_joins_at_any_byte_waits_at_most_64_sample_frames() {
    for (form, batch) in FORMS.into_iter().zip([1, 3, 2]) {
        let setup = Setup { batch, ..Setup::of(form) };
        let records = traffic::samples(1, usize::from(batch) * 160);
        let frames = setup.send(&records);
        let last = frames.iter().rposition(Sent::is_samples).unwrap();
        for first in 0..last {
            for skip in 0..stream(&frames[first..=first]).len() {
                let (listener, had) = join(&setup, &frames[first..], skip, 1);
                let waited = had.iter().filter(|frame| frame.is_samples()).count();
                assert!(waited < 64, "{waited} frames after byte {skip} of frame {first}");
                assert_eq!(listener.records.len(), records_in(had), "byte {skip} of frame {first}");
                listener.assert_never_wrong(&records);
            }
        }
    }
}

#[test]
fn each_of_64_devices_is_decoded_in_time_with_all_its_held_frames() {
    let (setup, records) = (Setup::of(Form::Tagged), traffic::samples(64, 64 * 160));
    let frames = setup.send(&records);
    for first in (0..frames.len() / 2).step_by(499) {
        let (mut listener, had) = join(&setup, &frames[first..], 0, 64);
        assert!(records_in(had) <= 64 * 64, "from frame {first}");
        listener.frames(&frames[first + had.len()..]);
        listener.finish();
        listener.assert_lacks(records_in(&frames[..first]), &records);
    }
}

#[test]
fn a_live_sender_with_slow_frames_lets_a_listener_in_after_a_minute() {
    let setup = Setup { batch: 10, max_delay: Some(10_000), ..Setup::BARE };
    let frames = setup.send(&traffic::samples(1, 1500));
    for first in 0..frames.len() - 10 {
        let (_, had) = join(&setup, &frames[first..], 0, 1);
        let waited = had.last().unwrap().at.0 - had[0].at.0;
        assert!(waited <= 70_000, "{waited} ms from frame {first}");
    }
}

#[test]
fn compile_entries_resume_at_the_next_segment() {
    let records = traffic::entries(50, 2000);
    let frames = Setup::BARE.send(&records);
    let is_start = |frame: &Sent| matches!(frame.role, Role::Fragment { starts_segment: true, .. });
    let next = 10 + frames[10..].iter().position(is_start).unwrap();
    let listener = Listener::of(&Setup::BARE, &frames[10..]);
    listener.assert_lacks(records_in(&frames[..next]), &records);
    assert!(listener.records.len() > 20);
}

#[test]
fn an_alert_needs_no_keyframe() {
    let records = traffic::mixed(30);
    let mut frames = Setup::BARE.send(&records);
    frames.retain(|frame| !matches!(frame.role, Role::Keyframe { .. }));
    let listener = Listener::of(&Setup::BARE, &frames);
    assert_eq!(
        listener.records.iter().filter(|record| record.body.kind() == Kind::Event).count(),
        4
    );
    listener.assert_lacks(90, &records);
}
