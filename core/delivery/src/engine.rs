//! The delivery of one spool over all its links.

use core::ops::Range;

use emberwire_core::Millis;
use emberwire_core::delivery::{Ack, Extensions};
use emberwire_core::memory::{List, Memory};

use crate::channel::{Channel, LIVE_AGE, Progress, Scope};
use crate::cursor::Groups;
use crate::frame::{FrameKind, FrameMeta, Lane};
use crate::path::Path;
use crate::request::{Request, SendRequest, Signal};

/// When a spool that has several links lets a frame go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Release {
    /// When it is acknowledged on any link. This suits links that lead to the same collector. New
    /// frames go out on every link, and the backlog only on the first link that answers.
    #[default]
    Any,
    /// When it is acknowledged on every link, so that each collector gets every frame.
    All,
}

/// How an [`Engine`] is set up.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many links there are. Inline memory has room for one.
    pub links: usize,
    /// The most frames that wait for each link or are in flight on it.
    pub capacity: usize,
    /// When a frame may leave the spool.
    pub release: Release,
}

impl Options {
    /// Options for this many links, each with room for `capacity` frames.
    pub const fn new(links: usize, capacity: usize) -> Self {
        Self { links, capacity, release: Release::Any }
    }
}

/// Decides which of a spool's frames each link sends when, and which frames the spool still needs.
///
/// A link is named by its index. A call for a link that does not exist does nothing.
pub struct Engine<M: Memory> {
    channels: M::Few<Channel<M>>,
    release: Release,
    /// The number of the running session's first frame, and the number behind the newest frame.
    session_start: u64,
    end: u64,
    /// The groups of the newest frames. A compile segment that may go on is kept whole, because a
    /// collector with an empty store needs its start again.
    open: Groups,
    /// The compile log from this number on goes ahead of the backlog.
    compile_from: u64,
    /// The number behind the newest frame, if that is of the compile log.
    log_end: Option<u64>,
    /// Since when the compile lane has had work without a pause.
    compile_busy_since: Option<Millis>,
}

impl<M: Memory> Engine<M> {
    /// An engine for an empty spool.
    pub fn new(options: Options) -> Self {
        let mut channels = M::Few::default();
        for index in 0..options.links {
            if channels.insert(index, Channel::new(options.capacity)).is_err() {
                break;
            }
        }
        Self {
            channels,
            release: options.release,
            session_start: 0,
            end: 0,
            open: Groups::default(),
            compile_from: 0,
            log_end: None,
            compile_busy_since: None,
        }
    }

    /// Starts with a spool that has frames of earlier sessions from `floor` on. The running
    /// session's first frame will have the number `first`.
    pub fn resume(&mut self, floor: u64, first: u64) {
        (self.session_start, self.compile_from, self.end) = (first, first, first);
        for channel in self.channels.iter_mut() {
            channel.raise_floor(floor.min(first), first);
            channel.rewind(first, first);
            channel.owes_catalog = floor < first;
        }
    }

    /// Goes on with a new session, whose first frame will have the number `first`.
    pub fn start_session(&mut self, first: u64) {
        self.split_compile_log(first);
        (self.session_start, self.end, self.open) = (first, first, Groups::default());
        self.raise_floors();
    }

    /// Takes a frame that the sender has just made, and that the driver has added to the spool.
    pub fn push(&mut self, frame: &FrameMeta, now: Millis) {
        let starts_segment = frame.kind == FrameKind::Fragment { starts_segment: true };
        if starts_segment && self.is_compile_lane_behind(now) {
            self.split_compile_log(frame.number);
        }
        self.add(frame, Lane::Live, now);
    }

    /// Like [`push`](Self::push), for a frame that is in no hurry, such as one from a file that is
    /// read as fast as the link allows. It joins the backlog.
    pub fn push_backlog(&mut self, frame: &FrameMeta, now: Millis) {
        self.add(frame, Lane::Backlog, now);
    }

    /// Notes that the sender has used this number for a frame that is not spooled.
    pub fn skip(&mut self, number: u64) {
        self.end = self.end.max(number.saturating_add(1));
        self.raise_floors();
    }

    /// Whether the sender should end its compile segment before it writes another entry. The entry
    /// can then go ahead of older ones that are stuck behind an outage or a slow link.
    pub fn wants_new_segment(&self, now: Millis) -> bool {
        self.is_compile_lane_behind(now)
    }

    /// The first frame of the compile segment that may go on. The spool keeps all frames from there.
    pub fn open_segment(&self) -> Option<u64> {
        self.open.segment
    }

    /// Whether keeping the open segment keeps a collector from closing the holes in its ledger, of
    /// which it now has many. The sender should then end the segment.
    pub fn is_segment_in_the_way(&self) -> bool {
        let is_held_up = |channel: &Channel<M>| {
            channel.is_short_of_ranges() && Some(channel.floor) == self.open.segment
        };
        self.channels.iter().any(is_held_up)
    }

    /// Notes that the sender has ended its compile segment, and that all its frames were pushed.
    pub fn end_segment(&mut self) {
        self.open.segment = None;
        self.raise_floors();
    }

    /// Notes that the spool no longer has these frames.
    pub fn discard(&mut self, numbers: Range<u64>) {
        self.channels.iter_mut().for_each(|channel| channel.discard(&numbers, self.end));
        self.raise_floors();
    }

    /// Announces no floor above `limit` on a link. An acknowledgement covers all that lies below a
    /// floor, so this lets the driver learn which of the frames that it has discarded were stored
    /// after all.
    pub fn limit_floor(&mut self, link: usize, limit: Option<u64>) {
        if let Some(channel) = self.channels.get_mut(link) {
            channel.floor_limit = limit.unwrap_or(u64::MAX);
        }
    }

    /// Asks for a [`Signal::Floor`] on a link, and so for a new acknowledgement.
    pub fn solicit_ack(&mut self, link: usize) {
        self.channels.get_mut(link).into_iter().for_each(|channel| channel.owes_floor = true);
    }

    /// Takes an acknowledgement that came on a link. One that brings no news changes nothing.
    pub fn handle_ack(
        &mut self,
        link: usize,
        path: &mut Path,
        ack: &Ack<'_>,
        now: Millis,
    ) -> Option<Progress> {
        let channel = self.channels.get_mut(link)?;
        let news = channel.handle_ack(path, ack, self.compile_from, self.end, now);
        channel.close_holes(ack, self.end.min(channel.floor_limit));
        let progress = news?;
        self.raise_floors();
        let channel = self.channels.get_mut(link)?;
        channel.compare_floors(channel.floor.min(channel.floor_limit));
        Some(progress)
    }

    /// Lets time pass on a link, and returns what has to be done there ahead of any lane. Call it
    /// until it returns `None`, before each round of [`poll`](Self::poll).
    pub fn poll_signal(&mut self, link: usize, path: &Path, now: Millis) -> Option<Signal> {
        let channel = self.channels.get_mut(link)?;
        channel.handle_timeout(path, now);
        channel.poll_signal(now)
    }

    /// What a link should do now for one lane. Ask for the most urgent lane first.
    pub fn poll(&self, link: usize, path: &Path, lane: Lane, now: Millis) -> Option<Request> {
        self.channels.get(link)?.poll(path, lane, self.drains_backlog(link), now)
    }

    /// Answers a [`Request::List`] with any number of frames, in order.
    ///
    /// `next` is the number at which the spool goes on behind them, or `None` at its end. The driver
    /// may leave out what is no alert from the alert lane's list.
    pub fn handle_list(
        &mut self,
        link: usize,
        path: &Path,
        lane: Lane,
        frames: impl IntoIterator<Item = FrameMeta>,
        next: Option<u64>,
    ) {
        let Some((before, [channel, after @ ..])) = self.channels.split_at_mut_checked(link) else {
            return;
        };
        let is_any_enough = self.release == Release::Any && lane != Lane::Compile;
        let scope = Scope {
            compile_from: self.compile_from,
            is_log_split: has_old_compile_log(channel, self.session_start, self.compile_from),
            // Only one collector's own acknowledgements show that it has a whole group.
            is_delivered: |frame: &FrameMeta| {
                let is_plain = !frame.kind.is_part() && frame.needs == Extensions::NONE;
                let mut others = before.iter().chain(after.iter());
                is_any_enough && is_plain && others.any(|other| other.stored.contains(frame.number))
            },
        };
        channel.handle_list(path, lane, frames.into_iter(), next, &scope);
        self.raise_floors();
    }

    /// Notes that a [`Request::Send`] was carried out. `bytes` are those of the frame and of the
    /// context that went ahead of it.
    pub fn handle_sent(
        &mut self,
        link: usize,
        path: &mut Path,
        request: &SendRequest,
        bytes: usize,
        now: Millis,
    ) {
        let frames = 1 + usize::from(request.with_catalog) + request.with_keyframe.iter().len();
        if let Some(channel) = self.channels.get_mut(link) {
            channel.handle_sent(path, request, path.link_bytes(bytes, frames), now);
        }
    }

    /// Notes that a [`Signal::Floor`] was carried out, with a frame of this number and size.
    pub fn handle_floor_sent(
        &mut self,
        link: usize,
        path: &Path,
        number: u64,
        bytes: usize,
        now: Millis,
    ) {
        self.skip(number);
        if let Some(channel) = self.channels.get_mut(link) {
            channel.handle_floor_sent(path, number, path.link_bytes(bytes, 1), now);
        }
    }

    /// When to poll a link again, if nothing else happens before.
    pub fn deadline(&self, link: usize, path: &Path, now: Millis) -> Option<Millis> {
        self.channels.get(link)?.deadline(path, self.drains_backlog(link), now)
    }

    /// The lowest number that the spool has to keep. It only rises.
    pub fn floor(&self) -> u64 {
        self.channels.iter().map(|channel| channel.floor).min().unwrap_or(0)
    }

    /// The lowest number of a frame that is not yet safe with a collector, if there is one.
    pub fn first_unacknowledged(&self) -> Option<u64> {
        let needed = self.channels.iter().map(Channel::first_needed);
        let first = match self.release {
            _ if self.channels.is_empty() => Some(0),
            Release::Any => needed.reduce(|a, b| Some(a?.max(b?))).flatten(),
            Release::All => needed.flatten().min(),
        };
        first.map(|first| first.max(self.floor())).filter(|&first| first < self.end)
    }

    /// Whether every frame is safe with a collector. Unlike
    /// [`first_unacknowledged`](Self::first_unacknowledged), this searches no table.
    pub fn is_acknowledged(&self) -> bool {
        if self.channels.is_empty() {
            self.end == 0
        } else {
            self.is_enough(Channel::is_acknowledged)
        }
    }

    /// Whether each collector that has to store this frame has said that it does, or the frame lies
    /// below the floor.
    pub fn is_stored(&self, number: u64) -> bool {
        self.is_enough(|channel| channel.stored.contains(number))
    }

    /// Whether the spool could let these frames go, although they lie above the floor.
    pub fn is_delivered(&self, numbers: &Range<u64>) -> bool {
        self.is_enough(|channel| {
            let is_readable = channel.first_unreadable().is_none_or(|first| first >= numbers.end);
            is_readable && channel.stored.covers(numbers)
        })
    }

    /// The extensions that the collector of every link has offered in its newest acknowledgement.
    pub fn offer(&self) -> Extensions {
        let offers = self.channels.iter().map(|channel| channel.offer);
        offers.reduce(Extensions::intersection).unwrap_or(Extensions::NONE)
    }

    /// How many alerts and live frames wait for a link.
    pub fn waiting(&self, link: usize) -> usize {
        self.channels.get(link).map_or(0, Channel::waiting_live)
    }

    /// Whether a link's acknowledgements have stopped for longer than a fade, or never began.
    pub fn is_down(&self, link: usize) -> bool {
        self.channels.get(link).map(|channel| &channel.liveness).is_some_and(|liveness| {
            liveness.is_down() || liveness.is_silent() && !liveness.has_answered()
        })
    }

    /// Whether `holds` is true of as many links as it takes to release a frame.
    fn is_enough(&self, holds: impl Fn(&Channel<M>) -> bool) -> bool {
        match self.release {
            Release::Any => self.channels.iter().any(holds),
            Release::All => !self.channels.is_empty() && self.channels.iter().all(holds),
        }
    }

    fn add(&mut self, frame: &FrameMeta, usual_lane: Lane, now: Millis) {
        // An alert is of no use before its session's first catalog.
        let lane = if frame.is_alert || frame.number == self.session_start {
            Lane::Alert
        } else if frame.kind.is_compile_log() {
            self.compile_busy_since.get_or_insert(now);
            Lane::Compile
        } else if frame.kind == FrameKind::Catalog && self.is_amid_log(frame.number) {
            // A long log has a catalog after every few dozen fragments. Sent ahead of them, each
            // would take one of the collector's ranges.
            Lane::Compile
        } else {
            usual_lane
        };
        let group = self.open.enter(frame);
        self.end = frame.number.saturating_add(1);
        self.log_end = frame.kind.is_compile_log().then_some(self.end);
        self.channels.iter_mut().for_each(|channel| channel.push(frame, group, lane, now));
    }

    /// Whether a frame directly follows a part of the compile log that no link has begun to send.
    fn is_amid_log(&self, number: u64) -> bool {
        self.log_end == Some(number) && self.channels.iter().all(Channel::is_compile_lane_pending)
    }

    fn drains_backlog(&self, link: usize) -> bool {
        let mut earlier = self.channels.iter().take(link);
        self.release == Release::All || earlier.all(|channel| channel.liveness.is_silent())
    }

    /// Whether a new compile entry would wait behind old ones, and could be sent ahead of them.
    ///
    /// A decoder follows a log at only two places at once. So the lane cannot jump ahead again while
    /// both it and the backlog are in the middle of the log.
    fn is_compile_lane_behind(&self, now: Millis) -> bool {
        let is_behind = |channel: &Channel<M>| {
            !channel.liveness.is_down() && channel.first_needed_by(Lane::Compile).is_some()
        };
        let can_jump = |channel: &Channel<M>| {
            !channel.has_sent_compile
                || !has_old_compile_log(channel, self.session_start, self.compile_from)
        };
        self.compile_busy_since.is_some_and(|since| now >= since.after(LIVE_AGE))
            && self.channels.iter().any(is_behind)
            && self.channels.iter().all(can_jump)
    }

    /// Leaves the compile log below `number` to the backlog.
    fn split_compile_log(&mut self, number: u64) {
        self.channels.iter_mut().for_each(Channel::demote_compile_lane);
        (self.compile_from, self.compile_busy_since) = (number, None);
    }

    fn raise_floors(&mut self) {
        let highest = self.open.segment.unwrap_or(self.end);
        let own =
            |channel: &Channel<M>| channel.first_needed().map_or(highest, |it| it.min(highest));
        // What one link has delivered may be all that another was waiting for.
        while self.release == Release::Any
            && let Some(shared) =
                self.channels.iter().map(own).max().filter(|&it| it > self.floor())
        {
            self.channels.iter_mut().for_each(|channel| channel.raise_floor(shared, self.end));
        }
        if self.release == Release::All {
            self.channels
                .iter_mut()
                .for_each(|channel| channel.raise_floor(own(channel), self.end));
        }
        if self.channels.iter().all(|channel| channel.first_needed_by(Lane::Compile).is_none()) {
            self.compile_busy_since = None;
        }
    }
}

/// Whether a link's backlog may hold a part of the running session's compile log.
fn has_old_compile_log(
    channel: &Channel<impl Memory>,
    session_start: u64,
    compile_from: u64,
) -> bool {
    compile_from > session_start
        && channel.first_needed_by(Lane::Backlog).is_some_and(|first| first < compile_from)
}
