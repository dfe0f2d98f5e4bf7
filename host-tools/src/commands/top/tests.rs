//! What the two pages show.

use emberwire_core::SessionId;
use emberwire_schema::descriptor::table::{Table, TableKind};
use emberwire_schema::descriptor::{ASLEEP, UTILIZATION_ESTIMATED, hardware, throttle};
use emberwire_schema::pb::v1::{self, event::Kind};
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage as Stage;
use emberwire_schema::{Absence, Body, Metric, Record, UnixMillis, Value};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;

use super::*;
use crate::input::filter::Filter;
use crate::testing::{compilation, entry, event, record, sample_of, statement};

fn fleet(records: impl IntoIterator<Item = Record>) -> Fleet {
    fleet_in(Filter::default(), records)
}

fn fleet_in(window: Filter, records: impl IntoIterator<Item = Record>) -> Fleet {
    let mut fleet = Fleet::new(false, Duration::from_secs(60), window);
    records.into_iter().for_each(|record| fleet.add(&record, None, record.time));
    fleet
}

fn rows(fleet: &Fleet) -> Vec<String> {
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    table(fleet).to_string().lines().skip(1).map(words).collect()
}

fn reading(node: &str, second: i64, celsius: i32, healthy: bool) -> Record {
    let readings = [
        (Metric::TEMPERATURE_GPU, (celsius * 1000).into()),
        (Metric::POWER, 7500.into()),
        (Metric::FREQUENCY, 0.into()),
        (Metric::MEMORY_OK, i32::from(healthy).into()),
    ];
    record(node, second * 1000, sample_of("gpu", &readings))
}

fn screen(fleet: &Fleet, keys: &[KeyCode], (width, height): (u16, u16)) -> Vec<String> {
    let mut view = View::default();
    assert!(keys.iter().all(|key| view.press((*key).into(), fleet)));
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let frame = terminal.draw(|frame| view.draw(frame, fleet, "")).unwrap();
    let line = |y| (0..width).map(|x| frame.buffer[(x, y)].symbol()).collect();
    (0..height).map(line).collect()
}

#[test]
fn the_worst_come_first_and_the_silent_are_stale() {
    let fleet = fleet([
        reading("cool", 100, 40, true),
        reading("warm", 100, 70, true),
        reading("silent", 30, 30, true),
        reading("broken", 100, 20, false),
        record("alarmed", 99_000, event(Kind::AlertRaised, "hot")),
        // A backlog is history: it neither clears the alert nor heats the node.
        record("alarmed", 5000, event(Kind::AlertCleared, "hot")),
        reading("cool", 5, 99, false),
    ]);
    let words = |line: &String| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = screen(&fleet, &[], (80, 24)).iter().map(words).collect();
    let expected = [
        "emberwire 5 nodes 1 failed 1 alert 1 stale 1970-01-01 00:01:40 UTC",
        "NODE STATE °C WATTS MHZ BUSY INFER LOSS SEEN PROBLEMS",
        "broken FAILED 20.0 7.5 0 - - 0% 0s memory unhealthy",
        "alarmed ALERT - - - - - 0% 1s hot",
        "silent STALE 30.0 7.5 0 - - 0% 70s",
        "warm ok 70.0 7.5 0 - - 0% 0s",
        "cool ok 40.0 7.5 0 - - 0% 0s",
    ];
    assert_eq!(lines[..7], expected);
}

#[test]
fn a_node_page_fits_80_by_24_and_no_size_breaks_it() {
    let latency = Some(v1::Latency { p50_ns: 2_500_000, ..Default::default() });
    let result = v1::Inference { model: "cnn".into(), latency, ..Default::default() };
    let loss = v1::Loss { records: 36, ..Default::default() };
    let others = [
        record("box", 9000, Body::Inference { device: "cpu:0".into(), result }),
        record("box", 9000, event(Kind::AlertRaised, "hot\x1b[2J")),
        record("box", 9000, Body::Loss { device: String::new(), loss }),
        compilation(&entry("jit_f", Stage::HloPasses, 8000, 100)),
        compilation(&entry("jit_f", Stage::EndToEnd, 9000, 1200)),
    ];
    let fleet = fleet((0..60).map(|n| reading("box", n, 30 + n as i32, true)).chain(others));
    let page = screen(&fleet, &[KeyCode::Enter], (80, 24)).join("\n");
    for text in [
        "89.0 °C",
        "7.5 W",
        "0 MHz",
        "2.50 ms",
        r"ALERT hot\u{1b}[2J",
        "lost 36 records (36.0%)",
        "1.20 s jit_f",
        "00:00:59",
    ] {
        assert!(page.contains(text), "no {text} in\n{page}");
    }
    assert!(!page.contains("(passes)") && page.contains(|c| ('⠁'..='⣿').contains(&c)), "{page}");
    for size in [(0, 0), (1, 1), (10, 3), (22, 9), (300, 100)] {
        assert_eq!(
            screen(&fleet, &[KeyCode::Enter, KeyCode::Tab], size).len(),
            usize::from(size.1)
        );
        assert_eq!(screen(&fleet, &[KeyCode::End], size).len(), usize::from(size.1));
    }
}

#[test]
fn the_selection_scrolls_the_table() {
    let fleet = fleet((0..100).map(|n| reading(&format!("node-{n}"), 0, n, true)));
    let page = screen(&fleet, &[KeyCode::End], (80, 24)).join("\n");
    assert!(page.contains("node-0 ") && !page.contains("node-99"), "{page}");
}

#[test]
fn a_window_is_judged_at_its_end_by_all_that_came_before() {
    let history = [
        reading("dead", 0, 30, true),
        record("box", 1000, event(Kind::AlertRaised, "throttling")),
        reading("box", 990, 80, true),
        record("box", 1_500_000, event(Kind::AlertCleared, "throttling")),
        reading("box", 2000, 40, true),
        reading("later", 2000, 20, true),
    ];
    let [since, until] = [900_000, 1_000_000].map(|millis| Some(UnixMillis(millis)));
    let fleet = fleet_in(Filter { since, until, ..Filter::default() }, history);
    let expected =
        ["box ALERT 80.0 7.5 0 - - 0% 10s throttling", "dead STALE 30.0 7.5 0 - - - 16m"];
    assert_eq!(rows(&fleet), expected);
    assert!(fleet.nodes["box"].events.is_empty());
}

#[test]
fn a_node_that_cannot_see_is_not_ok_and_one_that_sleeps_is() {
    let absent = (Metric::TEMPERATURE_GPU, Value::Absent(Absence::DriverError));
    let estimate = [(Metric::UTILIZATION, 40_000.into()), (UTILIZATION_ESTIMATED, 1.into())];
    let fleet = fleet([
        reading("blind", 0, 50, true),
        record("blind", 1000, sample_of("gpu", &[absent])),
        record("blind", 1000, statement(Some(1), &[("blind", true)])),
        record("starting", 1000, statement(None, &[])),
        record("asleep", 1000, sample_of("gpu", &[absent, (ASLEEP, 1.into())])),
        record("estimated", 1000, sample_of("gpu", &estimate)),
        record("", 1000, Body::Loss { device: String::new(), loss: v1::Loss::default() }),
    ]);
    let expected = [
        "blind BLIND - - - - - 0% 0s cannot read gpu",
        "starting UNKNOWN - - - - - 0% 0s starting",
        "asleep ok - - - sleep - 0% 0s",
        "estimated ok - - - ≤40% - 0% 0s",
    ];
    assert_eq!(rows(&fleet), expected);
}

#[test]
fn groups_are_one_device_and_a_name_alone_gives_no_meaning() {
    let fleet = fleet([
        record("box#2", 0, sample_of("gpu", &[(Metric::custom("power_w", "mW", 0), 900.into())])),
        record("box#2", 0, sample_of("gpu#group2", &[(Metric::TEMPERATURE_GPU, 61_000.into())])),
        record("box#2", 0, sample_of("gpu#group3", &[(Metric::FREQUENCY, 5000.into())])),
    ]);
    assert_eq!(rows(&fleet), ["box#2 ok 61.0 - 5 - - 0% 0s"]);
    assert_eq!(fleet.nodes["box#2"].devices.len(), 1);
}

#[test]
fn a_card_and_a_model_that_are_gone_after_a_restart_fail_their_node_no_longer() {
    let verdict = v1::inference::Verdict::Mismatch.into();
    let result = v1::Inference { model: "cnn".into(), verdict, ..Default::default() };
    let wrong = record("box", 1000, Body::Inference { device: "cpu:0".into(), result });
    let before = [reading("box", 1, 50, false), wrong];
    let mut fleet = fleet([]);
    let mut hear = |session, records: &[Record]| {
        records.iter().for_each(|it| fleet.add(it, Some(SessionId(session)), it.time));
        fleet.state(&fleet.nodes["box"]).name()
    };
    assert_eq!(hear(1, &before), "failed");
    assert_eq!(hear(2, &[record("box", 5000, statement(Some(0), &[]))]), "ok");
    assert_eq!(hear(1, &before), "ok");
}

#[test]
fn a_boards_page_shows_its_whole_power_its_box_and_its_newest_processes() {
    let table = |second: i64, kind, labels: &[&str], values: &[Option<u64>]| {
        let mut table = Table::new(kind);
        table.push(labels, values);
        record("box", second * 1000, Body::Event { device: "host".into(), event: table.to_event() })
    };
    let gpu = [
        (Metric::TEMPERATURE_GPU, 61_000.into()),
        (Metric::THROTTLE_REASONS, (throttle::THERMAL as i32).into()),
        (hardware::FAN_SPEED, 2100.into()),
    ];
    let host = [(Metric::POWER, 9800.into()), (hardware::MEMORY_PRESSURE, 1250.into())];
    let disk = [Some(100), Some(9), Some(91), None, Some(0)];
    let fleet = fleet([
        record("box", 1000, sample_of("gpu", &gpu)),
        record("box", 1000, sample_of("host", &host)),
        table(3, TableKind::Processes, &["gpu", "triton", ""], &[Some(80), Some(512)]),
        table(2, TableKind::Processes, &["host", "outdated", ""], &[Some(99), None]),
        table(3, TableKind::Filesystems, &["/data", "ext4"], &disk),
        table(3, TableKind::Boot, &["watchdog"], &[Some(0)]),
    ]);
    assert!(rows(&fleet)[0].starts_with("box ok 61.0 9.8 "), "{:?}", rows(&fleet));
    let page = screen(&fleet, &[KeyCode::Enter], (80, 24)).join("\n");
    for text in [
        "Device: held down by heat, fan 2100 rpm",
        "Box: /data 91% full, last reboot: watchdog, memory pressure 12%",
        "whole box",
        "GPU  80% triton 512 MiB",
    ] {
        assert!(page.contains(text), "no {text} in\n{page}");
    }
    assert!(!page.contains("outdated") && !page.contains("table/"), "{page}");
}
