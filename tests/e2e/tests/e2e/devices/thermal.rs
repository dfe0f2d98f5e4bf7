//! Boards' thermal zones: what is too hot, what is no temperature, and many zones at once.

use std::collections::BTreeMap;

use emberwire_e2e::{Run, SimBox, emberwire};
use emberwire_schema::descriptor::group;
use serde_json::Value;

use super::findings::{assert_advice, probe};
use super::make_stuck;
use super::watch::{Watch, reading, standing};

fn zone(sim: &SimBox, number: usize, files: &[(&str, &str)]) {
    sim.sysfs(&format!("class/thermal/thermal_zone{number}"), files);
}

/// The records of a run of three rounds.
fn run(sim: &SimBox) -> Vec<Value> {
    let mut run = sim.agent("run");
    let frames =
        run.args(["--count", "3", "--interval", "50ms", "--to", "-"]).run().success().stdout;
    emberwire().args(["decode", "--strict", "-"]).run_with_input(&frames).success().json_lines()
}

fn alerts_at_the_end(records: &[Value]) -> Vec<&str> {
    records.iter().rev().find_map(standing).unwrap()
}

#[test]
fn a_die_that_is_too_hot_raises_an_alert_whatever_its_name() {
    for (kind, alert) in [
        ("soc-thermal", "temperature_soc@host"),
        ("bigcore0-thermal", "temperature_bigcore0@host"),
        ("tj-thermal", "temperature_tj@host"),
        ("mtktscharger", "temperature_mtktscharger@host"),
        ("GPU-therm", "temperature_gpu@gpu"),
    ] {
        let sim = SimBox::without_level_zero();
        zone(&sim, 0, &[("type", kind), ("temp", "108000")]);
        assert_eq!(alerts_at_the_end(&run(&sim)), [alert]);
    }
}

#[test]
fn a_zones_own_limit_counts_if_it_is_lower_and_is_one_of_emergency() {
    for (trip, limit, is_too_hot) in [
        ("critical", "85000", true),
        ("hot", "88000", true),
        ("critical", "115000", false),
        ("passive", "75000", false),
        ("active", "50000", false),
        ("critical", "-274000", false),
    ] {
        let sim = SimBox::without_level_zero();
        zone(&sim, 0, &[("type", "soc-thermal"), ("temp", "88000")]);
        zone(&sim, 0, &[("trip_point_0_type", "active"), ("trip_point_0_temp", "60000")]);
        zone(&sim, 0, &[("trip_point_1_type", trip), ("trip_point_1_temp", limit)]);
        assert_eq!(alerts_at_the_end(&run(&sim)).len(), usize::from(is_too_hot), "{trip} {limit}");
    }
}

#[test]
fn a_constant_is_no_temperature_but_its_alarm_level_is() {
    let sim = SimBox::without_level_zero();
    zone(&sim, 0, &[("type", "CPU-therm"), ("temp", "31500")]);
    zone(&sim, 1, &[("type", "PMIC-Die"), ("temp", "100000")]);
    zone(&sim, 2, &[("type", "INT3400 Thermal"), ("temp", "20000")]);
    let found = probe(&sim);
    for metric in ["temperature_pmic_die_c", "temperature_int3400_c"] {
        assert_advice(found.metric("host", metric), "a constant", "");
    }

    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&[]);
    zone(&sim, 1, &[("temp", "120000")]);
    watch.alerts(&["temperature_pmic_die@host"]);
    zone(&sim, 1, &[("temp", "100000")]);
    watch.alerts(&[]);
}

#[test]
fn a_zone_that_is_switched_off_or_of_no_processor_is_no_alarm() {
    let sim = SimBox::without_level_zero();
    zone(&sim, 0, &[("type", "cpu-thermal"), ("temp", "41000")]);
    zone(&sim, 1, &[("type", "gpu-thermal"), ("temp", "-256000")]);
    zone(&sim, 2, &[("type", "battery"), ("temp", "")]);
    assert_eq!(alerts_at_the_end(&run(&sim)), [""; 0]);
}

#[test]
fn a_cool_die_does_not_stand_in_for_a_hot_one_that_fails() {
    let sim = SimBox::without_level_zero();
    zone(&sim, 0, &[("type", "gpu0-thermal"), ("temp", "60000")]);
    zone(&sim, 1, &[("type", "gpu1-thermal"), ("temp", "108000")]);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&["temperature_gpu@gpu"]);
    zone(&sim, 1, &[("temp", "")]);
    watch.alerts(&["blind@gpu", "temperature_gpu@gpu"]);
    assert!(watch.records().iter().all(|it| it["event"]["kind"] != "KIND_ALERT_CLEARED"));
    zone(&sim, 1, &[("temp", "61000")]);
    watch.alerts(&[]);
}

#[test]
fn a_sensor_whose_name_cannot_be_read_is_still_judged() {
    let sim = SimBox::without_level_zero();
    zone(&sim, 3, &[("type", "soc-thermal"), ("temp", "108000")]);
    sim.sysfs("class/hwmon/hwmon2", &[("name", "k10temp"), ("temp1_input", "108000")]);
    make_stuck(&sim.path("sys/class/thermal/thermal_zone3/type"));
    make_stuck(&sim.path("sys/class/hwmon/hwmon2/name"));
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&["temperature_hwmon2@host", "temperature_zone3@host"]);
    watch.agent.wait_for_stderr("thermal_zone3/type does not return");
}

#[test]
fn a_chiplet_counts_only_when_it_is_too_hot() {
    for (chiplet, celsius, alerts) in [("75000", 70.0, 0), ("108000", 108.0, 1)] {
        let sim = SimBox::without_level_zero();
        let labels = [("name", "k10temp"), ("temp1_label", "Tctl"), ("temp3_label", "Tccd1")];
        sim.sysfs("class/hwmon/hwmon0", &labels);
        sim.sysfs("class/hwmon/hwmon0", &[("temp1_input", "70000"), ("temp3_input", chiplet)]);
        probe(&sim).assert_values("host", &[("temperature_cpu_c", celsius)]);
        assert_eq!(alerts_at_the_end(&run(&sim)).len(), alerts);
    }
}

#[test]
fn a_radio_that_is_switched_off_is_no_alarm() {
    let sim = SimBox::without_level_zero();
    zone(&sim, 0, &[("type", "iwlwifi_1"), ("temp", "41000")]);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.sample("host", "temperature_iwlwifi_1_c", 41.0);
    zone(&sim, 0, &[("temp", "")]);
    watch.sample("host", "temperature_iwlwifi_1_c", "ABSENCE_UNKNOWN");
    watch.pass_rounds(25);
    assert!(watch.records().iter().all(|it| it["event"]["kind"] != "KIND_ALERT_RAISED"));
}

#[test]
fn a_restarted_agent_states_what_stands_and_what_no_longer_does() {
    let sim = SimBox::without_level_zero();
    zone(&sim, 0, &[("type", "soc-thermal"), ("temp", "108000")]);
    let hot = run(&sim);
    assert_eq!(hot.iter().filter_map(standing).collect::<Vec<_>>(), [["temperature_soc@host"]; 3]);
    assert_eq!(hot.iter().filter(|r| r["event"]["kind"] == "KIND_ALERT_RAISED").count(), 1);
    zone(&sim, 0, &[("temp", "50000")]);
    assert_eq!(run(&sim).iter().filter_map(standing).collect::<Vec<_>>(), [[""; 0]; 3]);
}

#[test]
fn a_host_with_seventy_hot_zones_loses_no_reading_and_no_alert() {
    let sim = SimBox::without_level_zero();
    for number in 0..70 {
        zone(
            &sim,
            number,
            &[("type", &format!("die{number}")), ("temp", &(100_000 + number).to_string())],
        );
    }
    let records = run(&sim);
    let of_host =
        |record: &&Value| group::device_of(record["device"].as_str().unwrap_or("")) == "host";
    let mut joined = BTreeMap::new();
    for record in records.iter().filter(of_host) {
        for listed in record["sample"]["readings"].as_array().into_iter().flatten() {
            let name = listed["name"].as_str().unwrap();
            joined.insert(name.to_owned(), reading(record, name));
        }
    }
    assert_eq!(joined["alerts"], 70.0);
    for number in 0..70 {
        assert_eq!(
            joined[&format!("temperature_die{number}_c")],
            f64::from(100_000 + number) / 1000.0
        );
        assert_eq!(joined[&format!("alert:temperature_die{number}@host")], 1.0);
    }
}
