//! The driver of the delivery engine: it answers the engine's requests from a spool of files.

use std::collections::VecDeque;

use emberwire_core::delivery::{Ack, Ledger};
use emberwire_core::{Millis, SpoolId};
use emberwire_delivery::{Engine, Lane, Options, Request};
use emberwire_host::Heap;

use super::queue::{LinkQueue, NodeId, Queued};
use crate::spool::{Entry, Listing, NotLoaded, Question, Spool, SpoolError, boot_of};

/// The most frames that wait for a link or are in flight on it. That keeps 10 Mbit/s busy with small
/// frames.
const CAPACITY: usize = 4096;
/// With more live frames than this waiting for a link, a source that can wait should.
const CROWDED_FRAMES: usize = 256;
/// The most files by which a source that is in no hurry runs ahead of the acknowledgements.
const FILES_AHEAD: usize = 4;

/// A node's spool, and the engine that empties it.
pub(super) struct Spooling<D> {
    pub spool: Spool<D>,
    pub engine: Engine<Heap>,
    /// Whether new frames join the backlog in place of the live data.
    pub is_backlog: bool,
    /// Frames that may not be sent before they are committed.
    pub uncommitted: VecDeque<Entry>,
    /// The number behind that of the newest frame.
    pub end: u64,
    /// Whether the spool has gained frames since it was last looked after.
    pub has_changed: bool,
    /// The session that the engine takes for the running one.
    admitted_boot: u32,
    /// Where a compile segment has ended, if the engine has yet to be told.
    segment_ended_at: Option<u64>,
    /// All frames below this number were acknowledged.
    acknowledged_end: u64,
    channels: usize,
}

impl<D> Spooling<D> {
    pub fn new(mut spool: Spool<D>, channels: usize) -> Self {
        spool.set_links(channels);
        let mut options = Options::new(channels, CAPACITY);
        options.release = spool.options().release;
        let (mut engine, end) = (Engine::new(options), spool.id().number(0));
        engine.resume(spool.floor(), end);
        Self {
            admitted_boot: spool.id().boot,
            segment_ended_at: None,
            has_changed: true,
            spool,
            engine,
            is_backlog: false,
            uncommitted: VecDeque::new(),
            end,
            acknowledged_end: 0,
            channels,
        }
    }

    pub fn push(&mut self, entry: Entry) {
        self.spool.push(entry);
        self.has_changed = true;
    }

    /// Moves on to the next boot number.
    pub fn start_session(&mut self, unix_seconds: i64) -> Result<SpoolId, SpoolError> {
        self.spool.start_session(unix_seconds)?;
        self.end = self.spool.id().number(0);
        Ok(self.spool.id())
    }

    /// Notes that the encoder has ended its compile segment.
    pub fn end_segment(&mut self) {
        self.segment_ended_at = Some(self.end);
        self.pass_on_segment_end();
    }

    /// Tells the engine that a segment has ended, once it knows all the frames of that segment.
    pub fn pass_on_segment_end(&mut self) {
        let next = self.uncommitted.front().map_or(u64::MAX, |entry| entry.number);
        if self.segment_ended_at.take_if(|end| *end <= next).is_some() {
            self.engine.end_segment();
        }
    }

    /// Queues a floor, which is not spooled.
    pub fn send_floor(&mut self, link: &mut LinkQueue, number: u64, frame: Queued, now: Millis) {
        if let Some(channel) = link.channel {
            self.engine.handle_floor_sent(channel, &link.path, number, frame.bytes.len(), now);
            link.push(Lane::Live, frame);
        }
    }

    /// Tells the engine of a frame that is in the spool.
    pub fn admit(&mut self, entry: &Entry, now: Millis) {
        if boot_of(entry.number) != self.admitted_boot {
            self.admitted_boot = boot_of(entry.number);
            self.engine.start_session(entry.number);
        }
        match self.is_backlog {
            true => self.engine.push_backlog(&entry.meta(), now),
            false => self.engine.push(&entry.meta(), now),
        }
    }

    pub fn handle_ack(&mut self, link: &mut LinkQueue, ack: &Ack<'_>, now: Millis) {
        let Some(channel) = link.channel else { return };
        self.limit_floors();
        if let Some(progress) = self.engine.handle_ack(channel, &mut link.path, ack, now) {
            // One that was cut short may have left out frames that the collector has.
            let is_whole = self.spool.last_dropped(channel).is_none_or(|last| ack.end() > last);
            self.spool.count_losses(channel, ack, progress.latest_sent.filter(|_| is_whole));
            self.spool.note_progress(channel, now);
            self.spool.set_offer(self.engine.offer());
            self.acknowledged_end = self.engine.first_unacknowledged().unwrap_or(self.end);
        } else if ack.ranges().count() > Ledger::<Heap>::MAX_RANGES {
            // A full ledger takes no new frame until a floor closes its holes, so no news can come.
            self.spool.count_losses(channel, ack, Some(now));
        }
        self.limit_floors();
    }

    /// Keeps each link's floor below the dropped frames that its collector is yet to be asked about.
    pub fn limit_floors(&mut self) {
        for channel in 0..self.channels {
            self.engine.limit_floor(channel, self.spool.floor_limit(channel));
        }
    }

    /// Asks the collectors which dropped frames they have, if that is due.
    pub fn ask(&mut self, links: &mut [LinkQueue], node: NodeId, now: Millis) {
        for Question { links: asked, catalogs } in self.spool.questions(now) {
            for link in links.iter_mut() {
                let Some(channel) = link.channel.filter(|it| asked.contains(it)) else { continue };
                let own = self.spool.catalog().map(|entry| entry.bytes.clone());
                for bytes in own.into_iter().chain(catalogs.iter().map(|it| it.bytes[..].into())) {
                    link.push(Lane::Live, Queued { bytes, node, is_controlled: false });
                }
                self.engine.solicit_ack(channel);
            }
        }
    }

    /// Puts a lane's next frame into the link's queue behind its context, if one is due. Returns
    /// whether it did.
    pub fn feed(
        &mut self,
        link: &mut LinkQueue,
        node: NodeId,
        lane: Lane,
        now: Millis,
    ) -> Result<bool, NotLoaded> {
        let Some(channel) = link.channel else { return Ok(false) };
        while let Some(request) = self.engine.poll(channel, &link.path, lane, now) {
            match request {
                Request::List { from } => {
                    let Listing { frames, next } = self.spool.list(lane, from)?;
                    self.engine.handle_list(channel, &link.path, lane, frames, next);
                }
                Request::Send(send) => {
                    let Some(frames) = self.spool.read(channel, &send)? else {
                        self.engine.discard(send.number..send.number + 1);
                        continue;
                    };
                    let bytes = frames.iter().map(|entry| entry.bytes.len()).sum();
                    self.engine.handle_sent(channel, &mut link.path, &send, bytes, now);
                    for Entry { bytes, .. } in frames {
                        link.push(lane, Queued { bytes, node, is_controlled: true });
                    }
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether so much waits that a source which can wait should.
    pub fn is_crowded(&self, channel: usize, now: Millis) -> bool {
        let most_files = (self.spool.options().most_files() / 2).clamp(1, FILES_AHEAD);
        let is_ahead =
            self.is_backlog && self.spool.files_from(self.acknowledged_end) >= most_files;
        let is_link_behind = is_ahead || self.engine.waiting(channel) > CROWDED_FRAMES;
        is_link_behind && !self.engine.is_down(channel) || self.spool.is_disk_behind(now)
    }

    /// Whether every frame was acknowledged, and every loss reported.
    pub fn is_acknowledged(&self) -> bool {
        self.uncommitted.is_empty()
            && !self.spool.has_unreported_losses()
            && self.engine.is_acknowledged()
    }
}
