//! Frames of any number of senders in, owned records with wall-clock times out.

mod anchors;
mod assemble;
mod evidence;
mod names;
mod nodes;
mod queue;
mod session;
mod shared;
mod stats;

use std::collections::{HashMap, VecDeque};

use assemble::{Assembler, Previewer};
use emberwire_core::receive::{FrameOutcome, Handler, Options, Trust};
use emberwire_core::{Decoder, Origin, Scan, SessionTag, peek_catalog, peek_tag};
use session::ReadSession;
use shared::Shared;
pub use stats::{COUNTED_AS_GAPS, Stats};

use crate::clock::Now;
use crate::event::{Item, ReadEvent};
use crate::heap::Heap;
use crate::keys::Keys;
use crate::notice::Notice;

/// Most tags with a verified session. Beyond that, those that were silent longest are ended.
const MAX_VERIFIED: usize = 65_536;
/// Most tags of which nothing has been verified. They have a table of their own, so that garbage
/// cannot push out a session.
const MAX_UNVERIFIED: usize = 16_384;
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
    /// Report neither the gaps nor the missing end of a spooled session. This is for a caller that
    /// acknowledges frames, and so knows better what may still come.
    pub caller_counts_spooled_losses: bool,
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

/// Says which decoder a frame goes to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum GroupKey {
    /// All frames without a header share one decoder.
    Bare,
    Tagged(SessionTag),
}

impl GroupKey {
    fn of(frame: &[u8]) -> Self {
        peek_tag(frame).map_or(Self::Bare, Self::Tagged)
    }
}

/// The decoder for the frames with one [`GroupKey`], and the sessions that it knows.
struct Group {
    decoder: Decoder<Heap>,
    sessions: Vec<ReadSession>,
    /// The receiver's frame count when a frame of this group last passed its check, or else when
    /// the group's first frame came.
    heard: u64,
}

/// A handler that admits everything and looks at nothing.
struct AdmitAll;

impl Handler for AdmitAll {}

/// Decodes frames of many senders. It does no I/O: feed it, then take its items.
///
/// If two boxes send under one name, the records of the second get the name `box-7#2`, and a
/// [`Notice::NameClash`] says so.
pub struct Receiver {
    options: ReceiverOptions,
    groups: HashMap<GroupKey, Group>,
    /// The groups whose first frame could not be checked yet, oldest first.
    unverified: VecDeque<GroupKey>,
    /// How many groups have a session.
    verified_groups: usize,
    /// The bytes of all the frames that wait for a catalog or a keyframe.
    held_bytes: usize,
    shared: Shared,
}

impl Receiver {
    /// A receiver that knows no sender.
    pub fn new(options: ReceiverOptions) -> Self {
        let mut shared = Shared::new(options.complete, options.frames);
        shared.caller_counts_spooled_losses = options.caller_counts_spooled_losses;
        Self {
            options,
            groups: HashMap::new(),
            unverified: VecDeque::new(),
            verified_groups: 0,
            held_bytes: 0,
            shared,
        }
    }

    /// Replaces the keys for sessions that start from now on.
    pub fn set_keys(&mut self, keys: Keys) {
        self.options.keys = Some(keys);
    }

    /// Takes a frame from a first pass over a file, so that the second pass can date each record
    /// by its session's best anchor, and can keep boxes that share a name apart from the start.
    pub fn preview(&mut self, frame: &[u8], now: Now) {
        if peek_catalog(frame) {
            let mut handler = Previewer { shared: &mut self.shared, arrival: now.wall };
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
            // This pass can check only catalogs, so it takes every other frame for genuine.
            Scan::Frame(frame) => {
                self.preview(frame, now);
                true
            }
            _ => false,
        }
    }

    /// Takes one frame.
    pub fn handle_frame(&mut self, frame: &[u8], now: Now) -> FrameOutcome {
        self.handle_frame_with(frame, now, &mut AdmitAll)
    }

    /// Takes one frame. `observer` is asked to [`admit`](Handler::admit) each frame that passes its
    /// check, and hears of each [`catalog`](Handler::catalog), each frame that is
    /// [`rejected`](Handler::rejected), and each session that has [`ended`](Handler::ended).
    pub fn handle_frame_with(
        &mut self,
        frame: &[u8],
        now: Now,
        observer: &mut dyn Handler,
    ) -> FrameOutcome {
        let key = GroupKey::of(frame);
        self.shared.stats.frames += 1;
        self.shared.stats.bytes += frame.len() as u64;
        let heard = self.shared.stats.frames;
        let group = self.groups.entry(key).or_insert_with(|| Group {
            decoder: Decoder::new(self.options.decoder),
            sessions: Vec::new(),
            heard,
        });
        let (was_known, was_new) = (!group.sessions.is_empty(), group.heard == heard);
        self.held_bytes -= group.decoder.held_bytes();
        let mut handler =
            Assembler { sessions: &mut group.sessions, shared: &mut self.shared, observer, now };
        let verdict =
            group.decoder.handle_frame(frame, now.elapsed, self.options.trust(), &mut handler);
        self.held_bytes += group.decoder.held_bytes();
        if verdict == FrameOutcome::Verified {
            group.heard = heard;
        }
        if !group.sessions.is_empty() {
            self.verified_groups += usize::from(!was_known);
        } else if was_new && verdict == FrameOutcome::Held {
            self.unverified.push_back(key);
        } else if was_new {
            self.groups.remove(&key);
        }
        if self.unverified.len() > MAX_UNVERIFIED
            || self.held_bytes > MAX_HELD
            || self.verified_groups > MAX_VERIFIED
        {
            self.make_room(key, now, observer);
        }
        verdict
    }

    /// Whether a frame would pass its check now: the answer to a [`Scan::Probe`].
    pub fn verifies(&self, frame: &[u8]) -> bool {
        let trust = self.options.trust();
        match self.groups.get(&GroupKey::of(frame)) {
            Some(group) => group.decoder.verifies(frame, trust),
            None => {
                peek_catalog(frame)
                    && Decoder::<Heap>::new(self.options.decoder).verifies(frame, trust)
            }
        }
    }

    /// Takes what a [`Deframer`](emberwire_core::Deframer) found, and returns the answer to it.
    pub fn handle_scan(&mut self, scan: Scan<'_>, now: Now) -> bool {
        match scan {
            Scan::Frame(frame) => return self.handle_frame(frame, now) == FrameOutcome::Verified,
            Scan::Probe(frame) => return self.verifies(frame),
            Scan::Text(text) => self.shared.events.push(ReadEvent::Text(text.into())),
            Scan::Junk(_) => self.shared.stats.damaged += 1,
            _ => {}
        }
        false
    }

    /// Lets time pass, so that losses are reported on a silent link. Call it about once a second.
    pub fn handle_timeout(&mut self, now: Now) {
        self.held_bytes = 0;
        for group in self.groups.values_mut() {
            let mut handler = Assembler {
                sessions: &mut group.sessions,
                shared: &mut self.shared,
                observer: &mut AdmitAll,
                now,
            };
            group.decoder.handle_timeout(now.elapsed, &mut handler);
            handler.report_abandoned();
            self.held_bytes += group.decoder.held_bytes();
        }
    }

    /// Ends every session, and reports all that is missing.
    pub fn finish(&mut self, now: Now) {
        self.end_oldest(self.groups.len(), now, &mut AdmitAll);
        self.unverified.clear();
    }

    /// The next record, text or notice.
    #[inline]
    pub fn pop_event(&mut self) -> Option<ReadEvent> {
        self.shared.events.pop()
    }

    /// Like [`pop_event`](Self::pop_event), but with notices in words.
    pub fn pop(&mut self) -> Option<Item> {
        self.pop_event().map(Item::from)
    }

    /// What has been counted so far.
    pub fn stats(&self) -> &Stats {
        &self.shared.stats
    }

    /// The decoder that knows a session, for writing its acknowledgements.
    pub fn decoder(&self, origin: &Origin<'_>) -> Option<&Decoder<Heap>> {
        self.groups.get(&self.group_of(origin)?).map(|group| &group.decoder)
    }

    /// From now on the input is a store's: its sessions may go on, and backlogs may fill their gaps.
    pub fn expect_store(&mut self) {
        self.options.decoder.await_backlog = true;
        self.shared.complete = false;
    }

    /// Whether sessions that start from now on are joined midway on purpose, so that what they sent
    /// before their first record here is not missing.
    pub fn set_joining(&mut self, joining: bool) {
        self.shared.joining = joining;
    }

    /// Goes on counting from `stats`, and forgets which notices have been given.
    pub fn resume(&mut self, stats: Stats) {
        self.shared.stats = stats;
        self.shared.notices.clear();
        self.groups.values_mut().for_each(|group| group.heard = 0);
    }

    /// Ends one session. Its next catalog starts it again.
    pub fn end_session(&mut self, origin: &Origin<'_>, now: Now, observer: &mut dyn Handler) {
        let Some(key) = self.group_of(origin) else { return };
        match self.groups.get_mut(&key) {
            Some(Group { decoder, sessions, .. }) if sessions.len() > 1 => {
                decoder.end(
                    origin,
                    &mut Assembler { sessions, shared: &mut self.shared, observer, now },
                );
            }
            _ => self.end(key, now, observer),
        }
    }

    /// The group whose decoder knows a session.
    fn group_of(&self, origin: &Origin<'_>) -> Option<GroupKey> {
        let knows = |group: &Group| group.decoder.sessions().any(|known| known == *origin);
        let candidates = [GroupKey::Tagged(origin.tag()), GroupKey::Bare];
        candidates.into_iter().find(|key| self.groups.get(key).is_some_and(knows))
    }

    /// Why frames could not be read, if there was a better reason than damage.
    pub fn obstacle(&self) -> Option<&Notice> {
        self.shared.obstacle.as_ref()
    }

    fn make_room(&mut self, latest: GroupKey, now: Now, observer: &mut dyn Handler) {
        while self.unverified.len() > MAX_UNVERIFIED || self.held_bytes > MAX_HELD {
            let Some(key) = self.unverified.pop_front() else { break };
            if self.groups.get(&key).is_some_and(|group| group.sessions.is_empty()) {
                self.end(key, now, observer);
            }
        }
        if let Some(group) = self.groups.get_mut(&latest) {
            let others = self.held_bytes - group.decoder.held_bytes();
            let mut handler = Assembler {
                sessions: &mut group.sessions,
                shared: &mut self.shared,
                observer,
                now,
            };
            while others + group.decoder.held_bytes() > MAX_HELD
                && group.decoder.drop_oldest_held(&mut handler)
            {}
            self.held_bytes = others + group.decoder.held_bytes();
        }
        if self.verified_groups > MAX_VERIFIED {
            self.end_oldest(MAX_VERIFIED / 16, now, observer);
        }
    }

    fn end_oldest(&mut self, count: usize, now: Now, observer: &mut dyn Handler) {
        let mut keys: Vec<_> = self.groups.iter().map(|(&key, group)| (group.heard, key)).collect();
        keys.sort_unstable();
        for (_, key) in keys.into_iter().take(count) {
            self.end(key, now, observer);
        }
    }

    fn end(&mut self, key: GroupKey, now: Now, observer: &mut dyn Handler) {
        if let Some(mut group) = self.groups.remove(&key) {
            self.held_bytes -= group.decoder.held_bytes();
            self.verified_groups -= usize::from(!group.sessions.is_empty());
            group.decoder.finish(&mut Assembler {
                sessions: &mut group.sessions,
                shared: &mut self.shared,
                observer,
                now,
            });
        }
    }
}
