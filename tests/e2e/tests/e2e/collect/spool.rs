//! The real agent's spool on a bad day.

use std::fs;
use std::process::Command;

use emberwire_e2e::{Process, Run, agent, free_udp_addr, wait_until};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::{Folder, LOOPBACK, collect, decoded, listening, rows};
use crate::host::samples_csv;

/// Each row is a frame, so these fill about a dozen files of a spool with a limit of 128 KiB.
const ROWS: usize = 2000;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("rows.csv", samples_csv(ROWS as u32));
    // One more row, of a device that the others do not have.
    folder.write("later.csv", "time,device,power_w\n2026-07-01T00:00:00Z,later,1\n");
    folder
}

fn sent() -> Vec<String> {
    rows(&samples_csv(ROWS as u32))
}

/// The rows of `rows.csv` that a store holds.
fn stored(folder: &Folder, store: &str) -> Vec<String> {
    let mut found = decoded(folder, &format!("{store} --until 2026-06-30T00:00:00Z"));
    found.retain(|row| !row.contains("later"));
    found
}

fn replay(folder: &Folder, file: &str, args: &str) -> Command {
    let mut command = agent();
    command.current_dir(folder.path("")).args(["run", "--replay", file]);
    let args = format!("--node box --interval 1ms --batch 1 --clock synced {args}");
    command.args(args.split_whitespace());
    command
}

/// Starts an agent whose collector is down, and waits until it has taken every row.
fn outage(folder: &Folder, args: &str) -> (Process, String) {
    let link = format!("udp://{}", free_udp_addr());
    let agent = replay(folder, "rows.csv", &format!("--to {link} {args}")).start();
    agent.wait_for_stderr("waiting for a collector");
    (agent, link)
}

/// Lets a second run deliver what the first has left, and returns the loss records.
fn catch_up(folder: &Folder, args: &str) -> Vec<serde_json::Value> {
    let (collector, link) = collect(folder, LOOPBACK);
    replay(folder, "later.csv", &format!("--to {link} {args}")).run().success();
    collector.terminate().success();
    let records = folder.run("decode store --kind loss").success().json_lines();
    records.into_iter().map(|record| record["loss"].clone()).collect()
}

/// JSON has 64-bit numbers as strings, and leaves out a zero.
fn count(losses: &[serde_json::Value]) -> usize {
    losses.iter().map(|loss| loss["records"].as_str().map_or(0, |it| it.parse().unwrap())).sum()
}

#[test]
fn a_spool_that_cannot_be_read_for_want_of_descriptors_loses_nothing() {
    let folder = folder();
    let (agent, link) = outage(&folder, "--spool spool --spool-limit 256KiB");
    let (pid, usual) = (Pid::from_raw(agent.id() as i32), getrlimit(Resource::Nofile));
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();
    let (_collector, _) = collect(&folder, &link);
    agent.wait_for_stderr("it will be tried again");
    prlimit(pid, Resource::Nofile, usual).unwrap();
    agent.wait().success();
    assert_eq!(decoded(&folder, "store --strict"), sent());
}

#[test]
fn an_emptied_spool_file_is_counted_and_fails_a_strict_read() {
    let (folder, args) = (folder(), "--spool spool --spool-limit 256KiB");
    outage(&folder, args).0.terminate().success();
    let files = fs::read_dir(folder.path("spool")).unwrap().map(|file| file.unwrap().path());
    let mut files: Vec<_> = files.filter(|it| it.extension() == Some("spool".as_ref())).collect();
    files.sort();
    fs::write(&files[2], "").unwrap();

    let losses = catch_up(&folder, args);
    let missing = ROWS - stored(&folder, "store").len();
    assert!(missing > 0 && count(&losses) == missing, "{missing}: {losses:?}");
    folder.run("decode store --strict").failure(1, "missing");
}

#[test]
fn a_full_spool_and_a_restart_report_exactly_what_is_missing() {
    let (folder, args) = (folder(), "--spool spool --spool-limit 32KiB");
    outage(&folder, args).0.terminate().success();
    let losses = catch_up(&folder, args);
    let missing = ROWS - stored(&folder, "store").len();
    assert!(missing > ROWS / 2 && count(&losses) == missing, "{missing}: {losses:?}");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_run_on_a_full_disk_is_reported_by_the_next() {
    let folder = folder();
    fs::create_dir(folder.path("disk")).unwrap();
    let mut unshare = Command::new("unshare");
    let script = "mount -t tmpfs -o size=256k none disk && echo mounted && exec sleep 600";
    let mount = unshare.current_dir(folder.path("")).args(["-rm", "sh", "-c", script]).start();
    mount.wait_for_stdout("mounted");
    let disk = format!("/proc/{}/cwd/disk", mount.id());
    let args = format!("--spool {disk}/spool");
    assert_eq!(catch_up(&folder, &args).len(), 0);

    let filler = format!("{disk}/filler");
    assert!(fs::write(&filler, [1; 256 << 10]).is_err());
    outage(&folder, &args).0.terminate();
    fs::remove_file(filler).unwrap();
    let losses = catch_up(&folder, &args);
    assert_eq!(stored(&folder, "store").len(), 0);
    assert!(count(&losses) >= ROWS, "{losses:?}");
    let is_bound =
        |loss: &serde_json::Value| loss["detail"].as_str().unwrap().starts_with("at most");
    assert!(losses.iter().all(is_bound), "{losses:?}");
    folder.run("decode store --strict").failure(1, "missing");
}

#[test]
fn a_collector_that_comes_late_gets_all_if_the_spool_waits_for_each() {
    let folder = folder();
    let (_first, link) = collect(&folder, LOOPBACK);
    let late = format!("udp://{}", free_udp_addr());
    let args = format!("--to {link} {late} --spool spool --spool-release all");
    let agent = replay(&folder, "rows.csv", &args).start();
    wait_until("the first collector to have all", || decoded(&folder, "store").len() == ROWS);

    let second = folder.command(&format!("collect {late} --store second")).start();
    listening(&second, 0);
    agent.wait().success();
    assert_eq!(decoded(&folder, "second --strict"), sent());
}
