//! Frames of any number of senders in, owned records with wall-clock times out.

mod anchors;
mod assemble;
mod queue;
mod stats;

use std::collections::{HashMap, VecDeque};

use assemble::{Assembler, Output, Session};
use emberwire_core::receive::{Fate, Handler, Options, Trust};
use emberwire_core::{Decoder, Origin, Scan, Tag, peek_catalog, peek_tag};
pub use stats::Stats;

use crate::{Heap, Item, Keys, Notice, Now, ReadEvent};

/// Most tags with a verified session. Beyond that, those that were silent longest are ended.
const MAX_KNOWN: usize = 65_536;
/// Most tags of which nothing has been verified. They have a table of their own, so that garbage
/// cannot push out a session.
const MAX_STRANGERS: usize = 16_384;
/// Most bytes in all the frames that wait for a catalog or a keyframe.
const MAX_HELD: usize = 4 << 20;

/// How a [`Receiver`] treats its input.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReceiverOptions {
    /// Accept only frames that these keys open.
    pub keys: Option<Keys>,
    /// With keys, accept unsealed frames too.
    pub allow_unsealed: bool,
    /// The input holds all that its sessions sent, so each should have closed. Otherwise a session
    /// is expected to close only before the same node starts another.
    pub complete: bool,
    /// Yield a [`ReadEvent::Frame`] for each frame that passes its check.
    pub frames: bool,
    /// The core's options.
    pub decoder: Options,
}

impl ReceiverOptions {
    fn trust(&self) -> Trust<'_> {
        match &self.keys {
            Some(keys) if self.allow_unsealed => Trust::sealed(keys).or_unsealed(),
            Some(keys) => Trust::sealed(keys),
            None => Trust::UNSEALED,
        }
    }
}

/// The frames that share a tag, or have none.
struct Lane {
    decoder: Decoder<Heap>,
    sessions: Vec<Session>,
    /// The receiver's frame count when it was last verified, or else first seen.
    heard: u64,
}

/// A handler that admits everything and looks at nothing.
struct Bystander;

impl Handler for Bystander {}

/// Decodes frames of many senders. It does no I/O: feed it, then take its items.
pub struct Receiver {
    options: ReceiverOptions,
    lanes: HashMap<Option<Tag>, Lane>,
    /// Tags that were strangers when they were first seen, oldest first.
    strangers: VecDeque<Option<Tag>>,
    known: usize,
    held: usize,
    output: Output,
}

impl Receiver {
    /// A receiver that knows no sender.
    pub fn new(options: ReceiverOptions) -> Self {
        let output = Output::new(&options);
        Self {
            options,
            lanes: HashMap::new(),
            strangers: VecDeque::new(),
            known: 0,
            held: 0,
            output,
        }
    }

    /// Replaces the keys for sessions that start from now on.
    pub fn set_keys(&mut self, keys: Keys) {
        self.options.keys = Some(keys);
    }

    /// Takes a frame from a first pass over a file, so that the second pass can date each record
    /// by its session's best anchor.
    pub fn preview(&mut self, frame: &[u8], now: Now) {
        if peek_catalog(frame) {
            let mut handler = self.output.anchors_seen_at(now.wall);
            Decoder::<Heap>::new(Options::default()).handle_frame(
                frame,
                now.elapsed,
                self.options.trust(),
                &mut handler,
            );
        }
    }

    /// Like [`preview`](Self::preview), for what a [`Deframer`](emberwire_core::Deframer) found.
    pub fn preview_scan(&mut self, scan: Scan<'_>, now: Now) -> bool {
        match scan {
            Scan::Probe(frame) => peek_catalog(frame) && self.verifies(frame),
            // Only catalogs can be checked in this pass, so there is no better answer.
            Scan::Frame(frame) => {
                self.preview(frame, now);
                true
            }
            _ => false,
        }
    }

    /// Takes one frame.
    pub fn handle_frame(&mut self, frame: &[u8], now: Now) -> Fate {
        self.handle_frame_with(frame, now, &mut Bystander)
    }

    /// Takes one frame. `gate` is asked to [`admit`](Handler::admit) each frame that passes its
    /// check, and hears of each [`catalog`](Handler::catalog) and each session that has
    /// [`ended`](Handler::ended).
    pub fn handle_frame_with(&mut self, frame: &[u8], now: Now, gate: &mut dyn Handler) -> Fate {
        let tag = peek_tag(frame);
        self.output.stats.frames += 1;
        self.output.stats.bytes += frame.len() as u64;
        let heard = self.output.stats.frames;
        let lane = self.lanes.entry(tag).or_insert_with(|| Lane {
            decoder: Decoder::new(self.options.decoder),
            sessions: Vec::new(),
            heard,
        });
        let (was_known, was_new) = (!lane.sessions.is_empty(), lane.heard == heard);
        self.held -= lane.decoder.held_bytes();
        let mut handler =
            Assembler { sessions: &mut lane.sessions, output: &mut self.output, gate, now };
        let fate =
            lane.decoder.handle_frame(frame, now.elapsed, self.options.trust(), &mut handler);
        self.held += lane.decoder.held_bytes();
        if fate == Fate::Verified {
            lane.heard = heard;
        }
        if !lane.sessions.is_empty() {
            self.known += usize::from(!was_known);
        } else if was_new && fate == Fate::Held {
            self.strangers.push_back(tag);
        } else if was_new {
            self.lanes.remove(&tag);
        }
        if self.strangers.len() > MAX_STRANGERS || self.held > MAX_HELD || self.known > MAX_KNOWN {
            self.make_room(tag, now, gate);
        }
        fate
    }

    /// Whether a frame would pass its check now: the answer to a [`Scan::Probe`].
    pub fn verifies(&self, frame: &[u8]) -> bool {
        let trust = self.options.trust();
        match self.lanes.get(&peek_tag(frame)) {
            Some(lane) => lane.decoder.verifies(frame, trust),
            None => {
                peek_catalog(frame)
                    && Decoder::<Heap>::new(self.options.decoder).verifies(frame, trust)
            }
        }
    }

    /// Takes what a [`Deframer`](emberwire_core::Deframer) found, and returns the answer to it.
    pub fn handle_scan(&mut self, scan: Scan<'_>, now: Now) -> bool {
        match scan {
            Scan::Frame(frame) => return self.handle_frame(frame, now) == Fate::Verified,
            Scan::Probe(frame) => return self.verifies(frame),
            Scan::Text(text) => self.output.items.push(ReadEvent::Text(text.into())),
            Scan::Junk(_) => self.output.stats.damaged += 1,
            _ => {}
        }
        false
    }

    /// Lets time pass, so that losses are reported on a silent link. Call it about once a second.
    pub fn handle_timeout(&mut self, now: Now) {
        self.held = 0;
        for lane in self.lanes.values_mut() {
            let mut handler = Assembler {
                sessions: &mut lane.sessions,
                output: &mut self.output,
                gate: &mut Bystander,
                now,
            };
            lane.decoder.handle_timeout(now.elapsed, &mut handler);
            handler.notice_abandoned();
            self.held += lane.decoder.held_bytes();
        }
    }

    /// Ends every session, and reports all that is missing.
    pub fn finish(&mut self, now: Now) {
        self.end_oldest(self.lanes.len(), now, &mut Bystander);
        self.strangers.clear();
    }

    /// The next record, text or notice.
    #[inline]
    pub fn pop_event(&mut self) -> Option<ReadEvent> {
        self.output.items.pop()
    }

    /// Like [`pop_event`](Self::pop_event), but with notices in words.
    pub fn pop(&mut self) -> Option<Item> {
        self.pop_event().map(Item::from)
    }

    /// What has been counted so far.
    pub fn stats(&self) -> &Stats {
        &self.output.stats
    }

    /// The decoder that knows a session, for writing its acknowledgements.
    pub fn decoder(&self, origin: &Origin<'_>) -> Option<&Decoder<Heap>> {
        self.lanes.get(&self.lane_of(origin)?).map(|lane| &lane.decoder)
    }

    /// From now on the input is a store's: its sessions may go on, and backlogs may fill their gaps.
    pub fn expect_store(&mut self) {
        self.options.decoder.await_backlog = true;
        self.output.complete = false;
    }

    /// Whether sessions that start from now on are joined midway on purpose, so that what they sent
    /// before their first record here is not missing.
    pub fn set_joining(&mut self, joining: bool) {
        self.output.joining = joining;
    }

    /// Goes on counting from `stats`, and gives each notice again when it applies.
    pub fn resume(&mut self, stats: Stats) {
        self.output.stats = stats;
        self.output.notices.clear();
        self.lanes.values_mut().for_each(|lane| lane.heard = 0);
    }

    /// Ends one session. Its next catalog starts it again.
    pub fn end_session(&mut self, origin: &Origin<'_>, now: Now, gate: &mut dyn Handler) {
        let Some(tag) = self.lane_of(origin) else { return };
        match self.lanes.get_mut(&tag) {
            Some(Lane { decoder, sessions, .. }) if sessions.len() > 1 => {
                decoder
                    .end(origin, &mut Assembler { sessions, output: &mut self.output, gate, now });
            }
            _ => self.end(tag, now, gate),
        }
    }

    fn lane_of(&self, origin: &Origin<'_>) -> Option<Option<Tag>> {
        let has_it = |lane: &Lane| lane.decoder.sessions().any(|known| known == *origin);
        [Some(origin.tag()), None].into_iter().find(|tag| self.lanes.get(tag).is_some_and(has_it))
    }

    /// Why frames could not be read, if there was a better reason than damage.
    pub fn obstacle(&self) -> Option<&Notice> {
        self.output.obstacle.as_ref()
    }

    fn make_room(&mut self, latest: Option<Tag>, now: Now, gate: &mut dyn Handler) {
        while self.strangers.len() > MAX_STRANGERS || self.held > MAX_HELD {
            let Some(tag) = self.strangers.pop_front() else { break };
            if self.lanes.get(&tag).is_some_and(|lane| lane.sessions.is_empty()) {
                self.end(tag, now, gate);
            }
        }
        if let Some(lane) = self.lanes.get_mut(&latest) {
            let others = self.held - lane.decoder.held_bytes();
            let mut handler =
                Assembler { sessions: &mut lane.sessions, output: &mut self.output, gate, now };
            while others + lane.decoder.held_bytes() > MAX_HELD
                && lane.decoder.drop_oldest_held(&mut handler)
            {}
            self.held = others + lane.decoder.held_bytes();
        }
        if self.known > MAX_KNOWN {
            self.end_oldest(MAX_KNOWN / 16, now, gate);
        }
    }

    fn end_oldest(&mut self, count: usize, now: Now, gate: &mut dyn Handler) {
        let mut tags: Vec<_> = self.lanes.iter().map(|(&tag, lane)| (lane.heard, tag)).collect();
        tags.sort_unstable();
        for (_, tag) in tags.into_iter().take(count) {
            self.end(tag, now, gate);
        }
    }

    fn end(&mut self, tag: Option<Tag>, now: Now, gate: &mut dyn Handler) {
        if let Some(mut lane) = self.lanes.remove(&tag) {
            self.held -= lane.decoder.held_bytes();
            self.known -= usize::from(!lane.sessions.is_empty());
            lane.decoder.finish(&mut Assembler {
                sessions: &mut lane.sessions,
                output: &mut self.output,
                gate,
                now,
            });
        }
    }
}
