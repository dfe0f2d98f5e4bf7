//! Reboots, told apart from restarts of the agent.

use std::fs;

use emberwire_e2e::{Signal, SimBox};
use emberwire_schema::descriptor::table::TableKind;

use super::watch::Watch;
use super::with_procfs;

/// Runs the agent in this boot until it has spoken of it, and ends it with `signal`. Returns the
/// reason in its table, and its notice if there is one.
fn run(sim: &SimBox, boot: &str, signal: Signal) -> (String, String) {
    sim.procfs("sys/kernel/random", &[("boot_id", boot)]);
    sim.procfs("", &[("stat", "btime 1790000000")]);
    let mut run = with_procfs(sim, sim.agent("run"));
    let mut watch = Watch::start(run.arg("--state-dir").arg(sim.path("state")));
    let rows = watch.table(TableKind::Boot, |_| true);
    assert_eq!(rows[0].value("time_seconds"), Some(1_790_000_000));
    let records = watch.records();
    let events = records.iter().map(|record| &record["event"]);
    let notices = events.filter(|event| event["name"] == "reboot" || event["name"] == "restart");
    let notice = notices.map(|event| event["message"].as_str().unwrap()).collect();
    watch.agent.signal(signal);
    watch.agent.wait();
    (rows[0].label("reason").into(), notice)
}

#[test]
fn each_start_says_what_has_happened_since_the_run_before() {
    let sim = SimBox::without_level_zero();
    let watchdog = |status| sim.sysfs("class/watchdog/watchdog0", &[("bootstatus", status)]);
    let expect = |boot, signal, reason: &str, notice: &str| {
        assert_eq!(run(&sim, boot, signal), (reason.into(), notice.into()), "boot {boot}");
    };
    watchdog("0");
    expect("1", Signal::TERM, "unknown", "");
    expect("1", Signal::KILL, "unknown", "the box has not rebooted: the agent was stopped");
    expect(
        "1",
        Signal::TERM,
        "unknown",
        "the box has not rebooted: the agent crashed or was killed",
    );
    expect("2", Signal::KILL, "clean", "the box has rebooted after a clean shutdown");
    expect("3", Signal::KILL, "unclean", "the box has rebooted without a shutdown");

    watchdog("32");
    expect(
        "4",
        Signal::TERM,
        "watchdog",
        "the box has rebooted without a shutdown: the watchdog has reset it",
    );
    expect("4", Signal::KILL, "watchdog", "the box has not rebooted: the agent was stopped");

    let dump =
        "Panic#1 Part1\n<0>[  88.1] Kernel panic - not syncing: Fatal exception\n<0>[  88.2] more";
    sim.sysfs(
        "fs/pstore",
        &[("dmesg-ramoops-0", dump), ("console-ramoops-0", "any boot has this")],
    );
    let notice =
        "the box has rebooted without a shutdown: Kernel panic - not syncing: Fatal exception";
    expect("5", Signal::TERM, "panic", notice);
    // Nobody has deleted the dump, and it says nothing about this reboot.
    watchdog("0");
    expect("6", Signal::TERM, "clean", "the box has rebooted after a clean shutdown");

    fs::write(sim.path("state/boot"), b"\xff\0").unwrap();
    fs::remove_dir_all(sim.path("sys/fs")).unwrap();
    expect("7", Signal::TERM, "unknown", "");
}
