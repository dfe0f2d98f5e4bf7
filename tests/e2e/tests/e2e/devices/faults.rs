//! `run` when the driver or the hardware misbehaves.

use std::fs;

use emberwire_e2e::tools::Loader;
use emberwire_e2e::{Signal, SimBox, children_of, wait_for, wait_until};
use serde_json::Value;

use super::watch::{Watch, reading, steps};
use super::{FIRST, LOADERS, SECOND, make_stuck};

const WARM: &str = "[[device]]\ntemperatures = { gpu = 70 }\n";
const HWMON: [(&str, &str); 2] =
    [("device/hwmon/hwmon0/name", "i915"), ("device/hwmon/hwmon0/temp1_input", "54000")];

fn message(record: &Value) -> &str {
    record["event"]["message"].as_str().unwrap()
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn a_crash_or_an_abort_is_an_event_and_sampling_resumes() {
    for loader in LOADERS {
        let sim = SimBox::new(loader, WARM);
        let mut watch = Watch::start(&mut sim.agent("run"));
        for (fault, words) in [
            ("crash", "died of SIGSEGV"),
            ("abort", "died of SIGABRT, after printing: simulated driver: aborting, as scripted"),
        ] {
            watch.sample(FIRST, "temperature_gpu_c", 70.0);
            sim.script(&format!("{WARM}faults.power = '{fault}'"));
            let event = watch.next(words, |record| record["event"]["message"] == words);
            assert_eq!(event["event"]["kind"], "KIND_WORKER_FAILED");
            watch.sample(FIRST, "power_w", "ABSENCE_DRIVER_ERROR");
            sim.script(WARM);
            watch.next("the power", |record| reading(record, "power_w").is_number());
        }
        watch.sample(FIRST, "temperature_gpu_c", 70.0);
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_hang_is_an_event_and_no_round_is_missed() {
    let sim = SimBox::new(Loader::Current, WARM);
    sim.plug("drm/card0", FIRST, &HWMON);
    let mut watch = Watch::over_udp(sim.agent("run").args(["--batch", "1"]));
    watch.sample(FIRST, "temperature_gpu_c", 70.0);
    sim.script(&format!("{WARM}faults.all = 'hang'"));
    let meanwhile = watch.sample(FIRST, "temperature_gpu_c", 54.0);
    assert_eq!(meanwhile["sample"]["health"]["error"]["description"], "not available (0x70010001)");
    watch.agent.wait_for_stderr("hanging, as scripted");
    sim.script(WARM);
    assert_eq!(message(&watch.event("WORKER_FAILED")), "gave no answer within 5s, and was killed");
    watch.sample(FIRST, "temperature_gpu_c", 70.0);

    let records = watch.records();
    for steps in [steps(&records, "host"), steps(&records, FIRST)] {
        assert!(steps.len() >= 5 && steps.iter().all(|step| *step == 1000), "{steps:?}");
    }
    assert_eq!(children_of(watch.agent.id()).len(), 1, "the hung worker is gone");
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_driver_that_is_always_slow_is_still_read() {
    let slow = |celsius| format!("[[device]]\ntemperatures.gpu = {celsius}\nfaults.state = 'slow'");
    let sim = SimBox::new(Loader::Current, &slow(70));
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.sample(FIRST, "temperature_gpu_c", 70.0);
    sim.script(&slow(71));
    watch.sample(FIRST, "temperature_gpu_c", 71.0);
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn a_driver_that_aborts_at_its_start_is_retried_ever_more_slowly_while_sysfs_serves() {
    for loader in LOADERS {
        let sim = SimBox::new(loader, "sysman-init = 'abort'\ncore-init = 'abort'");
        sim.plug("drm/card0", FIRST, &HWMON);
        let mut watch = Watch::start(&mut sim.agent("run"));
        let failures = [(); 4].map(|()| watch.event("WORKER_FAILED"));
        assert!(message(&failures[0]).contains("aborting, as scripted"));
        let [first, .., last] = failures
            .map(|event| event["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        assert!(last.duration_since(first).as_millis() >= 250 + 500 + 1000);
        watch.sample(FIRST, "temperature_gpu_c", 54.0);
        watch.alerts(&["worker/level-zero"]);
        watch.agent.terminate().success();
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn sysfs_serves_beside_a_start_that_hangs_and_that_worker_dies_with_a_killed_agent() {
    let sim = SimBox::new(Loader::Current, "sysman-init = 'hang'");
    sim.plug("drm/card0", FIRST, &HWMON);
    let mut watch = Watch::over_udp(sim.agent("run").args(["--batch", "1"]));
    watch.agent.wait_for_stderr("hanging, as scripted");
    let host = watch.next("the host's first sample", |record| record["device"] == "host");
    let first =
        wait_for("the card's", || watch.records().into_iter().find(|r| r["device"] == FIRST));
    assert_eq!(
        (&first["time"], reading(&first, "temperature_gpu_c")),
        (&host["time"], 54.0.into())
    );
    assert_eq!(reading(&host, "alerts"), "ABSENCE_UNKNOWN", "it is not yet known to be well");

    let [worker] = children_of(watch.agent.id())[..] else { panic!("expected one worker") };
    watch.agent.signal(Signal::KILL);
    wait_until("the worker's end", || {
        // In a container, nothing may reap it.
        fs::read_to_string(format!("/proc/{worker}/status")).map_or(true, |s| s.contains("zombie"))
    });
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn an_energy_counter_that_jumps_costs_one_reading_and_gives_no_false_one() {
    for loader in LOADERS {
        let sim = SimBox::new(loader, "[[device]]\nwatts = 50");
        let mut watch = Watch::start(&mut sim.agent("run"));
        for offset in [-900_000_000_000_i64, 0, 3_830_000_000] {
            watch.sample(FIRST, "power_w", 50.0);
            sim.script(&format!("[[device]]\nwatts = 50\nenergy-offset-uj = {offset}"));
            watch.sample(FIRST, "power_w", "ABSENCE_UNKNOWN");
        }
        watch.sample(FIRST, "power_w", 50.0);
        let mut watts = watch.records().into_iter().filter_map(|r| reading(&r, "power_w").as_f64());
        assert!(watts.all(|watts| watts == 50.0));
    }
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn a_card_is_noticed_coming_and_going_though_the_driver_never_updates_its_list() {
    let cards = |count| format!("fixed-device-list = true\n{}", WARM.repeat(count));
    let listed = |record: &Value| record["inventory"]["devices"].as_array().map_or(0, Vec::len);
    for loader in LOADERS {
        let sim = SimBox::new(loader, &cards(1));
        let mut watch = Watch::start(&mut sim.agent("run"));
        watch.sample(FIRST, "temperature_gpu_c", 70.0);

        sim.script(&cards(2));
        sim.plug("drm/card1", SECOND, &[]);
        assert_eq!(watch.event("DEVICE_ATTACHED")["device"], SECOND);
        watch.sample(SECOND, "temperature_gpu_c", 70.0);
        assert!(watch.records().iter().any(|record| listed(record) == 3));

        sim.script(&cards(1));
        sim.unplug("drm/card1");
        assert_eq!(watch.event("DEVICE_LOST")["device"], SECOND);
        watch.next("an inventory without it", |record| listed(record) == 2);
        watch.sample(SECOND, "soc_ok", 0.0);
        watch.sample(FIRST, "soc_ok", 1.0);

        // It comes back without a sign in sysfs, so only a retry can find it.
        sim.script(&cards(2));
        assert_eq!(watch.event("DEVICE_ATTACHED")["device"], SECOND);
        watch.sample(SECOND, "soc_ok", 1.0);
    }
}

#[test]
fn a_card_that_only_sysfs_shows_is_noticed_too() {
    let sim = SimBox::without_level_zero();
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.next("the first round", |record| record["inventory"].is_object());
    sim.plug("drm/card0", FIRST, &HWMON);
    assert_eq!(watch.event("DEVICE_ATTACHED")["device"], FIRST);
    watch.sample(FIRST, "temperature_gpu_c", 54.0);
    sim.unplug("drm/card0");
    assert_eq!(watch.event("DEVICE_LOST")["device"], FIRST);
}

#[test]
fn a_short_loss_stands_for_the_hold_even_if_it_falls_between_two_rounds() {
    let sim = SimBox::without_level_zero();
    sim.plug("drm/card0", FIRST, &HWMON);
    let mut watch = Watch::start(sim.agent("run").args(["--loss-hold", "3s"]));
    watch.alerts(&[]);
    watch.agent.signal(Signal::STOP);
    sim.unplug("drm/card0");
    sim.plug("drm/card0", FIRST, &HWMON);
    watch.agent.signal(Signal::CONT);

    let time = |record: Value| record["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let raised = time(watch.alerts(&["lost@0000:03:00.0"]));
    watch.sample(FIRST, "temperature_gpu_c", 54.0);
    let cleared = time(watch.alerts(&[]));
    assert!(cleared.duration_since(raised).as_millis() >= 2900, "{raised} to {cleared}");
    let kinds: Vec<_> = watch.records().iter().map(|r| r["event"]["kind"].clone()).collect();
    assert!(
        kinds.contains(&"KIND_DEVICE_LOST".into())
            && kinds.contains(&"KIND_DEVICE_ATTACHED".into())
    );
}

#[test]
fn a_read_that_never_returns_is_named_and_hides_no_overheat_and_the_agent_still_ends() {
    let sim = SimBox::without_level_zero();
    sim.plug("drm/card0", FIRST, &HWMON);
    sim.plug("drm/card1", SECOND, &[HWMON[0], (HWMON[1].0, "99000")]);
    make_stuck(&sim.path("sys/class/drm/card0/device/hwmon/hwmon0/energy1_input"));
    let mut watch = Watch::start(&mut sim.agent("run"));
    let named = watch.next("an event that names it", |record| record["event"]["name"] == "sensor");
    assert!(message(&named).contains("energy1_input gives no power_w: its read does not return"));

    watch.alerts(&["temperature_global@0000:04:00.0", "temperature_gpu@0000:04:00.0"]);
    for _ in 0..50 {
        let sample = watch.sample(FIRST, "power_w", "ABSENCE_DRIVER_ERROR");
        assert_eq!(reading(&sample, "temperature_gpu_c"), 54.0);
    }
    let threads = fs::read_dir(format!("/proc/{}/task", watch.agent.id())).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    // Two may hang in the file, and each of the 15 providers may have one at work.
    assert!((2..=17).contains(&names.filter(|name| name.trim() == "file-reader").count()));
    watch.agent.terminate().success();
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_call_that_always_crashes_or_hangs_costs_only_its_own_reading() {
    for fault in ["crash", "hang"] {
        let script = format!("{WARM}faults.frequency = '{fault}'\n{WARM}mhz = 900");
        let sim = SimBox::new(Loader::Current, &script);
        let mut watch = Watch::start(&mut sim.agent("run"));
        let raised = watch.event("ALERT_RAISED");
        assert_eq!(raised["event"]["name"], "worker/level-zero");
        watch.next("the card's other readings", |record| {
            record["device"] == FIRST
                && reading(record, "frequency_mhz") == "ABSENCE_DRIVER_ERROR"
                && reading(record, "temperature_gpu_c") == 70.0
                && reading(record, "power_w").is_number()
        });
        watch.sample(SECOND, "frequency_mhz", 900.0);
        watch.alerts(&["worker/level-zero"]);
        let names_the_call = |record: &Value| {
            let text = record["event"]["message"].as_str().unwrap_or_default();
            text.contains("asked for the frequency of 0000:03:00.0")
        };
        assert!(watch.records().iter().any(names_the_call));
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_card_whose_calls_all_hang_is_blind_and_the_other_goes_on() {
    let sim = SimBox::new(Loader::Current, &format!("{WARM}faults.all = 'hang'\n{WARM}"));
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&["blind@0000:03:00.0", "worker/level-zero"]);
    watch.sample(SECOND, "temperature_gpu_c", 70.0);
    sim.script(&WARM.repeat(2));
    watch.alerts(&[]);
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_card_that_does_not_tell_its_address_or_only_claims_to_sleep_is_not_ok() {
    let sim = SimBox::new(Loader::Current, "[[device]]\nfaults.identity = 'unknown'\n[[device]]");
    sim.plug("drm/card0", FIRST, &[]);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&["quiet/level-zero/device"]);
    sim.script("[[device]]\n[[device]]");
    watch.alerts(&[]);
    sim.script("[[device]]\nfaults.all = 'low-power'\n[[device]]");
    watch.alerts(&["blind@0000:03:00.0"]);
}
