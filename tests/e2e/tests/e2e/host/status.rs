//! Alerts are state, and absent readings are absent, in every output. The records are made up, so
//! that they can span hours. Each capture, and so each `send`, is one session of its nodes.

use std::fs;
use std::sync::Arc;

use emberwire_e2e::wait_until;
use emberwire_schema::descriptor::{group, temperature_metric};
use emberwire_schema::pb::v1::{self, event::Kind};
use emberwire_schema::{Absence, Body, Metric, Record, Sample, UnixMillis, Value};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::server::{Collector, MINUTE, Prometheus, now, reserve_address};
use super::{Folder, capture, record, sample};

const THROTTLING: &str =
    r#"emberwire_alert_active{node="box",hw_id="0000:03:00.0",alert="throttling"}"#;

fn throttling(time: i64, kind: Kind) -> Record {
    let event = v1::Event { kind: kind.into(), name: "throttling".into(), ..Default::default() };
    record("box", time, Body::Event { device: "0000:03:00.0".into(), event })
}

/// A sample every 10 s, from `from` minutes before `end` up to `to` minutes before it.
fn samples(node: &str, end: i64, from: i64, to: i64) -> Vec<Record> {
    let times = (end - from * MINUTE..=end - to * MINUTE).step_by(10_000);
    times.map(|time| sample(node, time, &[(Metric::TEMPERATURE_GPU, 70.0)])).collect()
}

/// Each row's node, state and problems.
fn top(folder: &Folder, args: &str) -> Vec<String> {
    let table = folder.run(&format!("top store {args}")).success().text();
    let brief = |row: &str| {
        let cells: Vec<_> = row.split_whitespace().collect();
        [&cells[..2], &cells[9..]].concat().join(" ")
    };
    table.lines().skip(1).map(brief).collect()
}

fn segments(folder: &Folder) -> Vec<std::path::PathBuf> {
    let files = fs::read_dir(folder.path("store")).unwrap().map(|file| file.unwrap().path());
    let mut segments: Vec<_> = files.filter(|it| it.extension() == Some("ew".as_ref())).collect();
    segments.sort();
    segments
}

#[test]
fn top_judges_a_window_at_its_end_by_all_that_came_before() {
    let (folder, end) = (Folder::new(), now());
    let collector = Collector::start(&folder, "store", "");
    let history = [
        samples("dead", end, 181, 180),
        vec![throttling(end - 50 * MINUTE, Kind::AlertRaised)],
        samples("box", end, 50, 31),
        vec![throttling(end - 30 * MINUTE, Kind::AlertCleared)],
        samples("box", end, 30, 11),
        vec![throttling(end - 10 * MINUTE, Kind::AlertRaised)],
        samples("box", end, 10, 0),
        samples("last", end, 0, 0),
    ];
    collector.send(&history.concat());
    collector.wait_for_value(r#"emberwire_records_total{node="last"}"#, 1.0);
    collector.stop();

    let current = ["box ALERT throttling", "dead STALE", "last ok"];
    for selection in ["--since 25s", "--since 1h", "--kind sample"] {
        assert_eq!(top(&folder, &format!("--stale-after 5m {selection}")), current);
    }
    let window = |since: i64, until: i64| {
        let [since, until] = [since, until].map(|minutes| UnixMillis(end - minutes * MINUTE));
        top(&folder, &format!("--since {since} --until {until}"))
    };
    assert_eq!(window(45, 40), ["box ALERT throttling", "dead STALE"]);
    assert_eq!(window(45, 20), ["dead STALE", "box ok"]);
}

#[test]
fn an_event_outlives_the_collector_and_its_own_segment_but_not_its_session() {
    let (folder, end) = (Folder::new(), now());
    let collector = Collector::start(&folder, "store", "");
    collector.send(&[throttling(end - 10 * MINUTE, Kind::AlertRaised)]);
    collector.wait_for_value(THROTTLING, 1.0);
    wait_until("the alert in the store", || top(&folder, "") == ["box ALERT stale, throttling"]);
    wait_until("the saved alert", || folder.path("store/alerts.json").exists());
    collector.stop();

    // The store alone is enough, as when a collector of the first release has written it.
    fs::remove_file(folder.path("store/alerts.json")).unwrap();
    let collector = Collector::start(&folder, "store", "");
    collector.wait_for_value(THROTTLING, 1.0);
    collector.stop();

    // So is the saved state alone.
    segments(&folder).into_iter().for_each(|segment| fs::remove_file(segment).unwrap());
    let collector = Collector::start(&folder, "store", "");
    assert_eq!(collector.value(THROTTLING), Some(1.0));

    collector.send(&samples("box", end, 1, 0));
    collector.wait_for_value(THROTTLING, 0.0);
    collector.send(&[throttling(end - 5 * MINUTE, Kind::AlertRaised)]);
    // The board reads the store in order, so this alert shows that it has seen the backlog.
    collector.send(&[Record { node: "last".into(), ..throttling(end, Kind::AlertRaised) }]);
    collector.wait_for_value(&THROTTLING.replace("box", "last"), 1.0);
    assert_eq!(collector.value(THROTTLING), Some(0.0));
    assert_eq!(collector.value(r#"emberwire_node_state{node="box",state="ok"}"#), Some(1.0));
}

#[test]
fn a_full_disk_hides_no_alert_from_the_scrape() {
    let (folder, end) = (Folder::new(), now());
    let collector = Collector::start(&folder, "store", "");
    collector.send(&samples("box", end, 2, 1));
    collector.wait_for_value(r#"emberwire_node_state{node="box",state="ok"}"#, 1.0);
    let (pid, usual) = (Pid::from_raw(collector.process.id() as i32), getrlimit(Resource::Fsize));
    prlimit(pid, Resource::Fsize, Rlimit { current: Some(10), ..usual }).unwrap();
    wait_until("a failed write", || {
        collector.send(&samples("other", now(), 0, 0));
        collector.value("emberwire_store_ok") == Some(0.0)
    });
    collector.send(&[throttling(end, Kind::AlertRaised)]);
    collector.wait_for_value(THROTTLING, 1.0);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_pushed_alert_stays_while_it_stands_and_a_pushed_reading_ends_when_it_goes() {
    let (folder, address, end) = (Folder::new(), reserve_address(), now());
    folder.write("prometheus.yml", "");
    let prometheus = Prometheus::start(&folder, address, &[]);
    let args = format!("--stale-after 2s --remote-write http://{address}/api/v1/write");
    let collector = Collector::start(&folder, "store", &args);
    let mut history = [
        vec![throttling(end - 30 * MINUTE, Kind::AlertRaised)],
        samples("box", end, 30, 11),
        vec![throttling(end - 10 * MINUTE, Kind::AlertCleared)],
        samples("box", end, 10, 0),
    ]
    .concat();
    for record in history.iter_mut().filter(|record| record.time.0 > end - 3 * MINUTE) {
        let Body::Sample(sample) = &mut record.body else { continue };
        sample.values[0] = Value::Absent(Absence::DriverError);
    }
    let brief = |ago: i64| sample("brief", end - MINUTE - ago, &[(Metric::POWER, 7.0)]);
    collector.send(&[history, vec![brief(100), brief(0)]].concat());

    let value = |query: &str, millis_ago: i64| {
        let time = ((end - millis_ago) as f64 / 1e3).to_string();
        let answer = prometheus.api("query", &[("query", query), ("time", &time)]);
        answer["result"][0]["value"][1].as_str().map(str::to_owned)
    };
    wait_until("the inferred alert", || {
        value("emberwire_alert_active{alert='blind'}", 0).as_deref() == Some("1")
    });
    for (minutes, expected) in [(29, "1"), (20, "1"), (11, "1"), (9, "0"), (0, "0")] {
        assert_eq!(value(THROTTLING, minutes * MINUTE).as_deref(), Some(expected), "{minutes}");
    }
    assert_eq!(value("hw_temperature_celsius", 3 * MINUTE).as_deref(), Some("70"));
    assert_eq!(value("hw_temperature_celsius", 2 * MINUTE), None);
    wait_until("the end of a silent node's readings", || {
        value("hw_power_watts", MINUTE).is_some() && value("hw_power_watts", 0).is_none()
    });
    assert!(!collector.page().contains("skipped_records"));
}

/// Three rounds of a host with 70 zones, on the second of two boxes that have one name.
fn many_zones(start: i64) -> Vec<Record> {
    let metrics: Vec<_> = (0..70).map(|zone| temperature_metric(&format!("z{zone}"))).collect();
    let mut records = Vec::new();
    for round in 0..3 {
        let mut values = (0..).map(|zone| Value::Scaled((zone + round) * 1000));
        for layout in group::layouts("host", &metrics) {
            let values = values.by_ref().take(layout.metrics.len()).collect();
            let body = Body::Sample(Sample { layout: Arc::new(layout), values });
            records.push(record("box-7#2", start + round * 1000, body));
        }
    }
    records
}

#[test]
fn a_device_in_groups_is_one_device_in_every_output() {
    let (folder, records) = (Folder::new(), many_zones(now()));
    folder.write("zones.ew", capture(&records));
    let csv = folder.run("decode zones.ew --format csv --node box-7#2").success().text();
    let rows: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows.len(), 4, "{csv}");
    for zone in 0..70 {
        let column = rows[0].iter().position(|name| *name == format!("temperature_z{zone}_c"));
        assert_eq!(rows[3][column.unwrap()], (zone + 2).to_string());
    }
    assert_eq!((rows[3][1], rows[3].last()), ("host", Some(&"box-7#2")));
    folder.write("zones.csv", &csv).run("encode zones.csv -o again.ew").success();
    let again = folder.run("decode again.ew --format csv").success().text();
    let cells = |csv: &str| -> std::collections::BTreeSet<(usize, String, String)> {
        let names: Vec<_> = csv.lines().next().unwrap().split(',').collect();
        let row = |(n, line): (usize, &str)| -> Vec<_> {
            names.iter().zip(line.split(',')).map(|(a, b)| (n, (*a).into(), b.into())).collect()
        };
        csv.lines().enumerate().flat_map(row).collect()
    };
    assert_eq!(cells(&again), cells(&csv));

    let table = folder.run("top zones.ew").success().text();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(3).collect();
    assert_eq!(row, ["box-7#2", "ok", "71.0"]);
    let trace = folder.run("trace zones.ew -o -").success().text();
    assert_eq!(trace.matches(r#""name":"host""#).count(), 3 * 70);
    assert!(trace.contains("box-7#2"));

    let collector = Collector::start(&folder, "store", "");
    collector.send(&records);
    let series = r#"hw_temperature_celsius{node="box-7#2",hw_id="host",hw_sensor_location="#;
    collector.wait_for_value(&format!("{series}\"z69\"}}"), 71.0);
    wait_until("all zones", || collector.page().matches(series).count() == 70);
}
