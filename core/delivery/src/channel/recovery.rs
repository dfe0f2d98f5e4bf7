//! Acknowledgements, loss detection and probes, after RFC 9002.
//!
//! A frame is lost only once a frame that left later has been acknowledged. Silence proves nothing,
//! because the acknowledgements may be what is lost. So it leads only to probes.

use emberwire_core::Millis;
use emberwire_core::delivery::{Ack, Extensions, Ledger};
use emberwire_core::memory::Memory;

use super::{Channel, Unreadable, is_stale};
use crate::context::KnownContext;
use crate::frame::Lane;
use crate::liveness::Waiting;
use crate::outstanding::{Flight, Tracked};
use crate::path::{Path, RoundTrip};
use crate::stored::Stored;

/// After this many losses of one frame, its lane lists no more frames.
const SUSPECT: u8 = 8;
/// After this many, the collector is taken to refuse the frame. On a link that loses half of all
/// frames, that is wrong for one frame in 10^12.
const REFUSED: u8 = 40;
/// Milliseconds between further tries of such a frame.
const REFUSED_REST: u32 = 60_000;
/// The most milliseconds for which a collector of the first release holds a frame, apart from its
/// wait for the disk.
const COMMIT_INTERVAL: i64 = 1_000;

pub(super) fn is_suspect(frame: &Tracked) -> bool {
    frame.losses >= SUSPECT
}

pub(super) fn is_refused(frame: &Tracked) -> bool {
    frame.losses >= REFUSED
}

/// What an acknowledgement has brought that no earlier one had.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// When the latest frame that it newly covers was sent, if that is known. The acknowledgement
    /// says what the collector had when that frame arrived.
    pub latest_sent: Option<Millis>,
}

impl<M: Memory> Channel<M> {
    /// Takes an acknowledgement, in a spool whose next frame will have the number `end`.
    /// Returns `None` if it brings no news.
    pub fn handle_ack(
        &mut self,
        path: &mut Path,
        ack: &Ack<'_>,
        compile_from: u64,
        end: u64,
        now: Millis,
    ) -> Option<Progress> {
        let is_withdrawn = self.stored.is_withdrawn_by(ack, self.floor);
        let is_news = self.stored.enter(ack, end) || self.covered(ack).next().is_some();
        if !is_news {
            let ranges = ack.ranges().count() - 1;
            if self.liveness.is_silent() {
                // The acknowledgement that last brought news may have been cut short.
                self.ranges = self.ranges.max(ranges);
            }
            // A store that was restored with a full ledger takes only frames that the sender believes
            // it has, so it can never bring news. If the acknowledgement is merely old, believing it
            // costs only repeats.
            if is_withdrawn && ranges >= Ledger::<M>::MAX_RANGES && self.liveness.is_down() {
                self.start_over(ack, compile_from, end);
            }
            return None;
        }
        if self.liveness.is_down() {
            path.restart(now);
        }
        self.liveness.handle_progress();
        self.offer = ack.feedback().map_or(Extensions::NONE, |feedback| feedback.offer);
        (self.collector_floor, self.ranges) = (Some(ack.floor()), ack.ranges().count() - 1);
        self.may_probe = Default::default();
        self.cursors_mut().into_iter().for_each(|cursor| cursor.is_blocked = false);
        // An acknowledgement with news is newer than all before it. So what it lacks is gone.
        if is_withdrawn {
            self.start_over(ack, compile_from, end);
        }
        if self.unreadable.take_if(|oldest| self.offer.contains(oldest.needs)).is_some() {
            self.rewind(compile_from, end);
        }

        if let Some(trip) = self.round_trip(ack, now) {
            path.handle_round_trip(trip, now);
        }
        // The answer to a repeated frame that comes sooner than any could is for the earlier copy.
        let is_plausible = |(frame, flight): &(&Tracked, Flight)| {
            !frame.is_repeat || now >= flight.sent.after(path.least_round_trip())
        };
        let latest = self.covered(ack).filter(is_plausible).map(|(_, flight)| flight.sent).max();
        self.settle(path, ack, latest, now);
        if self.frames.iter().any(|frame| frame.flight.is_some()) {
            self.liveness.handle_sent(now, path.probe_timeout());
        }
        Some(Progress { latest_sent: latest })
    }

    /// Demotes live frames that have waited too long, and probes a collector that is silent.
    pub fn handle_timeout(&mut self, path: &Path, now: Millis) {
        // All that wait go together, so that they leave the collector one hole and not many.
        let first = self.frames.first_waiting(Lane::Live);
        if first.is_some_and(|frame| is_stale(frame, now)) {
            self.demote(|live| live.flight.is_none());
        }
        if self.liveness.deadline().is_none_or(|due| due > now) {
            return;
        }
        if !self.has_work_in(&Lane::ALL) {
            self.frames.revise(|frame| frame.is_spooled);
            return self.liveness.rest();
        }
        self.demote(|live| is_stale(live, now));
        let waiting = Waiting {
            alert: self.frames.iter().any(|frame| frame.meta.is_alert && frame.is_spooled),
            backlog: self.has_work_in(&[Lane::Compile, Lane::Backlog]),
        };
        // A repeated frame cannot move the collector's answers to a new address, as after a NAT has
        // forgotten the old one. A floor is a new frame, and can.
        self.owes_floor |= self.liveness.is_silent();
        let until_paced = path.paced_at().0.saturating_sub(now.0).clamp(0, u32::MAX.into());
        self.liveness.handle_probe(now, waiting, until_paced as u32);
        (self.context, self.owes_catalog, self.may_probe) =
            (KnownContext::new(), true, [true; Lane::ALL.len()]);
        self.cursors_mut().into_iter().for_each(|cursor| cursor.is_blocked = false);
        self.repeat_for_probe();
    }

    /// Takes the collector to have nothing but what `ack` covers.
    fn start_over(&mut self, ack: &Ack<'_>, compile_from: u64, end: u64) {
        (self.stored, self.context) = (Stored::new(self.floor), KnownContext::new());
        self.stored.enter(ack, end);
        self.rewind(compile_from, end);
    }

    /// The frames in flight that `ack` covers.
    fn covered<'a>(&'a self, ack: &'a Ack<'_>) -> impl Iterator<Item = (&'a Tracked, Flight)> {
        let mut covers = coverage(ack);
        let frames = self.frames.iter().filter(move |frame| covers(frame.meta.number));
        frames.filter_map(|frame| Some((frame, frame.flight?)))
    }

    /// Measures the link by one frame that was sent only once (Karn's rule).
    fn round_trip(&self, ack: &Ack<'_>, now: Millis) -> Option<RoundTrip> {
        let stated = match ack.feedback() {
            Some(feedback) => Some(feedback.delay?),
            None => None,
        };
        let is_meant =
            |frame: &Tracked| stated.is_none_or(|delay| delay.matches(frame.meta.number));
        let meant = self.covered(ack).filter(|(frame, _)| is_meant(frame));
        let (frame, Flight { sent, bytes, is_paced }) =
            meant.max_by_key(|(_, flight)| flight.sent)?;
        let (least_held, most_held) = match stated {
            Some(delay) => (delay.millis(), delay.millis()),
            None => {
                // Had it waited any longer, the frame behind it would have been acknowledged too.
                let later = self.frames.iter().filter_map(|it| it.flight).map(|it| it.sent);
                let next = later.filter(|&later| later > sent).min().unwrap_or(now);
                (0, next.0.saturating_sub(sent.0).clamp(0, COMMIT_INTERVAL) as u32)
            }
        };
        (!frame.is_repeat).then_some(RoundTrip { sent, bytes, is_paced, least_held, most_held })
    }

    /// Removes the frames that `ack` covers. Those that left well before `latest` are lost.
    fn settle(&mut self, path: &mut Path, ack: &Ack<'_>, latest: Option<Millis>, now: Millis) {
        let (mut covers, ack_end, reordering) = (coverage(ack), ack.end(), path.reordering());
        let has_room = !self.is_out_of_ranges();
        self.frames.revise(|frame| {
            let is_stored = covers(frame.meta.number);
            let is_overtaken = |flight: &Flight| Some(flight.sent.after(reordering)) <= latest;
            let is_lost = !is_stored && frame.flight.as_ref().is_some_and(is_overtaken);
            // A collector that is short of ranges turns frames away, or has no room to mention them.
            let is_evidence = has_room && frame.meta.number < ack_end;
            if let Some(flight) = frame.flight.filter(|it| it.is_paced && (is_stored || is_lost)) {
                path.handle_outcome(flight.sent, is_lost);
            }
            if is_stored {
                self.context.handle_acknowledged(&frame.meta);
                if frame.is_spooled && !self.offer.contains(frame.meta.needs) {
                    Unreadable::add(&mut self.unreadable, &frame.meta);
                }
            } else if is_lost {
                self.context.handle_lost(&frame.meta, frame.losses >= 2);
                (frame.flight, frame.is_repeat) = (None, true);
                frame.losses = frame.losses.saturating_add(u8::from(is_evidence));
                if frame.lane == Lane::Live && is_stale(frame, now) {
                    frame.lane = Lane::Backlog;
                }
                if frame.is_spooled && is_refused(frame) && now >= self.resting_until {
                    self.refused = Some(frame.meta.number);
                    self.resting_until = now.after(REFUSED_REST);
                    // A refused alert must not hold up the alerts behind it.
                    frame.lane = frame.lane.max(Lane::Backlog);
                }
            }
            !is_stored
        });
    }

    /// Makes the most urgent frame in flight wait again, unless a frame as urgent waits already.
    fn repeat_for_probe(&mut self) {
        let candidates = || self.frames.iter().filter(|frame| frame.is_spooled);
        let rank = |frame: &&Tracked| (frame.lane, frame.flight.map(|flight| flight.sent));
        let urgent = candidates().min_by_key(rank).map(|frame| frame.meta.number);
        // A collector that is out of ranges may be able to acknowledge no frame but the oldest.
        let oldest =
            candidates().next().filter(|_| self.is_short_of_ranges()).map(|it| it.meta.number);
        self.frames.revise(|frame| {
            let is_chosen = [urgent, oldest].contains(&Some(frame.meta.number));
            frame.is_repeat |= is_chosen && frame.flight.take().is_some();
            true
        });
    }
}

/// Returns a test of whether `ack` covers a number. It must be asked in order of the numbers.
fn coverage<'a>(ack: &Ack<'a>) -> impl FnMut(u64) -> bool + use<'a> {
    let mut ranges = ack.ranges().peekable();
    move |number| {
        while ranges.next_if(|range| range.end <= number).is_some() {}
        ranges.peek().is_some_and(|range| range.contains(&number))
    }
}
