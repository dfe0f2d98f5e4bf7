//! The store, as the commands see it.

use std::fs;

use emberwire_e2e::{Pty, Run, Signal, wait_until};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::{Folder, LOOPBACK, ROWS, collect, decoded, folder, sent, spooling};

fn segments(folder: &Folder) -> Vec<String> {
    let files = fs::read_dir(folder.path("store")).unwrap();
    let names = files.map(|file| format!("store/{}", file.unwrap().file_name().display()));
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".ew")).collect();
    names.sort();
    names
}

#[test]
fn every_command_reads_a_store_while_it_is_written_and_selects_from_it() {
    let folder = folder();
    folder.fixture("mlp.pb").run("encode mlp.pb -o compiles.ew --node trainer").success();
    let port = Pty::open();
    let (_collector, link) =
        collect(&folder, &format!("{LOOPBACK} {} --segment-size 4KiB", port.url()));
    assert_eq!(folder.run("decode store").success().text(), "");

    port.write(&folder.read("compiles.ew"));
    let mut agents =
        ["a", "b"].map(|node| spooling(&folder, node, &format!("--to {link}")).start());
    wait_until("the agents to end", || {
        let mut so_far = decoded(&folder, "store --node a");
        so_far.retain(|row| !sent().contains(row));
        assert_eq!(so_far, [""; 0]);
        agents.iter_mut().all(|agent| !agent.is_running())
    });
    let entries = "--format proto --message xla.CompilationLogEntry";
    wait_until("the compile log", || {
        folder.run(&format!("decode store {entries}")).success().stdout == folder.read("mlp.pb")
    });

    assert_eq!(decoded(&folder, "store").len(), 2 * ROWS);
    let all = sent();
    let [since, until] = [100, 200].map(|row| all[row].split(',').next().unwrap());
    let period = format!("--node b --since {since} --until {until}");
    assert_eq!(decoded(&folder, &format!("store {period}")), all[100..200]);
    let compiles = folder.run("decode store --kind compilation").success().json_lines();
    assert!(!compiles.is_empty() && compiles.iter().all(|record| record["node"] == "trainer"));

    let report = |args: &str| folder.run(&format!("compile report {args}")).success().text();
    assert_eq!(report("store --node trainer"), report("compiles.ew"));
    folder.run("compile diff store mlp.pb").success();
    let trace = |args: &str| {
        folder.run(&format!("trace store -o out.json {args}")).success();
        folder.read("out.json").len()
    };
    assert!(trace(&period) < trace("--node b") && trace("--node b") < trace("--kind sample"));
    let top = folder.run("top store --node trainer --node a").success().text();
    let shown = |node: &str| top.lines().any(|row| row.split(' ').next() == Some(node));
    assert!(shown("a") && shown("trainer") && !shown("b"), "{top}");
}

#[test]
fn each_segment_is_a_capture_and_the_oldest_go_at_the_size_limit() {
    let folder = folder();
    folder.run("keygen -o fleet.key").success();
    let args = format!("{LOOPBACK} --key-file fleet.key --segment-size 4KiB");
    let (collector, link) = collect(&folder, &args);
    let to = format!("--to {link} --key-file fleet.key");
    for agent in ["a", "b", "c", "d", "e", "f"].map(|node| spooling(&folder, node, &to).start()) {
        agent.wait().success();
    }
    collector.terminate().success();
    let before = segments(&folder);
    let alone =
        |segment: &String| decoded(&folder, &format!("{segment} --key-file fleet.key --node b"));
    let mut pieced: Vec<_> = before.iter().flat_map(alone).collect();
    pieced.sort();
    assert!(before.len() >= 4, "{before:?}");
    assert_eq!(pieced, sent());

    let (collector, _) = collect(&folder, &format!("{args} --max-size 16KiB"));
    collector.wait_for_stderr("its oldest segments are removed");
    let after = segments(&folder);
    assert!(!after.contains(&before[0]) && after.contains(before.last().unwrap()));
    assert!(after.iter().map(|segment| folder.read(segment).len()).sum::<usize>() <= 16 << 10);
}

#[test]
fn a_damaged_and_torn_store_costs_only_those_parts_and_takes_more() {
    let folder = folder();
    let (mut collector, link) = collect(&folder, LOOPBACK);
    spooling(&folder, "a", &format!("--to {link}")).run().success();
    collector.signal(Signal::KILL);
    collector.wait();
    let segment = segments(&folder).remove(0);
    let mut bytes = folder.read(&segment);
    let middle = bytes.len() / 2;
    bytes[middle..middle + 150].fill(0xEE);
    bytes.extend(b"\x20torn");
    folder.write(&segment, bytes).write("store/state", "ruined");

    let (collector, link) = collect(&folder, LOOPBACK);
    collector.wait_for_stderr("state file is damaged");
    spooling(&folder, "b", &format!("--to {link}")).run().success();
    assert_eq!(decoded(&folder, "store --node b"), sent());
    let left = decoded(&folder, "store --node a");
    assert!((ROWS - 30..ROWS).contains(&left.len()), "{}", left.len());
    folder
        .run("decode store --strict")
        .failure(1, &format!("{} records missing", ROWS - left.len()));
}

#[test]
fn a_store_that_cannot_grow_keeps_the_agent_waiting_and_then_takes_everything() {
    let folder = folder();
    let (collector, link) = collect(&folder, LOOPBACK);
    let (pid, usual) = (Pid::from_raw(collector.id() as i32), getrlimit(Resource::Fsize));
    prlimit(pid, Resource::Fsize, Rlimit { current: Some(10), ..usual }).unwrap();
    let mut agent = spooling(&folder, "box", &format!("--to {link}")).start();
    collector.wait_for_stderr("acknowledgements are withheld");
    collector.wait_for_stderr("because the store could not be written");
    assert!(agent.is_running() && decoded(&folder, "store").is_empty());

    prlimit(pid, Resource::Fsize, usual).unwrap();
    agent.wait().success();
    collector.wait_for_stderr("the store can be written again");
    assert_eq!(decoded(&folder, "store --strict"), sent());
}

#[test]
fn a_deleted_segment_is_reported_and_fails_a_strict_read() {
    let folder = folder();
    // Each run of the collector writes one segment, which holds one whole session.
    for node in ["a", "b", "c"] {
        let (collector, link) = collect(&folder, LOOPBACK);
        spooling(&folder, node, &format!("--to {link}")).run().success();
        collector.terminate().success();
    }
    folder.run("decode store --strict").success();
    fs::remove_file(folder.path(&segments(&folder)[1])).unwrap();
    folder.run("decode store --strict").failure(1, "1 store segment missing or cut short");
    let losses = folder.run("decode store --kind loss").success();
    assert!(losses.stderr.contains("segment 2 is missing or cut short"), "{}", losses.stderr);
    assert_eq!(losses.json_lines().len(), 1);

    fs::remove_file(folder.path("store/index")).unwrap();
    let log = folder.run("decode store --strict").success().stderr;
    assert!(log.contains("segment 2 is not there"), "{log}");
}
