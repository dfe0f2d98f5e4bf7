//! `probe --capture`: what it saves replays, and holds nothing private.

use std::fs;
use std::process::Command;

use emberwire_e2e::{Run, SimBox, agent_path};

use super::findings::findings;
use super::kernel_log::{RESET, log};
use super::{trees, with_procfs};

/// Makes the capture `box.tar` of one box the sysfs of another.
fn unpack(captured: &SimBox, into: &SimBox) {
    let mut tar = Command::new("tar");
    tar.arg("-xf").arg(captured.path("box.tar")).arg("-C").arg(into.path("sys")).run().success();
}

#[test]
fn a_capture_gives_the_same_readings_elsewhere_and_names_nothing_private() {
    let boards: [fn(&SimBox); 4] =
        [trees::amd_card, trees::orin_nano, trees::raspberry_pi, trees::rk3588];
    for build in boards {
        let sim = SimBox::without_level_zero();
        build(&sim);
        trees::process(&sim, 100, "payroll", "0::/system.slice/payroll.service");
        trees::open_gpu(&sim, 100, 3, "drm-client-id:\t1\ndrm-resident-vram:\t99 MiB");
        let mount = format!("20 1 8:1 / {} rw - ext4 /dev/payroll rw", sim.path("lib").display());
        let interfaces = trees::net_dev(&[("enx00e04c680a1b", 123_456_789_012_345, 6, 0)]);
        let memory = fs::read_to_string("/proc/meminfo").unwrap();
        sim.procfs(
            "",
            &[("net/dev", &interfaces), ("self/mountinfo", &mount), ("meminfo", &memory)],
        );
        sim.procfs("", &[("sys/kernel/random/boot_id", "payroll"), ("vmstat", "oom_kill 2")]);
        sim.sysfs("fs/pstore", &[("dmesg-ramoops-0", "Kernel panic - not syncing: payroll")]);
        sim.sysfs("kernel/debug/nvmap/iovmm", &[("clients", "user payroll 100 99999K")]);
        let probe = "devices/w1/28-00000a1b2c3d/hwmon/hwmon9";
        sim.sysfs(probe, &[("name", "hid_00:e0:4c:68:0a:1b"), ("fan1_input", "0")]);
        sim.link("sys/class/hwmon/hwmon9", &format!("sys/{probe}"));
        log(&sim, 3, 1, RESET);

        let mut probe = with_procfs(&sim, sim.agent("probe"));
        let original = findings(probe.arg("--capture").arg(sim.path("box.tar")));
        let archive = String::from_utf8_lossy(&fs::read(sim.path("box.tar")).unwrap()).into_owned();
        let own_folder = sim.path("").display().to_string();
        for private in
            ["payroll", "secret", "reset begin", "5e1f00dc", "680a1b", "68:0a", "0a1b2c3d"]
        {
            assert!(!archive.contains(private), "{private} in {}", archive.replace('\0', ""));
        }

        let elsewhere = SimBox::without_level_zero();
        unpack(&sim, &elsewhere);
        drop(sim);
        let replayed = findings(&mut elsewhere.agent("probe"));
        let text = |devices: &serde_json::Value, root: &str| devices.to_string().replace(root, "");
        let expected = text(&original.0["devices"], &own_folder);
        assert_eq!(text(&replayed.0["devices"], elsewhere.path("").to_str().unwrap()), expected);
        let row = &replayed.table("network")["rows"][0];
        assert!(row["interface"].as_str().unwrap().starts_with("enxid"), "{row}");
        assert_eq!(row["received_bytes"], 123_456_789_012_345_u64);
        let saved = fs::read(elsewhere.path("sys/probe.json")).unwrap();
        let saved: serde_json::Value = serde_json::from_slice(&saved).unwrap();
        assert_eq!(saved["devices"], original.0["devices"]);
    }
}

#[test]
fn this_machines_own_capture_replays_and_a_bad_path_is_named() {
    let (sim, elsewhere) = (SimBox::without_level_zero(), SimBox::without_level_zero());
    let capture = |path| {
        let mut probe = sim.program(agent_path());
        probe.args(["probe", "--capture"]).arg(sim.path(path));
        probe
    };
    let original = findings(&mut capture("box.tar"));
    unpack(&sim, &elsewhere);
    let replayed = findings(&mut elsewhere.agent("probe"));
    assert_eq!(replayed.addresses(), original.addresses());
    let used = original.value("host", "memory_used_mib").unwrap();
    replayed.assert_values("host", &[("memory_used_mib", used)]);
    capture("nowhere/box.tar").run().failure(1, "nowhere/box.tar: No such file");
}

#[test]
fn a_sensor_that_hangs_fails_in_the_replay_too() {
    let (sim, elsewhere) = (SimBox::without_level_zero(), SimBox::without_level_zero());
    sim.sysfs("class/thermal/thermal_zone0", &[("type", "cpu-thermal"), ("temp", "41000")]);
    super::make_stuck(&sim.path("sys/class/thermal/thermal_zone0/temp"));
    sim.agent("probe").arg("--capture").arg(sim.path("box.tar")).run().success();
    unpack(&sim, &elsewhere);
    super::watch::Watch::start(&mut elsewhere.agent("run")).alerts(&["blind@host"]);
}
