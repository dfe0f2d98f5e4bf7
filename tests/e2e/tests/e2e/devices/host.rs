//! The box itself: its memory, its file systems and its network.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::process::Command;

use emberwire_e2e::{Run, SimBox, agent_path, emberwire, wait_until};
use emberwire_schema::descriptor::table::{Row, TableKind};
use serde_json::{Value, json};

use super::findings::{assert_advice, findings};
use super::watch::Watch;
use super::{trees, with_procfs, wrapped};

/// Runs a shell command in the namespaces of the process `pid`.
fn inside(pid: u32, namespace: &str, script: &str) {
    let mut nsenter = Command::new("nsenter");
    nsenter.args(["--preserve-credentials", "--user", namespace, "--target", &pid.to_string()]);
    nsenter.args(["bash", "-ec", &format!("PATH=$PATH:/usr/sbin; {script}")]).run().success();
}

#[test]
fn pressure_kills_and_wear_are_what_their_files_say() {
    let sim = SimBox::without_level_zero();
    let pressure =
        |some| format!("some avg10={some} avg60=1.00 avg300=1.00 total=9\nfull avg10=0.00");
    sim.procfs("pressure", &[("cpu", &pressure("41.27")), ("memory", &pressure("3.50"))]);
    sim.procfs("", &[("vmstat", "pgfault 9\noom_kill 3\nnuma_hit 5")]);
    for (disk, life, state) in [("mmcblk0", "0x02 0x0b", "0x03"), ("mmcblk2", "0x00 0x00", "0x01")]
    {
        let files = [("life_time", life), ("pre_eol_info", state)];
        sim.sysfs(&format!("class/block/{disk}/device"), &files);
    }
    sim.sysfs("class/block/mmcblk0boot0/device", &[("life_time", "0x02 0x0b")]);
    sim.sysfs("class/block/mmcblk1/device", &[("type", "SD")]);
    let found = findings(&mut with_procfs(&sim, sim.agent("probe")));
    let readings =
        [("pressure_cpu_percent", 41.27), ("pressure_memory_percent", 3.5), ("oom_kills", 3.0)];
    found.assert_values("host", &readings);
    assert_eq!(found.find("host", "pressure_io_percent"), None);
    let expected = json!([
        {"disk": "mmcblk0", "wear_percent": 110, "end_of_life": 3},
        {"disk": "mmcblk2", "wear_percent": null, "end_of_life": 1},
    ]);
    assert_eq!(found.table("emmc")["rows"], expected);

    sim.sysfs("class/block/mmcblk0/device", &[("life_time", "0xff 0x01")]);
    assert_advice(findings(&mut sim.agent("probe")).table("emmc"), "life_time: its text", "");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_real_file_system_that_fills_or_turns_read_only_raises_an_alert() {
    let sim = SimBox::without_level_zero();
    let disk = sim.path("my disk");
    fs::create_dir(&disk).unwrap();
    let mut run = sim.program(agent_path());
    run.args(["run", "--include-providers=storage", "--include-devices"]).arg(&disk);
    let mount = format!("mount -t tmpfs -o size=1m,nr_inodes=50 none {disk:?} && exec \"$@\"");
    let mut watch = Watch::start(&mut wrapped(&["unshare", "-rm", "sh", "-c", &mount, "sh"], &run));
    let rows = watch.table(TableKind::Filesystems, |_| true);
    assert_eq!(rows[0].labels, [disk.to_str().unwrap(), "tmpfs"]);
    assert_eq!(rows[0].values, [1 << 20, 1 << 20, 0, 2, 0].map(Some));

    let agent = watch.agent.id();
    let file = format!("/proc/{agent}/root{}/recording", disk.display());
    let error = File::create(&file).unwrap().write_all(&vec![0; 2 << 20]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    watch.table(TableKind::Filesystems, |rows| rows[0].value("available_bytes") == Some(0));
    watch.alerts(&["disk_full@host"]);
    let message = format!("{} is 100% full", disk.display());
    assert!(watch.records().iter().any(|record| record["event"]["message"] == message));
    fs::remove_file(&file).unwrap();
    watch.alerts(&[]);

    (0..49).for_each(|number| fs::write(format!("{file}{number}"), "").unwrap());
    watch.alerts(&["disk_full@host"]);
    (0..49).for_each(|number| fs::remove_file(format!("{file}{number}")).unwrap());
    watch.alerts(&[]);

    // A sandbox makes only its own mount read-only, which says nothing about the file system.
    inside(agent, "--mount", &format!("mount -o remount,bind,ro {disk:?}"));
    let seen = watch.records().len();
    watch.pass_rounds(25);
    assert!(watch.records()[seen..].iter().all(|it| it["event"]["kind"] != "KIND_ALERT_RAISED"));
    inside(agent, "--mount", &format!("mount -o remount,ro {disk:?}"));
    watch.alerts(&["read_only@host"]);
}

#[test]
fn a_file_system_that_failed_before_the_start_is_known_by_the_first_processs_mount_of_it() {
    let sim = SimBox::without_level_zero();
    let line = |mount| {
        format!("20 1 179:1 / {} {mount} - ext4 /dev/mmcblk0p1 ro", sim.path("sys").display())
    };
    sim.procfs("", &[("self/mountinfo", &line("ro")), ("1/mountinfo", &line("ro"))]);
    let mut watch = Watch::start(&mut with_procfs(&sim, sim.agent("run")));
    watch.table(TableKind::Filesystems, |rows| rows[0].value("read_only") == Some(1));
    watch.alerts(&[]);
    sim.procfs("", &[("1/mountinfo", &line("rw"))]);
    watch.alerts(&["read_only@host"]);
}

#[test]
#[ignore = "needs user namespaces and iproute2"]
fn real_traffic_shows_and_a_modem_that_comes_back_starts_over() {
    let sim = SimBox::without_level_zero();
    let mut run = wrapped(&["unshare", "-rn"], &sim.agent("run"));
    let mut watch = Watch::over_pipe(&mut run, &sim.path("pipe"));
    watch.alerts(&[]);
    let agent = watch.agent.id();
    // Both ends of the cable are in the agent's own namespace, so nothing leaves it.
    let connect_and_send = |kilobytes: u32| {
        let connect = "ip link add wwan0 type veth peer name tower; ip link set tower up; \
                       ip address add 192.0.2.1/24 dev wwan0; ip link set wwan0 up; \
                       ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev wwan0";
        let send = format!("dd if=/dev/zero bs=1000 count={kilobytes} >/dev/udp/192.0.2.2/9");
        inside(agent, "--net", &format!("{connect}; {send}"));
    };
    let count = |rows: &[Row], interface: &str, column: &str| {
        rows.iter().find(|row| row.label("interface") == interface)?.value(column)
    };
    // Each datagram has 42 bytes of headers, and the kernel may send a few packets of its own.
    let has_counted = |rows: &[Row], kilobytes: u64| {
        let counts = [count(rows, "wwan0", "sent_bytes"), count(rows, "tower", "received_bytes")];
        counts.iter().flatten().filter(|&&it| (it / 1042).abs_diff(kilobytes) < 20).count() == 2
    };
    connect_and_send(3000);
    watch.table(TableKind::Network, |rows| has_counted(rows, 3000));
    inside(agent, "--net", "ip link delete wwan0");
    connect_and_send(100);
    watch.table(TableKind::Network, |rows| has_counted(rows, 100));
}

#[test]
fn a_thousand_things_that_come_and_go_use_no_device_numbers_and_only_one_session() {
    let sim = SimBox::without_level_zero();
    let mut run = with_procfs(&sim, sim.agent("run"));
    run.args(["--slow-interval=0s", "--interval=2ms", "--batch=1", "--to"]).arg(sim.path("all.ew"));
    trees::amd_card(&sim);
    let mut watch = Watch::over_udp(&mut run);
    let info = |id| format!("drm-client-id:\t{id}\ndrm-resident-vram:\t100 MiB");
    let is_last = |rows: &[Row]| rows.iter().any(|row| row.labels.concat().contains("339"));
    for number in 0..340 {
        let (name, pid) = (format!("usb{number}"), 1000 + number);
        sim.procfs("net", &[("dev", &trees::net_dev(&[(&name, 1, 1, 0), ("veth1", 1, 1, 0)]))]);
        sim.sysfs(&name, &[("file", "")]);
        let mount = format!(
            "20 1 8:{number} / {} rw - vfat none rw",
            sim.path(&format!("sys/{name}")).display()
        );
        sim.procfs("self", &[("mountinfo", &mount)]);
        let _ = fs::remove_dir_all(sim.path(&format!("proc/{}", pid - 1)));
        trees::open_gpu(&sim, pid, 3, &info(pid));
        trees::process(&sim, pid, &name, "0::/");
        let length = || fs::metadata(sim.path("all.ew")).map_or(0, |it| it.len());
        let before = length();
        wait_until("a round", || length() > before);
    }
    for kind in [TableKind::Network, TableKind::Filesystems, TableKind::Processes] {
        watch.table(kind, is_last);
    }
    assert!(watch.records().iter().all(|record| !record.to_string().contains("veth1")));
    watch.agent.terminate().success();

    // The encoder takes a device number for each layout, and a new session when they run out.
    let records = emberwire().arg("decode").arg(sim.path("all.ew")).run().success().json_lines();
    let layout = |record: &Value| {
        let names =
            record["sample"]["readings"].as_array()?.iter().map(|it| it["name"].to_string());
        Some((record["device"].to_string(), names.collect::<Vec<_>>()))
    };
    let layouts: BTreeSet<_> = records.iter().filter_map(layout).collect();
    assert!(layouts.len() <= 4, "{layouts:#?}");
    let frames = emberwire().arg("inspect").arg(sim.path("all.ew")).run().success().text();
    let catalogs = frames.lines().filter(|line| line.ends_with(" catalog"));
    let sessions: BTreeSet<_> = catalogs.map(|line| line.split_whitespace().nth(1)).collect();
    assert_eq!(sessions.len(), 1);
}
