//! What a scrape shows after each history of records.

use emberwire_schema::pb::v1;
use emberwire_schema::{Absence, Metric, Value};

use super::*;
use crate::testing::{event, record, sample_of, statement};

fn registry() -> Registry {
    let stale_after = Duration::from_secs(60);
    Registry::new(stale_after, BTreeMap::new(), Arc::new(Board::detached(stale_after)))
}

fn scrape(registry: &Registry, now: i64) -> Vec<String> {
    let mut page = Page::default();
    registry.render(&mut page, None, 100, UnixMillis(now));
    let text = page.into_pieces().concat();
    text.lines().filter(|line| !line.starts_with('#')).map(Into::into).collect()
}

fn power(time: i64, watts: i32) -> Record {
    record("a", time, sample_of("gpu", &[(Metric::POWER, (watts * 1000).into())]))
}

fn shown_power(registry: &Registry, now: i64) -> Option<String> {
    let prefix = r#"hw_power_watts{node="a",hw_id="gpu"} "#;
    scrape(registry, now).iter().find_map(|line| Some(line.strip_prefix(prefix)?.into()))
}

#[test]
fn readings_are_in_base_units_and_text_stays_text() {
    let readings = [
        (Metric::TEMPERATURE_GPU, 51_218.into()),
        (Metric::TEMPERATURE_MEMORY, Value::Absent(Absence::Unsupported)),
        (Metric::FREQUENCY, 1_013_000.into()),
        (Metric::BUS_OK, 0.into()),
        (Metric::custom("power_w", "m\"W\\\n} 1", 0), 5.into()),
    ];
    let mut registry = registry();
    registry.observe(&record("a", 0, sample_of("g", &readings)), UnixMillis(1500));
    let expected = [
        r#"emberwire_lost_records_total{node="a",cause="link"} 0"#,
        r#"emberwire_node_last_seen_timestamp_seconds{node="a"} 1.5"#,
        r#"emberwire_node_state{node="a",state="failed"} 1"#,
        r#"emberwire_reading{node="a",hw_id="g",metric="power_w",unit="m\"W\\\\n} 1"} 5"#,
        r#"emberwire_records_total{node="a"} 1"#,
        r#"emberwire_untracked_records_total 0"#,
        r#"emberwire_worker_failures_total{node="a"} 0"#,
        r#"hw_frequency_hertz{node="a",hw_id="g"} 1013000000"#,
        r#"hw_status{node="a",hw_id="g",hw_type="bus",hw_state="ok"} 0"#,
        r#"hw_temperature_celsius{node="a",hw_id="g",hw_sensor_location="gpu"} 51.218"#,
    ];
    assert_eq!(scrape(&registry, 2000), expected);
}

#[test]
fn silence_withdraws_the_readings_but_not_the_last_seen_time() {
    let mut registry = registry();
    registry.observe(&power(1000, 7), UnixMillis(1000));
    let loss = Body::Loss { device: String::new(), loss: v1::Loss::default() };
    registry.observe(&record("a", 60_000, loss), UnixMillis(60_000));
    assert_eq!(shown_power(&registry, 61_000).as_deref(), Some("7"));
    let silent = scrape(&registry, 61_001).join("\n");
    assert!(!silent.contains("hw_") && silent.contains("seconds{node=\"a\"} 1\n"), "{silent}");
    assert_eq!(registry.last_seen(UnixMillis(1000)).len(), 1);
    assert_eq!(registry.last_seen(UnixMillis(1001)).len(), 0);
}

/// Gives the registry and its board a record, and returns the lines that start with `prefix`.
fn hear(registry: &mut Registry, session: u64, record: &Record, prefix: &str) -> Vec<String> {
    registry.board.observe_stored(record, session);
    registry.observe(record, record.time);
    let lines = scrape(registry, record.time.0).into_iter();
    lines.filter_map(|line| Some(line.strip_prefix(prefix)?.into())).collect()
}

#[test]
fn the_state_is_ok_only_while_the_node_is_seen_to_be_well() {
    let mut registry = registry();
    let lost = sample_of("gpu", &[(Metric::SOC_OK, 0.into())]);
    for (time, (session, body, state)) in (0..).zip([
        (1, statement(None, &[]), "unknown"),
        (1, statement(Some(0), &[]), "ok"),
        (1, statement(Some(1), &[("blind", true)]), "blind"),
        (1, event(Kind::AlertRaised, "hot"), "alert"),
        (1, lost, "failed"),
        (2, statement(Some(0), &[]), "ok"),
    ]) {
        let prefix = r#"emberwire_node_state{node="a",state=""#;
        let shown = hear(&mut registry, session, &record("a", time, body), prefix);
        assert_eq!(shown, [format!("{state}\"}} 1")]);
    }
    assert!(scrape(&registry, 99_000).concat().contains(r#"state="stale"} 1"#));
}

#[test]
fn an_alert_outlasts_its_nodes_silence() {
    let mut registry = registry();
    hear(&mut registry, 1, &record("a", 0, event(Kind::AlertRaised, "hot")), "");
    let alert = r#"emberwire_alert_active{node="a",hw_id="gpu",alert="hot"} 1"#;
    assert!(scrape(&registry, 9_000_000).contains(&alert.into()));
}

#[test]
fn a_metric_that_moves_between_groups_is_one_series_of_its_device() {
    let mut registry = registry();
    hear(&mut registry, 1, &power(0, 1), "");
    let moved = record("a", 1, sample_of("gpu#group2", &[(Metric::POWER, 2000.into())]));
    assert_eq!(hear(&mut registry, 1, &moved, "hw_power_watts"), [r#"{node="a",hw_id="gpu"} 2"#]);
}

#[test]
fn the_stores_own_loss_is_no_node() {
    let loss = Body::Loss { device: String::new(), loss: v1::Loss::default() };
    let shown = hear(&mut registry(), 1, &record("", 0, loss), "");
    assert_eq!(shown, ["emberwire_untracked_records_total 0"]);
}

#[test]
fn neither_a_backlog_nor_a_wrong_clock_hides_the_present() {
    let mut registry = registry();
    for (time, watts, shown) in
        [(9000, 1, "1"), (5000, 2, "1"), (9_000_000, 3, "3"), (9500, 4, "4")]
    {
        registry.observe(&power(time, watts), UnixMillis(10_000));
        assert_eq!(shown_power(&registry, 10_000).as_deref(), Some(shown));
    }
}
