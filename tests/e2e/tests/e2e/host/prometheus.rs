//! The scrape endpoint, with the shipped configuration, rules and dashboard.

use std::fs;
use std::net::{TcpListener, TcpStream};

use emberwire_e2e::{Run, root, tools, wait_for, wait_until};
use emberwire_schema::descriptor::hardware;
use emberwire_schema::descriptor::table::{Table, TableKind};
use emberwire_schema::pb::v1::{self, event::Kind, inference::Verdict};
use emberwire_schema::{Body, Layout, Metric, Record, Sample, xla};
use serde_json::Value;

use super::server::{Collector, MINUTE, Prometheus, now, reserve_address};
use super::{Folder, fixtures, record, sample};

const LAST_SEEN: &str = r#"emberwire_node_last_seen_timestamp_seconds{node="box"}"#;

fn deployed(name: &str) -> String {
    fs::read_to_string(root().join("host-tools/deploy").join(name)).unwrap()
}

/// One of each kind of record, from a node on which everything has gone wrong.
fn troubles(node: &str) -> Vec<Record> {
    let own = Metric::custom("fan\n} 1", "r\"pm\\", 0);
    let value =
        |metric: Metric<'static>| (metric, if metric.name().ends_with("_ok") { 0.0 } else { 95.0 });
    let readings: Vec<_> = Metric::STANDARD.iter().copied().chain([own]).map(value).collect();
    let latency = Some(v1::Latency { p50_ns: 2_500_000, ..Default::default() });
    let result = v1::Inference {
        model: "cnn".into(),
        latency,
        verdict: Verdict::Mismatch.into(),
        ..Default::default()
    };
    let event =
        v1::Event { kind: Kind::AlertRaised.into(), name: "hot".into(), ..Default::default() };
    let devices = vec![v1::Device {
        address: "0000:03:00.0".into(),
        name: "GPU".into(),
        ..Default::default()
    }];
    let mut entries = xla::EntryReader::new(fs::File::open(fixtures().join("xla/mlp.pb")).unwrap());
    let bodies = [
        Body::Inventory(v1::Inventory { devices, ..Default::default() }),
        Body::Inference { device: "cpu:0".into(), result },
        Body::Event { device: "0000:03:00.0".into(), event },
        Body::Loss { device: String::new(), loss: v1::Loss { records: 3, ..Default::default() } },
        Body::Compilation(entries.next().unwrap().unwrap()),
    ];
    bodies
        .map(|body| record(node, now(), body))
        .into_iter()
        .chain([sample(node, now(), &readings)])
        .chain(of_the_box().map(|body| record(node, now(), body)))
        .collect()
}

/// A sample of the host, and one of each table.
fn of_the_box() -> impl Iterator<Item = Body> {
    let fixed = [Metric::UTILIZATION, hardware::CPU_PRESSURE, hardware::MEMORY_FREQUENCY];
    let named = [hardware::rail_metric("vdd_in"), hardware::fan_metric("it87_2")];
    let metrics: Vec<_> = fixed.map(Into::into).into_iter().chain(named).collect();
    let values = vec![50.into(); metrics.len()];
    let layout = Layout { device: "host".into(), metrics }.into();
    let tables = TableKind::ALL.iter().map(|&kind| {
        let mut table = Table::new(kind);
        table.push(&vec!["a\"} 1\\"; kind.labels().len()], &vec![Some(1); kind.metrics().len()]);
        Body::Event { device: "host".into(), event: table.to_event() }
    });
    tables.chain([Body::Sample(Sample { layout, values })])
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_scrapes_us_and_the_rules_and_the_dashboard_work() {
    let folder = Folder::new();
    // An earlier run of the collector knew a node that has been silent since.
    Collector::start(&folder, "store", "").stop();
    folder.write("store/last-seen.json", format!(r#"{{"gone":{}}}"#, now() - 10 * MINUTE));
    let address = reserve_address();
    let collector = Collector::start(
        &folder,
        "store",
        &format!("--stale-after 1h --remote-write http://{address}/api/v1/write"),
    );
    let config = deployed("prometheus.yml").replace("15s", "200ms");
    folder
        .write("prometheus.yml", config.replace("127.0.0.1:9464", &collector.metrics.to_string()));
    folder.write("rules.yml", deployed("rules.yml"));
    tools::debian("promtool")
        .args(["check", "config"])
        .arg(folder.path("prometheus.yml"))
        .run()
        .success();
    let prometheus = Prometheus::start(&folder, address, &[]);

    let hostile = "box\"} 1\n\\";
    collector.send(&[troubles("box"), troubles(hostile)].concat());
    wait_until("both nodes' readings", || collector.page().matches("hw_power_watts{").count() == 2);
    let page = collector.page();
    tools::debian("promtool").args(["check", "metrics"]).run_with_input(page.as_bytes()).success();

    let own = r#"emberwire_reading{job="emberwire", node="box\"} 1\\n\\", metric="fan\\n} 1"}"#;
    assert_eq!(wait_for("a scrape", || prometheus.query(own).pop())["value"][1], "95");
    for alert in ["NodeSilent", "DeviceUnhealthy", "WrongOutput", "DeviceHot", "NodeAlert"] {
        wait_until(alert, || {
            !prometheus.query(&format!("ALERTS{{alertname='Emberwire{alert}'}}")).is_empty()
        });
    }
    // A scrape that times out ends every series for a moment.
    let silent = wait_for("the silent node", || {
        Some(prometheus.query("ALERTS{alertname='EmberwireNodeSilent'}"))
            .filter(|it| !it.is_empty())
    });
    assert_eq!((silent.len(), &silent[0]["metric"]["node"]), (1, &"gone".into()));
    let groups = prometheus.api("rules", &[]);
    let mut rules = groups["groups"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["rules"].as_array().unwrap());
    assert!(rules.all(|rule| rule["health"] != "err"), "{groups}");

    let dashboard: Value = serde_json::from_str(&deployed("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(panels.len() > 10);
    for panel in panels {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        let query = query.replace("$node", ".+").replace("$__rate_interval", "1m");
        wait_until(&query, || !prometheus.query(&query).is_empty());
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn the_rules_that_need_minutes_fire_in_promtool() {
    let tests = root().join("tests/e2e/fixtures/rules-test.yml");
    tools::debian("promtool").args(["test", "rules"]).arg(tests).run().success();
}

#[test]
fn a_silent_node_loses_its_readings_and_keeps_its_last_seen_time_across_a_restart() {
    let folder = Folder::new();
    let power = r#"hw_power_watts{node="box",hw_id="0000:03:00.0"}"#;
    let collector = Collector::start(&folder, "store", "--stale-after 2s");
    // A client that says nothing holds up no other.
    let _idle = TcpStream::connect(collector.metrics).unwrap();
    wait_until("the reading", || {
        collector.send(&[sample("box", now(), &[(Metric::POWER, 7.5)])]);
        collector.value(power) == Some(7.5)
    });
    wait_until("its withdrawal", || collector.value(power).is_none());
    let last_seen = collector.value(LAST_SEEN).unwrap();
    assert!((now() as f64 / 1e3 - last_seen).abs() < 600.0);
    collector.stop();

    let collector = Collector::start(&folder, "store", "--stale-after 2s");
    assert_eq!((collector.value(LAST_SEEN), collector.value(power)), (Some(last_seen), None));
}

#[test]
fn a_busy_metrics_port_or_a_bad_file_stops_the_start() {
    let (folder, taken) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let collect =
        |args: &str| folder.run(&format!("collect udp://127.0.0.1:0 --store store {args}"));
    collect(&format!("--metrics {}", taken.local_addr().unwrap())).failure(1, "in use");
    collect("--remote-write 127.0.0.1:9090").failure(2, "expected a URL");
    let write = format!("--remote-write https://{}/", taken.local_addr().unwrap());
    folder.write("text", "two words");
    collect(&format!("{write} --remote-write-token-file text")).failure(1, "the token alone");
    collect(&format!("{write} --remote-write-ca-file text")).failure(1, "no PEM certificate");
}
