//! The faults that the kernel's log tells of. The log is a file in the format of `/dev/kmsg`.

use std::fs::File;
use std::io::Write;

use emberwire_e2e::SimBox;
use emberwire_schema::descriptor::table::{Row, TableKind};

use super::FIRST;
use super::watch::Watch;

pub const RESET: &str = "amdgpu 0000:03:00.0: amdgpu: GPU reset begin!";

/// Appends a record to the box's log.
pub fn log(sim: &SimBox, priority: u32, sequence: u32, text: &str) {
    let record = format!("{priority},{sequence},5120933,-;{text}\n SUBSYSTEM=pci\n");
    File::options()
        .append(true)
        .open(sim.path("kmsg"))
        .unwrap()
        .write_all(record.as_bytes())
        .unwrap();
}

fn counts(rows: &[Row]) -> Vec<String> {
    rows.iter()
        .map(|row| format!("{} {}", row.labels.join(" "), row.value("count").unwrap()))
        .collect()
}

fn told(watch: &Watch) -> Vec<String> {
    let names =
        watch.records().into_iter().filter_map(|it| Some(it["event"]["name"].as_str()?.to_owned()));
    names.filter(|name| name.starts_with("fault/")).collect()
}

#[test]
fn what_came_before_the_start_is_counted_and_what_comes_later_is_also_told() {
    let sim = SimBox::without_level_zero();
    log(&sim, 3, 7, RESET);
    let mut watch = Watch::start(&mut sim.agent("run"));
    assert_eq!(counts(&watch.table(TableKind::Faults, |_| true)), ["0000:03:00.0 reset unknown 1"]);

    // The facility 1 is that of a program which has written to the log.
    log(&sim, 8 + 3, 8, RESET);
    log(&sim, 3, 9, "NVRM: Xid (PCI:0000:03:00): 79, pid=1, GPU has fallen off the bus.");
    log(&sim, 3, 10, "NVRM: GPU 0000:03:00.0: GPU has fallen off the bus.");
    log(&sim, 3, 11, "Out of memory: Killed process 812 (python3) total-vm:9kB");
    assert_eq!(watch.named("fault/hardware/xid")["device"], FIRST);
    let kill = watch.named("fault/application/oom");
    assert!(kill["event"]["message"].as_str().unwrap().contains("(python3)"));
    let expected =
        ["0000:03:00.0 reset unknown 1", "0000:03:00.0 xid hardware 1", "host oom application 1"];
    assert_eq!(counts(&watch.table(TableKind::Faults, |rows| rows.len() == 3)), expected);
    assert_eq!(told(&watch), ["fault/hardware/xid", "fault/application/oom"]);
}

#[test]
fn a_card_that_the_log_calls_wedged_has_failed_until_it_is_bound_anew() {
    let sim = SimBox::without_level_zero();
    sim.plug("drm/card0", FIRST, &[]);
    log(&sim, 3, 1, "xe 0000:03:00.0: CRITICAL: Xe has declared device 0000:03:00.0 as wedged.");
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&["soc@0000:03:00.0"]);
    log(&sim, 6, 2, "[drm] Initialized xe 1.1.0 for 0000:03:00.0 on minor 0");
    watch.alerts(&[]);
}

#[test]
fn a_storm_of_faults_is_counted_exactly_and_told_a_few_times() {
    let sim = SimBox::without_level_zero();
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&[]);
    (0..5000).for_each(|sequence| log(&sim, 3, sequence, RESET));
    watch.table(TableKind::Faults, |rows| rows[0].value("count") == Some(5000));
    assert!((5..=7).contains(&told(&watch).len()));
}
