//! The processes that use most of the CPUs, of a GPU, or of its memory.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Instant;

use emberwire_e2e::{Run, SimBox, wait_for};
use emberwire_schema::descriptor::table::{Row, TableKind};
use serde_json::json;

use super::findings::{assert_advice, findings};
use super::sleep::Opens;
use super::trees::{self, AMD, open_gpu, process};
use super::watch::{Watch, rows};
use super::{FIRST, unprivileged, with_procfs};

fn client(id: u32, mebibytes: u32) -> String {
    format!("drm-pdev:\t{FIRST}\ndrm-client-id:\t{id}\ndrm-resident-vram:\t{mebibytes} MiB")
}

fn box_with_a_card() -> SimBox {
    let sim = SimBox::without_level_zero();
    trees::amd_card(&sim);
    sim
}

#[test]
fn a_real_busy_process_is_named_and_its_command_line_is_not() {
    let sim = SimBox::without_level_zero();
    // The kernel names a process after the path by which it was started.
    std::os::unix::fs::symlink("/bin/sh", sim.path("a) busy\tone")).unwrap();
    let _busy = Command::new(sim.path("a) busy\tone"))
        .args(["-c", "while :; do :; done", "hunter2"])
        .start();
    let mut watch = Watch::start(&mut sim.agent("run"));
    let is_it = |row: &&Row| row.label("name") == "a) busy?one";
    let rows = watch.table(TableKind::Processes, |rows| rows.iter().any(|row| is_it(&row)));
    let row = rows.iter().find(is_it).unwrap();
    assert!(row.label("device") == "host" && row.value("busy_percent") <= Some(150), "{row:?}");
    assert!(
        rows.len() <= 5 && watch.records().iter().all(|it| !it.to_string().contains("hunter2"))
    );
}

#[test]
fn a_client_counts_once_processes_of_one_name_add_up_and_only_a_few_are_listed() {
    let sim = box_with_a_card();
    let container = format!("0::/system.slice/docker-{}.scope", "ab".repeat(32));
    for (pid, id) in [(100, 1), (101, 2), (102, 2)] {
        process(&sim, pid, "python3", &container);
        [5, 6].into_iter().for_each(|descriptor| open_gpu(&sim, pid, descriptor, &client(id, 700)));
    }
    for pid in 200..220 {
        process(&sim, pid, &format!("small{pid}"), "0::/system.slice/kiosk.service");
        open_gpu(&sim, pid, 3, &client(pid, pid));
    }
    let command_lines = Opens::of([100, 200].map(|pid| sim.path(&format!("proc/{pid}/cmdline"))));
    let found = findings(&mut with_procfs(&sim, sim.agent("probe")));
    let rows = found.table("processes")["rows"].as_array().unwrap();
    let first = json!({
        "device": FIRST, "name": "python3", "unit": "container:abababababab",
        "busy_percent": null, "memory_mib": 1400,
    });
    assert_eq!((rows.len(), &rows[0], &rows[1]["name"]), (5, &first, &json!("small216")));
    assert_eq!(rows[1]["unit"], "kiosk.service");
    assert!(!command_lines.any());
}

#[test]
fn a_clients_load_is_that_of_its_busiest_engine() {
    let sim = box_with_a_card();
    process(&sim, 100, "model", "0::/");
    let info = |cycles: u128| {
        let engine = |name, busy| {
            format!("\ndrm-cycles-{name}:\t{busy}\ndrm-total-cycles-{name}:\t{}", 100 * cycles)
        };
        client(1, 64) + &engine("rcs", 10 * cycles) + &engine("ccs", 85 * cycles)
    };
    open_gpu(&sim, 100, 3, &info(0));
    let (watch, start) = (Watch::start(&mut with_procfs(&sim, sim.agent("run"))), Instant::now());
    let load = wait_for("its load", || {
        sim.procfs("100/fdinfo", &[("3", &info(start.elapsed().as_micros()))]);
        let mut tables =
            watch.records().into_iter().filter_map(|it| rows(&it, TableKind::Processes));
        tables.find_map(|rows| rows.first()?.value("busy_percent"))
    });
    assert_eq!(load, 85);
}

#[test]
fn the_clients_of_a_sleeping_card_are_not_asked() {
    let sim = box_with_a_card();
    sim.sysfs(AMD, &[("power/runtime_status", "suspended")]);
    process(&sim, 100, "model", "0::/");
    open_gpu(&sim, 100, 3, &client(1, 64));
    let opens = Opens::of([sim.path("proc/100/fdinfo/3")]);
    assert!(findings(&mut with_procfs(&sim, sim.agent("probe"))).table("processes").is_null());
    assert!(!opens.any());
}

#[test]
fn another_users_process_costs_only_its_own_row_and_probe_names_the_drop_in() {
    let sim = box_with_a_card();
    for pid in [100, 200] {
        process(&sim, pid, &format!("model{pid}"), "0::/");
        open_gpu(&sim, pid, 3, &client(pid, 64));
    }
    let allow = |mode| fs::set_permissions(sim.path("proc/100/fd"), Permissions::from_mode(mode));
    allow(0o000).unwrap();
    let found = findings(&mut with_procfs(&sim, unprivileged(&sim, "probe")));
    allow(0o700).unwrap();
    assert_advice(found.table("processes"), "permission", "gpu-processes.conf");
    let rows = found.table("processes")["rows"].as_array().unwrap();
    assert_eq!((rows.len(), &rows[0]["name"]), (1, &json!("model200")));
}

#[test]
fn a_jetsons_gpu_memory_is_taken_from_its_memory_manager() {
    let sim = SimBox::without_level_zero();
    trees::orin_nano(&sim);
    process(&sim, 2, "kthreadd", "0::/");
    process(&sim, 1234, "deep stream", "0::/");
    let clients =
        "CLIENT   PROCESS   PID   SIZE\nuser   deep stream   1234   524288K\ntotal   524288K";
    sim.sysfs("kernel/debug/nvmap/iovmm", &[("clients", clients)]);
    let mut watch = Watch::start(&mut with_procfs(&sim, sim.agent("run")));
    let rows = watch.table(TableKind::Processes, |_| true);
    assert_eq!(rows[0].labels, ["gpu", "deep stream", ""]);
    assert_eq!(rows[0].values, [None, Some(512)]);
}
