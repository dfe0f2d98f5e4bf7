//! One version writes or sends, and the other reads. All that can be sealed and spooled is.

use std::fs;
use std::net::UdpSocket;

use emberwire_e2e::{Finished, Process, Run, SimBox, root, wait_for, wait_until};

use super::programs::Version::{self, Current, Released};
use crate::host::{Folder, samples_csv};

const ROWS: u32 = 300;
/// A sealed store, as `decode` takes it.
const STORE: &str = "store --key-file fleet.key";
const ENTRIES: &str = "--format proto --message xla.CompilationLogEntry";
const BOTH_DIRECTIONS: [(Version, Version); 2] = [(Released, Current), (Current, Released)];

/// A folder with a fleet key, and a key for each of two nodes, which have the same rows to send.
struct Fleet(Folder);

impl Fleet {
    /// `host` makes the fleet's key, and `node` derives the nodes' keys from it.
    fn new(host: Version, node: Version) -> Self {
        let fleet = Self(Folder::new());
        fleet.0.write("rows.csv", samples_csv(ROWS));
        fleet.run(host, "emberwire keygen -o fleet.key");
        for name in ["a", "b"] {
            fleet.run(
                node,
                &format!("emberwire keygen -o {name}.key --from fleet.key --node {name}"),
            );
        }
        fleet
    }

    #[track_caller]
    fn run(&self, version: Version, line: &str) -> Finished {
        version.command(&self.0, line).run().success()
    }

    /// Starts a collector, and returns it with its link.
    fn collector(&self, version: Version) -> (Process, String) {
        let line = "emberwire collect udp://127.0.0.1:0 --store store --key-file fleet.key";
        let collector = version.command(&self.0, line).start();
        collector.wait_for_stderr("listening on ");
        let link = wait_for("the collector's link", || {
            Some(collector.stderr().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        (collector, link)
    }

    /// Starts the agent of `node`, which ends by itself once its whole spool is acknowledged.
    fn agent(&self, version: Version, node: &str, args: &str) -> Process {
        let line = format!(
            "emberwire-agent run --key-file {node}.key --spool {node}.spool \
             --interval 1ms --batch 5 --clock synced {args}"
        );
        version.command(&self.0, &line).start()
    }

    /// Leaves every row in the spool of `node`, and none acknowledged.
    fn fill_spool(&self, version: Version, node: &str) {
        let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
        let link = silent.local_addr().unwrap();
        let args = format!("--replay rows.csv --to udp://{link} --to copy.ew");
        let agent = self.agent(version, node, &args);
        wait_until("the agent to send every row", || {
            let line = "emberwire decode copy.ew --key-file fleet.key --kind sample";
            version.command(&self.0, line).run().text().lines().count() == ROWS as usize
        });
        agent.terminate();
    }

    /// Sends what the spool of `node` holds, and one further row with a metric of its own.
    fn drain_spool(&self, agent: Version, node: &str, collector: Version) {
        self.0.write("last.csv", "time,last\n2027-01-01T00:00:00Z,1\n");
        self.deliver(agent, node, "last.csv", collector);
    }

    fn deliver(&self, agent: Version, node: &str, csv: &str, collector: Version) {
        let (collector, link) = self.collector(collector);
        self.agent(agent, node, &format!("--replay {csv} --to {link}")).wait().success();
        collector.terminate().success();
    }

    /// Asserts that both versions find each row of `node` in `source` once, with no loss reported.
    #[track_caller]
    fn assert_holds_the_rows(&self, source: &str, node: &str) {
        let decode = format!("emberwire decode {source} --node {node}");
        let rows = |csv: &str| sorted(csv.lines().skip(1).map(without_node));
        let [released, current] = [Released, Current].map(|version| {
            let csv =
                self.run(version, &format!("{decode} --format csv --until 2026-12-01T00:00Z"));
            assert_eq!(rows(&csv.text()), rows(&samples_csv(ROWS)), "{version:?} reads {source}");
            let losses = self.run(version, &format!("{decode} --kind loss")).text();
            assert_eq!(losses, "", "{version:?} reads {source}");
            sorted(self.run(version, &decode).json_lines().iter().map(ToString::to_string))
        });
        assert_eq!(current, released, "the versions print {source} differently");
    }
}

/// The columns of a row that `samples_csv` has.
fn without_node(row: &str) -> String {
    row.split(',').take(9).collect::<Vec<_>>().join(",")
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs the first release"]
fn an_agent_delivers_to_the_other_versions_collector() {
    for (agent, collector) in BOTH_DIRECTIONS {
        let fleet = Fleet::new(agent, collector);
        fleet.deliver(agent, "a", "rows.csv", collector);
        fleet.assert_holds_the_rows(STORE, "a");
    }
}

#[test]
#[ignore = "needs the first release"]
fn a_released_spool_is_drained_by_the_current_agent_into_either_collector() {
    for collector in [Released, Current] {
        let fleet = Fleet::new(Released, Released);
        fleet.fill_spool(Released, "a");
        fleet.drain_spool(Current, "a", collector);
        fleet.assert_holds_the_rows(STORE, "a");
    }
}

#[test]
#[ignore = "needs the first release"]
fn a_current_spool_is_drained_by_the_released_agent() {
    let fleet = Fleet::new(Current, Current);
    fleet.fill_spool(Current, "a");
    fleet.drain_spool(Released, "a", Current);
    fleet.assert_holds_the_rows(STORE, "a");
}

#[test]
#[ignore = "needs the first release"]
fn a_store_is_continued_by_the_other_version_which_stores_nothing_twice() {
    for (first, second) in BOTH_DIRECTIONS {
        let fleet = Fleet::new(first, first);
        fleet.fill_spool(Released, "a");
        let files = fleet.0.path("a.spool").read_dir().unwrap().map(|file| file.unwrap().path());
        let files = files.filter(|file| file.extension().is_some_and(|it| it == "spool"));
        let frames: Vec<_> = files.map(|file| (fs::read(&file).unwrap(), file)).collect();
        assert!(!frames.is_empty());
        fleet.drain_spool(Released, "a", first);

        // The agent sends it all again, as if no acknowledgement had reached it.
        for (bytes, file) in frames {
            fs::write(file, bytes).unwrap();
        }
        fleet.drain_spool(Released, "a", second);
        fleet.deliver(second, "b", "rows.csv", second);
        fleet.assert_holds_the_rows(STORE, "a");
        fleet.assert_holds_the_rows(STORE, "b");
    }
}

#[test]
#[ignore = "needs the first release"]
fn captures_of_samples_are_read_by_both_versions_and_have_not_grown() {
    for (sealing, key) in [("--node a", ""), ("--key-file a.key", "--key-file fleet.key")] {
        let fleet = Fleet::new(Released, Current);
        let [released, current] = [Released, Current].map(|writer| {
            let replay = "emberwire-agent run --replay rows.csv --interval 1ms --clock synced";
            fleet.run(writer, &format!("{replay} --to {writer:?}-agent.ew {sealing}"));
            fleet.assert_holds_the_rows(&format!("{writer:?}-agent.ew {key}"), "a");
            fleet.run(writer, &format!("emberwire encode rows.csv -o {writer:?}.ew {sealing}"));
            fleet.assert_holds_the_rows(&format!("{writer:?}.ew {key}"), "a");
            fleet.0.read(&format!("{writer:?}.ew")).len()
        });
        // Session numbers are random, and with them the overhead of byte stuffing.
        assert!(current <= released + released / 100, "{current} bytes against {released}");
    }
}

#[test]
#[ignore = "needs the first release"]
fn captures_of_compile_logs_are_read_by_the_other_version() {
    for (writer, reader) in BOTH_DIRECTIONS {
        let fleet = Fleet::new(reader, writer);
        let log = fs::read(root().join("tests/e2e/fixtures/xla/mlp.pb")).unwrap();
        fleet.0.write("log.pb", &log);
        for (name, flags, key) in [
            ("plain", "", ""),
            ("parity", "--parity 25", ""),
            ("sealed", "--key-file a.key", "--key-file fleet.key"),
        ] {
            fleet.run(writer, &format!("emberwire encode log.pb -o {name}.ew {flags}"));
            let decode = format!("emberwire decode {name}.ew {key} {ENTRIES}");
            assert!(fleet.run(reader, &decode).stdout == log, "{writer:?} wrote with `{flags}`");
        }
    }
}

#[test]
#[ignore = "needs the first release"]
fn both_versions_derive_the_same_key_for_a_node() {
    let fleet = Fleet::new(Released, Released);
    fleet.run(Current, "emberwire keygen -o again.key --from fleet.key --node a");
    let keys = |file| {
        let text = String::from_utf8(fleet.0.read(file)).unwrap();
        sorted(text.lines().filter(|line| !line.starts_with('#')).map(String::from))
    };
    assert!(!keys("a.key").is_empty());
    assert_eq!(keys("again.key"), keys("a.key"));
}

#[test]
#[ignore = "needs the first release"]
fn a_released_collector_reads_all_that_todays_providers_send() {
    let (fleet, sim) = (Fleet::new(Released, Current), SimBox::without_level_zero());
    let rail =
        [("name", "ina3221"), ("in1_label", "VDD_IN"), ("in1_input", "5000"), ("curr1_input", "9")];
    sim.sysfs("class/hwmon/hwmon0", &rail);
    let (collector, link) = fleet.collector(Released);
    let args = format!("--count 20 --sysfs-root {} --to {link}", sim.path("sys").display());
    fleet.agent(Current, "a", &args).wait().success();
    collector.terminate().success();
    let [released, current] = [Released, Current].map(|version| {
        let records = fleet.run(version, "emberwire decode store --strict --key-file fleet.key");
        sorted(records.json_lines().iter().map(ToString::to_string))
    });
    assert_eq!(released, current);
    for name in ["power_rail_vdd_in_w", "memory_available_mib", "table/filesystems", "table/boot"] {
        assert!(released.iter().any(|record| record.contains(name)), "no {name} in {released:?}");
    }
}
