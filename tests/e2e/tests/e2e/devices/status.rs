//! Takes every provider through every kind of fault, and back.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use emberwire_e2e::SimBox;
use emberwire_e2e::tools::Loader;

use super::watch::{Watch, reading, standing};
use super::{FIRST, SECOND, make_stuck, unprivileged};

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
struct Subject {
    device: &'static str,
    metric: &'static str,
    truth: f64,
    /// Whether the device is blind without it.
    is_vital: bool,
    /// A reading of another device, which must go on.
    bystander: (&'static str, &'static str, f64),
    /// Makes the reading fail in this way, or with `None` work.
    set: fn(&SimBox, Option<Fault>),
}

fn take_through_all_faults(subject: &Subject, sim: &SimBox, run: &mut Command) {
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
    sim.plug("drm/card1", SECOND, &[]);
    sim.sysfs("class/drm/card1/device/hwmon/hwmon1", &[("name", "i915"), ("temp1_input", "47000")]);
    sim.sysfs("class/thermal/thermal_zone1", &[("type", "acpitz"), ("temp", "27800")]);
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
        Subject { device, metric, truth: 70.0, is_vital: true, bystander: BYSTANDER, set };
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
        Subject { device, metric, truth: 70.0, is_vital: true, bystander: BYSTANDER, set };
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
        Subject { device, metric, truth: 70.0, is_vital: true, bystander: BYSTANDER, set };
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
        Subject { device, metric, truth: 7.0, is_vital: false, bystander: BYSTANDER, set };
    let sim = box_with_a_bystander();
    fs::create_dir(sim.path("proc")).unwrap();
    let mut run = unprivileged(&sim, "run");
    take_through_all_faults(&subject, &sim, run.arg("--proc-root").arg(sim.path("proc")));
}
