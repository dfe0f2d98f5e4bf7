//! Small sysfs trees in the shape of real hardware's. Their values are made up.

use emberwire_e2e::SimBox;

use super::FIRST;

/// The folders of [`amd_card`] and of its hwmon chip, from the root of sysfs.
pub const AMD: &str = "devices/pci0000:00/0000:03:00.0";
pub const AMD_HWMON: &str = "devices/pci0000:00/0000:03:00.0/hwmon/hwmon4";

/// An AMD device at [`FIRST`] with only these files in its own folder and in its hwmon chip's.
pub fn amd_device(sim: &SimBox, driver: &str, own: &[(&str, &str)], hwmon: &[(&str, &str)]) {
    assert!(AMD.ends_with(FIRST));
    sim.sysfs(AMD, &[("vendor", "0x1002"), ("uevent", &format!("DRIVER={driver}"))]);
    sim.sysfs(AMD, own);
    sim.sysfs(AMD_HWMON, &[("name", driver)]);
    sim.sysfs(AMD_HWMON, hwmon);
    let card = format!("{AMD}/drm/card1");
    for (from, to) in [
        (&*format!("{AMD}/driver"), &*format!("bus/pci/drivers/{driver}")),
        (&format!("{AMD_HWMON}/device"), AMD),
        (&format!("{card}/device"), AMD),
        ("class/hwmon/hwmon4", AMD_HWMON),
        ("class/drm/card1", &card),
    ] {
        sim.link(&format!("sys/{from}"), &format!("sys/{to}"));
    }
}

/// A Radeon of the kind that has a PCIe switch of its own, under load.
pub fn amd_card(sim: &SimBox) {
    let own = [
        ("device", "0x73ff"),
        ("gpu_busy_percent", "87"),
        ("mem_info_vram_used", "1073741824"),
        ("mem_info_vram_total", "8589934592"),
        ("mem_info_gtt_used", "52428800"),
        ("mem_info_gtt_total", "16777216000"),
        ("current_link_speed", "16.0 GT/s PCIe"),
        ("current_link_width", "16"),
        ("pp_dpm_pcie", "0: 2.5GT/s, x1 81Mhz \n1: 8.0GT/s, x8 619Mhz *"),
        ("unique_id", "5e1f00dc0ffee123"),
        ("power/runtime_status", "active"),
    ];
    let hwmon = [
        ("temp1_input", "61000"),
        ("temp1_crit", "100000"),
        ("temp2_input", "74000"),
        ("temp2_crit", "110000"),
        ("temp3_input", "66000"),
        ("power1_average", "97125000"),
        ("power1_cap", "120000000"),
        ("freq1_input", "2410500000"),
        ("freq2_input", "875000000"),
        ("fan1_input", "1420"),
        ("pwm1", "102"),
    ];
    amd_device(sim, "amdgpu", &own, &hwmon);
}

pub fn chip(sim: &SimBox, number: u32, name: &str, files: &[(&str, &str)]) {
    sim.sysfs(&format!("class/hwmon/hwmon{number}"), &[("name", name)]);
    sim.sysfs(&format!("class/hwmon/hwmon{number}"), files);
}

pub fn zone(sim: &SimBox, number: u32, kind: &str, millis: &str) {
    let files = [("type", kind), ("temp", millis), ("policy", "step_wise")];
    sim.sysfs(&format!("class/thermal/thermal_zone{number}"), &files);
}

pub fn cooler(sim: &SimBox, number: u32, kind: &str, state: &str) {
    let files = [("type", kind), ("cur_state", state), ("max_state", "9")];
    sim.sysfs(&format!("class/thermal/cooling_device{number}"), &files);
}

/// A cluster of CPUs that starts at the CPU with this number.
pub fn cluster(sim: &SimBox, cpu: u32, kilohertz: &str) {
    let policy = format!("devices/system/cpu/cpufreq/policy{cpu}");
    let words = ["available_governors", "driver", "governor", "setspeed"];
    words.iter().for_each(|file| sim.sysfs(&policy, &[(&format!("scaling_{file}"), "any")]));
    sim.sysfs(&policy, &[("scaling_cur_freq", kilohertz), ("related_cpus", "0")]);
    sim.link(&format!("sys/devices/system/cpu/cpu{cpu}/cpufreq"), &format!("sys/{policy}"));
}

/// An INA3221 with each rail's label, millivolts and milliamperes. Returns its folder.
pub fn ina3221(sim: &SimBox, number: u32, rails: &[(&str, u32, u32)]) -> String {
    let folder = format!("bus/i2c/devices/1-004{number}/hwmon/hwmon{number}");
    let sum = [("in7_label", "sum of shunt voltages"), ("in7_input", "40"), ("curr7_input", "9")];
    sim.sysfs(&folder, &[("name", "ina3221")]);
    sim.sysfs(&folder, &sum);
    for (n, (label, millivolts, milliamperes)) in (1..).zip(rails) {
        sim.sysfs(&folder, &[(&format!("in{n}_label"), label)]);
        sim.sysfs(&folder, &[(&format!("in{n}_input"), &millivolts.to_string())]);
        sim.sysfs(&folder, &[(&format!("curr{n}_input"), &milliamperes.to_string())]);
    }
    sim.link(&format!("sys/class/hwmon/hwmon{number}"), &format!("sys/{folder}"));
    folder
}

/// A Jetson's GPU, at 63.7% and 918 MHz, under the name that its device tree gives it.
pub fn jetson_gpu(sim: &SimBox, node: &str) {
    let name = format!("{node}\0");
    let files =
        [("device/of_node/name", &*name), ("device/load", "637"), ("cur_freq", "918000000")];
    sim.sysfs(&format!("class/devfreq/17000000.{node}"), &files);
}

/// An Orin Nano under JetPack 6.
pub fn orin_nano(sim: &SimBox) {
    jetson_gpu(sim, "gpu");
    sim.sysfs("class/devfreq/15340000.vic", &[("cur_freq", "115200000")]);
    ina3221(
        sim,
        1,
        &[("VDD_IN", 5000, 1960), ("VDD_CPU_GPU_CV", 4992, 700), ("VDD_SOC", 4992, 500)],
    );
    let events = [("oc1_event_cnt", "2"), ("oc2_event_cnt", "10"), ("oc3_event_cnt", "65000")];
    chip(sim, 2, "soctherm_oc", &events);
    chip(sim, 3, "pwmfan", &[("pwm1", "153")]);
    chip(sim, 5, "pwm_tach", &[("rpm", "2890")]);
    sim.sysfs("kernel/debug/bpmp/debug/clk/emc", &[("rate", "2133000000")]);
    zone(sim, 0, "cpu-thermal", "52031");
    zone(sim, 1, "gpu-thermal", "51218");
    cluster(sim, 0, "1510400");
}

/// The folder of a Raspberry Pi's firmware.
pub const PI_FIRMWARE: &str = "devices/platform/soc/soc:firmware";

/// A Raspberry Pi 4 that is well now, but has had every trouble since its boot.
pub fn raspberry_pi(sim: &SimBox) {
    zone(sim, 0, "cpu-thermal", "58426");
    chip(sim, 0, "cpu_thermal", &[("temp1_input", "58426")]);
    chip(sim, 1, "rpi_volt", &[("in0_lcrit_alarm", "0")]);
    sim.sysfs(PI_FIRMWARE, &[("get_throttled", "f0000")]);
    cluster(sim, 0, "1800000");
}

/// An RK3588 under Rockchip's kernel, whose NPU is at work.
pub fn rk3588(sim: &SimBox) {
    sim.sysfs(
        "class/devfreq/fb000000.gpu",
        &[("cur_freq", "800000000"), ("load", "41@800000000Hz")],
    );
    sim.sysfs(
        "class/devfreq/fdab0000.npu",
        &[("cur_freq", "1000000000"), ("load", "100@1000000000Hz")],
    );
    sim.sysfs("class/devfreq/dmc", &[("cur_freq", "2112000000")]);
    sim.sysfs("kernel/debug/rknpu", &[("load", "NPU load:  Core0: 63%, Core1: 65%, Core2:  4%,")]);
    zone(sim, 0, "soc-thermal", "47153");
    zone(sim, 1, "gpu-thermal", "46230");
    cooler(sim, 0, "cpufreq-cpu4", "0");
    cooler(sim, 1, "devfreq-fb000000.gpu", "0");
    cooler(sim, 2, "pwm-fan", "3");
    cluster(sim, 0, "1800000");
    cluster(sim, 4, "2256000");
}

/// The text of `/proc/net/dev`, with each interface's bytes received and sent, and its errors.
pub fn net_dev(interfaces: &[(&str, u64, u64, u64)]) -> String {
    let header = "Inter-|   Receive |  Transmit\n face |bytes packets errs drop fifo frame compressed \
                  multicast|bytes packets errs drop fifo colls carrier compressed";
    let line = |(name, received, sent, errors): &(&str, u64, u64, u64)| {
        format!("\n{name:>6}: {received} 9 {errors} 0 0 0 0 0 {sent} 8 {} 0 0 0 0 0", errors + 1)
    };
    header.to_owned() + &interfaces.iter().map(line).collect::<String>()
}

/// A process in the box's procfs, with its command line, which must never be read.
pub fn process(sim: &SimBox, pid: u32, name: &str, cgroup: &str) {
    let stat = format!("{pid} ({name}) S 1 1 1 0 -1 0 0 0 0 0 5 5 0 0 20 0 1 0 100 0 0");
    let files =
        [("comm", name), ("stat", &stat), ("cgroup", cgroup), ("cmdline", "--token=secret")];
    sim.procfs(&pid.to_string(), &files);
}

/// Gives a process a descriptor of `/dev/dri/card1`, with this text in its `fdinfo`.
pub fn open_gpu(sim: &SimBox, pid: u32, descriptor: u32, info: &str) {
    sim.procfs(&format!("{pid}/fdinfo"), &[(&descriptor.to_string(), info)]);
    std::fs::create_dir_all(sim.path(&format!("proc/{pid}/fd"))).unwrap();
    let link = sim.path(&format!("proc/{pid}/fd/{descriptor}"));
    std::os::unix::fs::symlink("/dev/dri/card1", link).unwrap();
}
