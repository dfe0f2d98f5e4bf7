//! Intel's GPUs as their drivers really behave, through the simulated driver's profiles.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Instant;

use emberwire_e2e::tools::Loader;
use emberwire_e2e::{SimBox, wait_until};

use super::findings::{assert_advice, probe};
use super::watch::{Watch, reading};
use super::{FIRST, LOADERS};

fn card(profile: &str, more: &str) -> String {
    format!("[[device]]\nprofile = '{profile}'\n{more}\n")
}

/// Makes the first card appear in sysfs, bound to the xe kernel driver.
pub fn plug_xe(sim: &SimBox, files: &[(&str, &str)]) {
    sim.plug("drm/card0", FIRST, files);
    symlink("../../bus/pci/drivers/xe", sim.path("sys/class/drm/card0/device/driver")).unwrap();
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn health_is_unknown_where_the_driver_cannot_tell() {
    for loader in LOADERS {
        for (profile, memory_ok) in
            [("arc-i915", None), ("arc-xe", None), ("integrated", None), ("max", Some(1.0))]
        {
            let found = probe(&SimBox::new(loader, &card(profile, "")));
            assert_eq!(found.metric(FIRST, "memory_ok")["value"].as_f64(), memory_ok, "{profile}");
            assert_advice(found.metric(FIRST, "bus_ok"), "does not offer", "");
        }
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_healthy_card_of_each_family_is_ok_under_the_shipped_units_privileges() {
    for profile in ["arc-i915", "arc-xe", "integrated", "max"] {
        let more = "no-perf-events = true\nrepaired = true\nengine-resets = 4";
        let sim = SimBox::new(Loader::Current, &card(profile, more));
        let mut watch = Watch::start(&mut sim.agent("run"));
        watch.sample(FIRST, "soc_ok", 1.0);
        watch.alerts(&[]);
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn utilisation_is_that_of_the_busiest_engine() {
    for profile in ["arc-i915", "arc-xe", "integrated", "max"] {
        let found = probe(&SimBox::new(Loader::Current, &card(profile, "busy-percent = 96")));
        found.assert_values(FIRST, &[("utilization_percent", 96.0)]);
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn without_perf_events_idle_residency_gives_a_labelled_estimate() {
    for (residency, is_xe) in
        [("gt/gt0/rc6_residency_ms", false), ("device/tile0/gt0/gtidle/idle_residency_ms", true)]
    {
        let profile = if is_xe { "arc-xe" } else { "arc-i915" };
        let sim = SimBox::new(Loader::Current, &card(profile, "no-perf-events = true"));
        sim.plug("drm/card0", FIRST, &[(residency, "0")]);
        let mut watch =
            Watch::over_udp(sim.agent("run").args(["--interval", "1s", "--batch", "1"]));
        let start = Instant::now();
        wait_until("an estimate of a quarter", || {
            let idle = (start.elapsed().as_millis() * 3 / 4).to_string();
            sim.sysfs("class/drm/card0", &[(residency, &idle)]);
            watch.records().iter().any(|record| {
                let percent = reading(record, "utilization_percent").as_f64().unwrap_or(0.0);
                reading(record, "utilization_estimated") == 1.0 && (20.0..30.0).contains(&percent)
            })
        });
        sim.script(&card(profile, "busy-percent = 12"));
        let measured = watch.sample(FIRST, "utilization_percent", 12.0);
        assert_eq!(reading(&measured, "utilization_estimated"), 0.0);
    }
}

#[test]
fn idle_time_that_stands_still_on_an_idle_card_is_not_full_load() {
    let sim = SimBox::without_level_zero();
    sim.plug(
        "drm/card0",
        FIRST,
        &[("gt/gt0/rc6_residency_ms", "7"), ("gt/gt0/rps_act_freq_mhz", "0")],
    );
    assert_advice(probe(&sim).metric(FIRST, "utilization_percent"), "stands still", "");
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn neither_a_repair_nor_an_applications_fault_is_a_hardware_error() {
    let more = "repaired = true\nengine-resets = 40\nuncorrectable-errors = 3";
    let found = probe(&SimBox::new(Loader::Current, &card("max", more)));
    found.assert_values(FIRST, &[("soc_ok", 1.0), ("errors_uncorrectable", 3.0)]);
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn memory_use_that_the_kernel_hides_is_not_zero() {
    let found = probe(&SimBox::new(Loader::Current, &card("arc-i915", "no-perfmon = true")));
    assert_advice(found.metric(FIRST, "memory_used_mib"), "permission", "CAP_PERFMON");
    found.assert_values(FIRST, &[("memory_size_bytes", 17179869184.0)]);
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn whole_joules_give_no_steps_of_ten_watts() {
    let sim = SimBox::new(Loader::Current, &card("arc-i915", "watts = 34"));
    let mut watch = Watch::start(&mut sim.agent("run"));
    for _ in 0..25 {
        let sample = watch.next("power", |record| reading(record, "power_w").is_number());
        assert!((reading(&sample, "power_w").as_f64().unwrap() - 34.0).abs() < 1.2, "{sample}");
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn energy_that_stands_still_is_absent_unless_another_counter_works() {
    let sim = SimBox::new(Loader::Current, &card("arc-xe", "watts = 0"));
    let hwmon = "class/drm/card0/device/hwmon/hwmon0";
    plug_xe(&sim, &[]);
    sim.sysfs(hwmon, &[("name", "xe"), ("energy1_input", "0")]);
    let mut watch = Watch::over_udp(sim.agent("run").args(["--interval", "1s", "--batch", "1"]));
    watch.sample(FIRST, "power_w", "ABSENCE_DRIVER_ERROR");
    watch.alerts(&[]);
    let start = Instant::now();
    let watts =
        || watch.records().into_iter().filter_map(|record| reading(&record, "power_w").as_f64());
    wait_until("the package's power", || {
        sim.sysfs(hwmon, &[("energy2_input", &(start.elapsed().as_micros() * 30 + 1).to_string())]);
        watts().any(|watts| (25.0..35.0).contains(&watts))
    });
    assert!(watts().all(|watts| watts > 0.0));
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn throttling_that_sysman_leaves_out_or_reports_in_new_flags_is_an_alert() {
    let prochot = [("gt/gt0/throttle_reason_prochot", "1")];
    for (script, files, cause) in [
        (card("arc-i915", ""), &prochot[..], "held down by heat"),
        (card("ideal", "throttle-reasons = 640"), &[], "held down by power and voltage"),
    ] {
        let sim = SimBox::new(Loader::Current, &script);
        sim.plug("drm/card0", FIRST, files);
        let mut watch = Watch::start(&mut sim.agent("run"));
        assert_eq!(watch.event("ALERT_RAISED")["event"]["message"], cause);
        watch.alerts(&["throttling@0000:03:00.0"]);
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_wedged_card_is_never_ok() {
    let sim = SimBox::new(Loader::Current, &card("arc-i915", "needs-reset = true"));
    Watch::start(&mut sim.agent("run")).alerts(&["soc@0000:03:00.0"]);

    // This card was wedged before the agent started, so the kernel's event is long gone.
    let sim = SimBox::new(Loader::Current, &card("arc-xe", "needs-reset = true"));
    plug_xe(&sim, &[]);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.sample(FIRST, "soc_ok", "ABSENCE_DRIVER_ERROR");
    watch.alerts(&["blind@0000:03:00.0"]);
    sim.sysfs("class/drm/card0/device", &[("survivability_mode", "Runtime")]);
    watch.sample(FIRST, "soc_ok", 0.0);
    watch.alerts(&["soc@0000:03:00.0"]);
}

#[test]
fn a_cards_own_limit_counts_for_each_of_its_dies() {
    let sim = SimBox::without_level_zero();
    let hwmon = "class/drm/card0/device/hwmon/hwmon0";
    plug_xe(&sim, &[]);
    sim.sysfs(hwmon, &[("name", "xe"), ("temp2_input", "75000"), ("temp2_max", "60000")]);
    sim.sysfs(
        hwmon,
        &[("temp2_crit", "100000"), ("temp5_input", "70000"), ("temp5_crit", "100000")],
    );
    let mut watch = Watch::start(sim.agent("run").args(["--temperature-limit", "110"]));
    watch.sample(FIRST, "temperature_global_c", 75.0);
    watch.alerts(&[]);
    sim.sysfs(hwmon, &[("temp5_input", "101000")]);
    watch.sample(FIRST, "temperature_global_c", 101.0);
    watch.alerts(&["temperature_global@0000:03:00.0"]);
}

/// An Arc card behind its own switch. Each link is its speed and its width.
fn arc_in_a_slot(slot: [&str; 2], current: [&str; 2]) -> SimBox {
    let sim = SimBox::without_level_zero();
    let mut folder = String::from("devices/pci0000:00");
    let internal = ["2.5", "1"];
    for (address, most, now) in [
        ("0000:00:01.0", slot, current),
        ("0000:01:00.0", ["16.0", "8"], current),
        ("0000:02:01.0", internal, internal),
        (FIRST, internal, internal),
    ] {
        folder = format!("{folder}/{address}");
        let speeds = [most[0], now[0]].map(|speed| format!("{speed} GT/s PCIe"));
        sim.sysfs(&folder, &[("max_link_speed", &speeds[0]), ("max_link_width", most[1])]);
        sim.sysfs(&folder, &[("current_link_speed", &speeds[1]), ("current_link_width", now[1])]);
    }
    fs::create_dir_all(sim.path("sys/class/drm/card0")).unwrap();
    symlink(sim.path(&format!("sys/{folder}")), sim.path("sys/class/drm/card0/device")).unwrap();
    sim
}

#[test]
fn the_link_is_the_one_to_the_slot_and_is_degraded_only_below_what_both_ends_can_do() {
    for (slot, current, generation, bus_ok) in [
        (["32.0", "16"], ["16.0", "8"], 4.0, Some(1.0)),
        (["8.0", "4"], ["8.0", "4"], 3.0, Some(1.0)),
        (["16.0", "16"], ["16.0", "2"], 4.0, Some(0.0)),
        (["16.0", "16"], ["2.5", "8"], 1.0, None),
    ] {
        let found = probe(&arc_in_a_slot(slot, current));
        let width = current[1].parse().unwrap();
        found.assert_values(FIRST, &[("pcie_generation", generation), ("pcie_width", width)]);
        assert_eq!(found.metric(FIRST, "bus_ok")["value"].as_f64(), bus_ok, "{slot:?} {current:?}");
    }
}

#[test]
fn a_link_that_stays_slow_under_load_is_an_alert() {
    let sim = arc_in_a_slot(["16.0", "16"], ["2.5", "8"]);
    sim.sysfs("class/drm/card0/gt/gt0", &[("rc6_residency_ms", "7"), ("rps_act_freq_mhz", "2400")]);
    Watch::start(&mut sim.agent("run")).alerts(&["bus@0000:03:00.0"]);
}

#[test]
fn the_gpus_internal_link_is_never_taken_for_the_cards() {
    let sim = SimBox::without_level_zero();
    plug_xe(
        &sim,
        &[("device/current_link_speed", "2.5 GT/s PCIe"), ("device/current_link_width", "1")],
    );
    assert_eq!(probe(&sim).find(FIRST, "pcie_width"), None);
}
