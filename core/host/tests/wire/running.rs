//! Records that a catalog has counted, and that still wait at a running sender, are not lost.

use emberwire_core::{Form, Frame, Millis, Origin, Role, SessionId};
use emberwire_host::{Encoder, Receiver, ReceiverOptions};
use emberwire_schema::Body;
use emberwire_schema::pb::v1::{self, loss::Cause};

use crate::support::{Listener, Sent, Setup, traffic};

const MINUTE: i64 = 60_000;
const SETUP: Setup = Setup { batch: 60, max_delay: Some(300_000), ..Setup::of(Form::Tagged) };

/// A listener on a link or on a store, whose sessions may go on.
fn listeners() -> [Listener; 2] {
    let mut listeners = [(); 2].map(|()| Listener::new(None));
    listeners.iter_mut().for_each(|it| it.receiver = Receiver::new(ReceiverOptions::default()));
    listeners[1].receiver.expect_store();
    listeners
}

fn entry(name: u8) -> Body {
    Body::Compilation(vec![0x9A, 0x06, 1, name])
}

/// Writes the records at this minute, and then a catalog that counts them.
fn write(encoder: &mut Encoder, minute: i64, bodies: &[Body]) -> Vec<Sent> {
    let (now, mut frames) = (Millis(minute * MINUTE), Vec::new());
    let mut sink = |frame: Frame<'_>| frames.push(Sent::new(now, frame));
    encoder.handle_timeout(now, &mut sink).unwrap();
    bodies.iter().for_each(|body| encoder.write(now, Some(now), body, &mut sink).unwrap());
    encoder.end_segment(now, &mut sink).unwrap();
    encoder.sender().announce(now, &mut sink).unwrap();
    frames
}

/// What arrives in the first `minutes` of a session that samples two devices each minute. It also
/// compiles in every fifth minute, and those frames wait in a queue for four minutes.
fn session(minutes: i64) -> Vec<Sent> {
    let (mut encoder, mut frames) = (SETUP.encoder(), Vec::new());
    for minute in 0..minutes {
        let mut bodies: Vec<_> = traffic::samples(2, 2).into_iter().map(|(_, body)| body).collect();
        bodies.extend((minute % 5 == 0).then(|| entry(minute as u8)));
        frames.extend(write(&mut encoder, minute, &bodies));
    }
    let queued = frames.iter_mut().filter(|frame| matches!(frame.role, Role::Fragment { .. }));
    queued.for_each(|frame| frame.at.0 += 4 * MINUTE);
    frames.retain(|frame| frame.at.0 < minutes * MINUTE);
    frames.sort_by_key(|frame| frame.at);
    frames
}

/// How many records that session has written.
fn written(minutes: i64) -> usize {
    2 * minutes as usize + (minutes as usize).div_ceil(5)
}

#[test]
fn nothing_is_reported_while_the_session_runs() {
    for minutes in 1..14 {
        for mut listener in listeners() {
            listener.frames(&session(minutes));
            listener.finish();
            assert!(listener.records.len() < written(minutes));
            assert!(
                listener.losses.is_empty() && listener.stats().is_clean(),
                "{:?}",
                listener.losses
            );
            assert_eq!(listener.stats().recovered, 0);
        }
    }
}

#[test]
fn they_are_reported_once_the_session_is_superseded() {
    let successor = Setup { origin: Origin::new("box", SessionId(2)), ..SETUP };
    for minutes in 1..14 {
        for mut listener in listeners() {
            listener.frames(&session(minutes));
            listener.frames(&write(&mut successor.encoder(), minutes, &[]));
            listener.finish();
            assert_eq!(listener.records.len() + listener.missing(), written(minutes));
            assert_eq!(listener.lost(Cause::Unclosed).count(), 1);
        }
    }
}

#[test]
fn entries_that_never_come_are_reported_when_the_session_closes_or_a_later_one_comes() {
    for closes in [true, false] {
        let [mut listener, _] = listeners();
        let (mut encoder, mut frames) = (SETUP.encoder(), Vec::new());
        for minute in 0..10 {
            frames.extend(write(
                &mut encoder,
                minute,
                &Vec::from_iter((minute == 0).then(|| entry(0))),
            ));
        }
        let now = Millis(10 * MINUTE);
        encoder
            .end_segment(now, &mut |frame: Frame<'_>| frames.push(Sent::new(now, frame)))
            .unwrap();
        frames.retain(|frame| !matches!(frame.role, Role::Fragment { .. }));
        listener.frames(&frames);
        assert_eq!(listener.missing(), 0);

        let mut frames = if closes { Vec::new() } else { write(&mut encoder, 10, &[entry(1)]) };
        let mut sink = |frame: Frame<'_>| frames.push(Sent::new(now, frame));
        if closes { encoder.close(now, &mut sink) } else { encoder.end_segment(now, &mut sink) }
            .unwrap();
        listener.frames(&frames);
        (11..15).for_each(|minute| listener.wait_until(Millis(minute * MINUTE)));
        assert_eq!((listener.records.len(), listener.missing()), (usize::from(!closes), 1));
    }
}

#[test]
fn a_senders_loss_of_unknown_size_is_not_clean() {
    let loss = v1::Loss { cause: Cause::Damaged.into(), ..Default::default() };
    let frames = SETUP.send(&[(Millis(0), Body::Loss { device: String::new(), loss })]);
    let stats = Listener::of(&SETUP, &frames).stats();
    assert!(stats.uncounted_losses == 1 && !stats.is_clean(), "{stats:?}");
}
