//! Repeats alerts for a destination that forgets a series which is not written to.
//!
//! An alert is repeated at the times of its node's records, so nothing is claimed about a time at
//! which the node was not heard, and a store that is pushed late gives the same history.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use emberwire_schema::descriptor::Quantity;
use emberwire_schema::descriptor::alert::{Alert, MAX_ALERTS};
use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::{Body, Record, UnixMillis};

use super::MAX_NODES;
use super::board::Board;
use super::update::{Update, UpdateOrigin};
use crate::status::node::{Change, ENDED_LINGERS_MILLIS};
use crate::status::{millis_between, readings};

/// How often an alert is repeated while it does not change.
const REPEAT_MILLIS: i64 = 15_000;
/// A flag that is this far behind its series is a backlog's. One that is closer has only been
/// overtaken by an event, and adds nothing.
const BACKLOG_MILLIS: i64 = 60_000;

pub(super) struct Restater {
    board: Arc<Board>,
    /// Only nodes that have alerts, standing or lately ended.
    nodes: HashMap<Arc<str>, NodeAlerts>,
}

#[derive(Default)]
struct NodeAlerts(BTreeMap<Alert, AlertSeries>);

struct AlertSeries {
    /// The newest word on the alert, from a record or from the board.
    known: Change,
    /// The newest sample of the series.
    pushed: Option<Change>,
}

impl NodeAlerts {
    fn note(&mut self, alert: &Alert, word: Change) -> Option<&mut AlertSeries> {
        // The board has at most `MAX_ALERTS` standing alerts, and about as many ended ones.
        if self.0.len() < 2 * MAX_ALERTS && !self.0.contains_key(alert) {
            self.0.insert(alert.clone(), AlertSeries { known: word, pushed: None });
        }
        let series = self.0.get_mut(alert)?;
        if word.time >= series.known.time {
            series.known = word;
        }
        Some(series)
    }

    /// Ends at `time` each alert that was last heard of before it, unless it is `spared`.
    fn end_older(&mut self, time: UnixMillis, spared: impl Fn(&Alert) -> bool) {
        for (alert, AlertSeries { known, .. }) in &mut self.0 {
            if known.stands && known.time < time && !spared(alert) {
                *known = Change { time, stands: false };
            }
        }
    }

    /// Notes what `record` says about alerts. The flags of a backlog go to `restate` at once.
    fn observe(&mut self, record: &Record, restate: &mut impl FnMut(&Alert, Change)) {
        let time = record.time;
        match &record.body {
            Body::Event { device, event }
                if matches!(event.kind(), Kind::AlertRaised | Kind::AlertCleared) =>
            {
                let word = Change { time, stands: event.kind() == Kind::AlertRaised };
                if let Some(series) = self.note(&Alert::new(device, &event.name), word) {
                    series.pushed = series.pushed.filter(|last| last.time > time).or(Some(word));
                }
            }
            Body::Sample(sample) => {
                for reading in readings::of_sample(sample) {
                    let word = Change { time, stands: reading.value != 0.0 };
                    match reading.descriptor.quantity {
                        Quantity::AlertCount if !word.stands => self.end_older(time, |_| false),
                        Quantity::Alert => {
                            let Some(alert) = Alert::from_metric(reading.metric) else { continue };
                            let last = self.note(&alert, word).and_then(|series| series.pushed);
                            if last.is_some_and(|it| millis_between(time, it.time) > BACKLOG_MILLIS)
                            {
                                restate(&alert, word);
                            }
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// Restates at `time` each alert that has changed, or that is due to be repeated.
    fn restate_due(&mut self, time: UnixMillis, restate: &mut impl FnMut(&Alert, Change)) {
        self.0.retain(|alert, AlertSeries { known, pushed }| {
            let is_due = pushed.is_none_or(|last| {
                let least = if last.stands == known.stands { REPEAT_MILLIS } else { 1 };
                millis_between(last.time, time) >= least
            });
            if !is_due || known.time > time {
                return true;
            }
            restate(alert, *pushed.insert(Change { time, stands: known.stands }));
            known.stands || millis_between(known.time, time) < ENDED_LINGERS_MILLIS
        });
    }
}

impl Restater {
    pub fn new(board: Arc<Board>) -> Self {
        Self { board, nodes: HashMap::new() }
    }

    /// Adds to `updates` the state of the node's alerts at the time of `record`, where that is due.
    pub fn observe(&mut self, record: &Record, updates: &mut Vec<Update>) {
        let mut alerts = self.nodes.remove(&record.node).unwrap_or_default();
        let mut restate = |alert: &Alert, change: Change| {
            let record = change.to_event(record.node.clone(), alert);
            updates.push(Update { record, origin: UpdateOrigin::Restated });
        };
        alerts.observe(record, &mut restate);
        // The board knows what the records do not say: earlier alerts, inferred ones, and restarts.
        // It may be ahead of the records, so only what had happened by their time is taken.
        self.board.read(&record.node, |status| {
            for (alert, change) in status.changes().filter(|(_, it)| it.time <= record.time) {
                alerts.note(alert, change);
            }
            if let Some(span) = status.session_span().filter(|span| *span.start() <= record.time) {
                let is_on_board = |alert: &Alert| status.changes().any(|(known, _)| known == alert);
                alerts.end_older(*span.start(), is_on_board);
            }
        });
        alerts.restate_due(record.time, &mut restate);
        if !alerts.0.is_empty() && self.nodes.len() < MAX_NODES {
            self.nodes.insert(record.node.clone(), alerts);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use emberwire_schema::Metric;

    use super::*;
    use crate::testing::{event, record, sample_of, statement};

    /// The seconds and values that are restated, while the board knows the whole history from the
    /// start, and the pump begins at the record `from`.
    fn restated(history: &[(u64, i64, Body)], from: usize) -> Vec<(i64, bool)> {
        let board = Arc::new(Board::detached(Duration::from_secs(60)));
        let to_record =
            |(_, second, body): &(u64, i64, Body)| record("a", second * 1000, body.clone());
        history.iter().for_each(|item| board.observe_stored(&to_record(item), item.0));
        let (mut restater, mut updates) = (Restater::new(board), Vec::new());
        history[from..].iter().for_each(|item| restater.observe(&to_record(item), &mut updates));
        let point = |Update { record, .. }| match record.body {
            Body::Event { event, .. } => (record.time.0 / 1000, event.kind() == Kind::AlertRaised),
            _ => unreachable!(),
        };
        updates.into_iter().map(point).collect()
    }

    #[test]
    fn an_event_is_repeated_until_its_session_is_over() {
        let host = |session, second| {
            (session, second, sample_of("host", &[(Metric::UTILIZATION, 1.into())]))
        };
        let raised = (1, 0, event(Kind::AlertRaised, "hot"));
        let history = [raised, host(1, 10), host(1, 20), host(1, 30), host(1, 40), host(2, 41)];
        assert_eq!(restated(&history, 0), [(20, true), (40, true), (41, false)]);
        assert_eq!(restated(&history[..5], 3), [(30, true)]);
        assert_eq!(restated(&history, 5), [(41, false)]);

        let much_later = [&history[..], &[host(2, 9000), host(2, 9020)]].concat();
        assert_eq!(restated(&much_later, 0)[2..], [(41, false), (9000, false)]);
    }

    #[test]
    fn a_backlogs_flags_fill_the_history_and_leave_the_present_alone() {
        let hot =
            |second, stands| (1, second, statement(Some(i32::from(stands)), &[("hot", stands)]));
        let history = [hot(500, false), hot(100, true), hot(490, true), hot(520, false)];
        assert_eq!(restated(&history, 0), [(500, false), (100, true), (520, false)]);
    }
}
