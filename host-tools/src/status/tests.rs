//! What each history of records leaves standing.

use std::time::Duration;

use emberwire_core::SessionId;
use emberwire_schema::pb::v1::{Clock, event::Kind};
use emberwire_schema::{Absence, Body, Metric, Record, UnixMillis, Value};

use super::health::Health;
use super::node::NodeStatus;
use super::readings::DeviceReadings;
use crate::testing::{event, record, sample_of, statement};
use crate::units::now;

const STALE_AFTER: Duration = Duration::from_secs(60);

struct Node(NodeStatus);

impl Node {
    fn new() -> Self {
        Self(NodeStatus::new(STALE_AFTER))
    }

    /// Gives it a record, and returns the names of the alerts that then stand.
    fn hear(&mut self, session: u64, second: i64, body: Body) -> String {
        self.hear_record(session, &record("box", second * 1000, body))
    }

    fn hear_record(&mut self, session: u64, record: &Record) -> String {
        self.0.observe(record, Some(SessionId(session)));
        self.0.standing().map(|alert| alert.name()).collect::<Vec<_>>().join(" ")
    }
}

fn raised(name: &str) -> Body {
    event(Kind::AlertRaised, name)
}

fn old_host() -> Body {
    sample_of("host", &[(Metric::UTILIZATION, 1.into())])
}

fn card(temperature: Value) -> Body {
    let unsupported = Value::Absent(Absence::Unsupported);
    sample_of("gpu", &[(Metric::TEMPERATURE_GPU, temperature), (Metric::SOC_OK, unsupported)])
}

#[test]
fn a_new_session_inherits_no_alert_and_a_backlog_brings_none_back() {
    let mut node = Node::new();
    assert_eq!(node.hear(1, 10, raised("hot")), "hot");
    assert_eq!(node.hear(1, 11, old_host()), "hot");
    assert_eq!(node.hear(2, 30, old_host()), "");
    assert_eq!(node.hear(2, 31, raised("bus")), "bus");
    for session in [1, 7, 8, 9, 10] {
        assert_eq!(node.hear(session, 20, raised("hot")), "bus");
        assert_eq!(node.hear(session, 21, event(Kind::AlertCleared, "bus")), "bus");
    }
    let ended = node.0.changes().find(|(alert, _)| alert.name() == "hot").unwrap().1;
    assert_eq!((ended.time, ended.stands), (UnixMillis(30_000), false));
    node.hear(2, 3630, old_host());
    assert_eq!(node.0.changes().count(), 1);
}

#[test]
fn a_starting_agent_keeps_its_alerts_until_it_has_a_verdict() {
    let mut node = Node::new();
    assert_eq!(node.hear(1, 1, statement(Some(1), &[("soc", true)])), "soc");
    assert_eq!(node.hear(2, 5, card(40_000.into())), "soc");
    assert_eq!(node.hear(2, 5, statement(None, &[])), "soc");
    assert_eq!(node.hear(2, 6, statement(Some(0), &[])), "");
    assert_eq!(node.0.health(), Health::Ok);
    node.hear(3, 9, statement(None, &[]));
    assert_eq!(node.0.health(), Health::Unknown);
    node.hear(3, 10, statement(Some(2), &[]));
    assert_eq!((node.0.health(), node.0.unnamed()), (Health::Alert, 2));
}

#[test]
fn an_agent_may_be_upgraded_and_downgraded_during_an_alert() {
    let mut node = Node::new();
    node.hear(1, 1, raised("hot"));
    assert_eq!(node.hear(2, 2, statement(Some(1), &[("soc", true)])), "soc");
    assert_eq!(node.hear(3, 3, old_host()), "");
    assert_eq!(node.hear(3, 4, raised("bus")), "bus");
}

#[test]
fn a_clock_that_is_put_right_neither_ends_an_alert_nor_keeps_it_for_good() {
    let (today, next_year) = (now().0 / 1000, now().0 / 1000 + 365 * 86_400);
    let mut node = Node::new();
    node.hear(1, next_year, raised("hot"));
    assert_eq!(node.hear(1, today, old_host()), "hot");
    assert_eq!(node.hear(1, today + 1, event(Kind::AlertCleared, "hot")), "");

    node.hear(1, today + 2, raised("hot"));
    let rebooted = |body| Record { clock: Clock::Unsynced, ..record("box", 9000, body) };
    assert_eq!(node.hear_record(2, &rebooted(statement(Some(1), &[("soc", true)]))), "soc");
}

#[test]
fn what_is_saved_outlives_its_events_and_their_replay() {
    let mut node = Node::new();
    node.hear(2, 10, raised("hot"));
    node.hear(2, 50, old_host());
    let mut node = Node(NodeStatus::restore(&node.0.save().unwrap(), STALE_AFTER));
    assert_eq!(node.hear(1, 1, raised("bus")), "hot");
    assert_eq!(node.hear(2, 5, event(Kind::AlertCleared, "hot")), "hot");
    assert_eq!(node.hear(2, 60, old_host()), "hot");
    assert_eq!(node.hear(3, 70, old_host()), "");
}

#[test]
fn an_old_agents_card_is_blind_once_it_loses_a_reading_that_it_had() {
    let (denied, failing) = (Absence::NoPermission, Absence::DriverError);
    for (first, then, expected) in [
        (Value::Absent(denied), Value::Absent(denied), ""),
        (Value::Absent(failing), Value::Absent(failing), "blind"),
        (40_000.into(), Value::Absent(denied), "blind"),
    ] {
        let mut node = Node::new();
        node.hear(1, 0, card(first));
        assert_eq!(node.hear(1, 1, card(then)), "", "one missing reading is no alarm");
        node.hear(1, 2, card(then));
        assert_eq!(node.hear(1, 3, card(then)), expected);
        assert_eq!(node.hear(1, 4, card(40_000.into())), "");
    }
}

#[test]
fn an_old_agents_quiet_card_dying_worker_and_short_loss_all_show() {
    let mut node = Node::new();
    for second in [0, 1] {
        node.hear(1, second, card(40_000.into()));
        node.hear(1, second, sample_of("pump", &[(Metric::POWER, 1.into())]));
    }
    assert_eq!(node.hear(1, 61, old_host()), "");
    assert_eq!(node.hear(1, 62, old_host()), "blind");
    assert!(node.0.is_quiet("gpu") && node.0.health() == Health::Blind);

    let mut node = Node::new();
    let failures = [1, 2, 3].map(|second| node.hear(1, second, event(Kind::WorkerFailed, "ze")));
    assert_eq!(failures, ["", "", "worker/ze"]);
    assert_eq!(node.hear(1, 901, old_host()), "");
    node.hear(1, 1000, event(Kind::DeviceLost, ""));
    assert_eq!(node.hear(1, 1001, event(Kind::DeviceAttached, "")), "lost");
    assert_eq!(node.hear(1, 1121, old_host()), "");
}

#[test]
fn a_sleeping_card_of_an_agent_that_states_its_alerts_is_no_alarm() {
    let mut node = Node::new();
    for second in 0..9 {
        let temperature = if second == 0 { 40_000.into() } else { Value::Absent(Absence::Unknown) };
        node.hear(1, second, card(temperature));
        assert_eq!(node.hear(1, second, statement(Some(0), &[])), "");
    }
}

#[test]
fn groups_make_one_device_in_which_the_later_value_counts() {
    let mut device = DeviceReadings::default();
    let mut add = |second: i64, address, readings: &[(Metric<'_>, Value)]| {
        let Body::Sample(sample) = sample_of(address, readings) else { unreachable!() };
        device.add(UnixMillis(second * 1000), &sample, STALE_AFTER);
        let mut values: Vec<_> = device.iter().map(|reading| reading.value).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let [a, b] = ["a", "b"].map(|name| Metric::custom(name, "", 0));
    assert_eq!(add(1, "gpu", &[(a, 1.into()), (b, 2.into())]), [1.0, 2.0]);
    assert_eq!(add(3, "gpu#group2", &[(b, 3.into())]), [1.0, 3.0]);
    assert_eq!(add(2, "gpu#group2", &[(b, 9.into())]), [1.0, 3.0]);
    assert_eq!(add(4, "gpu#group2", &[(b, Value::Absent(Absence::DriverError))]), [1.0]);
    assert_eq!(add(5, "gpu#group2", &[(b, 5.into())]), [1.0, 5.0]);
    assert_eq!(add(66, "gpu", &[(a, 6.into())]), [6.0]);
}
