//! The state that all of a receiver's decoders share: its output, its counts and its boxes.

use std::collections::{HashMap, HashSet};

use emberwire_core::receive::Missing;
use emberwire_core::{Catalog, Millis, Origin, SessionId, SessionTag};
use emberwire_schema::pb::v1::{self, loss::Cause};
use emberwire_schema::{Body, Record, UnixMillis};

use super::anchors::Anchors;
use super::names::{BoxIndex, Names};
use super::nodes::{Nodes, Run};
use super::queue::EventQueue;
use super::session::{Awaited, LostRun, ReadSession};
use super::stats::Stats;
use crate::event::ReadEvent;
use crate::notice::Notice;

/// Most different notices. A sender without a key can make up any number of names.
const MAX_NOTICES: usize = 256;
/// Most sessions that a first pass keeps.
const MAX_PREVIEWED: usize = 1 << 20;

/// What a first pass has learnt about a session.
#[derive(Default)]
struct Preview {
    anchors: Anchors,
    /// The session's box, for when the table of names has had to leave the session out.
    index: BoxIndex,
}

#[derive(Default)]
pub(super) struct Shared {
    pub events: EventQueue,
    pub stats: Stats,
    /// The first reason, other than damage, for which a frame was rejected.
    pub obstacle: Option<Notice>,
    pub notices: HashSet<Notice>,
    pub nodes: Nodes,
    names: Names,
    /// How often a session has turned out to be from another box.
    renames: u64,
    previews: HashMap<(SessionTag, SessionId), Preview>,
    /// Whether the input holds all that its sessions sent.
    pub complete: bool,
    /// Whether sessions that start now are joined midway on purpose.
    pub joining: bool,
    /// Whether each frame is reported as an event.
    pub frames: bool,
    /// Whether nothing that a spooled session lacks is reported.
    pub caller_counts_spooled_losses: bool,
}

impl Shared {
    pub fn new(complete: bool, frames: bool) -> Self {
        Self { complete, frames, ..Self::default() }
    }

    /// Takes a catalog of the first pass.
    pub fn preview(&mut self, catalog: &Catalog<'_>, arrival: UnixMillis) {
        let key = (catalog.origin.tag(), catalog.origin.session);
        if self.previews.contains_key(&key) {
            self.names.advance(catalog);
        } else if self.previews.len() < MAX_PREVIEWED {
            self.add_name(catalog);
        } else {
            return;
        }
        self.previews.entry(key).or_default().anchors.observe(catalog, arrival);
    }

    fn add_name(&mut self, catalog: &Catalog<'_>) {
        let node = self.names.intern(catalog.origin.node);
        if let Some(left_out) = self.names.add(&node, catalog) {
            let key = (Origin::new(&node, left_out.session).tag(), left_out.session);
            self.previews.entry(key).and_modify(|preview| preview.index = left_out.index);
        }
    }

    /// Starts a session at its first catalog.
    pub fn open(&mut self, catalog: &Catalog<'_>, heard: Millis) -> ReadSession {
        let Origin { node, session: id, spool, .. } = catalog.origin;
        let preview = self.previews.remove(&(catalog.origin.tag(), id));
        if preview.is_none() && self.names.index_of(node, id).is_none() {
            self.add_name(catalog);
        }
        let (previewed, preview) = (preview.is_some(), preview.unwrap_or_default());
        let index = self.names.index_of(node, id).unwrap_or(preview.index);
        let node = self.names.intern(node);
        let name = index.name(&node);
        self.nodes.add(&name, Run { id, spool });
        ReadSession {
            node,
            id,
            is_spooled: spool.is_some(),
            index,
            name,
            renames_seen: self.renames,
            anchors: preview.anchors,
            previewed,
            layouts: Vec::new(),
            latest: catalog.now,
            heard,
            end_is_known: false,
            joined: self.joining,
            awaited: Awaited::default(),
        }
    }

    /// Looks for a clash of names in a session's catalog, and gives notice of one.
    pub fn check_name(&mut self, session: &mut ReadSession, catalog: &Catalog<'_>) {
        for moved in self.names.advance(catalog) {
            let (from, to) = (moved.from.name(&session.node), moved.to.name(&session.node));
            self.nodes.transfer(moved.session, &from, &to);
            self.renames += 1;
        }
        self.update_name(session);
        // Half of the notices are kept for the reasons why frames are rejected.
        if let Some(cause) = self.names.cause(&session.node)
            && self.notices.len() < MAX_NOTICES / 2
        {
            self.notify(Notice::NameClash { node: session.node.to_string(), cause });
        }
    }

    /// Renames a session if any catalog since the last call has shown it to be from another box.
    #[inline]
    pub fn update_name(&self, session: &mut ReadSession) {
        if std::mem::replace(&mut session.renames_seen, self.renames) != self.renames
            && let Some(index) = self.names.index_of(&session.node, session.id)
            && index != session.index
        {
            (session.index, session.name) = (index, index.name(&session.node));
        }
    }

    /// Forgets a session that its decoder has ended.
    pub fn close(&mut self, session: &mut ReadSession) {
        self.report_unclosed(session, self.complete);
        self.nodes.remove(&session.name, session.id);
        self.names.remove(&session.node, session.id);
    }

    /// Gives a notice, unless it has been given.
    pub fn notify(&mut self, notice: Notice) {
        if self.notices.len() < MAX_NOTICES && self.notices.insert(notice.clone()) {
            self.events.push(ReadEvent::Notice(notice));
        }
    }

    #[inline]
    pub fn deliver(&mut self, record: Record) {
        let taken = self.events.push_record(record);
        *(if taken { &mut self.stats.records } else { &mut self.stats.lost }) += 1;
    }

    /// Reports records as lost, as far as their sender has not done so itself.
    pub fn report_gap(&mut self, session: &mut ReadSession, gap: LostRun<'_>) {
        let mut records = u64::from(gap.records);
        if session.is_spooled && self.caller_counts_spooled_losses {
            return;
        } else if session.is_spooled {
            records = self.nodes.unreported(&session.name, records);
        }
        let (device, kind) = match gap.missing {
            Missing::Samples(device) => {
                (device.map(|device| device.address().as_str().into()), "samples")
            }
            Missing::Compilations => (None, "compile entries"),
            _ => (None, "events and other records"),
        };
        if records > 0 {
            let since = gap.after.map(|after| session.anchors.date(after).0.into());
            let loss = v1::Loss { cause: Cause::Link.into(), records, since, detail: kind.into() };
            self.report_loss(session, gap.before, device.unwrap_or_default(), loss);
        }
    }

    /// Reports the records that were awaited as long as the session ran.
    pub fn report_awaited(&mut self, session: &mut ReadSession) {
        session.awaited.take_all().for_each(|gap| self.report_gap(session, gap));
    }

    /// Reports a session that has not closed, if its input is over or its box has started another.
    pub fn report_unclosed(&mut self, session: &mut ReadSession, input_is_over: bool) {
        self.update_name(session);
        if session.end_is_known
            || session.is_spooled && self.caller_counts_spooled_losses
            || !input_is_over && !self.nodes.is_superseded(&session.name, session.id)
        {
            return;
        }
        self.report_awaited(session);
        session.end_is_known = true;
        self.stats.unclosed += 1;
        let detail = "any records after this".into();
        let loss = v1::Loss { cause: Cause::Unclosed.into(), detail, ..Default::default() };
        self.report_loss(session, session.latest, String::new(), loss);
    }

    fn report_loss(
        &mut self,
        session: &mut ReadSession,
        at: Millis,
        device: String,
        loss: v1::Loss,
    ) {
        self.stats.lost += loss.records;
        self.events.push_record(session.record(at, Body::Loss { device, loss }));
    }
}
