//! Which alerts stand on one node, across its restarts, its backlogs and the steps of its clock.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use emberwire_core::SessionId;
use emberwire_schema::descriptor::alert::{Alert, AlertState, MAX_ALERTS};
use emberwire_schema::pb::v1::{self, Clock, event::Kind};
use emberwire_schema::{Body, Record, UnixMillis};
use serde::{Deserialize, Serialize};

use super::health::Health;
use super::millis_between;
use super::session::{Dialect, SessionStatus};

/// The sessions that are kept apart: the current one, and those whose backlogs come between.
const MAX_SESSIONS: usize = 4;
/// How long an alert that has ended is still shown as ended.
pub(crate) const ENDED_LINGERS_MILLIS: i64 = 60 * 60 * 1000;

/// The latest change of one alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub time: UnixMillis,
    pub stands: bool,
}

impl Change {
    /// The event by which `node` would have told of it.
    pub fn to_event(self, node: Arc<str>, alert: &Alert) -> Record {
        let kind = if self.stands { Kind::AlertRaised } else { Kind::AlertCleared };
        let event =
            v1::Event { kind: kind.into(), name: alert.name().into(), ..Default::default() };
        let body = Body::Event { device: alert.device().into(), event };
        Record { node, time: self.time, clock: Clock::Synced, body }
    }
}

/// What a [`NodeStatus`] needs to go on after a restart. Times are Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedStatus {
    session: Option<u64>,
    oldest: i64,
    newest: i64,
    alerts: Vec<SavedAlert>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedAlert {
    name: String,
    device: String,
    changed: i64,
    stands: bool,
}

/// The alerts of one node, from its records in the order of their arrival.
///
/// A sender that states its alerts in its samples is taken at its word. One that sends only events
/// has the alerts that its current session has raised, and those that can be inferred.
#[derive(Debug)]
pub(crate) struct NodeStatus {
    stale_after: Duration,
    /// The current one comes last.
    sessions: Vec<SessionStatus>,
    /// It spans sessions, because an agent that is starting has no verdict yet.
    stated: AlertState,
    changes: BTreeMap<Alert, Change>,
}

impl NodeStatus {
    /// A device that is silent for `stale_after`, while its node is not, has gone quiet.
    pub fn new(stale_after: Duration) -> Self {
        Self {
            stale_after,
            sessions: Vec::new(),
            stated: AlertState::default(),
            changes: BTreeMap::new(),
        }
    }

    /// Takes a record that came in `session`. Without one, it counts as the current session's.
    pub fn observe(&mut self, record: &Record, session: Option<SessionId>) {
        // The receiver makes up some losses itself, and a compile entry brings a time of its own.
        if matches!(record.body, Body::Loss { .. } | Body::Compilation(_)) {
            return;
        }
        let id = session.or_else(|| self.sessions.last()?.id);
        match self.sessions.last() {
            Some(current) if current.id == id && current.is_set_back_by(record) => {
                self.redate(record);
            }
            Some(current) if current.id == id => {}
            Some(current) if !current.is_ended_by(record) => return self.add_backlog(record, id),
            _ => self.switch_session(record, id),
        }
        self.sessions.last_mut().into_iter().for_each(|current| current.observe(record));
        self.stated.observe(record);
        self.note_changes(record.time);
    }

    /// The alerts that stand.
    pub fn standing(&self) -> impl Iterator<Item = &Alert> {
        self.changes().filter(|(_, change)| change.stands).map(|(alert, _)| alert)
    }

    /// The alerts that stand, and those that have ended within the last hour.
    pub fn changes(&self) -> impl Iterator<Item = (&Alert, Change)> {
        self.changes.iter().map(|(alert, change)| (alert, *change))
    }

    /// How many more alerts the node has counted than it has named so far.
    pub fn unnamed(&self) -> usize {
        if self.is_stating() { self.stated.unnamed() } else { 0 }
    }

    /// Whether the node has said that it does not know yet whether it is well.
    pub fn is_undecided(&self) -> bool {
        self.is_stating() && self.stated.is_undecided()
    }

    /// The verdict that the alerts alone give.
    pub fn health(&self) -> Health {
        let unnamed = (self.unnamed() > 0).then_some(Health::Alert);
        let calm = if self.is_undecided() { Health::Unknown } else { Health::Ok };
        self.standing().map(Health::of).chain(unnamed).min().unwrap_or(calm)
    }

    /// The times of the current session's records. What the node said outside them is outdated.
    pub fn session_span(&self) -> Option<RangeInclusive<UnixMillis>> {
        self.sessions.last().map(|current| current.oldest..=current.newest)
    }

    /// Whether the samples of the device at `address` have stopped, while the node went on.
    pub fn is_quiet(&self, address: &str) -> bool {
        let current = self.sessions.last();
        current.is_some_and(|it| it.inferred.is_quiet(address, it.newest, self.stale_after))
    }

    /// Returns `None` if there is no alert to remember.
    ///
    /// What is only inferred is left out, because no event would ever clear it.
    pub fn save(&self) -> Option<SavedStatus> {
        let current = self.sessions.last().filter(|_| !self.changes.is_empty())?;
        let told: BTreeSet<_> = self.told().collect();
        let kept = self.changes().filter(|(alert, change)| !change.stands || told.contains(alert));
        let alerts = kept.map(|(alert, Change { time, stands })| SavedAlert {
            name: alert.name().into(),
            device: alert.device().into(),
            changed: time.0,
            stands,
        });
        Some(SavedStatus {
            session: current.id.map(|id| id.0),
            oldest: current.oldest.0,
            newest: current.newest.0,
            alerts: alerts.collect(),
        })
    }

    /// Goes on from `saved`. The records that led to it may be given again, and change nothing.
    pub fn restore(saved: &SavedStatus, stale_after: Duration) -> Self {
        let mut status = Self::new(stale_after);
        let id = saved.session.map(SessionId);
        let mut session = SessionStatus::new(id, UnixMillis(saved.newest), Clock::Synced);
        session.oldest = UnixMillis(saved.oldest);
        for SavedAlert { name, device, changed, stands } in &saved.alerts {
            let alert = Alert::new(device, name);
            let change = Change { time: UnixMillis(*changed), stands: *stands };
            let event = change.to_event(Arc::default(), &alert);
            session.events.observe(&event);
            status.stated.observe(&event);
            status.changes.insert(alert, change);
        }
        status.sessions.push(session);
        status
    }

    /// Whether its alerts are those that it states. Until a new session shows how it tells of its
    /// alerts, it is taken to do as the last one did.
    fn is_stating(&self) -> bool {
        match self.sessions.last().map(|current| current.dialect) {
            Some(Dialect::Statements) => true,
            Some(Dialect::Unknown) => self.stated.stated_at().is_some(),
            Some(Dialect::Events) | None => false,
        }
    }

    /// The alerts that the node itself has told of.
    fn told(&self) -> impl Iterator<Item = &Alert> {
        let by_events = self.sessions.last().filter(|_| !self.is_stating());
        by_events.map_or(&self.stated, |current| &current.events).standing()
    }

    /// Keeps a record of an earlier session, in case that turns out to be the current one.
    fn add_backlog(&mut self, record: &Record, id: Option<SessionId>) {
        let mut session = self.take_session(record, id);
        session.observe(record);
        self.sessions.insert(self.sessions.len().saturating_sub(1), session);
    }

    fn switch_session(&mut self, record: &Record, id: Option<SessionId>) {
        if self.sessions.last().is_some_and(|current| record.time < current.newest) {
            // Statements are ordered by their times, and the new session's are earlier.
            self.stated = AlertState::default();
            self.changes.values_mut().for_each(|change| change.time = change.time.min(record.time));
        }
        let session = self.take_session(record, id);
        self.sessions.reserve_exact(1);
        self.sessions.push(session);
    }

    /// Takes the session `id` out of the list, or else starts it with `record`.
    fn take_session(&mut self, record: &Record, id: Option<SessionId>) -> SessionStatus {
        if let Some(place) = self.sessions.iter().position(|session| session.id == id) {
            return self.sessions.remove(place);
        }
        if self.sessions.len() == MAX_SESSIONS {
            self.sessions.remove(0);
        }
        SessionStatus::new(id, record.time, record.clock)
    }

    /// Moves all that is known to the time of `record`, so that later records count as later.
    fn redate(&mut self, record: &Record) {
        let UnixMillis(time) = record.time;
        let session = self.sessions.last().and_then(|current| current.id).map(|id| id.0);
        let mut alerts = self.save().map(|saved| saved.alerts).unwrap_or_default();
        alerts.iter_mut().for_each(|alert| alert.changed = alert.changed.min(time));
        let saved = SavedStatus { session, oldest: time, newest: time, alerts };
        *self = Self::restore(&saved, self.stale_after);
    }

    /// Notes what the record at `time` has changed.
    fn note_changes(&mut self, time: UnixMillis) {
        let Some(current) = self.sessions.last() else { return };
        let mut standing: BTreeSet<_> = self.told().cloned().collect();
        if !self.is_stating() {
            standing.extend(current.inferred.standing(current.newest, self.stale_after));
        }
        let is_crowded = self.changes.len() > MAX_ALERTS;
        self.changes.retain(|alert, change| {
            let stands = standing.remove(alert);
            if stands != change.stands {
                *change = Change { time: time.max(change.time), stands };
                return true;
            }
            let age = millis_between(change.time, current.newest);
            stands || !is_crowded && age < ENDED_LINGERS_MILLIS
        });
        let raised = standing.into_iter().map(|alert| (alert, Change { time, stands: true }));
        self.changes.extend(raised);
    }
}
