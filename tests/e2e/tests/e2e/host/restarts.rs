//! Restarts a real agent and a real collector at random while alerts come and go. `top`, the scrape
//! and remote write must each come to agree with the state of the simulated box.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use emberwire_e2e::{
    Process, Run, Signal, SimBox, agent_path, free_udp_addr, released, wait_for, wait_until,
};
use emberwire_schema::UnixMillis;
use serde_json::Value;

use super::Folder;
use super::server::{Prometheus, get, now, reserve_address};

/// The agent's reporting period: it takes a sample and sends it this often.
const PERIOD: Duration = Duration::from_millis(250);
const STEPS: usize = 10;

/// Thermal zones, each with its alert. Both versions of the agent watch these.
const ZONES: [(&str, &str); 2] =
    [("x86_pkg_temp", "temperature_package"), ("cpu-thermal", "temperature_cpu")];

type Alerts = BTreeSet<String>;

/// Knuth's linear congruential generator.
struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % sides
    }
}

struct Site {
    folder: Folder,
    sim: SimBox,
    agent_program: PathBuf,
    link: SocketAddr,
    metrics: SocketAddr,
    prometheus: Prometheus,
}

impl Site {
    fn new(agent_program: &Path) -> Self {
        let folder = Folder::new();
        folder.write("prometheus.yml", "storage: {tsdb: {out_of_order_time_window: 1h}}");
        let prometheus = Prometheus::start(&folder, reserve_address(), &[]);
        let (sim, link, metrics) =
            (SimBox::without_level_zero(), free_udp_addr(), reserve_address());
        Self { folder, sim, agent_program: agent_program.into(), link, metrics, prometheus }
    }

    /// Makes the zones in the bit set `hot` too hot, and returns the alerts that should stand.
    fn heat(&self, hot: u64) -> Alerts {
        let mut truth = Alerts::new();
        for (number, (kind, alert)) in ZONES.into_iter().enumerate() {
            let is_hot = hot >> number & 1 == 1;
            let files = [("type", kind), ("temp", if is_hot { "108000" } else { "45000" })];
            self.sim.sysfs(&format!("class/thermal/thermal_zone{number}"), &files);
            truth.extend(is_hot.then(|| alert.into()));
        }
        truth
    }

    fn agent(&self) -> Process {
        let (link, period) = (self.link, PERIOD.as_millis());
        let args = format!(
            "--node box --clock synced --to udp://{link} --spool spool --spool-sync {period}ms \
             --interval {period}ms --max-delay {period}ms"
        );
        // The first release knows none of the later flags.
        let mut agent = self.sim.program(&self.agent_program);
        agent.args(["run", "--sysfs-root"]).arg(self.sim.path("sys"));
        if self.agent_program == emberwire_e2e::agent_path() {
            agent.arg("--disk-limit=100");
        }
        agent.current_dir(self.folder.path("")).args(args.split_whitespace()).start()
    }

    fn collector(&self) -> Process {
        let Self { link, metrics, prometheus: Prometheus { address, .. }, .. } = self;
        let args = format!(
            "collect udp://{link} --store store --metrics {metrics} \
             --remote-write http://{address}/api/v1/write"
        );
        let collector = self.folder.command(&args).start();
        collector.wait_for_stderr("listening on");
        collector
    }

    /// The times of the host's samples in the store, from `since` on.
    fn rounds_since(&self, since: i64) -> Vec<i64> {
        let args = format!("decode store --kind sample --since {}", UnixMillis(since));
        let records = self.folder.run(&args).json_lines();
        let time = |record: &Value| record["time"].as_str()?.parse::<jiff::Timestamp>().ok();
        let of_host = records.iter().filter(|record| record["device"] == "host");
        let mut times: Vec<_> = of_host.filter_map(time).map(|it| it.as_millisecond()).collect();
        times.sort_unstable();
        times
    }

    /// What `top` lists as the problems at `time`. It must say "ok" exactly if there are none.
    fn in_top(&self, time: i64) -> Alerts {
        let args =
            format!("top store --since {} --until {}", UnixMillis(time - 1), UnixMillis(time));
        let table = self.folder.run(&args).success().text();
        let row: Vec<_> = table.lines().nth(1).unwrap_or_default().split_whitespace().collect();
        let problems = row.iter().skip(9).map(|name| name.trim_end_matches(',').into());
        let problems: Alerts = problems.collect();
        assert_eq!(row.get(1) == Some(&"ok"), problems.is_empty(), "{table}");
        problems
    }

    fn in_scrape(&self) -> Alerts {
        let page =
            wait_for("the metrics", || get(&format!("http://{}/metrics", self.metrics), &[]));
        let lines = page.lines().filter(|line| line.starts_with("emberwire_alert_active{"));
        let name = |line: &str| Some(line.split_once("alert=\"")?.1.strip_suffix("\"} 1")?.into());
        lines.filter_map(name).collect()
    }

    /// What has been pushed for `time`.
    fn in_prometheus(&self, time: i64) -> Alerts {
        let time = (time as f64 / 1e3).to_string();
        let query = [("query", "emberwire_alert_active == 1"), ("time", &time)];
        let answer = self.prometheus.api("query", &query);
        let name = |series: &Value| series["metric"]["alert"].as_str().unwrap().into();
        answer["result"].as_array().unwrap().iter().map(name).collect()
    }
}

/// Periods are counted in the agent's own rounds, so that a loaded machine cannot fail the test.
/// `top` and the server are asked about the time at which the second one ends. The scrape has no
/// history, so the agent is paused until it agrees, and later rounds cannot help it.
fn all_outputs_follow_the_box(agent_program: &Path, seed: u64) {
    let (site, mut dice) = (Site::new(agent_program), Dice(seed));
    let mut hot = 1;
    site.heat(hot);
    let (mut collector, mut agent) = (Some(site.collector()), Some(site.agent()));
    for step in 0..STEPS {
        let ends = dice.roll(3) + 1;
        let is_graceful = dice.roll(2) == 0;
        for (bit, process) in [(1, &mut agent), (2, &mut collector)] {
            // Dropping a process kills it.
            match process.take_if(|_| step > 0 && ends & bit != 0) {
                Some(process) if is_graceful => drop(process.terminate()),
                killed => drop(killed),
            }
        }
        // A restart with no alert before it or after it would show nothing.
        hot = if hot == 0 { dice.roll(3) + 1 } else { dice.roll(4) };
        let truth = site.heat(hot);
        if collector.is_none() && dice.roll(3) == 0 {
            // The store alone has to be enough.
            let _ = fs::remove_file(site.folder.path("store/alerts.json"));
        }
        let running = agent.get_or_insert_with(|| site.agent());
        collector.get_or_insert_with(|| site.collector());
        let since = now();
        eprintln!("seed {seed}, step {step}: ends {ends}, graceful {is_graceful}, {truth:?}");

        let due = wait_for("two periods", || site.rounds_since(since).get(2).copied());
        running.signal(Signal::STOP);
        wait_until("the scrape", || site.in_scrape() == truth);
        running.signal(Signal::CONT);
        wait_until("top", || site.in_top(due) == truth);
        wait_until("remote write", || site.in_prometheus(due) == truth);
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn every_output_follows_an_agent_that_states_its_alerts() {
    all_outputs_follow_the_box(agent_path(), seed());
}

#[test]
#[ignore = "needs Prometheus and the first release"]
fn every_output_follows_an_agent_of_the_first_release() {
    all_outputs_follow_the_box(&released::agent_path(), seed());
}

/// Set `SEED` to try another history.
fn seed() -> u64 {
    std::env::var("SEED").map_or(13, |seed| seed.parse().expect("a seed is a number"))
}
