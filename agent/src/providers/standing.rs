//! The alerts that stand on this node, which every sample of the host repeats.
//!
//! The sampler, the workers' supervisors and the canaries all raise alerts, each on its own thread.
//! A process is one node, so there is one table for the process.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use emberwire_schema::descriptor::alert::{Alert, MAX_ALERTS};
use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::{MetricInfo, Value};

use crate::log::say;
use crate::outbox::Outbox;

/// How long a cleared alert keeps its flag. Each change to the list of flags costs a keyframe, so
/// an alert that comes and goes should find its flag still there.
const FLAG_LINGERS: Duration = Duration::from_secs(3600);

static TABLE: Mutex<Table> = Mutex::new(Table(Vec::new()));

fn table() -> MutexGuard<'static, Table> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An alert that has been raised or cleared, and whose event has yet to be sent.
#[must_use]
#[derive(Debug)]
pub struct Change {
    alert: Alert,
    stands: bool,
    message: String,
}

impl Change {
    /// Tells stderr, and sends the event, which also flushes the samples that wait.
    pub fn announce(self, outbox: &Outbox) {
        let Self { alert, stands, message } = self;
        let (kind, verb) =
            if stands { (Kind::AlertRaised, "raised") } else { (Kind::AlertCleared, "cleared") };
        let separator = if alert.device().is_empty() { "" } else { ": " };
        say!("{}{separator}{} alert {verb}: {message}", alert.device(), alert.name());
        outbox.event(alert.device(), kind, alert.name(), message);
    }
}

/// Notes whether an alert stands. If that is news, it returns the change with its `message`.
pub fn set(alert: Alert, stands: bool, message: impl FnOnce() -> String) -> Option<Change> {
    let changed = table().set(&alert, stands, Instant::now());
    changed.then(|| Change { alert, stands, message: message() })
}

/// The alerts as the host's sample carries them.
pub struct Statement {
    /// How many stand.
    pub count: usize,
    pub flags: Vec<(MetricInfo, Value)>,
}

/// The state of all alerts at this moment.
pub fn statement() -> Statement {
    table().statement(Instant::now())
}

/// The rows are in the order of their first raising. Devices, sensors, workers and models are all
/// bounded, so this is too.
struct Table(Vec<Row>);

struct Row {
    alert: Alert,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Standing,
    ClearedAt(Instant),
}

impl Table {
    /// Returns whether the alert was raised or cleared by this.
    fn set(&mut self, alert: &Alert, stands: bool, now: Instant) -> bool {
        let state = if stands { State::Standing } else { State::ClearedAt(now) };
        match self.0.iter_mut().find(|row| row.alert == *alert) {
            Some(row) if (row.state == State::Standing) == stands => return false,
            Some(row) => row.state = state,
            None if stands => self.0.push(Row { alert: alert.clone(), state }),
            None => return false,
        }
        true
    }

    fn statement(&mut self, now: Instant) -> Statement {
        let is_crowded = self.0.len() > MAX_ALERTS;
        self.0.retain(|row| match row.state {
            State::ClearedAt(at) => !is_crowded && now < at + FLAG_LINGERS,
            State::Standing => true,
        });
        let flag =
            |row: &Row| (row.alert.metric(), Value::Scaled((row.state == State::Standing).into()));
        Statement {
            count: self.0.iter().filter(|row| row.state == State::Standing).count(),
            flags: self.0.iter().take(MAX_ALERTS).map(flag).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_comes_with_its_alert_and_goes_an_hour_after_it() {
        let (mut table, now, alert) = (Table(Vec::new()), Instant::now(), Alert::new("gpu", "soc"));
        assert!(!table.set(&alert, false, now) && table.statement(now).flags.is_empty());
        assert_eq!([true, true].map(|stands| table.set(&alert, stands, now)), [true, false]);
        assert_eq!(table.statement(now).flags, [(alert.metric(), Value::Scaled(1))]);
        assert!(table.set(&alert, false, now));
        assert_eq!(table.statement(now).flags, [(alert.metric(), Value::Scaled(0))]);
        assert!(table.statement(now + FLAG_LINGERS).flags.is_empty());
    }

    #[test]
    fn alerts_beyond_the_limit_are_still_counted() {
        let (mut table, now) = (Table(Vec::new()), Instant::now());
        for number in 0..300 {
            table.set(&Alert::new("gpu", &number.to_string()), true, now);
        }
        let Statement { count, flags } = table.statement(now);
        assert_eq!((count, flags.len()), (300, MAX_ALERTS));
    }
}
