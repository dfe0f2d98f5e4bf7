//! Turning what the core's decoder finds into owned, dated records.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use emberwire_core::receive::{Arrival, Gap, Handler, Missing, Rejection};
use emberwire_core::{Catalog, Description, Millis, Origin, SessionId, SpoolId, Tag, Value};
use emberwire_schema::pb::v1::{self, loss::Cause};
use emberwire_schema::{Body, Layout, Record, Sample, UnixMillis, xla};

use super::ReceiverOptions;
use super::anchors::Anchors;
use super::queue::EventQueue;
use super::stats::Stats;
use crate::clock::Now;
use crate::event::{FrameInfo, ReadEvent};
use crate::notice::Notice;

/// Most different notices. A sender without a key can make up any number of names.
const MAX_NOTICES: usize = 256;
/// Most sessions whose anchors a first pass keeps.
const MAX_PREVIEWED: usize = 1 << 20;
/// Milliseconds of silence after which a session that has a successor counts as ended.
const ABANDONED_AFTER: u32 = 15_000;

/// What is kept about a session beside its decoder.
pub(super) struct Session {
    node: Arc<str>,
    id: SessionId,
    anchors: Anchors,
    /// Whether a first pass has seen all its catalogs.
    previewed: bool,
    /// Each device's description as it is on the wire, with the layout that was made from it.
    layouts: Vec<(Box<[u8]>, Arc<Layout>)>,
    /// The latest time that was seen on the sender's clock.
    latest: Millis,
    /// When the session was last heard, on the receiver's clock.
    heard: Millis,
    /// Whether the session has closed, or has been reported for not closing.
    end_is_known: bool,
    /// Whether the receiver joined the session midway on purpose.
    joined: bool,
}

impl Session {
    #[inline]
    fn record(&mut self, at: Millis, body: Body) -> Record {
        self.latest = self.latest.max(at);
        let (time, clock) = self.anchors.date(at);
        Record { node: self.node.clone(), time, clock: clock.into(), body }
    }
}

/// What is kept about a node while it has sessions.
struct Node {
    sessions: usize,
    newest: (SessionId, Option<SpoolId>),
    /// Records that the node has reported as dropped from its spool. They also show as gaps, and
    /// are subtracted from those so that they count once.
    reported_by_sender: u64,
}

/// The state that all tags share: the output, the counts and the table of nodes.
#[derive(Default)]
pub(super) struct Shared {
    pub items: EventQueue,
    pub stats: Stats,
    /// The first reason, other than damage, for which a frame was rejected.
    pub obstacle: Option<Notice>,
    pub notices: HashSet<Notice>,
    nodes: HashMap<Arc<str>, Node>,
    previewed: HashMap<(Tag, SessionId), Anchors>,
    /// Whether the input holds all that its sessions sent.
    pub complete: bool,
    /// Whether sessions that start now are joined midway on purpose.
    pub joining: bool,
    /// Whether each frame is reported as an event.
    frames: bool,
}

impl Shared {
    pub fn new(options: &ReceiverOptions) -> Self {
        Self { complete: options.complete, frames: options.frames, ..Self::default() }
    }

    /// A handler that only collects anchors.
    pub fn anchors_seen_at(&mut self, arrival: UnixMillis) -> impl Handler + '_ {
        struct Preview<'a>(&'a mut HashMap<(Tag, SessionId), Anchors>, UnixMillis);

        impl Handler for Preview<'_> {
            fn catalog(&mut self, catalog: &Catalog<'_>) {
                let key = (catalog.origin.tag(), catalog.origin.session);
                if self.0.len() < MAX_PREVIEWED || self.0.contains_key(&key) {
                    self.0.entry(key).or_default().observe(catalog, self.1);
                }
            }
        }
        Preview(&mut self.previewed, arrival)
    }

    fn notice(&mut self, notice: Notice) {
        if self.notices.len() < MAX_NOTICES && self.notices.insert(notice.clone()) {
            self.obstacle.get_or_insert_with(|| notice.clone());
            self.items.push(ReadEvent::Notice(notice));
        }
    }

    #[inline]
    fn deliver(&mut self, record: Record) {
        let taken = self.items.push_record(record);
        *(if taken { &mut self.stats.records } else { &mut self.stats.lost }) += 1;
    }

    fn loss(&mut self, session: &mut Session, at: Millis, device: String, loss: v1::Loss) {
        self.stats.lost += loss.records;
        self.items.push_record(session.record(at, Body::Loss { device, loss }));
    }

    /// Reports a session that has not closed, if its input is over or its node has started another.
    fn report_unclosed(&mut self, session: &mut Session, input_is_over: bool) {
        let superseded =
            self.nodes.get(&session.node).is_some_and(|node| node.newest.0 != session.id);
        if !session.end_is_known && (input_is_over || superseded) {
            session.end_is_known = true;
            self.stats.unclosed += 1;
            let loss = v1::Loss {
                cause: Cause::Unclosed.into(),
                detail: "any records after this".into(),
                ..Default::default()
            };
            self.loss(session, session.latest, String::new(), loss);
        }
    }
}

/// The handler for the decoder of one tag, for the length of one call.
pub(super) struct Assembler<'a> {
    pub sessions: &'a mut Vec<Session>,
    pub shared: &'a mut Shared,
    pub observer: &'a mut dyn Handler,
    pub now: Now,
}

#[inline]
fn find<'a>(sessions: &'a mut [Session], origin: &Origin<'_>) -> Option<&'a mut Session> {
    sessions
        .iter_mut()
        .rfind(|session| session.id == origin.session && *session.node == *origin.node)
}

impl Assembler<'_> {
    /// Reports sessions that fell silent without closing, once their node has started another.
    pub fn report_abandoned(&mut self) {
        for session in self
            .sessions
            .iter_mut()
            .filter(|session| self.now.elapsed >= session.heard.after(ABANDONED_AFTER))
        {
            self.shared.report_unclosed(session, false);
        }
    }

    fn add_session(&mut self, catalog: &Catalog<'_>) {
        let Origin { node, session: id, spool, .. } = catalog.origin;
        let node = self
            .shared
            .nodes
            .get_key_value(node)
            .map_or_else(|| node.into(), |(name, _)| name.clone());
        let known = self.shared.nodes.entry(node.clone()).or_insert(Node {
            sessions: 0,
            newest: (id, spool),
            reported_by_sender: 0,
        });
        known.sessions += 1;
        // A backlog introduces sessions that are older than the live one.
        let is_older = |(new, old): (SpoolId, SpoolId)| {
            new.generation == old.generation && new.boot < old.boot
        };
        if !spool.zip(known.newest.1).is_some_and(is_older) {
            known.newest = (id, spool);
        }
        let previewed = self.shared.previewed.remove(&(catalog.origin.tag(), id));
        self.sessions.reserve_exact(1);
        self.sessions.push(Session {
            node,
            id,
            previewed: previewed.is_some(),
            anchors: previewed.unwrap_or_default(),
            layouts: Vec::new(),
            latest: catalog.now,
            heard: self.now.elapsed,
            end_is_known: false,
            joined: self.shared.joining,
        });
    }
}

impl Handler for Assembler<'_> {
    fn admit(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        self.shared.stats.verified += 1;
        if let Some(session) = find(self.sessions, origin) {
            session.heard = self.now.elapsed;
        }
        if self.shared.frames {
            self.shared.items.push(ReadEvent::Frame(FrameInfo::new(origin, arrival)));
        }
        self.observer.admit(origin, arrival)
    }

    fn catalog(&mut self, catalog: &Catalog<'_>) {
        if find(self.sessions, &catalog.origin).is_none() {
            self.add_session(catalog);
        }
        if let Some(session) = find(self.sessions, &catalog.origin) {
            // The first pass has seen every time of arrival, so its estimate is final.
            if catalog.anchor.is_some() || !session.previewed {
                session.anchors.observe(catalog, self.now.wall);
            }
            session.latest = session.latest.max(catalog.now);
            session.end_is_known |= catalog.closed;
        }
        self.observer.catalog(catalog);
    }

    #[inline]
    fn sample(
        &mut self,
        origin: &Origin<'_>,
        device: Description<'_>,
        at: Millis,
        values: &[Value],
    ) {
        let Some(session) = find(self.sessions, origin) else { return };
        let layout = match session.layouts.iter().find(|(bytes, _)| **bytes == *device.as_bytes()) {
            Some((_, layout)) => layout.clone(),
            None => {
                if session.layouts.len() == emberwire_core::MAX_DEVICES {
                    session.layouts.remove(0);
                }
                let layout = Arc::new(Layout::from(device));
                session.layouts.push((device.as_bytes().into(), layout.clone()));
                layout
            }
        };
        self.shared
            .deliver(session.record(at, Body::Sample(Sample { layout, values: values.into() })));
    }

    fn record(&mut self, origin: &Origin<'_>, at: Millis, record: &emberwire_core::Record<'_>) {
        let Some(session) = find(self.sessions, origin) else { return };
        let Some(body) = Body::from_control(record, session.anchors.date(at).0) else {
            return self.rejected(Rejection::Unknown);
        };
        if let Body::Loss { loss, .. } = &body {
            self.shared.stats.uncounted_losses += u64::from(loss.records == 0);
            self.shared.stats.lost =
                self.shared.stats.lost.saturating_add(loss.records.min(u32::MAX.into()));
            if let (Cause::SpoolFull | Cause::Damaged, Some(node)) =
                (loss.cause(), self.shared.nodes.get_mut(origin.node))
            {
                node.reported_by_sender = node.reported_by_sender.saturating_add(loss.records);
            }
        }
        self.shared.deliver(session.record(at, body));
    }

    fn compilation(&mut self, origin: &Origin<'_>, at: Option<Millis>, entry: &[u8]) {
        let Some(session) = find(self.sessions, origin) else { return };
        let (time, clock) = session.anchors.date(at.unwrap_or(session.latest));
        let own_time = at.is_none().then(|| xla::timestamp(entry).ok().flatten()).flatten();
        let (node, body) = (session.node.clone(), Body::Compilation(entry.into()));
        let record = Record { node, time: own_time.unwrap_or(time), clock: clock.into(), body };
        self.shared.deliver(record);
    }

    fn gap(&mut self, origin: &Origin<'_>, gap: &Gap<'_>) {
        let Some(session) = find(self.sessions, origin) else { return };
        if session.joined && gap.after.is_none() {
            return;
        }
        let mut records = u64::from(gap.records);
        if let (Some(_), Some(node)) = (origin.spool, self.shared.nodes.get_mut(origin.node)) {
            let counted_already = node.reported_by_sender.min(records);
            node.reported_by_sender -= counted_already;
            records -= counted_already;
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
            self.shared.loss(session, gap.before, device.unwrap_or_default(), loss);
        }
    }

    fn recovered(&mut self, _: &Origin<'_>, records: u32) {
        self.shared.stats.recovered += u64::from(records);
    }

    fn ended(&mut self, origin: &Origin<'_>, last: Millis, closed: bool) {
        if let Some(session) = find(self.sessions, origin) {
            self.shared.report_unclosed(session, self.shared.complete);
            self.sessions
                .retain(|session| session.id != origin.session || *session.node != *origin.node);
            if let Some(node) = self.shared.nodes.get_mut(origin.node) {
                node.sessions -= 1;
                if node.sessions == 0 {
                    self.shared.nodes.remove(origin.node);
                }
            }
        }
        self.observer.ended(origin, last, closed);
    }

    fn rejected(&mut self, why: Rejection<'_>) {
        let stats = &mut self.shared.stats;
        let (count, notice) = match why {
            Rejection::Duplicate => (&mut stats.duplicates, None),
            Rejection::Unknown => (&mut stats.unknown, None),
            Rejection::NewerVersion(version) => {
                (&mut stats.unknown, Some(Notice::NewerVersion(version)))
            }
            Rejection::Unsealed => (&mut stats.unsealed, Some(Notice::Unsealed)),
            Rejection::NoKey(node) => {
                (&mut stats.wrong_key, Some(Notice::NoKey { node: node.into() }))
            }
            Rejection::WrongKey(node) => {
                (&mut stats.wrong_key, Some(Notice::WrongKey { node: node.into() }))
            }
            _ => (&mut stats.damaged, None),
        };
        *count += 1;
        if let Some(notice) = notice {
            self.shared.notice(notice);
        }
    }
}
