//! Jetsons, the Raspberry Pi, the RK3588, and the sensors of any other board.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use emberwire_e2e::{Run, SimBox};

use super::findings::{assert_advice, findings, probe};
use super::trees::{self, PI_FIRMWARE, chip, cooler, ina3221, jetson_gpu};
use super::unprivileged;
use super::watch::Watch;

fn board(build: impl FnOnce(&SimBox)) -> SimBox {
    let sim = SimBox::without_level_zero();
    build(&sim);
    sim
}

#[test]
fn an_orin_nano_gives_its_gpu_its_rails_its_events_and_its_fan() {
    let found = probe(&board(trees::orin_nano));
    assert_eq!(found.addresses(), ["gpu", "host"]);
    let gpu =
        [("utilization_percent", 63.7), ("frequency_mhz", 918.0), ("temperature_gpu_c", 51.218)];
    found.assert_values("gpu", &gpu);
    assert_eq!(found.find("gpu", "power_w"), None, "no rail of an Orin is the GPU's alone");
    let host = [
        ("power_w", 9.8),
        ("power_rail_vdd_cpu_gpu_cv_w", 3.494),
        ("power_rail_vdd_soc_w", 2.496),
        ("memory_frequency_mhz", 2133.0),
        ("frequency_mhz", 1510.4),
        ("undervoltage_events", 2.0),
        ("overcurrent_events", 65010.0),
        ("throttle_reasons", 0.0),
        ("fan_speed_rpm", 2890.0),
        ("fan_duty_percent", 60.0),
    ];
    found.assert_values("host", &host);
    assert!(!found.0.to_string().contains("shunt"));
}

#[test]
fn each_jetsons_total_is_the_sum_of_the_right_rails() {
    let agx_orin = board(|sim| {
        jetson_gpu(sim, "ga10b");
        let rails =
            [("VDD_GPU_SOC", 20_000, 500), ("VDD_CPU_CV", 20_000, 100), ("VIN_SYS_5V0", 5000, 800)];
        ina3221(sim, 1, &rails);
        ina3221(sim, 2, &[("NC", 0, 0), ("VDDQ_VDD2_1V8AO", 5000, 300)]);
    });
    let agx_xavier = board(|sim| {
        jetson_gpu(sim, "gv11b");
        ina3221(sim, 1, &[("GPU", 19_000, 100), ("CPU", 19_000, 200), ("SOC", 19_000, 100)]);
        ina3221(sim, 2, &[("CV", 19_000, 0), ("VDDRQ", 19_000, 100), ("SYS5V", 5000, 400)]);
    });
    let xavier_nx_under_jetpack_4 = board(|sim| {
        jetson_gpu(sim, "gv11b");
        let rails = [("rail_name_0", "VDD_IN"), ("in_power0_input", "4321")];
        sim.sysfs("bus/i2c/devices/7-0040/iio:device0", &rails);
    });
    for (sim, total, of_gpu) in [
        (agx_orin, 16.0, None),
        (agx_xavier, 11.5, Some(1.9)),
        (xavier_nx_under_jetpack_4, 4.321, None),
    ] {
        let found = probe(&sim);
        found.assert_values("gpu", &[("utilization_percent", 63.7)]);
        assert_eq!(
            [found.value("host", "power_w"), found.value("gpu", "power_w")],
            [Some(total), of_gpu]
        );
        assert_eq!(found.find("host", "power_rail_nc_w"), None);
    }
}

#[test]
fn a_sum_of_rails_that_lacks_one_is_absent() {
    let sim = SimBox::without_level_zero();
    let rails =
        [("VDD_GPU_SOC", 20_000, 500), ("VDD_CPU_CV", 20_000, 100), ("VIN_SYS_5V0", 5000, 800)];
    sim.sysfs(&ina3221(&sim, 1, &rails), &[("curr2_input", "")]);
    assert_advice(probe(&sim).metric("host", "power_w"), "gave no number", "");
}

#[test]
fn thor_has_other_clocks_another_monitor_and_no_load() {
    let sim = board(|sim| {
        for (name, hertz) in
            [("gpu-gpc-0", "1575000000"), ("gpu-nvd-0", "315000000"), ("bwmgr", "4266000000")]
        {
            sim.sysfs(&format!("class/devfreq/{name}"), &[("cur_freq", hertz)]);
        }
        ina3221(sim, 1, &[("VDD_GPU", 20_000, 1500), ("VDD_CPU_SOC_MSS", 20_000, 600)]);
        chip(sim, 2, "ina238", &[("label", "VIN"), ("power1_input", "58250000")]);
    });
    let found = probe(&sim);
    found.assert_values("gpu", &[("frequency_mhz", 1575.0), ("power_w", 30.0)]);
    found.assert_values("host", &[("memory_frequency_mhz", 4266.0), ("power_w", 58.25)]);
    assert_eq!(found.value("gpu", "utilization_percent"), None);
}

#[test]
fn a_jetsons_gpu_may_come_late_and_only_new_events_of_its_supply_are_trouble() {
    let sim = board(trees::orin_nano);
    sim.unplug("devfreq/17000000.gpu");
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.sample("host", "throttle_reasons", 0.0);
    watch.alerts(&[]);
    jetson_gpu(&sim, "gpu");
    watch.sample("gpu", "utilization_percent", 63.7);

    sim.sysfs("class/hwmon/hwmon2", &[("oc3_event_cnt", "65076")]);
    assert_eq!(watch.named("throttling")["event"]["message"], "held down by current");
    sim.sysfs("class/hwmon/hwmon2", &[("oc1_event_cnt", "3")]);
    watch.alerts(&["throttling@host", "undervoltage@host"]);
}

#[test]
fn a_boards_gpu_that_is_powered_down_is_left_so() {
    let sim = board(trees::orin_nano);
    sim.sysfs("class/devfreq/17000000.gpu/device/power", &[("runtime_status", "suspended")]);
    let found = probe(&sim);
    found.assert_values("gpu", &[("asleep", 1.0)]);
    assert_eq!(found.find("gpu", "utilization_percent"), None);
}

#[test]
fn without_root_only_what_is_in_debugfs_is_missing() {
    let sim = board(trees::orin_nano);
    let mut probe = unprivileged(&sim, "probe");
    let debugfs =
        |mode| fs::set_permissions(sim.path("sys/kernel/debug"), Permissions::from_mode(mode));
    debugfs(0o000).unwrap();
    let found = findings(&mut probe);
    debugfs(0o700).unwrap();
    assert_advice(found.metric("host", "memory_frequency_mhz"), "permission", "root");
    found.assert_values("host", &[("power_w", 9.8)]);
}

#[test]
fn a_raspberry_pis_past_is_no_trouble_and_its_present_is() {
    let sim = board(trees::raspberry_pi);
    let found = probe(&sim);
    found.assert_values("host", &[("temperature_cpu_c", 58.426), ("frequency_mhz", 1800.0)]);
    assert_eq!(found.0.to_string().matches("\"temperature_").count(), 1, "its zone is read once");
    for (state, alarm, reasons, is_low) in [
        ("f0000", "0", 0.0, 0.0),
        ("50005", "1", 128.0, 1.0),
        ("20002", "0", 8.0, 0.0),
        ("8000d", "0", 136.0, 1.0),
        ("0", "1", 128.0, 1.0),
    ] {
        sim.sysfs(PI_FIRMWARE, &[("get_throttled", state)]);
        sim.sysfs("class/hwmon/hwmon1", &[("in0_lcrit_alarm", alarm)]);
        probe(&sim)
            .assert_values("host", &[("throttle_reasons", reasons), ("undervoltage", is_low)]);
    }
    Watch::start(&mut sim.agent("run")).alerts(&["throttling@host", "undervoltage@host"]);
}

#[test]
fn the_clock_that_the_firmware_has_set_beats_the_one_that_the_kernel_asked_for() {
    let sim = board(trees::raspberry_pi);
    sim.sysfs("devices/system/cpu/cpufreq/policy0", &[("cpuinfo_cur_freq", "600000")]);
    probe(&sim).assert_values("host", &[("frequency_mhz", 600.0)]);
}

#[test]
fn an_rk3588_gives_its_gpu_and_its_npu_and_never_the_npus_false_load() {
    let sim = board(trees::rk3588);
    let found = probe(&sim);
    found.assert_values("gpu", &[("utilization_percent", 41.0), ("frequency_mhz", 800.0)]);
    found.assert_values("npu", &[("utilization_percent", 65.0), ("frequency_mhz", 1000.0)]);
    let host =
        [("frequency_mhz", 2256.0), ("memory_frequency_mhz", 2112.0), ("throttle_reasons", 0.0)];
    found.assert_values("host", &host);

    sim.sysfs(
        "kernel/debug/rknpu",
        &[("load", "NPU load:  Core0: 20000%, Core1:  0%, Core2:  0%,")],
    );
    assert_advice(probe(&sim).metric("npu", "utilization_percent"), "cannot be true", "");
    fs::remove_dir_all(sim.path("sys/kernel")).unwrap();
    assert_advice(probe(&sim).metric("npu", "utilization_percent"), "does not offer", "debugfs");
}

#[test]
fn a_cooling_device_that_lowers_a_clock_is_throttling_of_its_own_device() {
    let sim = board(trees::rk3588);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&[]);
    cooler(&sim, 1, "devfreq-fb000000.gpu", "2");
    watch.alerts(&["throttling@gpu"]);
    cooler(&sim, 0, "cpufreq-cpu4", "1");
    watch.alerts(&["throttling@gpu", "throttling@host"]);
}

#[test]
fn a_pc_gives_its_cpu_its_drives_and_its_fans_but_no_input_that_is_not_wired() {
    let sim = board(|sim| {
        trees::zone(sim, 0, "acpitz", "20000");
        chip(sim, 0, "acpitz", &[("temp1_input", "20000")]);
        let labels = [("temp1_label", "Tctl"), ("temp2_label", "Tdie")];
        chip(sim, 11, "k10temp", &[("temp1_input", "124000"), ("temp2_input", "104000")]);
        chip(sim, 11, "k10temp", &labels);
        for (number, millis) in [(2, "41850"), (3, "38850")] {
            chip(sim, number, "nvme", &[("temp1_input", millis), ("temp2_input", "97850")]);
            let drive = format!("sys/devices/nvme{}", number - 2);
            sim.link(&format!("sys/class/hwmon/hwmon{number}/device"), &drive);
        }
        let fans = [("fan1_input", "0"), ("fan2_input", "1180"), ("fan3_input", "760")];
        chip(sim, 4, "nct6798", &fans);
        chip(sim, 4, "nct6798", &[("temp3_input", "127000")]);
        chip(sim, 5, "drivetemp", &[("temp1_input", "33000")]);
    });
    let found = probe(&sim);
    let readings = [
        ("temperature_cpu_c", 104.0),
        ("temperature_nvme0_c", 41.85),
        ("temperature_nvme1_c", 38.85),
        ("fan_speed_rpm", 1180.0),
        ("fan_speed_nct6798_3_rpm", 760.0),
    ];
    found.assert_values("host", &readings);
    for unwanted in ["temperature_nct6798_c", "temperature_drivetemp_c", "fan_speed_nct6798_1_rpm"]
    {
        assert_eq!(found.find("host", unwanted), None);
    }
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&["temperature_cpu@host"]);
    sim.sysfs("class/hwmon/hwmon4", &[("fan3_input", "0")]);
    watch.sample("host", "fan_speed_nct6798_3_rpm", 0.0);
}

#[test]
fn a_gpu_that_no_provider_can_read_gets_advice_and_hardware_that_is_not_there_gets_none() {
    let sim = board(|sim| {
        for (address, vendor) in [("0000:01:00.0", "0x10de"), ("0000:02:00.0", "0x1a03")] {
            let files = [("class", "0x030000"), ("vendor", vendor)];
            sim.sysfs(&format!("bus/pci/devices/{address}"), &files);
        }
        sim.link("sys/bus/pci/devices/0000:01:00.0/driver", "sys/bus/pci/drivers/nouveau");
    });
    let unread = probe(&sim).0["unread"].clone();
    assert_eq!(unread.as_array().unwrap().len(), 1);
    assert_advice(&unread[0], "bound to nouveau", "NVIDIA's own driver");
    let text = sim.agent("probe").run().success().text();
    assert!(text.contains("0000:01:00.0: not read") && !text.contains("Intel"), "{text}");
}
