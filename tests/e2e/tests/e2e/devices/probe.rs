//! What is read from each kind of box, as `probe` shows it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use emberwire_e2e::tools::{self, Loader};
use emberwire_e2e::{Run, SimBox, sim_driver};

use super::findings::{assert_advice, findings, probe};
use super::{FIRST, LOADERS, SECOND, TOLD, TOLD_READINGS, make_stuck, unprivileged};

#[test]
#[ignore = "needs the Level Zero loaders"]
fn every_metric_is_what_the_driver_was_told_however_much_it_prints() {
    for (loader, version) in LOADERS.into_iter().zip(["loader 1.33.1", "loader 1.8.0"]) {
        let found = probe(&SimBox::new(loader, &format!("chatter = true\n{TOLD}")));
        assert_eq!(found.level_zero()["version"], version);
        assert_eq!(found.0["devices"][0]["name"], "simulated GPU");
        found.assert_values(FIRST, &TOLD_READINGS);
    }
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn idle_is_zero_and_unknown_is_absent() {
    let script = "[[device]]\nmhz = 0\nbusy-percent = 0\n\
                  [[device]]\nmhz = -1\npci-generation = -1";
    for loader in LOADERS {
        let found = probe(&SimBox::new(loader, script));
        let zeros = ["frequency_mhz", "utilization_percent"].map(|name| (name, 0.0));
        found.assert_values(FIRST, &zeros);
        assert_advice(found.metric(SECOND, "frequency_mhz"), "not known", "");
        assert_advice(found.metric(SECOND, "pcie_generation"), "not known", "");
    }
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn what_needs_privileges_says_which() {
    let script = "[[device]]\nfaults = { temperature = 'no-permission', engine = 'no-permission' }";
    for loader in LOADERS {
        let found = probe(&SimBox::new(loader, script));
        assert_advice(found.metric(FIRST, "temperature_gpu_c"), "permission", "root");
        assert_advice(found.metric(FIRST, "utilization_percent"), "permission", "CAP_SYS_ADMIN");
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn either_way_of_starting_is_enough() {
    // An abort shows that the core API, whose contexts take GPU memory, is not even touched.
    for script in ["core-init = 'abort'", "sysman-init = 'unsupported'"] {
        let sim = SimBox::new(Loader::Current, &format!("{script}\n{TOLD}"));
        findings(sim.agent("probe").env("ZES_ENABLE_SYSMAN", "1"))
            .assert_values(FIRST, &TOLD_READINGS);
    }
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn a_gpu_driver_and_an_npu_driver_are_both_read() {
    let script = format!(
        "{TOLD}library = 'gpu.so'\n[[device]]\nlibrary = 'npu.so'\nnpu = true\nbusy-percent = 12"
    );
    for loader in LOADERS {
        let sim = SimBox::new(loader, &script);
        let npu = "0000:00:0b.0";
        let files = [("device/device", "0x7d1d"), ("device/npu_memory_utilization", "73400320")];
        sim.plug("accel/accel0", npu, &files);
        let drivers = ["gpu.so", "npu.so"].map(|name| {
            fs::copy(sim_driver(), sim.path(name)).unwrap();
            sim.path(name).display().to_string()
        });
        let found = findings(sim.agent("probe").env("ZE_ENABLE_ALT_DRIVERS", drivers.join(",")));
        assert_eq!(found.addresses().len(), 3, "{}", found.0);
        found.assert_values(FIRST, &TOLD_READINGS);
        let readings =
            [("utilization_percent", 12.0), ("memory_used_mib", 70.0), ("health_error", 0.0)];
        found.assert_values(npu, &readings);
        assert_advice(found.metric(npu, "power_w"), "does not offer", "");
    }
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn hwmon_fills_only_what_sysman_lacks_on_the_card_with_that_address() {
    let script = "[[device]]\ntemperatures = {}\nfaults.power = 'unsupported'\nmhz = 2000\n\
                  [[device]]\ntemperatures = {}";
    for loader in LOADERS {
        let sim = SimBox::new(loader, script);
        sim.plug("drm/card1", FIRST, &[("gt/gt0/rps_act_freq_mhz", "300")]);
        let hwmon = [("name", "i915"), ("temp1_input", "54000"), ("energy1_input", "1000")];
        sim.sysfs("class/drm/card1/device/hwmon/hwmon3", &hwmon);
        sim.sysfs("class/drm/card1/device/hwmon/hwmon2", &[("name", "i915_gt0")]);
        let found = probe(&sim);
        let readings = [("temperature_gpu_c", 54.0), ("frequency_mhz", 2000.0)];
        assert_advice(found.metric(FIRST, "power_w"), "energy1_input: its counter stands", "");
        found.assert_values(FIRST, &readings);
        assert_eq!(found.metric(FIRST, "temperature_gpu_c")["source"], "kernel");
        assert_advice(found.metric(SECOND, "temperature_gpu_c"), "does not offer", "");
    }
}

#[test]
#[ignore = "needs the Level Zero loaders and Intel's driver"]
fn intels_real_driver_without_a_gpu_is_explained() {
    let driver =
        format!("debian/usr/lib/{}-linux-gnu/libze_intel_gpu.so.1", std::env::consts::ARCH);
    // With an Intel GPU in this machine, the driver is right to find it.
    let has_intel_gpu = (fs::read_dir("/sys/class/drm").into_iter().flatten().flatten())
        .any(|card| fs::read(card.path().join("device/vendor")).is_ok_and(|id| id == b"0x8086\n"));
    for loader in LOADERS {
        let sim = SimBox::new(loader, "");
        let libraries = [loader.library_path(), tools::debian_library_path()].join(":".as_ref());
        let mut probe = sim.agent("probe");
        probe.env("LD_LIBRARY_PATH", libraries).env("ZE_ENABLE_ALT_DRIVERS", tools::path(&driver));
        // The dynamic linker's trace proves that the answer is the driver's.
        let found =
            findings(probe.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", sim.path("trace")));
        let files = fs::read_dir(sim.path("")).unwrap().flatten();
        let traces: String = files.flat_map(|file| fs::read_to_string(file.path())).collect();
        assert!(
            traces
                .lines()
                .any(|line| line.contains("calling init") && line.contains("libze_intel_gpu"))
        );
        if !(has_intel_gpu && found.level_zero()["available"] == true) {
            assert_advice(found.level_zero(), "no device", "render group");
            assert_eq!(found.addresses(), ["host"]);
        }
    }
}

#[test]
fn without_a_loader_sysfs_serves_alone() {
    let sim = SimBox::without_level_zero();
    let integrated = "0000:00:02.0";
    sim.plug("drm/card0", integrated, &[("gt/gt0/rps_act_freq_mhz", "0")]);
    let throttle = [
        ("throttle_reason_pl1", "1"),
        ("throttle_reason_pl2", "0"),
        ("throttle_reason_prochot", "1"),
    ];
    sim.sysfs("class/drm/card0/gt/gt0", &throttle);
    sim.sysfs("class/drm/card0-DP-1", &[("status", "connected")]);
    sim.sysfs("class/thermal/thermal_zone0", &[("type", "acpitz"), ("temp", "27800")]);
    sim.sysfs("class/thermal/thermal_zone1", &[("type", "x86_pkg_temp"), ("temp", "63000")]);
    sim.sysfs("class/powercap/intel-rapl:0:0", &[("name", "core"), ("energy_uj", "garbled")]);
    sim.sysfs("class/powercap/intel-rapl:0:1", &[("name", "uncore"), ("energy_uj", "5")]);
    sim.plug("drm/card1", FIRST, &[("device/tile0/gt0/freq0/act_freq", "2850")]);
    sim.sysfs("class/drm/card1/device/tile0/gt0/freq0/throttle", &[("reason_pl4", "1")]);
    let hwmon =
        [("name", "xe"), ("temp2_input", "51000"), ("temp3_input", "66000"), ("energy1_input", "")];
    sim.sysfs("class/drm/card1/device/hwmon/hwmon0", &hwmon);
    sim.plug("drm/card2", SECOND, &[("device/vendor", "0x1a03")]);
    sim.plug("accel/accel0", "0000:00:0b.0", &[("device/npu_busy_time_us", "12")]);

    let found = probe(&sim);
    assert_advice(found.level_zero(), "no loader", "libze1");
    assert_eq!(found.addresses(), [integrated, FIRST, "0000:00:0b.0", "host"]);
    let readings = [
        ("temperature_package_c", 63.),
        ("power_w", 0.),
        ("frequency_mhz", 0.),
        ("throttle_reasons", 9.),
    ];
    found.assert_values(integrated, &readings);
    let readings =
        [("temperature_global_c", 66.), ("temperature_gpu_c", 51.), ("temperature_memory_c", 66.)];
    found.assert_values(FIRST, &readings);
    found.assert_values(FIRST, &[("frequency_mhz", 2850.), ("throttle_reasons", 4.)]);
    assert_advice(found.metric(FIRST, "power_w"), "failed to read", "kernel log");
    found.assert_values("0000:00:0b.0", &[("utilization_percent", 0.)]);
    found.assert_values("host", &[("temperature_acpitz_c", 27.8), ("temperature_package_c", 63.)]);
}

#[test]
fn another_boards_gpu_is_found_by_the_type_of_its_zone() {
    for kind in ["gpu-thermal", "GPU-therm", "gpu_thermal"] {
        let sim = SimBox::without_level_zero();
        sim.sysfs("class/thermal/thermal_zone0", &[("type", "CPU-therm"), ("temp", "48500")]);
        sim.sysfs("class/thermal/thermal_zone1", &[("type", "cv0-thermal"), ("temp", "-256000")]);
        sim.sysfs("class/thermal/thermal_zone7", &[("type", kind), ("temp", "51218")]);
        let found = probe(&sim);
        found.assert_values("gpu", &[("temperature_gpu_c", 51.218)]);
        found.assert_values("host", &[("temperature_cpu_c", 48.5)]);
        assert_advice(found.metric("host", "temperature_cv0_c"), "not known", "");
    }
}

#[test]
fn a_file_that_may_not_be_read_says_so() {
    let sim = SimBox::without_level_zero();
    sim.plug("drm/card0", "0000:00:02.0", &[]);
    sim.sysfs("class/powercap/intel-rapl:0:1", &[("name", "uncore"), ("energy_uj", "5")]);
    let energy = sim.path("sys/class/powercap/intel-rapl:0:1/energy_uj");
    fs::set_permissions(energy, Permissions::from_mode(0o000)).unwrap();
    let mut probe = unprivileged(&sim, "probe");
    assert_advice(findings(&mut probe).metric("0000:00:02.0", "power_w"), "permission", "root");
}

#[test]
fn the_text_names_causes_and_remedies() {
    let sim = SimBox::without_level_zero();
    let text = sim.agent("probe").arg("--tvm-lib").arg(sim.path("lib")).run().success().text();
    for words in ["Level Zero: not available", "TVM: not available", "remedy:", "memory_used_mib"] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn it_ends_and_names_each_culprit_when_files_and_driver_calls_hang_or_crash() {
    let faults = "faults = { power = 'crash', frequency = 'hang' }";
    let sim = SimBox::new(
        Loader::Current,
        &format!("[[device]]\ntemperatures.gpu = 70\n{faults}\n{TOLD}"),
    );
    sim.sysfs("class/thermal/thermal_zone0", &[("type", "cpu-thermal"), ("temp", "0")]);
    sim.sysfs("class/thermal/thermal_zone1", &[("type", "soc-thermal"), ("temp", "48000")]);
    make_stuck(&sim.path("sys/class/thermal/thermal_zone0/temp"));
    let found = probe(&sim);
    assert_advice(found.metric(FIRST, "power_w"), "energy of 0000:03:00.0, the driver died", "");
    assert_advice(found.metric(FIRST, "frequency_mhz"), "gave no answer", "");
    assert_advice(found.metric("host", "temperature_cpu_c"), "zone0/temp: its read does not", "");
    found.assert_values(FIRST, &[("temperature_gpu_c", 70.0), ("soc_ok", 1.0)]);
    found.assert_values(SECOND, &[("temperature_global_c", 61.5), ("frequency_mhz", 2050.0)]);
    found.assert_values("host", &[("temperature_soc_c", 48.0)]);
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn it_ends_when_the_driver_hangs_at_its_start() {
    let found = probe(&SimBox::new(Loader::Current, "sysman-init = 'hang'"));
    assert_advice(found.level_zero(), "answer", "kernel log");
    assert_eq!(found.addresses(), ["host"]);
}
