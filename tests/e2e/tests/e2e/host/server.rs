//! A real Prometheus, and a collector to go with it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::SystemTime;

use emberwire_e2e::{Process, Pty, Run, tools, wait_for};
use emberwire_schema::Record;
use serde_json::Value;

use super::{Folder, capture};

pub const MINUTE: i64 = 60_000;

pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// An address for a server that starts later. Each has a loopback host of its own, so that nobody
/// else takes the port meanwhile.
pub fn reserve_address() -> SocketAddr {
    static NEXT: AtomicU8 = AtomicU8::new(1);
    let host = Ipv4Addr::new(127, 0, 7, NEXT.fetch_add(1, Ordering::Relaxed));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

pub fn get(url: &str, query: &[(&str, &str)]) -> Option<String> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    agent.get(url).query_pairs(query.iter().copied()).call().ok()?.body_mut().read_to_string().ok()
}

pub struct Prometheus {
    pub address: SocketAddr,
    _process: Process,
}

impl Prometheus {
    /// Starts on `prometheus.yml` in `folder`, which also gets its data.
    pub fn start(folder: &Folder, address: SocketAddr, args: &[&str]) -> Self {
        let mut command = tools::debian("prometheus");
        command.current_dir(folder.path("")).args(args);
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.args([
            "--web.enable-remote-write-receiver",
            &format!("--web.listen-address={address}"),
        ]);
        let process = command.start();
        process.wait_for_stderr("Server is ready to receive web requests");
        Self { address, _process: process }
    }

    pub fn api(&self, path: &str, query: &[(&str, &str)]) -> Value {
        let answer = get(&format!("http://{}/api/v1/{path}", self.address), query);
        let answer = answer.unwrap_or_else(|| panic!("Prometheus refuses {path} {query:?}"));
        serde_json::from_str::<Value>(&answer).unwrap()["data"].take()
    }

    /// How many write requests it has answered.
    pub fn requests(&self) -> u64 {
        let page = get(&format!("http://{}/metrics", self.address), &[]).unwrap();
        let lines = page.lines().filter(|line| line.starts_with("prometheus_http_requests_total"));
        let counts = lines
            .filter(|line| line.contains("/api/v1/write"))
            .filter_map(|line| line.rsplit_once(' '));
        counts.map(|(_, count)| count.parse::<u64>().unwrap()).sum()
    }

    /// The series that `query` gives now.
    pub fn query(&self, query: &str) -> Vec<Value> {
        self.api("query", &[("query", query)])["result"].as_array().unwrap().clone()
    }

    /// Every sample of the series that `selector` matches, as milliseconds and value.
    pub fn samples(&self, selector: &str) -> Vec<(i64, f64)> {
        let tomorrow = (now() / 1000 + 86_400).to_string();
        let series =
            self.api("query", &[("query", &format!("{selector}[30d]")), ("time", &tomorrow)]);
        let values = series["result"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|s| s["values"].as_array().unwrap());
        let sample = |pair: &Value| {
            (
                (pair[0].as_f64().unwrap() * 1e3).round() as i64,
                pair[1].as_str().unwrap().parse().unwrap(),
            )
        };
        values.map(sample).collect()
    }
}

/// `emberwire collect` on a serial port, which loses nothing, and takes any record that we make up.
pub struct Collector {
    pub process: Process,
    pub metrics: SocketAddr,
    pub port: Pty,
}

impl Collector {
    pub fn start(folder: &Folder, store: &str, args: &str) -> Self {
        let port = Pty::open();
        let args = format!("collect {} --store {store} --metrics 127.0.0.1:0 {args}", port.url());
        let process = folder.command(&args).start();
        process.wait_for_stderr("listening on");
        let said = process.stderr();
        let url = said.split_once("serving metrics on http://").unwrap().1;
        let metrics = url.split_once('/').unwrap().0.parse().unwrap();
        Self { process, metrics, port }
    }

    pub fn send(&self, records: &[Record]) {
        self.port.write(&capture(records));
    }

    pub fn page(&self) -> String {
        wait_for("the metrics", || get(&format!("http://{}/metrics", self.metrics), &[]))
    }

    /// The value of one series, such as `name{label="x"}`.
    pub fn value(&self, series: &str) -> Option<f64> {
        self.page()
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    #[track_caller]
    pub fn wait_for_value(&self, series: &str, value: f64) {
        emberwire_e2e::wait_until(&format!("{series} {value}"), || {
            self.value(series) == Some(value)
        });
    }

    #[track_caller]
    pub fn stop(self) -> String {
        self.process.terminate().success().stderr
    }
}
