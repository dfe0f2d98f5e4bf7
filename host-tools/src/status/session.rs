//! One run of a sender. Its events say nothing about any other run.

use emberwire_core::SessionId;
use emberwire_schema::descriptor::alert::AlertState;
use emberwire_schema::descriptor::{ALERT_COUNT, HOST, group};
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::{Body, Record, UnixMillis};

use super::inferred::Inferred;
use super::is_ahead;
use crate::units::now;

/// How a sender tells of its alerts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// It has sent no sample of its host, which would show that.
    Unknown,
    /// It sends an event when one is raised or cleared, and nothing in between.
    Events,
    /// Each sample of its host states them all.
    Statements,
}

#[derive(Debug)]
pub(super) struct SessionStatus {
    /// `None` for records that came in no frame, such as the rows of a CSV.
    pub id: Option<SessionId>,
    pub oldest: UnixMillis,
    pub newest: UnixMillis,
    /// The clock of the newest record.
    pub clock: Clock,
    pub dialect: Dialect,
    /// Its alerts, by its events alone.
    pub events: AlertState,
    pub inferred: Inferred,
}

impl SessionStatus {
    pub fn new(id: Option<SessionId>, time: UnixMillis, clock: Clock) -> Self {
        Self {
            id,
            oldest: time,
            newest: time,
            clock,
            dialect: Dialect::Unknown,
            events: AlertState::default(),
            inferred: Inferred::default(),
        }
    }

    pub fn observe(&mut self, record: &Record) {
        self.oldest = self.oldest.min(record.time);
        if record.time >= self.newest {
            (self.newest, self.clock) = (record.time, record.clock);
        }
        match &record.body {
            Body::Event { .. } => self.events.observe(record),
            Body::Sample(sample) if group::device_of(&sample.layout.device) == HOST => {
                if sample.layout.metrics.iter().any(|metric| metric.name == ALERT_COUNT.name()) {
                    (self.dialect, self.inferred) = (Dialect::Statements, Inferred::default());
                } else if self.dialect == Dialect::Unknown && sample.layout.device == HOST {
                    self.dialect = Dialect::Events;
                }
            }
            _ => {}
        }
        if self.dialect != Dialect::Statements {
            self.inferred.observe(record);
        }
    }

    /// Whether `record` is dated before the newest one only because the clock has been put right.
    pub fn is_set_back_by(&self, record: &Record) -> bool {
        let has_synced = self.clock == Clock::Unsynced && record.clock == Clock::Synced;
        record.time < self.newest
            && (has_synced || is_ahead(self.newest, now()) && !is_ahead(record.time, now()))
    }

    /// Whether `record`, of another session, shows that this one is over. If it does not, it is
    /// part of a backlog.
    pub fn is_ended_by(&self, record: &Record) -> bool {
        // The times of a clock that is not synchronised give no order, so arrival has to.
        record.time >= self.newest
            || [self.clock, record.clock].contains(&Clock::Unsynced)
            || self.is_set_back_by(record)
    }
}
