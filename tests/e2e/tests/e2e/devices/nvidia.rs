//! NVIDIA's GPUs, through a simulated NVML. No real GPU or driver takes part.

use std::fs;

use emberwire_e2e::{Run, SimBox, children_of, root, tools};
use emberwire_schema::descriptor::table::TableKind;
use serde_json::{Value, json};

use super::findings::{Findings, assert_advice, findings, probe};
use super::kernel_log::log;
use super::watch::{Watch, reading};
use super::{trees, with_procfs};

/// Where the first two cards of the scripts below are.
pub const DATA_CENTRE: &str = "0000:3b:00.0";
pub const GEFORCE: &str = "0000:af:00.0";

/// A passive data-centre card at its power cap, and an idle GeForce, which has no ECC.
pub const TWO_CARDS: &str = "count 2
0.name simulated data-centre card
0.bus 0x3b
0.temperature 64
0.memory-temperature 71
0.slowdown 89
0.milliwatts 298765
0.cap 300000
0.load 97
0.clock 1305
0.memory-clock 1512
0.memory 85899345920 1073741824 42949672960
0.reasons 0x4
0.corrected 12
0.uncorrected 0
0.generation 4
0.width 16
0.xids \n0.computing 4100 41943040000 4200 524288000
0.drawing 4200 524288000
0.loads 4100 91
1.name simulated GeForce
1.bus 0xaf
1.temperature 38
1.slowdown 96
1.milliwatts 17250
1.cap 220000
1.load 0
1.clock 210
1.memory-clock 405
1.memory 12884901888 268435456 9437184
1.reasons 0x1
1.fan 30
1.generation 1
1.width 8
";

/// Thor, whose driver answers the load with a constant zero, and has little else.
const THOR: &str = "count 1
0.name NVIDIA Thor (simulated)
0.bus 1
0.temperature 44
0.milliwatts 23100
0.load 0
";

fn box_with(release: u32, script: &str) -> SimBox {
    let sim = SimBox::without_level_zero();
    sim.install_nvml(release, script);
    for (pid, name) in [(2, "kthreadd"), (4100, "tritonserver"), (4200, "ffmpeg")] {
        trees::process(&sim, pid, name, "0::/system.slice/vision.service");
    }
    sim
}

/// Has sysfs show that NVIDIA's kernel driver has bound a card, which is in this state.
fn bind(sim: &SimBox, address: &str, status: &str) {
    sim.sysfs(&format!("bus/pci/drivers/nvidia/{address}"), &[("power/runtime_status", status)]);
}

fn probe_with_procfs(sim: &SimBox) -> Findings {
    findings(&mut with_procfs(sim, sim.agent("probe")))
}

/// Each process's name, its load and its memory.
fn users(found: &Findings) -> Value {
    let rows = found.table("processes")["rows"].as_array().unwrap().iter();
    rows.map(|row| json!([row["name"], row["busy_percent"], row["memory_mib"]])).collect()
}

#[test]
#[ignore = "needs NVIDIA's Python client and a C compiler"]
fn nvidias_own_client_reads_the_same_values() {
    let lost = format!("{TWO_CARDS}1.all !15\n");
    for (script, addresses) in
        [(TWO_CARDS, &[DATA_CENTRE, GEFORCE][..]), (THOR, &["gpu"]), (&lost, &[DATA_CENTRE])]
    {
        let sim = box_with(580, script);
        let mut client = sim.program(tools::nvml_python().get_program());
        let theirs =
            client.arg(root().join("tests/e2e/fixtures/gpu/nvml_client.py")).run().success();
        let (theirs, found) = (theirs.json_lines(), probe_with_procfs(&sim));
        for (index, (theirs, &address)) in theirs.iter().zip(addresses).enumerate() {
            assert_eq!(found.0["devices"][index]["name"], theirs["name"]);
            let bus_id = theirs["bus_id"].as_str().unwrap();
            assert!(
                address == "gpu" || bus_id.to_lowercase() == format!("0000{address}"),
                "{bus_id}"
            );
            for (name, value) in theirs.as_object().unwrap() {
                let is_distrusted = address == "gpu" && name == "utilization_percent";
                if !["name", "bus_id", "reasons", "processes"].contains(&name.as_str()) {
                    let expected = value.as_f64().filter(|_| !is_distrusted);
                    assert_eq!(found.value(address, name), expected, "{name} of {address}");
                }
            }
        }
        if script == TWO_CARDS {
            assert_eq!(
                (&theirs[0]["processes"], &theirs[0]["reasons"]),
                (&json!([[91, 40000], [0, 500]]), &json!(4))
            );
            assert_eq!(users(&found), json!([["ffmpeg", 0, 500], ["tritonserver", 91, 40000]]));
        } else if script == lost {
            assert_eq!(theirs[1]["is_lost"], true);
            assert_advice(found.metric("gpu1", "temperature_gpu_c"), "fallen off the bus", "");
        }
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_driver_that_lacks_the_newer_symbols_or_the_older_ones_gives_every_reading() {
    // The old query for memory counts what the driver has reserved.
    for (release, used) in [(450, 41984.0), (580, 40960.0), (600, 40960.0)] {
        let found = probe_with_procfs(&box_with(release, TWO_CARDS));
        assert_eq!(found.runtime("NVML")["version"], format!("driver {release}.0 (simulated)"));
        let readings = [
            ("temperature_global_c", 71.0),
            ("temperature_gpu_c", 64.0),
            ("power_w", 298.765),
            ("memory_used_mib", used),
            ("throttle_reasons", 65536.0),
            ("soc_ok", 1.0),
            ("memory_ok", 1.0),
        ];
        found.assert_values(DATA_CENTRE, &readings);
        found.assert_values(GEFORCE, &[("throttle_reasons", 0.0), ("utilization_percent", 0.0)]);
        assert_advice(found.metric(GEFORCE, "memory_ok"), "does not offer", "");
        assert_eq!(users(&found), json!([["ffmpeg", 0, 500], ["tritonserver", 91, 40000]]));
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn the_hosts_process_ids_are_not_looked_up_in_a_containers_procfs() {
    let sim = box_with(580, TWO_CARDS);
    trees::process(&sim, 2, "sh", "0::/");
    let expected = json!([["pid 4100", 91, 40000], ["pid 4200", 0, 500]]);
    assert_eq!(users(&probe_with_procfs(&sim)), expected);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_jetsons_gpu_is_one_device_with_what_each_source_has() {
    let orin = box_with(580, "count 1\n0.name Orin (nvgpu, simulated)\n");
    trees::orin_nano(&orin);
    let found = probe(&orin);
    assert_eq!(found.addresses(), ["gpu", "host"]);
    found.assert_values("gpu", &[("utilization_percent", 63.7), ("temperature_gpu_c", 51.218)]);
    Watch::start(&mut orin.agent("run")).alerts(&[]);

    let thor = box_with(580, THOR);
    bind(&thor, "0000:01:00.0", "active");
    assert_eq!(probe(&thor).addresses(), ["gpu", "host"]);
    let mut watch = Watch::start(&mut thor.agent("run"));
    watch.sample("gpu", "utilization_percent", "ABSENCE_UNKNOWN");
    for percent in [35.0, 0.0] {
        thor.nvml_script(&format!("{THOR}0.load {percent}\n"));
        watch.sample("gpu", "utilization_percent", percent);
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn idleness_and_the_power_cap_are_no_trouble_but_heat_errors_and_a_needed_reset_are() {
    let sim = box_with(580, TWO_CARDS);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.sample(DATA_CENTRE, "throttle_reasons", 65536.0);
    watch.alerts(&[]);
    for (line, name, message) in [
        ("0.reasons 0x4c", "throttling", "held down by heat"),
        ("0.temperature 89", "temperature_gpu", "89 °C is at the limit of 89 °C"),
        ("0.uncorrected 1", "memory", "the memory is in a critical state"),
        ("0.all !16", "soc", "the device is lost or wedged"),
    ] {
        sim.nvml_script(&format!("{TWO_CARDS}{line}\n"));
        let raised = watch.named(name);
        assert_eq!(
            (&raised["device"], &raised["event"]["message"]),
            (&json!(DATA_CENTRE), &json!(message))
        );
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_call_that_hangs_or_crashes_costs_only_its_own_reading() {
    for (fault, words) in [("crash", "died of SIGSEGV"), ("hang", "gave no answer")] {
        let sim = box_with(580, &format!("{TWO_CARDS}0.milliwatts {fault}\n"));
        let mut watch = Watch::start(&mut sim.agent("run"));
        let failure = watch.event("WORKER_FAILED");
        assert!(failure["event"]["message"].as_str().unwrap().contains(words), "{failure}");
        watch.next("the card's other readings", |record| {
            reading(record, "power_w") == "ABSENCE_DRIVER_ERROR"
                && reading(record, "utilization_percent") == 97.0
        });
        watch.sample(GEFORCE, "power_w", 17.25);
        watch.alerts(&["worker/nvml"]);
        sim.nvml_script(TWO_CARDS);
        watch.sample(DATA_CENTRE, "power_w", 298.765);
        watch.alerts(&[]);
        watch.agent.terminate().success();
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_card_that_falls_off_the_bus_is_lost_while_the_other_goes_on_and_it_may_return() {
    let sim = box_with(580, TWO_CARDS);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&[]);
    sim.nvml_script(&format!("{TWO_CARDS}0.all !15\n"));
    assert_eq!(watch.event("DEVICE_LOST")["device"], DATA_CENTRE);
    watch.alerts(&["lost@0000:3b:00.0", "soc@0000:3b:00.0"]);
    watch.sample(GEFORCE, "power_w", 17.25);
    sim.nvml_script(TWO_CARDS);
    assert_eq!(watch.event("DEVICE_ATTACHED")["device"], DATA_CENTRE);
    watch.sample(DATA_CENTRE, "soc_ok", 1.0);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_card_that_nvml_cannot_read_makes_the_box_blind_and_probe_says_why() {
    let sim = SimBox::without_level_zero();
    bind(&sim, DATA_CENTRE, "active");
    assert_advice(probe(&sim).runtime("NVML"), "no library", "libnvidia-ml.so.1");
    sim.install_nvml(580, "init crash\n");
    assert_advice(probe(&sim).metric(DATA_CENTRE, "temperature_gpu_c"), "SIGSEGV", "upgrade");
    sim.nvml_script("init !18\n");
    assert_advice(probe(&sim).runtime("NVML"), "different versions", "reboot");
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&["blind@0000:3b:00.0"]);
    sim.nvml_script(TWO_CARDS);
    watch.sample(DATA_CENTRE, "temperature_gpu_c", 64.0);
    watch.alerts(&[]);
}

#[test]
#[ignore = "needs a C compiler"]
fn an_xid_that_both_nvml_and_the_kernel_report_counts_once() {
    let sim = box_with(580, TWO_CARDS);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&[]);
    sim.nvml_script(&format!("{TWO_CARDS}0.xids 31\n"));
    assert_eq!(watch.named("fault/application/xid")["device"], DATA_CENTRE);
    log(&sim, 3, 1, "NVRM: Xid (PCI:0000:3b:00): 31, pid=4100, name=tritonserver");
    log(&sim, 3, 2, "NVRM: Xid (PCI:0000:3b:00): 48, An uncorrectable double bit error");
    let rows = watch.table(TableKind::Faults, |rows| rows.len() == 2);
    let counts: Vec<_> = rows.iter().map(|row| (row.label("blame"), row.value("count"))).collect();
    assert_eq!(counts, [("application", Some(1)), ("hardware", Some(1))]);
}

#[test]
#[ignore = "needs a C compiler"]
fn no_call_is_made_for_a_suspended_card_and_no_worker_runs_while_all_sleep() {
    let sim = SimBox::without_level_zero();
    sim.install_nvml(580, &format!("{TWO_CARDS}log {}\n", sim.path("calls").display()));
    let calls =
        |card| fs::read_to_string(sim.path("calls")).unwrap_or_default().matches(card).count();
    [DATA_CENTRE, GEFORCE].into_iter().for_each(|address| bind(&sim, address, "suspended"));
    let mut watch = Watch::start(sim.agent("run").args(["--exclude-providers", "level-zero"]));
    watch.sample(GEFORCE, "asleep", 1.0);
    watch.alerts(&[]);
    assert_eq!((calls("."), children_of(watch.agent.id())), (0, vec![]));

    bind(&sim, DATA_CENTRE, "active");
    watch.sample(DATA_CENTRE, "temperature_gpu_c", 64.0);
    let after_its_address = calls("1.");
    watch.pass_rounds(20);
    watch.alerts(&[]);
    assert!(
        calls("0.temperature") > 1
            && calls("1.temperature") == 0
            && calls("1.") == after_its_address
    );
}
