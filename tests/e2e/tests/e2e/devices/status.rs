//! Takes every provider through every kind of fault, and back.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use emberwire_e2e::tools::Loader;
use emberwire_e2e::{Run, SimBox};
use emberwire_schema::descriptor::table::TableKind;

use super::kernel_log::{RESET, log};
use super::nvidia::{DATA_CENTRE, GEFORCE, TWO_CARDS};
use super::watch::{Watch, reading, rows, standing};
use super::{FIRST, SECOND, make_stuck, trees, unprivileged, with_procfs};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The sensor is not there.
    Absent,
    Denied,
    Stuck,
    /// A driver's process dies, or a file's read fails.
    Crashing,
    Nonsense,
}

/// One provider, and the reading of it that is made to fail.
struct Subject<'a> {
    device: &'static str,
    metric: &'static str,
    truth: f64,
    /// Whether the device is blind without it.
    is_vital: bool,
    /// A reading of another device, which must go on.
    bystander: (&'static str, &'static str, f64),
    /// Makes the reading fail in this way, or with `None` work.
    set: &'a dyn Fn(&SimBox, Option<Fault>),
}

fn take_through_all_faults(subject: &Subject<'_>, sim: &SimBox, run: &mut Command) {
    let Subject { device, metric, truth, bystander, set, .. } = *subject;
    let (other_device, other_metric, other_truth) = bystander;
    set(sim, Some(Fault::Absent));
    let mut watch = Watch::start(run);
    watch.sample(other_device, other_metric, other_truth);
    watch.alerts(&[]);
    let has_alarmed =
        watch.records().iter().any(|record| record["event"]["kind"] == "KIND_ALERT_RAISED");
    assert!(!has_alarmed, "a sensor that was never there is no alarm");

    let blind = format!("blind@{device}");
    for (fault, absence) in [
        (Fault::Denied, "ABSENCE_NO_PERMISSION"),
        (Fault::Nonsense, "ABSENCE_DRIVER_ERROR"),
        (Fault::Crashing, "ABSENCE_DRIVER_ERROR"),
        (Fault::Stuck, "ABSENCE_DRIVER_ERROR"),
        (Fault::Absent, "ABSENCE_"),
    ] {
        eprintln!("recovering, and then {fault:?}");
        set(sim, None);
        watch.sample(device, metric, truth);
        watch.alerts(&[]);

        set(sim, Some(fault));
        watch.next(absence, |record| {
            let why = reading(record, metric);
            record["device"] == device && why.as_str().is_some_and(|why| why.starts_with(absence))
        });
        watch.next("the node's status", |record| match standing(record) {
            Some(alerts) if subject.is_vital => {
                alerts.iter().filter(|alert| alert.starts_with("blind")).eq([&blind])
            }
            alerts => alerts.is_some_and(|alerts| alerts.is_empty()),
        });
        watch.sample(other_device, other_metric, other_truth);
    }
    set(sim, None);
    watch.sample(device, metric, truth);
    watch.alerts(&[]);

    for record in watch.records() {
        let value = reading(&record, metric).as_f64().filter(|_| record["device"] == device);
        assert!(value.is_none_or(|value| value == truth), "a wrong value: {record}");
        let is_calm = standing(&record).is_none_or(|alerts| alerts.is_empty());
        assert!(subject.is_vital || is_calm, "an optional reading is no alarm: {record}");
    }
    watch.agent.terminate().success();
}

fn set_file(file: &Path, fault: Option<Fault>, truth: &str, nonsense: &str) {
    let draft = file.with_extension("draft");
    fs::write(&draft, if fault == Some(Fault::Nonsense) { nonsense } else { truth }).unwrap();
    fs::set_permissions(&draft, Permissions::from_mode(0o644)).unwrap();
    match fault {
        None | Some(Fault::Nonsense) => {}
        Some(Fault::Denied) => fs::set_permissions(&draft, Permissions::from_mode(0o000)).unwrap(),
        Some(Fault::Crashing) => {
            // A folder opens, and then fails its read.
            fs::remove_file(&draft).unwrap();
            std::os::unix::fs::symlink(".", &draft).unwrap();
        }
        Some(Fault::Stuck) => return make_stuck(file),
        Some(Fault::Absent) => {
            fs::rename(&draft, file).unwrap();
            return fs::remove_file(file).unwrap();
        }
    }
    fs::rename(draft, file).unwrap();
}

/// A box with a card that is well, and a second sensor on the host.
fn box_with_a_bystander() -> SimBox {
    let sim = SimBox::without_level_zero();
    sim.plug("drm/card2", SECOND, &[]);
    sim.sysfs("class/drm/card2/device/hwmon/hwmon1", &[("name", "i915"), ("temp1_input", "47000")]);
    sim.sysfs("class/thermal/thermal_zone9", &[("type", "acpitz"), ("temp", "27800")]);
    sim
}

const BYSTANDER: (&str, &str, f64) = (SECOND, "temperature_gpu_c", 47.0);

#[test]
#[ignore = "needs the Level Zero loader"]
fn level_zero_goes_through_every_fault() {
    let set = |sim: &SimBox, fault| {
        let first = match fault {
            None => "temperatures.gpu = 70",
            Some(Fault::Absent) => "temperatures = {}",
            Some(Fault::Denied) => "faults.temperature = 'no-permission'",
            Some(Fault::Stuck) => "faults.temperature = 'hang'",
            Some(Fault::Crashing) => "faults.temperature = 'crash'",
            Some(Fault::Nonsense) => "temperatures.gpu = 255",
        };
        // Each state has the same sensor, so that a change in the middle of a call shows no other.
        let sensor = if first.starts_with("faults") { "temperatures.gpu = 70" } else { "" };
        sim.script(&format!("[[device]]\n{first}\n{sensor}\n[[device]]\ntemperatures.gpu = 47"));
    };
    let (device, metric) = (FIRST, "temperature_gpu_c");
    let subject =
        Subject { device, metric, truth: 70.0, is_vital: true, bystander: BYSTANDER, set: &set };
    let sim = SimBox::new(Loader::Current, "");
    take_through_all_faults(&subject, &sim, &mut sim.agent("run"));
}

#[test]
fn intels_sysfs_goes_through_every_fault() {
    let set = |sim: &SimBox, fault| {
        set_file(
            &sim.path("sys/class/drm/card0/device/hwmon/hwmon0/temp2_input"),
            fault,
            "70000",
            "511000",
        );
    };
    let (device, metric) = (FIRST, "temperature_gpu_c");
    let subject =
        Subject { device, metric, truth: 70.0, is_vital: true, bystander: BYSTANDER, set: &set };
    let sim = box_with_a_bystander();
    sim.plug("drm/card0", FIRST, &[("device/hwmon/hwmon0/name", "xe")]);
    take_through_all_faults(&subject, &sim, &mut unprivileged(&sim, "run"));
}

#[test]
fn thermal_zones_go_through_every_fault() {
    let set = |sim: &SimBox, fault| {
        set_file(&sim.path("sys/class/thermal/thermal_zone0/temp"), fault, "70000", "-273200");
    };
    let (device, metric) = ("host", "temperature_soc_c");
    let subject =
        Subject { device, metric, truth: 70.0, is_vital: true, bystander: BYSTANDER, set: &set };
    let sim = box_with_a_bystander();
    sim.sysfs("class/thermal/thermal_zone0", &[("type", "soc-thermal")]);
    take_through_all_faults(&subject, &sim, &mut unprivileged(&sim, "run"));
}

#[test]
fn the_host_goes_through_every_fault() {
    let set = |sim: &SimBox, fault| {
        let real = fs::read_to_string("/proc/meminfo").unwrap();
        let truth = format!("{real}MemTotal: 8192 kB\nMemAvailable: 1024 kB\n");
        set_file(&sim.path("proc/meminfo"), fault, &truth, "MemTotal: lots\n");
    };
    let (device, metric) = ("host", "memory_used_mib");
    let subject =
        Subject { device, metric, truth: 7.0, is_vital: false, bystander: BYSTANDER, set: &set };
    let sim = box_with_a_bystander();
    fs::create_dir(sim.path("proc")).unwrap();
    let mut run = unprivileged(&sim, "run");
    take_through_all_faults(&subject, &sim, run.arg("--proc-root").arg(sim.path("proc")));
}

#[test]
#[ignore = "needs a C compiler"]
fn nvml_goes_through_every_fault() {
    let set = |sim: &SimBox, fault| {
        let answer = match fault {
            None => "64",
            Some(Fault::Absent) => "!3",
            Some(Fault::Denied) => "!4",
            Some(Fault::Stuck) => "hang",
            Some(Fault::Crashing) => "crash",
            Some(Fault::Nonsense) => "4294967",
        };
        sim.nvml_script(&format!("{TWO_CARDS}0.memory-temperature !3\n0.temperature {answer}\n"));
    };
    let (device, metric) = (DATA_CENTRE, "temperature_gpu_c");
    let bystander = (GEFORCE, "temperature_gpu_c", 38.0);
    let subject = Subject { device, metric, truth: 64.0, is_vital: true, bystander, set: &set };
    let sim = SimBox::without_level_zero();
    sim.install_nvml(580, "");
    take_through_all_faults(&subject, &sim, &mut sim.agent("run"));
}

/// Takes a reading of a tree through every fault of its `file`, which has these two texts.
fn take_file_through_all_faults(
    build: fn(&SimBox),
    (file, truth, nonsense): (&str, &str, &str),
    (device, metric, value): (&'static str, &'static str, f64),
) {
    let sim = box_with_a_bystander();
    build(&sim);
    let set = |sim: &SimBox, fault| set_file(&sim.path(file), fault, truth, nonsense);
    let is_vital = metric.starts_with("temperature");
    let subject =
        Subject { device, metric, truth: value, is_vital, bystander: BYSTANDER, set: &set };
    take_through_all_faults(&subject, &sim, &mut with_procfs(&sim, unprivileged(&sim, "run")));
}

#[test]
fn amdgpu_goes_through_every_fault() {
    let apu = |sim: &SimBox| trees::amd_device(sim, "amdgpu", &[], &[]);
    let file = format!("sys/{}/temp1_input", trees::AMD_HWMON);
    take_file_through_all_faults(
        apu,
        (&file, "61000", "511000"),
        (FIRST, "temperature_gpu_c", 61.0),
    );
}

#[test]
fn devfreq_goes_through_every_fault() {
    let file = ("sys/class/devfreq/17000000.gpu/device/load", "637", "4294967295");
    take_file_through_all_faults(trees::orin_nano, file, ("gpu", "utilization_percent", 63.7));
}

#[test]
fn a_jetson_goes_through_every_fault() {
    let file = ("sys/class/hwmon/hwmon1/curr1_input", "1960", "-32768");
    take_file_through_all_faults(trees::orin_nano, file, ("host", "power_w", 9.8));
}

#[test]
fn a_board_goes_through_every_fault() {
    let file = ("sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq", "1800000", "<unknown>");
    take_file_through_all_faults(trees::raspberry_pi, file, ("host", "frequency_mhz", 1800.0));
}

#[test]
fn hwmon_goes_through_every_fault() {
    let cpu = |sim: &SimBox| trees::chip(sim, 0, "k10temp", &[]);
    let file = ("sys/class/hwmon/hwmon0/temp1_input", "70000", "-273200");
    take_file_through_all_faults(cpu, file, ("host", "temperature_cpu_c", 70.0));
}

const FAULTS: [Fault; 5] =
    [Fault::Denied, Fault::Nonsense, Fault::Crashing, Fault::Stuck, Fault::Absent];

/// While its `file` fails, a table has no rows, the box is well, and its card is read. Otherwise the
/// table has one row, with this value in this column.
fn take_table_through_all_faults(
    sim: &SimBox,
    (file, truth): (&str, &str),
    kind: TableKind,
    cell: (&str, u64),
) {
    let set = |fault| set_file(&sim.path(file), fault, truth, "\u{fffd}: 12 - 13\n");
    fs::create_dir_all(sim.path(file).parent().unwrap()).unwrap();
    set(Some(Fault::Absent));
    let mut watch =
        Watch::start(with_procfs(sim, unprivileged(sim, "run")).arg("--slow-interval=100ms"));
    watch.alerts(&[]);
    for fault in FAULTS {
        eprintln!("recovering, and then {fault:?}");
        set(None);
        watch.table(kind, |rows| rows.len() == 1);
        set(Some(fault));
        watch.table(kind, |rows| rows.is_empty());
        watch.sample(BYSTANDER.0, BYSTANDER.1, BYSTANDER.2);
    }
    for record in watch.records() {
        let mut rows = rows(&record, kind).into_iter().flatten();
        assert!(rows.all(|row| row.value(cell.0) == Some(cell.1)), "a wrong value: {record}");
        assert!(standing(&record).is_none_or(|alerts| alerts.is_empty()), "an alarm: {record}");
    }
    watch.agent.terminate().success();
}

#[test]
fn storage_goes_through_every_fault() {
    let sim = box_with_a_bystander();
    let mount = format!("20 1 8:1 / {} rw - ext4 /dev/sda1 rw", sim.path("sys").display());
    take_table_through_all_faults(
        &sim,
        ("proc/self/mountinfo", &mount),
        TableKind::Filesystems,
        ("read_only", 0),
    );
}

#[test]
fn the_network_goes_through_every_fault() {
    let file = ("proc/net/dev", &*trees::net_dev(&[("wwan0", 5000, 600, 7)]));
    take_table_through_all_faults(
        &box_with_a_bystander(),
        file,
        TableKind::Network,
        ("send_errors", 8),
    );
}

#[test]
fn processes_go_through_every_fault() {
    let sim = box_with_a_bystander();
    trees::process(&sim, 100, "model", "0::/");
    trees::open_gpu(&sim, 100, 3, "");
    let file = ("proc/100/fdinfo/3", "drm-client-id:\t1\ndrm-resident-vram:\t900 MiB");
    take_table_through_all_faults(&sim, file, TableKind::Processes, ("memory_mib", 900));
}

#[test]
fn boots_go_through_every_fault() {
    let (file, cell) = (("proc/stat", "btime 1790000000"), ("time_seconds", 1_790_000_000));
    take_table_through_all_faults(&box_with_a_bystander(), file, TableKind::Boot, cell);
}

/// The log stays open once it has been opened, so each fault needs a run of its own.
#[test]
fn the_kernels_log_goes_through_every_fault() {
    for fault in FAULTS {
        let sim = box_with_a_bystander();
        set_file(&sim.path("kmsg"), Some(fault), "", "3,x;\u{fffd}\n;;,\n");
        if fault == Fault::Absent {
            sim.agent("run").arg("--to=-").run().failure(1, "kmsg` does not exist");
            continue;
        }
        let mut watch = Watch::start(&mut unprivileged(&sim, "run"));
        watch.alerts(&[]);
        watch.sample(BYSTANDER.0, BYSTANDER.1, BYSTANDER.2);
        match fault {
            Fault::Denied => watch.agent.wait_for_stderr("for faults: grant CAP_SYSLOG"),
            Fault::Crashing => watch.agent.wait_for_stderr("kmsg gives no faults"),
            _ => {}
        }
        match fault {
            Fault::Denied | Fault::Crashing => set_file(&sim.path("kmsg"), None, "", ""),
            _ => fs::set_permissions(sim.path("kmsg"), Permissions::from_mode(0o644)).unwrap(),
        }
        log(&sim, 3, 1, RESET);
        let rows = watch.table(TableKind::Faults, |_| true);
        assert_eq!((rows.len(), rows[0].value("count")), (1, Some(1)), "{fault:?}");
        watch.alerts(&[]);
    }
}
