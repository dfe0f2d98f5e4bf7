//! The delivery of one spool over one link: what to send next, and what to keep.

mod listing;
mod recovery;

use core::ops::Range;

use emberwire_core::Millis;
use emberwire_core::delivery::{Ack, Extensions};
use emberwire_core::memory::Memory;
pub(crate) use listing::Scope;
pub use recovery::Progress;

use crate::context::KnownContext;
use crate::cursor::Cursor;
use crate::frame::{FrameKind, FrameMeta, Lane};
use crate::liveness::Liveness;
use crate::outstanding::{Flight, Outstanding, Tracked};
use crate::path::Path;
use crate::request::{Request, SendRequest, Signal};
use crate::stored::Stored;

/// Milliseconds for which a frame counts as live.
pub(crate) const LIVE_AGE: u32 = 10_000;
/// The least milliseconds between two floors.
const FLOOR_GAP: u32 = 2_000;

/// The oldest frame that the collector has acknowledged without offering what it needs.
#[derive(Clone, Copy, Debug)]
struct Unreadable {
    number: u64,
    /// What that frame needs, and any others like it.
    needs: Extensions,
}

impl Unreadable {
    fn add(oldest: &mut Option<Self>, frame: &FrameMeta) {
        let known = oldest.get_or_insert(Self { number: frame.number, needs: frame.needs });
        known.number = known.number.min(frame.number);
        known.needs = known.needs.union(frame.needs);
    }
}

pub(crate) struct Channel<M: Memory> {
    frames: Outstanding<M>,
    pub stored: Stored<M>,
    context: KnownContext<M>,
    pub liveness: Liveness,
    /// The live lane has no cursor: its frames come straight from the sender.
    alerts: Cursor,
    compile: Cursor,
    backlog: Cursor,
    /// No frame below this is ever sent again. It only rises.
    pub floor: u64,
    /// No floor above this is announced.
    pub floor_limit: u64,
    /// The offer, the floor and the number of ranges in the newest acknowledgement.
    pub offer: Extensions,
    collector_floor: Option<u64>,
    ranges: usize,
    unreadable: Option<Unreadable>,
    /// Whether the compile lane has listed any frame since it last jumped ahead.
    pub has_sent_compile: bool,
    /// Whether a probe lets a lane send one frame although the link is silent.
    may_probe: [bool; Lane::ALL.len()],
    /// The signals that are due, and from when another floor may go.
    pub owes_catalog: bool,
    pub owes_floor: bool,
    /// What the next floor announces, if that is higher than `floor`.
    raised_floor: u64,
    refused: Option<u64>,
    next_floor_at: Millis,
    /// Until when a frame that the collector refuses is left alone.
    resting_until: Millis,
}

impl<M: Memory> Channel<M> {
    pub fn new(capacity: usize) -> Self {
        Self {
            frames: Outstanding::new(capacity),
            stored: Stored::new(0),
            context: KnownContext::new(),
            liveness: Liveness::NEW,
            alerts: Cursor::default(),
            compile: Cursor::default(),
            backlog: Cursor::default(),
            floor: 0,
            floor_limit: u64::MAX,
            offer: Extensions::NONE,
            collector_floor: None,
            ranges: 0,
            unreadable: None,
            has_sent_compile: false,
            may_probe: Default::default(),
            owes_catalog: false,
            owes_floor: false,
            raised_floor: 0,
            refused: None,
            next_floor_at: Millis(i64::MIN),
            resting_until: Millis(i64::MIN),
        }
    }

    /// Takes a frame that was just added to the spool.
    pub fn push(&mut self, frame: &FrameMeta, group: u64, lane: Lane, now: Millis) {
        if lane.yields() {
            return self.cursor_mut(lane).extend(frame.number);
        }
        let tracked = Tracked { made: Some(now), ..Tracked::new(*frame, group, lane) };
        if !self.frames.insert(tracked) {
            self.demote(|live| live.flight.is_none() || is_stale(live, now));
            if !self.frames.insert(tracked) {
                self.cursor_mut(lane).rewind(group);
            }
        }
    }

    /// Makes every lane look at the spool again from the floor on.
    pub fn rewind(&mut self, compile_from: u64, end: u64) {
        self.alerts.rewind(self.floor);
        self.compile.rewind(self.floor.max(compile_from));
        self.backlog.rewind(self.floor);
        self.cursors_mut().into_iter().for_each(|cursor| cursor.skip_below(0, end));
        self.raised_floor = 0;
    }

    /// Leaves all that the compile lane has not yet delivered to the backlog.
    pub fn demote_compile_lane(&mut self) {
        if let Some(first) = self.first_needed_by(Lane::Compile) {
            self.backlog.rewind(first.max(self.floor));
        }
        self.frames.revise(|frame| frame.lane != Lane::Compile);
        (self.compile, self.has_sent_compile) = (Cursor::default(), false);
    }

    pub fn poll_signal(&mut self, now: Millis) -> Option<Signal> {
        if core::mem::take(&mut self.owes_catalog) {
            Some(Signal::Catalog)
        } else if self.owes_floor && now >= self.next_floor_at {
            (self.owes_floor, self.next_floor_at) = (false, now.after(FLOOR_GAP));
            let floor = self.floor.max(core::mem::take(&mut self.raised_floor));
            Some(Signal::Floor(floor.min(self.floor_limit)))
        } else {
            self.refused.take().map(Signal::Refused)
        }
    }

    /// Asks for a floor if the collector still waits for frames below this one.
    pub fn compare_floors(&mut self, floor: u64) {
        self.owes_floor |= self.collector_floor.take().is_some_and(|theirs| theirs < floor);
    }

    /// Asks for a floor at the first frame that is yet to be sent, or at `highest`, if `ack` shows a
    /// collector that is out of ranges.
    ///
    /// The usual floor stays at the start of a group, which a collector with an empty store would
    /// need again. But the numbers of lost floors are holes that only a higher floor can close.
    pub fn close_holes(&mut self, ack: &Ack<'_>, highest: u64) {
        self.raised_floor = 0;
        if listing::is_crowded(ack) {
            let tracked =
                self.frames.iter().find(|frame| frame.is_spooled).map(|it| it.meta.number);
            let unlisted = Lane::ALL.into_iter().filter_map(|lane| self.cursor(lane).next);
            let first =
                unlisted.chain(tracked).chain(self.first_unreadable()).fold(highest, u64::min);
            if ack.floor() < first {
                (self.raised_floor, self.owes_floor) = (first, true);
            }
        }
    }

    /// `may_list` says whether this link is the one that drains the backlog.
    pub fn poll(&self, path: &Path, lane: Lane, may_list: bool, now: Millis) -> Option<Request> {
        if self.ready_at(path, lane, may_list)? > now {
            return None;
        }
        let Some(frame) = self.next_to_send(path, lane) else {
            return self.cursor(lane).next.map(|from| Request::List { from });
        };
        let mut request = self.context.request(&frame.meta);
        if frame.made.is_some() && !frame.is_repeat {
            // The sender itself puts catalogs and keyframes ahead of its new frames.
            (request.with_catalog, request.with_keyframe) = (false, None);
        }
        Some(Request::Send(request))
    }

    /// `bytes` are those of the frame and its context, on the link.
    pub fn handle_sent(&mut self, path: &mut Path, request: &SendRequest, bytes: u16, now: Millis) {
        let has_allowance = path.live_at() <= now;
        let is_paced = |lane: Lane| lane.yields() || !has_allowance;
        let flight = |lane| Flight { sent: now, bytes, is_paced: is_paced(lane) };
        let Some(frame) = self.frames.start_flight(request.number, flight) else { return };
        path.handle_sent(bytes, is_paced(frame.lane), now);
        self.context.handle_sent(&frame.meta, request);
        if frame.lane.yields() || frame.is_repeat {
            // A collector that is short of ranges may take only the oldest frame, whatever its lane.
            self.may_probe[frame.lane as usize] = false;
            if !self.is_short_of_ranges() {
                self.may_probe = Default::default();
            }
        }
        self.liveness.handle_sent(now, path.probe_timeout());
        if frame.meta.is_alert && !frame.is_repeat {
            self.liveness.handle_alert(now, path.probe_timeout());
        }
    }

    /// A floor is a new frame, so its acknowledgement is proof of a working link.
    pub fn handle_floor_sent(&mut self, path: &Path, number: u64, bytes: u16, now: Millis) {
        let meta = FrameMeta::new(number, FrameKind::Catalog);
        let flight = Some(Flight { sent: now, bytes, is_paced: false });
        self.frames.insert(Tracked {
            flight,
            is_spooled: false,
            ..Tracked::new(meta, number, Lane::Live)
        });
        self.liveness.handle_sent(now, path.probe_timeout());
    }

    /// The earliest time after `now` at which this link has something to do.
    pub fn deadline(&self, path: &Path, may_list: bool, now: Millis) -> Option<Millis> {
        let lanes = Lane::ALL.into_iter().filter_map(|lane| self.ready_at(path, lane, may_list));
        let floor = self.owes_floor.then_some(self.next_floor_at);
        lanes.chain(floor).chain(self.liveness.deadline()).filter(|&due| due > now).min()
    }

    /// How many alerts and live frames wait to be sent.
    pub fn waiting_live(&self) -> usize {
        self.frames.waiting(Lane::Alert) + self.frames.waiting(Lane::Live)
    }

    pub fn is_acknowledged(&self) -> bool {
        self.unreadable.is_none() && !self.has_work_in(&Lane::ALL)
    }

    /// Whether any of these lanes has frames that are outstanding, or yet to be listed.
    fn has_work_in(&self, lanes: &[Lane]) -> bool {
        lanes.iter().any(|&lane| self.frames.tracked(lane) > 0 || self.cursor(lane).next.is_some())
    }

    /// The lowest number that the collector may still need from the spool.
    pub fn first_needed(&self) -> Option<u64> {
        let lanes = Lane::ALL.into_iter().filter_map(|lane| self.first_needed_by(lane));
        lanes.chain(self.first_unreadable()).min()
    }

    pub fn first_needed_by(&self, lane: Lane) -> Option<u64> {
        let unlisted = self.cursor(lane).first_needed();
        let tracked = self.frames.iter().filter(|frame| frame.lane == lane && frame.is_spooled);
        tracked.map(|frame| frame.group).chain(unlisted.filter(|_| lane != Lane::Live)).min()
    }

    pub fn first_unreadable(&self) -> Option<u64> {
        self.unreadable.map(|oldest| oldest.number)
    }

    /// Gives up the frames below `floor`, in a spool whose next frame will have the number `end`.
    pub fn raise_floor(&mut self, floor: u64, end: u64) {
        if floor > self.floor {
            self.floor = floor;
            self.stored.raise_floor(floor);
            self.discard(&(0..floor), end);
        }
    }

    /// Gives up frames that the spool no longer has.
    pub fn discard(&mut self, numbers: &Range<u64>, end: u64) {
        if self.frames.iter().any(|frame| frame.is_spooled && numbers.contains(&frame.meta.number))
        {
            self.frames.revise(|frame| {
                frame.is_spooled &= !numbers.contains(&frame.meta.number);
                true
            });
        }
        for cursor in self.cursors_mut() {
            cursor.is_blocked = false;
            cursor.groups.segment.take_if(|first| numbers.contains(first));
            if cursor.next.is_some_and(|next| numbers.contains(&next)) {
                cursor.skip_below(numbers.end, end);
            }
        }
        if let Some(oldest) = self.unreadable.as_mut().filter(|it| numbers.contains(&it.number)) {
            oldest.number = numbers.end;
        }
        self.unreadable.take_if(|oldest| oldest.number >= end);
    }

    /// The first frame that waits in a lane. While the collector may take only the oldest frame, a
    /// cursor that was rewound below that one has to list first.
    fn next_to_send(&self, path: &Path, lane: Lane) -> Option<&Tracked> {
        self.frames.first_waiting(lane).filter(|frame| {
            let is_behind = self.cursor(lane).next.is_some_and(|next| next < frame.meta.number);
            !(lane.yields()
                && is_behind
                && self.is_out_of_ranges()
                && self.room_to_list(path, lane) > 0)
        })
    }

    /// From when a lane may go on, if it has work that does not wait for an acknowledgement.
    fn ready_at(&self, path: &Path, lane: Lane, may_list: bool) -> Option<Millis> {
        let may_probe = self.may_probe[lane as usize];
        let is_open = !self.liveness.is_silent() || may_probe;
        let has_room = may_probe || self.frames.paced_bytes() < path.most_in_flight();
        let paced_at = (is_open && has_room).then(|| path.paced_at());
        let next = self.next_to_send(path, lane);
        let due = match next {
            Some(_) if lane.yields() => paced_at?,
            Some(_) => paced_at.map_or(path.live_at(), |paced| paced.min(path.live_at())),
            None => {
                let is_turn = may_list || may_probe || lane != Lane::Backlog;
                return (is_open && is_turn && self.room_to_list(path, lane) > 0)
                    .then_some(if lane.yields() { paced_at? } else { Millis(i64::MIN) });
            }
        };
        let is_refused = next.is_some_and(recovery::is_refused);
        Some(if is_refused { due.max(self.resting_until) } else { due })
    }

    /// Leaves live frames that `pick` chooses to the backlog's cursor.
    fn demote(&mut self, pick: impl Fn(&Tracked) -> bool) {
        let backlog = &mut self.backlog;
        self.frames.revise(|frame| {
            let is_demoted = frame.lane == Lane::Live && pick(frame);
            if is_demoted && frame.is_spooled {
                backlog.rewind(frame.group.max(self.floor));
            }
            !is_demoted
        });
    }

    /// The cursor that lists a lane's frames. The backlog's lists what was too slow to be live.
    fn cursor(&self, lane: Lane) -> &Cursor {
        match lane {
            Lane::Alert => &self.alerts,
            Lane::Compile => &self.compile,
            Lane::Live | Lane::Backlog => &self.backlog,
        }
    }

    fn cursor_mut(&mut self, lane: Lane) -> &mut Cursor {
        match lane {
            Lane::Alert => &mut self.alerts,
            Lane::Compile => &mut self.compile,
            Lane::Live | Lane::Backlog => &mut self.backlog,
        }
    }

    fn cursors_mut(&mut self) -> [&mut Cursor; 3] {
        [&mut self.alerts, &mut self.compile, &mut self.backlog]
    }
}

/// Whether a frame is too old to count as live.
fn is_stale(frame: &Tracked, now: Millis) -> bool {
    frame.made.is_none_or(|made| now >= made.after(LIVE_AGE))
}
