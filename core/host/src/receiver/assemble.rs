//! Turning what the core's decoder finds into owned, dated records.

use emberwire_core::receive::{Arrival, Gap, Handler, Rejection};
use emberwire_core::{Catalog, Description, Millis, Origin, Value};
use emberwire_schema::pb::v1::loss::Cause;
use emberwire_schema::{Body, Record, Sample, UnixMillis, xla};

use super::session::{LostRun, ReadSession};
use super::shared::Shared;
use crate::clock::Now;
use crate::event::{FrameInfo, ReadEvent};
use crate::notice::Notice;

/// Milliseconds of silence after which a session that has a successor counts as ended.
const ABANDONED_AFTER: u32 = 15_000;

/// The handler for a first pass, which looks only at catalogs.
pub(super) struct Previewer<'a> {
    pub shared: &'a mut Shared,
    pub arrival: UnixMillis,
}

impl Handler for Previewer<'_> {
    fn catalog(&mut self, catalog: &Catalog<'_>) {
        self.shared.preview(catalog, self.arrival);
    }
}

/// The handler for the decoder of one tag, for the length of one call.
pub(super) struct Assembler<'a> {
    pub sessions: &'a mut Vec<ReadSession>,
    pub shared: &'a mut Shared,
    pub observer: &'a mut dyn Handler,
    pub now: Now,
}

#[inline]
fn find<'a>(sessions: &'a mut [ReadSession], origin: &Origin<'_>) -> Option<&'a mut ReadSession> {
    sessions
        .iter_mut()
        .rfind(|session| session.id == origin.session && *session.node == *origin.node)
}

impl Assembler<'_> {
    /// Reports sessions that fell silent without closing, once their box has started another.
    pub fn report_abandoned(&mut self) {
        for session in self.sessions.iter_mut() {
            catch_up(self.shared, session);
            if self.now.elapsed >= session.heard.after(ABANDONED_AFTER) {
                self.shared.report_unclosed(session, false);
            }
        }
    }
}

/// Brings a session up to date before the decoder's next result for it: its name, and the awaited
/// records that its last result has shown to be lost.
#[inline]
fn catch_up(shared: &mut Shared, session: &mut ReadSession) {
    shared.update_name(session);
    if let Some(gap) = session.awaited.take_overtaken() {
        shared.report_gap(session, gap);
    }
}

impl Handler for Assembler<'_> {
    fn admit(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        self.shared.stats.verified += 1;
        if let Some(session) = find(self.sessions, origin) {
            session.heard = self.now.elapsed;
            catch_up(self.shared, session);
        }
        if self.shared.frames {
            self.shared.events.push(ReadEvent::Frame(FrameInfo::new(origin, arrival)));
        }
        self.observer.admit(origin, arrival)
    }

    fn catalog(&mut self, catalog: &Catalog<'_>) {
        if find(self.sessions, &catalog.origin).is_none() {
            self.sessions.reserve_exact(1);
            self.sessions.push(self.shared.open(catalog, self.now.elapsed));
        }
        if let Some(session) = find(self.sessions, &catalog.origin) {
            // The first pass has seen every time of arrival, so its estimate is final.
            if catalog.anchor.is_some() || !session.previewed {
                session.anchors.observe(catalog, self.now.wall);
            }
            session.latest = session.latest.max(catalog.now);
            self.shared.check_name(session, catalog);
            if catalog.closed {
                session.end_is_known = true;
                self.shared.report_awaited(session);
            }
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
        let layout = session.layout(device);
        self.shared
            .deliver(session.record(at, Body::Sample(Sample { layout, values: values.into() })));
    }

    fn record(&mut self, origin: &Origin<'_>, at: Millis, record: &emberwire_core::Record<'_>) {
        let Some(session) = find(self.sessions, origin) else { return };
        let Some(body) = Body::from_control(record, session.anchors.date(at).0) else {
            return self.rejected(Rejection::Unknown);
        };
        if let Body::Loss { loss, .. } = &body {
            let is_uncounted = loss.records == 0 && !loss.detail.contains(super::COUNTED_AS_GAPS);
            self.shared.stats.uncounted_losses += u64::from(is_uncounted);
            self.shared.stats.lost =
                self.shared.stats.lost.saturating_add(loss.records.min(u32::MAX.into()));
            if matches!(loss.cause(), Cause::SpoolFull | Cause::Damaged) {
                self.shared.nodes.note_reported(&session.name, loss.records);
            }
        }
        self.shared.deliver(session.record(at, body));
    }

    fn compilation(&mut self, origin: &Origin<'_>, at: Option<Millis>, entry: &[u8]) {
        let Some(session) = find(self.sessions, origin) else { return };
        catch_up(self.shared, session);
        session.awaited.entry_arrived(at.unwrap_or(session.latest));
        let (time, clock) = session.anchors.date(at.unwrap_or(session.latest));
        let own_time = at.is_none().then(|| xla::timestamp(entry).ok().flatten()).flatten();
        let (node, body) = (session.name.clone(), Body::Compilation(entry.into()));
        let record = Record { node, time: own_time.unwrap_or(time), clock: clock.into(), body };
        self.shared.deliver(record);
    }

    fn gap(&mut self, origin: &Origin<'_>, gap: &Gap<'_>) {
        let Some(session) = find(self.sessions, origin) else { return };
        if session.joined && gap.after.is_none() {
            return;
        }
        catch_up(self.shared, session);
        let gap = LostRun::from(gap);
        if session.end_is_known || !session.awaited.keep(&gap) {
            self.shared.report_gap(session, gap);
        }
    }

    fn recovered(&mut self, origin: &Origin<'_>, records: u32) {
        if !find(self.sessions, origin).is_some_and(|session| session.awaited.recover()) {
            self.shared.stats.recovered += u64::from(records);
        }
    }

    fn ended(&mut self, origin: &Origin<'_>, last: Millis, closed: bool) {
        if let Some(session) = find(self.sessions, origin) {
            catch_up(self.shared, session);
            self.shared.close(session);
            self.sessions
                .retain(|session| session.id != origin.session || *session.node != *origin.node);
        }
        self.observer.ended(origin, last, closed);
    }

    fn rejected(&mut self, why: Rejection<'_>) {
        self.observer.rejected(why);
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
            self.shared.obstacle.get_or_insert_with(|| notice.clone());
            self.shared.notify(notice);
        }
    }
}
