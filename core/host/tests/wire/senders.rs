//! State belongs to its session: many senders, and many lives of one, never mix.

use std::collections::HashMap;

use emberwire_core::{Form, Millis, Origin, Role, SessionId};
use emberwire_schema::pb::v1::loss::Cause;

use crate::support::{FORMS, Listener, Sent, Setup, traffic};

fn session(id: u64, form: Form) -> Setup {
    Setup { origin: Origin::new("box", SessionId(id)), ..Setup::of(form) }
}

#[test]
fn a_restarted_senders_frames_never_decode_with_the_old_sessions_keyframe() {
    for form in FORMS {
        // The same device number, epochs and slots, but other values.
        let (old, new) = (traffic::samples(1, 50), traffic::samples(1, 100).split_off(50));
        let mut listener = Listener::new(session(1, form).keys());
        listener.frames(&session(1, form).send_and_crash(&old));
        let (samples, context): (Vec<_>, Vec<_>) =
            session(2, form).send(&new).into_iter().partition(Sent::is_samples);
        listener.frames(&samples);
        assert_eq!(listener.records.len(), old.len());
        listener.frames(&context);
        listener.finish();
        listener.assert_lacks(0, &[old, new].concat());
        assert_eq!(listener.lost(Cause::Unclosed).count(), 1);
    }
}

#[test]
fn a_frame_never_decodes_with_another_keyframe_of_its_device() {
    for setup in FORMS.map(Setup::of) {
        let records = traffic::samples(1, 400);
        let mut frames = setup.send(&records);
        frames.retain(|frame| !matches!(frame.role, Role::Keyframe { epoch: 3, .. }));
        let stranded =
            frames.iter().filter(|frame| frame.role == Role::Samples { epoch: 3 }).count();
        assert!(stranded > 10);
        Listener::of(&setup, &frames).assert_lacks(stranded, &records);
    }
}

#[test]
fn senders_whose_tags_collide_are_told_apart() {
    let mut seen = HashMap::new();
    let tag = |id| session(id, Form::Tagged).origin.tag();
    let ids = (0..).find_map(|id| seen.insert(tag(id), id).map(|other| [other, id])).unwrap();
    for form in [Form::Tagged, Form::Sealed] {
        let records = traffic::mixed(100);
        let share = |n: usize| records.iter().skip(n).step_by(2).cloned().collect::<Vec<_>>();
        let mut frames = [0, 1].map(|n| session(ids[n], form).send(&share(n))).concat();
        frames.sort_by_key(|frame| frame.at);
        Listener::of(&Setup::of(form), &frames).assert_flawless(&records);
    }
}

#[test]
fn a_hundred_nodes_share_a_link_and_each_record_keeps_its_node() {
    let records = traffic::samples(100, 3000);
    let send = |n: usize| {
        let origin = Origin::new(format!("0000:{n:02x}:00.0").leak(), SessionId(1));
        let own: Vec<_> = records.iter().skip(n).step_by(100).cloned().collect();
        Setup { origin, ..Setup::of(Form::Tagged) }.send(&own)
    };
    let mut frames: Vec<_> = (0..100).flat_map(send).collect();
    frames.sort_by_key(|frame| frame.at);
    let listener = Listener::of(&Setup::BARE, &frames);
    listener.assert_flawless(&records);
    assert!(listener.records.iter().all(|record| *record.node == *record.body.device()));
}

#[test]
fn a_sender_in_a_boot_loop_is_followed_and_its_stragglers_repeat_nothing() {
    let records = traffic::samples(1, 200);
    let lives = (0..).zip(records.chunks(2));
    let frames: Vec<_> =
        lives.flat_map(|(id, life)| session(id, Form::Bare).send_and_crash(life)).collect();
    let listener = Listener::of(&Setup::BARE, frames.iter().chain(&frames));
    listener.assert_lacks(0, &records);
    assert_eq!(listener.lost(Cause::Unclosed).count(), 100);
}

#[test]
fn a_session_that_ends_without_closing_is_reported_once_its_successor_is_heard() {
    let records = traffic::samples(1, 60);
    let mut listener = Listener::new(None);
    listener.frames(&session(1, Form::Tagged).send_and_crash(&records[..10]));
    listener.wait_until(Millis(30_000));
    assert!(listener.losses.is_empty());
    listener.frames(&session(2, Form::Tagged).send_and_crash(&records[30..]));
    assert_eq!(listener.lost(Cause::Unclosed).count(), 1);
    assert_eq!(listener.losses[0].time.0, 9000);
}

#[test]
fn garbage_under_any_number_of_tags_pushes_out_no_session() {
    let (setup, records) = (Setup::of(Form::Tagged), traffic::samples(1, 40));
    let (frames, mut listener) = (setup.send(&records), Listener::new(None));
    listener.frames(&frames[..10]);
    for tag in 0..100_000u32 {
        let garbage = [[0x40, 0, 0, 1], tag.to_le_bytes(), [0x80; 4], [7; 4]].concat();
        listener.receiver.handle_frame(&garbage, listener.now);
    }
    assert!(listener.stats().damaged > 80_000);
    listener.frames(&frames[10..20]);
    assert_eq!(
        listener.records.len(),
        frames[..20].iter().filter(|frame| frame.is_samples()).count()
    );
}
