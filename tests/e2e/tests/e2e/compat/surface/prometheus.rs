//! The series that a collector serves and pushes, with their types and labels.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::sync::Arc;
use std::time::SystemTime;

use emberwire_e2e::{Process, Pty, Run, free_tcp_addr, released, root, tools, wait_until};
use emberwire_io::CaptureWriter;
use emberwire_schema::pb::v1::{self, event::Kind, inference::Verdict, loss::Cause};
use emberwire_schema::{Body, Layout, Metric, Record, Sample, UnixMillis, Value, xla};

use super::{Lines, check};
use crate::compat::programs::Version::{self, Current, Released};
use crate::host::Folder;

/// Labels whose values are the user's. The values of all others are part of the promise.
const FREE_LABELS: [&str; 7] = ["alert", "device", "hw_id", "hw_name", "link", "model", "node"];

type Labels = BTreeMap<String, String>;

#[test]
#[ignore = "needs Prometheus and the first release"]
fn every_released_series_is_exported() {
    let released = series(Released);
    let families = released::source().join("host-tools/src/prometheus/family.rs");
    let families = fs::read_to_string(families).unwrap();
    let table = families.split_once("\nfamilies! {").unwrap().1.split_once("\n}").unwrap().0;
    for name in table.lines().filter_map(|line| line.split('"').nth(1)) {
        let is_seen = released.iter().any(|line| line.contains(&format!(" {name}{{")));
        assert!(is_seen, "this test does not make the release export {name}");
    }
    let current = series(Current);
    check("prometheus.txt", &released, |line| current.contains(line));
}

/// Gives a collector something for every series, and returns those that it serves or has pushed.
fn series(version: Version) -> Lines {
    let (folder, port) = (Folder::new(), Pty::open());
    let (_prometheus, server) = prometheus(&folder);
    let metrics = free_tcp_addr();
    let collect = format!(
        "emberwire collect {} --store store --stale-after 1h --metrics {metrics} \
         --remote-write {server}/api/v1/write",
        port.url()
    );
    let collector = version.command(&folder, &collect).start();
    collector.wait_for_stderr("listening on");
    let page = || get(&format!("http://{metrics}/metrics"));
    let pushed = || -> Vec<Labels> {
        let answer = get(&format!("{server}/api/v1/series?match[]=%7B__name__=~%22.%2B%22%7D"));
        let mut answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        serde_json::from_value(answer["data"].take()).unwrap()
    };

    let is_pushed = |value: &str| pushed().iter().flat_map(Labels::values).any(|it| it == value);

    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    send(&port, "box", now(), one_of_everything());
    send(&port, "last", now(), vec![sample("host")]);
    wait_until("the last node's samples", || is_pushed("last"));
    // Prometheus refuses what is two days old. The collector skips that, and probes the server once
    // a request holds both old and new samples.
    wait_until("a probe", || {
        send(&port, "late", now() - 2 * 86_400_000, vec![sample("host")]);
        send(&port, "last", now(), vec![sample("host")]);
        is_pushed("emberwire_remote_write_probe")
    });
    wait_until("a skipped record", || page().contains("reason=\"too_old\""));
    wait_until("the collector's own counters", || page().contains("emberwire_store_ok"));

    let pushed = pushed().into_iter().map(|mut labels| {
        let name = labels.remove("__name__").unwrap();
        describe("pushed", &name, &labels)
    });
    pushed.chain(served(&page())).collect()
}

fn prometheus(folder: &Folder) -> (Process, String) {
    let address = free_tcp_addr();
    folder.write("prometheus.yml", "storage: {tsdb: {out_of_order_time_window: 1h}}");
    let mut command = tools::debian("prometheus");
    command.current_dir(folder.path("")).arg("--web.enable-remote-write-receiver");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let process = command.arg(format!("--web.listen-address={address}")).start();
    process.wait_for_stderr("Server is ready to receive web requests");
    (process, format!("http://{address}"))
}

fn get(url: &str) -> String {
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    client.get(url).call().unwrap().body_mut().read_to_string().unwrap()
}

/// The series of a scrape. No label value of this test has a comma, a quote or a space.
fn served(page: &str) -> Lines {
    let (mut lines, mut kind) = (Lines::new(), "");
    for line in page.lines() {
        if line.starts_with("# TYPE ") {
            kind = line.rsplit_once(' ').unwrap().1;
        } else if let Some((series, _value)) =
            line.rsplit_once(' ').filter(|_| !line.starts_with('#'))
        {
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            let labels = labels.split([',', '}']).filter_map(|label| label.split_once('='));
            let labels = labels.map(|(key, value)| (key.into(), value.trim_matches('"').into()));
            lines.insert(describe(kind, name, &labels.collect()));
        }
    }
    lines
}

fn describe(kind: &str, name: &str, labels: &Labels) -> String {
    let label = |(key, value): (&String, &String)| {
        if FREE_LABELS.contains(&key.as_str()) { key.clone() } else { format!("{key}={value:?}") }
    };
    format!("{kind} {name}{{{}}}", Vec::from_iter(labels.iter().map(label)).join(","))
}

fn send(port: &Pty, node: &str, time: i64, bodies: Vec<Body>) {
    let mut bytes = Vec::new();
    let mut writer = CaptureWriter::new(&mut bytes, Default::default());
    for body in bodies {
        let (time, clock) = (UnixMillis(time), v1::Clock::Synced);
        writer.write(&Record { node: node.into(), time, clock, body }).unwrap();
    }
    writer.finish().unwrap();
    port.write(&bytes);
}

/// Has each standard metric of the release, and one of the sender's own.
fn sample(device: &str) -> Body {
    let own = Metric::custom("fan", "rpm", 0);
    let metrics: Vec<_> = Metric::STANDARD[..20].iter().copied().chain([own]).collect();
    let values = metrics.iter().map(|metric| Value::from_f64(1.0, metric.decimals())).collect();
    let layout =
        Layout { device: device.into(), metrics: metrics.into_iter().map(Into::into).collect() };
    Body::Sample(Sample { layout: Arc::new(layout), values })
}

fn one_of_everything() -> Vec<Body> {
    const GPU: &str = "0000:03:00.0";
    let device = v1::Device { address: GPU.into(), name: "GPU".into(), ..Default::default() };
    let result = v1::Inference {
        model: "cnn".into(),
        latency: Some(Default::default()),
        verdict: Verdict::Match.into(),
        ..Default::default()
    };
    let event =
        v1::Event { kind: Kind::AlertRaised.into(), name: "hot".into(), ..Default::default() };
    let mut bodies = vec![
        Body::Inventory(v1::Inventory { devices: vec![device], ..Default::default() }),
        Body::Inference { device: "cpu:0".into(), result },
        Body::Event { device: GPU.into(), event },
        sample(GPU),
    ];
    use Cause::{Damaged, Link, QueueFull, Rejected, SpoolFull, Unclosed};
    for cause in [Link, QueueFull, SpoolFull, Damaged, Unclosed, Rejected] {
        let loss = v1::Loss { cause: cause.into(), records: 1, ..Default::default() };
        bodies.push(Body::Loss { device: String::new(), loss });
    }
    let log = File::open(root().join("tests/e2e/fixtures/xla/mlp.pb")).unwrap();
    bodies.extend(xla::EntryReader::new(log).map(|entry| Body::Compilation(entry.unwrap())));
    bodies
}
