//! One node on an uplink: its sessions, and the way of a new frame to the spool and the links.

mod upkeep;

use emberwire_core::delivery::Extensions;
use emberwire_core::{Anchor, Clock, Error as CoreError, Frame, Millis, Role, Sink};
use emberwire_delivery::Lane;
use emberwire_host::{EncodeOptions, Encoder, Error};
use emberwire_schema::pb::v1::{Loss, loss::Cause};
use emberwire_schema::{Body, Kind, UnixMillis};

use super::links::Links;
use super::queue::{NodeId, Queued};
use super::spooling::Spooling;
use crate::notice::UplinkNotice;
use crate::spool::Entry;

pub(super) struct Node<D> {
    id: NodeId,
    name: String,
    options: EncodeOptions,
    pub encoder: Encoder,
    pub spooling: Option<Spooling<D>>,
    anchor: Option<Anchor>,
    /// How the clock has changed since the last record, and when that record was written.
    clock_change: Option<ClockChange>,
    last_write: Millis,
    /// When the open compile segment is ended, so that the spool can let it go.
    segment_ends_at: Option<Millis>,
    is_closed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ClockChange {
    /// The clock is synchronised for the first time. That dates the whole session.
    Synced,
    /// A synchronised clock was stepped. That dates the records from then on.
    Stepped,
}

/// What is known of the frames of one call to the encoder.
#[derive(Clone, Copy, Default)]
pub(super) struct Marking {
    /// The records whose loss the call reports. They are lost again if its frames are.
    pub carried: u64,
    pub is_upper_bound: bool,
    pub needs: Extensions,
    /// The link for which the call makes a floor.
    pub floor_link: Option<usize>,
}

pub(super) fn is_alert(body: &Body) -> bool {
    body.with_control(UnixMillis(0), |record| record.is_alert()) == Some(true)
}

/// The lane of a frame on a link that does not acknowledge.
fn lane_of(entry: &Entry) -> Lane {
    // An alert is of no use before its session's first catalog.
    if entry.is_alert || entry.number as u32 == 0 {
        Lane::Alert
    } else if entry.content.is_compile_log() {
        Lane::Compile
    } else {
        Lane::Live
    }
}

impl<D> Node<D> {
    pub fn new(
        id: NodeId,
        name: &str,
        options: &EncodeOptions,
        spooling: Option<Spooling<D>>,
    ) -> Result<Self, Error> {
        Ok(Self {
            id,
            name: name.into(),
            options: options.clone(),
            encoder: Encoder::start(name, spooling.as_ref().map(|it| it.spool.id()), options)?,
            spooling,
            anchor: None,
            clock_change: None,
            last_write: Millis(i64::MIN),
            segment_ends_at: None,
            is_closed: false,
        })
    }

    pub fn set_anchor(&mut self, anchor: Anchor) {
        let old = self
            .anchor
            .replace(anchor)
            .filter(|&old| old != anchor && anchor.clock == Clock::Synced);
        let change = |old: Anchor| match old.clock {
            Clock::Synced => ClockChange::Stepped,
            _ => ClockChange::Synced,
        };
        self.clock_change = old.map(change).or(self.clock_change);
        self.encoder.set_anchor(anchor);
    }

    /// Encodes a record about time `at`, which only collectors that offer `needs` can read.
    pub fn write(
        &mut self,
        links: &mut Links,
        now: Millis,
        at: Millis,
        body: &Body,
        needs: Extensions,
    ) {
        self.announce_clock_change(links, now);
        self.last_write = now;
        if links.take_broken_log(self.id) {
            self.end_segment(links, now);
        }
        let is_overtaking = |it: &Spooling<D>| !it.is_backlog && it.engine.wants_new_segment(now);
        if body.kind() == Kind::Compilation && self.spooling.as_ref().is_some_and(is_overtaking) {
            self.end_segment(links, now);
        }
        let marking = Marking { needs, ..Marking::default() };
        let write =
            |encoder: &mut Encoder, sink: &mut dyn Sink| encoder.write(now, Some(at), body, sink);
        let mut result = self.encode(links, now, marking, write);
        if let Err(CoreError::TooManyDevices | CoreError::Exhausted) = result {
            self.renew(links, now);
            result = self.encode(links, now, marking, write);
        }
        match result {
            Ok(()) if is_alert(body) => {
                self.run(links, now, |encoder, sink| encoder.flush_samples(now, sink))
            }
            Ok(()) => {}
            // The record has its index, so the receiver counts it.
            Err(error @ CoreError::TooLarge) => links.notify(UplinkNotice::RecordDropped(error)),
            Err(error) => {
                links.notify(UplinkNotice::RecordDropped(error));
                let (cause, detail) = (Cause::Rejected.into(), error.to_string());
                self.report(links, now, Loss { cause, records: 1, since: None, detail }, false);
            }
        }
    }

    pub fn deadline(&self) -> Option<Millis> {
        let spool = self.spooling.iter().flat_map(|it| [it.spool.deadline(), it.spool.ask_at()]);
        spool.chain([self.encoder.deadline(), self.segment_ends_at]).flatten().min()
    }

    /// Encodes what has waited as long as it may.
    pub fn handle_timeout(&mut self, links: &mut Links, now: Millis) {
        self.run(links, now, |encoder, sink| encoder.handle_timeout(now, sink));
        if self.segment_ends_at.is_some_and(|due| due <= now) {
            self.end_segment(links, now);
        }
        if let Some(spooling) = &mut self.spooling {
            spooling.ask(&mut links.queues, self.id, now);
        }
    }

    /// Encodes all that waits, without ending the compile segment.
    pub fn flush(&mut self, links: &mut Links, now: Millis) {
        self.run(links, now, |encoder, sink| encoder.flush(now, sink));
    }

    /// Gives a listener that has just connected a catalog, and soon a new compile segment.
    pub fn handle_connect(&mut self, links: &mut Links, now: Millis) {
        if !self.is_closed {
            self.run(links, now, |encoder, sink| encoder.sender().announce(now, sink));
            self.end_segment(links, now);
        }
    }

    pub fn close(&mut self, links: &mut Links, now: Millis) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.run(links, now, |encoder, sink| encoder.close(now, sink));
            self.note_segment_ended();
        }
        if let Some(Spooling { spool, .. }) = &mut self.spooling {
            spool.hurry();
            spool.sync_soon(now);
        }
    }

    /// Sends a catalog at once if the clock has changed, so that no record is dated by the old one.
    fn announce_clock_change(&mut self, links: &mut Links, now: Millis) {
        let from = match self.clock_change.take() {
            None => return,
            Some(ClockChange::Synced) => now,
            // A new anchor holds from its catalog's time on, and the step came after the last record.
            Some(ClockChange::Stepped) if self.last_write > Millis(i64::MIN) => {
                self.last_write.after(1).min(now)
            }
            Some(ClockChange::Stepped) => now,
        };
        self.run(links, now, |encoder, sink| encoder.sender().announce(from, sink));
    }

    fn end_segment(&mut self, links: &mut Links, now: Millis) {
        if !self.is_closed {
            self.run(links, now, |encoder, sink| encoder.end_segment(now, sink));
        }
        self.note_segment_ended();
    }

    fn note_segment_ended(&mut self) {
        self.segment_ends_at = None;
        if let Some(spooling) = &mut self.spooling {
            spooling.end_segment();
        }
    }

    /// Sends a loss record. A session that is closed takes none, so it gets a session of its own.
    fn report(&mut self, links: &mut Links, now: Millis, loss: Loss, is_upper_bound: bool) {
        let was_closed = self.is_closed;
        if was_closed {
            self.renew(links, now);
        }
        let marking = Marking { carried: loss.records, is_upper_bound, ..Marking::default() };
        let body = Body::Loss { device: String::new(), loss };
        let result = self.encode(links, now, marking, |encoder, sink| {
            encoder.write(now, Some(now), &body, sink)
        });
        result.unwrap_or_else(|error| links.notify(UplinkNotice::Encode(error)));
        if was_closed {
            self.close(links, now);
        }
    }

    /// Closes the session and starts another.
    fn renew(&mut self, links: &mut Links, now: Millis) {
        if !self.is_closed {
            // A session that has run out of numbers cannot even close.
            let _ = self
                .encode(links, now, Marking::default(), |encoder, sink| encoder.close(now, sink));
        }
        let unix_seconds = self.unix_seconds(now);
        let spool = self.spooling.as_mut().map(|it| it.start_session(unix_seconds)).transpose();
        match spool
            .map_err(Error::from)
            .and_then(|spool| Encoder::start(&self.name, spool, &self.options))
        {
            Ok(encoder) => {
                (self.encoder, self.is_closed, self.segment_ends_at) = (encoder, false, None)
            }
            Err(error) => links.notify(UplinkNotice::NoSession { reason: error.to_string() }),
        }
        if let Some(anchor) = self.anchor {
            self.encoder.set_anchor(anchor);
        }
    }

    fn unix_seconds(&self, now: Millis) -> i64 {
        self.anchor.map_or(0, |anchor| anchor.unix_millis(now) / 1000)
    }

    /// Calls the encoder, and turns a failure into a notice, because nothing may stop the stream.
    fn run(
        &mut self,
        links: &mut Links,
        now: Millis,
        call: impl FnOnce(&mut Encoder, &mut dyn Sink) -> Result<(), CoreError>,
    ) {
        let result = self.encode(links, now, Marking::default(), call);
        result.unwrap_or_else(|error| links.notify(UplinkNotice::Encode(error)));
    }

    /// Calls the encoder. Each frame goes to the spool first, and then to the links.
    fn encode(
        &mut self,
        links: &mut Links,
        now: Millis,
        marking: Marking,
        call: impl FnOnce(&mut Encoder, &mut dyn Sink) -> Result<(), CoreError>,
    ) -> Result<(), CoreError> {
        /// The encoder starts a new segment after this many milliseconds in any case.
        const SEGMENT_LIFE: u32 = 3_600_000;
        let (node, unix_seconds) = (self.id, self.unix_seconds(now));
        let mut sink = |frame: Frame<'_>| {
            let spool = self.spooling.as_ref().map(|spooling| spooling.spool.id());
            let is_record = matches!(frame.role, Role::Record { .. });
            let carried = if is_record && frame.records > 0 { marking.carried } else { 0 };
            let entry = Entry {
                number: spool.map_or(frame.counter.into(), |spool| spool.number(frame.counter)),
                content: frame.role.into(),
                records: carried.saturating_add(frame.records.into()),
                is_upper_bound: carried > 0 && marking.is_upper_bound,
                unix_seconds,
                bytes: frame.bytes.into(),
                is_alert: frame.urgent,
                needs: if is_record { marking.needs } else { Extensions::NONE },
            };
            let queued = Queued { bytes: entry.bytes.clone(), node, is_controlled: false };
            let Some(spooling) = &mut self.spooling else {
                return links.broadcast(lane_of(&entry), &queued, false);
            };
            spooling.end = entry.number + 1;
            if let (Role::Floor(_), Some(link)) = (frame.role, marking.floor_link) {
                return spooling.send_floor(&mut links.queues[link], entry.number, queued, now);
            }
            if entry.content.starts_segment() {
                self.segment_ends_at = Some(now.after(SEGMENT_LIFE));
            }
            spooling.push(entry.clone());
            if spooling.spool.requires_commits() {
                spooling.uncommitted.push_back(entry);
            } else {
                spooling.admit(&entry, now);
                links.broadcast(lane_of(&entry), &queued, true);
            }
        };
        call(&mut self.encoder, &mut sink)
    }
}
