//! Deciding, for each frame that passed its check, whether it is stored and acknowledged.

use emberwire_core::delivery::Entered;
use emberwire_core::receive::{Arrival, Handler};
use emberwire_core::{Catalog, Millis, Origin, Role};
use emberwire_host::note::Note;
use emberwire_host::{Keys, Now};

use super::fleet::{Fleet, SessionKey};
use super::ledger::Subject;
use super::options::Counts;
use crate::store::Batch;

/// Where frames come from.
pub(super) enum FrameSource<P> {
    /// A link, and the sender's address on it if it can be answered.
    Link(Option<P>),
    /// A segment that is newer than the state file.
    Segment,
    /// Saved context. It may never have reached a segment, so no ledger hears of it.
    SavedContext,
}

/// What the caller has to see to once the receiver is done with a frame.
#[derive(Default)]
pub(super) struct Outcome {
    /// Sessions that are new or have a new keyframe.
    pub changed: Vec<SessionKey>,
    pub denied: Option<String>,
    pub crowded: bool,
    pub urgent: bool,
    /// A catalog is stored once the decoder has said what is in it.
    catalog: Vec<u8>,
}

pub(super) struct Admission<'a, P> {
    pub fleet: &'a mut Fleet<P>,
    pub batch: &'a mut Batch,
    pub counts: &'a mut Counts,
    pub keys: Option<&'a Keys>,
    pub source: &'a FrameSource<P>,
    pub now: Now,
    pub outcome: Outcome,
}

impl<P: Clone + PartialEq> Admission<'_, P> {
    /// Whether the node may speak at all.
    fn lets_in(&mut self, origin: &Origin<'_>, starts_session: bool) -> bool {
        // What a node stored before it was denied still belongs in its ledger.
        if !matches!(self.source, FrameSource::Segment)
            && self.keys.is_some_and(|it| it.denies(origin.node))
        {
            self.counts.denied += 1;
            self.outcome.denied = Some(origin.node.into());
            false
        } else if starts_session && !self.fleet.make_room_for(origin.node, self.now.wall) {
            self.counts.untracked += 1;
            self.outcome.crowded = true;
            false
        } else {
            true
        }
    }
}

impl<P: Clone + PartialEq> Handler for Admission<'_, P> {
    fn admit(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        let starts_session = arrival.role == Role::Catalog && arrival.new_context;
        // A sender without a key could choose its session so that its frames pass for notes.
        if Note::parse(arrival.bytes).is_some() || !self.lets_in(origin, starts_session) {
            return false;
        }
        let Some(node) = self.fleet.nodes.get_mut(origin.node) else { return false };
        match (self.source, arrival.counter) {
            (_, None) => {}
            (FrameSource::SavedContext, _) => node.account(origin).meet(origin),
            (source, Some(counter)) => {
                if !std::mem::replace(&mut node.busy, true) {
                    self.fleet.busy.push(node.name.clone());
                }
                let account = node.account(origin);
                let entered = account.enter(origin, counter, arrival.role);
                account.meet(origin);
                if let FrameSource::Link(peer) = source {
                    // A frame that was held came from wherever it came from.
                    let peer = peer.as_ref().filter(|_| !arrival.was_held);
                    let number = origin.spool.map_or(0, |spool| spool.number(counter));
                    self.outcome.urgent |= account.owe(peer, arrival.bytes.len(), number, entered);
                }
                // Without its context, not even the frame at the floor could be checked. But if
                // nothing is missing, a replayed keyframe would only push out one that is in use.
                let (awaits, has_hole) = (account.awaits(origin), account.has_hole());
                let is_welcome =
                    || has_hole || starts_session || node.has_room_for_keyframe(origin.session);
                let is_needed = arrival.new_context
                    && (awaits && is_welcome() || matches!(source, FrameSource::Segment));
                if entered != Entered::New && !is_needed {
                    self.counts.repeated += u64::from(entered == Entered::Duplicate);
                    self.counts.untracked += u64::from(entered == Entered::Untracked);
                    return false;
                }
            }
        }
        node.heard = node.heard.max(self.now.wall);
        self.fleet.sessions += usize::from(starts_session);
        if arrival.new_context {
            self.outcome.changed.push((node.name.clone(), origin.session));
        }
        match arrival.role {
            Role::Catalog => self.outcome.catalog = arrival.bytes.into(),
            role => node.session(origin, self.now.wall).store(role, arrival.bytes, self.batch),
        }
        true
    }

    fn catalog(&mut self, catalog: &Catalog<'_>) {
        if let Some(node) = self.fleet.nodes.get_mut(catalog.origin.node) {
            let context = node.session(&catalog.origin, self.now.wall);
            context.store_catalog(catalog, &self.outcome.catalog, self.now.wall, self.batch);
        }
    }

    fn ended(&mut self, origin: &Origin<'_>, _: Millis, _: bool) {
        self.fleet.sessions = self.fleet.sessions.saturating_sub(1);
        if let Some(node) = self.fleet.nodes.get_mut(origin.node) {
            node.sessions.retain(|context| context.session != origin.session);
            let window = Subject::Session(origin.session.0);
            node.accounts.iter_mut().filter(|it| it.subject == window).for_each(|it| it.close());
        }
    }
}
