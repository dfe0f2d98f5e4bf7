//! Wherever Debian's node_exporter has the same reading, the two agree.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use emberwire_e2e::{Process, Run, SimBox, agent_path, free_tcp_addr, tools, wait_for, wait_until};

use super::findings::{Findings, findings};
use super::trees;

const MIB: f64 = 1_048_576.0;

struct NodeExporter {
    address: SocketAddr,
    _process: Process,
}

/// Each series, as the text before its value.
struct Scrape(BTreeMap<String, f64>);

impl NodeExporter {
    fn start(sysfs: &Path, collectors: &[&str]) -> Self {
        let (address, mut command) = (free_tcp_addr(), tools::node_exporter());
        command.arg(format!("--web.listen-address={address}")).arg("--path.sysfs").arg(sysfs);
        command.arg("--collector.disable-defaults");
        command.args(collectors.iter().map(|name| format!("--collector.{name}")));
        Self { address, _process: command.start() }
    }

    fn scrape(&self) -> Scrape {
        let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let get = || client.get(format!("http://{}/metrics", self.address)).call().ok();
        let page = wait_for("node_exporter", get).body_mut().read_to_string().unwrap();
        let series = page.lines().filter(|line| line.starts_with("node_"));
        let pairs = series.filter_map(|line| line.rsplit_once(' '));
        Scrape(pairs.map(|(name, value)| (name.into(), value.parse().unwrap())).collect())
    }
}

impl Scrape {
    /// The highest value among the series of this name whose labels hold `label`.
    fn get(&self, name: &str, label: &str) -> Option<f64> {
        let is_it = |series: &str| series.split('{').next() == Some(name) && series.contains(label);
        self.0.iter().filter(|(series, _)| is_it(series)).map(|(_, value)| *value).reduce(f64::max)
    }
}

/// Our metric, its unit in theirs, their metric, and what its labels hold.
type Pair = (&'static str, f64, &'static str, &'static str);

const OF_A_CARD: [Pair; 8] = [
    ("power_w", 1.0, "node_hwmon_power_average_watt", "power1"),
    ("power_cap_w", 1.0, "node_hwmon_power_cap_watt", "power1"),
    ("fan_speed_rpm", 1.0, "node_hwmon_fan_rpm", ""),
    ("utilization_percent", 1.0, "node_drm_gpu_busy_percent", ""),
    ("memory_used_mib", MIB, "node_drm_memory_vram_used_bytes", ""),
    ("memory_size_bytes", 1.0, "node_drm_memory_vram_size_bytes", ""),
    ("gtt_used_mib", MIB, "node_drm_memory_gtt_used_bytes", ""),
    ("gtt_size_bytes", 1.0, "node_drm_memory_gtt_size_bytes", ""),
];
const OF_AMD: [Pair; 3] = [
    ("temperature_gpu_c", 1.0, "node_hwmon_temp_celsius", "\"temp1\""),
    ("temperature_junction_c", 1.0, "node_hwmon_temp_celsius", "\"temp2\""),
    ("temperature_memory_c", 1.0, "node_hwmon_temp_celsius", "\"temp3\""),
];
const OF_XE: [Pair; 2] = [
    ("temperature_gpu_c", 1.0, "node_hwmon_temp_celsius", "\"temp2\""),
    ("temperature_memory_c", 1.0, "node_hwmon_temp_celsius", "\"temp3\""),
];
const OF_A_BOARD: [Pair; 6] = [
    ("frequency_mhz", 1e6, "node_cpu_scaling_frequency_hertz", ""),
    ("temperature_cpu_c", 1.0, "node_thermal_zone_temp", "cpu-thermal"),
    ("temperature_soc_c", 1.0, "node_thermal_zone_temp", "soc-thermal"),
    ("temperature_nvme_c", 1.0, "node_hwmon_temp_celsius", "nvme"),
    ("fan_speed_rpm", 1.0, "node_hwmon_fan_rpm", "pwmfan"),
    ("fan_duty_percent", 2.55, "node_hwmon_pwm", "pwmfan"),
];

/// Compares the two on one tree, and returns how many readings both have.
fn compare(sysfs: &Path) -> usize {
    let theirs = NodeExporter::start(sysfs, &["hwmon", "drm", "thermal_zone", "cpufreq"]).scrape();
    let sim = SimBox::without_level_zero();
    let ours = findings(sim.program(agent_path()).args(["probe", "--sysfs-root"]).arg(sysfs));
    let mut compared = 0;
    for device in ours.0["devices"].as_array().unwrap() {
        let (address, name) = (device["address"].as_str().unwrap(), device["name"].to_string());
        let pairs = match address {
            "host" => OF_A_BOARD.to_vec(),
            "gpu" | "npu" => {
                vec![("temperature_gpu_c", 1.0, "node_thermal_zone_temp", "gpu-thermal")]
            }
            _ if name.contains("(xe)") => [&OF_A_CARD[..], &OF_XE].concat(),
            _ => [&OF_A_CARD[..], &OF_AMD].concat(),
        };
        // node_exporter gives zeros for the card of any other driver.
        let is_real = |pair: &Pair| !pair.2.starts_with("node_drm") || name.contains("(amdgpu)");
        for (metric, unit, series, label) in pairs.into_iter().filter(is_real) {
            if let (Some(our), Some(their)) =
                (ours.value(address, metric), theirs.get(series, label))
            {
                // We round memory to whole MiB.
                let tolerance = if unit == MIB { 0.5 } else { 1e-6 };
                let is_same = (our - their / unit).abs() <= tolerance;
                assert!(is_same, "{metric} of {address} in {sysfs:?}: {our}, but {their}");
                compared += 1;
            }
        }
    }
    compared
}

/// If `$EMBERWIRE_SYSFS_CORPUS` names a folder of further trees with one card each, it takes those too.
#[test]
#[ignore = "needs node_exporter"]
fn they_agree_on_the_same_trees() {
    let with_extras = |sim: &SimBox| {
        trees::raspberry_pi(sim);
        trees::chip(sim, 2, "nvme", &[("temp1_input", "41850")]);
        trees::chip(sim, 3, "pwmfan", &[("fan1_input", "3100"), ("pwm1", "102")]);
    };
    let boards: [fn(&SimBox); 4] = [trees::amd_card, with_extras, trees::orin_nano, trees::rk3588];
    for (build, readings) in boards.into_iter().zip([11, 5, 4, 3]) {
        let sim = SimBox::without_level_zero();
        build(&sim);
        assert_eq!(compare(&sim.path("sys")), readings);
    }
    for corpus in std::env::var_os("EMBERWIRE_SYSFS_CORPUS").iter() {
        let entries = std::fs::read_dir(corpus).unwrap().map(|tree| tree.unwrap().path());
        for tree in entries.filter(|entry| entry.is_dir()) {
            println!("{} readings agree in {}", compare(&tree), tree.display());
        }
    }
}

/// Each of our readings of the host with theirs, and by how much it may have moved meanwhile.
fn of_the_host(ours: &Findings, theirs: &Scrape) -> Vec<(String, f64, f64, f64)> {
    let mut all = Vec::new();
    let mut add = |ours: Option<f64>, series: &str, label: &str, slack: f64| {
        let both = ours.zip(theirs.get(series, label));
        all.extend(both.map(|(ours, theirs)| (format!("{series} {label}"), ours, theirs, slack)));
    };
    let available = ours.value("host", "memory_available_mib").map(|it| it * MIB);
    add(available, "node_memory_MemAvailable_bytes", "", 64.0 * MIB);
    add(ours.value("host", "memory_size_bytes"), "node_memory_MemTotal_bytes", "", 0.0);
    add(ours.value("host", "oom_kills"), "node_vmstat_oom_kill", "", 0.0);
    add(ours.table("boot")["rows"][0]["time_seconds"].as_f64(), "node_boot_time_seconds", "", 1.0);
    for row in ours.table("filesystems")["rows"].as_array().into_iter().flatten() {
        let label = format!("mountpoint={}", row["mount"]);
        add(row["size_bytes"].as_f64(), "node_filesystem_size_bytes", &label, 0.0);
        add(row["available_bytes"].as_f64(), "node_filesystem_avail_bytes", &label, 64.0 * MIB);
    }
    for row in ours.table("network")["rows"].as_array().into_iter().flatten() {
        for (column, series) in [
            ("received_bytes", "node_network_receive_bytes_total"),
            ("sent_bytes", "node_network_transmit_bytes_total"),
            ("receive_errors", "node_network_receive_errs_total"),
            ("send_errors", "node_network_transmit_errs_total"),
        ] {
            add(row[column].as_f64(), series, &format!("device={}", row["interface"]), 0.0);
        }
    }
    all
}

#[test]
#[ignore = "needs node_exporter"]
fn they_agree_on_this_machine() {
    let collectors = ["meminfo", "vmstat", "stat", "filesystem", "netdev"];
    let (peer, sim) =
        (NodeExporter::start(Path::new("/sys"), &collectors), SimBox::without_level_zero());
    // The machine is at work, so ours must lie between one scrape before it and one after.
    wait_until("the two to agree", || {
        let (before, ours, after) =
            (peer.scrape(), findings(&mut sim.agent("probe")), peer.scrape());
        let (before, after) = (of_the_host(&ours, &before), of_the_host(&ours, &after));
        assert!(before.len() >= 6, "{before:?}");
        before.iter().zip(after).all(|((name, ours, first, slack), (_, _, last, _))| {
            let agrees = (first.min(last) - slack..=first.max(last) + slack).contains(ours);
            eprintln!("{name}: {ours}, against {first} and {last}");
            agrees
        })
    });
}
