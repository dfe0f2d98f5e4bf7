//! Deciding, for each frame that passed its check, whether it is stored and acknowledged.

use emberwire_core::delivery::Entered;
use emberwire_core::receive::{Arrival, Handler};
use emberwire_core::{Catalog, Millis, Origin, Role};
use emberwire_host::note::Note;
use emberwire_host::{Keys, Now};

use super::context::SessionContext;
use super::fleet::{Fleet, SessionName};
use super::node::Incoming;
use super::options::Counts;
use super::session::SessionKey;
use crate::store::Batch;

/// The most milliseconds that a frame of a session which is answered may have waited for its context.
/// By then its sender has been told that it is missing, and will either send it again or count it as
/// lost.
const LONGEST_HOLD: u32 = 5_000;

/// Where frames come from.
pub(super) enum FrameSource<P> {
    /// A link, with the sender's address on it if that can be answered.
    Link(Option<P>),
    /// A segment that is newer than the state file.
    Segment,
    /// The saved context of sessions. Such a frame may never have reached a segment, so it is
    /// entered in no ledger.
    SavedContext,
}

/// What the caller has to see to once the receiver is done with a frame.
#[derive(Default)]
pub(super) struct Outcome {
    /// The session that the frame has opened.
    pub opened: Option<SessionName>,
    /// The sessions that have a new keyframe, which may have pushed out an old one.
    pub new_keyframes: Vec<SessionName>,
    /// The name of the frame's node, if that is on the deny-list.
    pub denied: Option<String>,
    /// Whether a session was turned away because the table is full.
    pub turned_away: bool,
    /// A catalog that was admitted. It is stored once the decoder has said what is in it.
    catalog: Option<(SessionName, Box<[u8]>)>,
}

/// The collector's part in the receiver's handling of one frame.
pub(super) struct Admission<'a, P> {
    pub fleet: &'a mut Fleet<P>,
    pub batch: &'a mut Batch,
    pub counts: &'a mut Counts,
    pub keys: Option<&'a Keys>,
    pub source: &'a FrameSource<P>,
    pub now: Now,
    pub outcome: Outcome,
}

/// Whether a frame is the catalog of a session that is not open.
fn opens_session(arrival: &Arrival<'_>) -> bool {
    arrival.role == Role::Catalog && arrival.new_context
}

impl<P: Clone + PartialEq> Admission<'_, P> {
    /// Whether the node is not denied, and has room for the session.
    fn lets_in(&mut self, node: &str, arrival: &Arrival<'_>) -> bool {
        // What a node stored before it was denied still belongs in its ledger.
        let is_stored = matches!(self.source, FrameSource::Segment);
        if !is_stored && self.keys.is_some_and(|keys| keys.denies(node)) {
            self.counts.denied += 1;
            self.outcome.denied = Some(node.into());
            false
        } else if opens_session(arrival) && !self.fleet.make_room_for(node, self.now.elapsed) {
            self.counts.untracked += 1;
            self.outcome.turned_away = true;
            false
        } else {
            true
        }
    }

    /// Enters a frame in the ledgers and schedules its answer. Returns the frame's session if the
    /// frame is to be stored.
    fn enter(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> Option<SessionName> {
        let Fleet { nodes, journal, schedule, .. } = &mut *self.fleet;
        let (node, key) = (nodes.get_mut(origin.node)?, SessionKey::of(origin));
        let name = SessionName { node: node.name.clone(), key };
        node.add_session(key, self.now.elapsed);
        let peer = match self.source {
            FrameSource::SavedContext => return Some(name),
            // A frame that was held may have come from another address than the one that freed it.
            FrameSource::Link(peer) => peer.as_ref().filter(|_| !arrival.was_held),
            FrameSource::Segment => None,
        };
        let is_answered = node.session(key).is_some_and(|session| session.latest_route.is_some());
        if is_answered && arrival.waited_millis > LONGEST_HOLD {
            return None;
        }
        node.hear(key, self.now.elapsed);
        let Some(counter) = arrival.counter else { return Some(name) };

        let (role, len, arrived) = (arrival.role, arrival.bytes.len(), self.now.elapsed);
        let frame = Incoming { key, counter, role, len, peer, arrived };
        journal.save(node, key);
        let receipt = node.enter(&frame)?;

        // A repeated catalog or keyframe is stored again if the sender may still send frames that
        // need it. But if no frame is missing, a replayed keyframe would only push out one in use.
        let is_from_link = matches!(self.source, FrameSource::Link(_));
        let is_harmless = || {
            let context = node.session(key).and_then(|session| session.context.as_deref());
            context.is_none_or(SessionContext::has_room_for_keyframe)
        };
        let is_needed =
            || node.is_awaited(key, receipt) && (is_harmless() || node.lacks_frames(key, receipt));
        let is_stored = receipt.entered == Entered::New
            || arrival.new_context && (!is_from_link || is_needed());

        // A session that stays closed cannot be answered, and its sender does not ask for it.
        if is_from_link && (is_stored || !opens_session(arrival)) {
            node.owe_answer(&frame, receipt, schedule);
        }
        if !is_stored {
            self.counts.repeated += u64::from(receipt.entered == Entered::Duplicate);
            self.counts.untracked += u64::from(receipt.entered == Entered::Untracked);
        }
        is_stored.then_some(name)
    }
}

impl<P: Clone + PartialEq> Handler for Admission<'_, P> {
    fn admit(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        // A sender without a key could choose its session so that its frames pass for notes.
        if Note::parse(arrival.bytes).is_some() || !self.lets_in(origin.node, arrival) {
            return false;
        }
        let Some(name) = self.enter(origin, arrival) else { return false };
        let node = self.fleet.nodes.get_mut(origin.node);
        let Some(session) = node.and_then(|node| node.session_mut(name.key)) else { return false };
        if !session.is_open() {
            self.fleet.open_sessions += 1;
            self.outcome.opened = Some(name.clone());
        }
        let context = session.context.get_or_insert_default();
        if arrival.role == Role::Catalog {
            self.outcome.catalog = Some((name, arrival.bytes.into()));
        } else {
            context.store(arrival.role, arrival.bytes, session.heard, self.batch);
            self.outcome.new_keyframes.extend(arrival.new_context.then_some(name));
        }
        true
    }

    fn catalog(&mut self, catalog: &Catalog<'_>) {
        if let Some((name, frame)) = self.outcome.catalog.take()
            && let Some(context) = self.fleet.context_mut(&name)
        {
            context.store_catalog(catalog, &frame, self.now.wall, self.batch);
        }
    }

    fn ended(&mut self, origin: &Origin<'_>, _: Millis, _: bool) {
        let node = self.fleet.nodes.get_mut(origin.node);
        if let Some(session) = node.and_then(|node| node.session_mut(SessionKey::of(origin))) {
            self.fleet.open_sessions -= usize::from(session.is_open());
            session.end();
        }
    }
}
