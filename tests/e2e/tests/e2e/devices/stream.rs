//! `run` when all is well: what arrives at the host, and when.

use std::fs;

use emberwire_e2e::tools::Loader;
use emberwire_e2e::{NullModem, Run, SimBox, emberwire};
use serde_json::{Value, json};

use super::watch::{Watch, reading, steps};
use super::{FIRST, LOADERS, TOLD, TOLD_READINGS};

#[track_caller]
fn assert_told(watch: &mut Watch) {
    assert_is_told(&watch.sample(FIRST, "power_w", 87.25));
}

#[track_caller]
fn assert_is_told(record: &Value) {
    for (metric, value) in TOLD_READINGS {
        assert_eq!(reading(record, metric), value, "{metric} in {record}");
    }
    let health = json!({"memoryOk": true, "busOk": true, "socOk": true, "error": {}});
    assert_eq!((&record["node"], &record["sample"]["health"]), (&json!("box-7"), &health));
}

fn decode(sim: &SimBox) -> Vec<Value> {
    emberwire()
        .args(["decode", "--strict"])
        .arg(sim.path("capture.ew"))
        .run()
        .success()
        .json_lines()
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn what_the_driver_was_told_arrives_over_udp() {
    for loader in LOADERS {
        let sim = SimBox::new(loader, TOLD);
        let mut watch = Watch::start(sim.agent("run").args(["--node", "box-7"]));
        let inventory = &watch.next("the inventory", |r| r["inventory"].is_object())["inventory"];
        let card = json!({
            "address": FIRST, "name": "simulated GPU", "index": 0,
            "memoryAmount": {"memorySize": "17179869184", "error": {}},
        });
        assert_eq!(inventory["devices"][0], card);
        assert_eq!(inventory["indices"], json!({"indices": [0], "error": {}}));
        assert_told(&mut watch);
    }
}

#[test]
#[ignore = "needs the Level Zero loaders"]
fn what_the_driver_was_told_arrives_over_a_serial_line() {
    for loader in LOADERS {
        let (sim, cable) = (SimBox::new(loader, TOLD), NullModem::open());
        let decoder = emberwire().args(["decode", &cable.b.url()]).start();
        let mut run = sim.agent("run");
        run.args([
            "--node",
            "box-7",
            "--interval",
            "100ms",
            "--batch",
            "2",
            "--to",
            &cable.a.url(),
        ]);
        assert_told(&mut Watch::between(run.start(), decoder));
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn what_the_driver_was_told_arrives_in_a_file_and_on_stdout() {
    let sim = SimBox::new(Loader::Current, TOLD);
    let mut run = sim.agent("run");
    run.args(["--node", "box-7", "--interval", "200ms", "--count", "5", "--to", "-"]);
    let frames = run.arg(sim.path("capture.ew")).run().success().stdout;
    assert_eq!(frames, fs::read(sim.path("capture.ew")).unwrap());
    let piped = emberwire().args(["decode", "--strict", "-"]).run_with_input(&frames);
    let records = piped.success().json_lines();
    assert_is_told(records.iter().rfind(|record| record["device"] == FIRST).unwrap());
}

#[test]
fn a_box_with_no_runtime_says_so_once_and_sends_its_own_readings_on_a_grid() {
    let sim = SimBox::without_level_zero();
    sim.sysfs("class/thermal/thermal_zone0", &[("type", "cpu-thermal"), ("temp", "48125")]);
    let mut run = sim.agent("run");
    run.args(["--interval", "70ms", "--count", "20", "--to"]).arg(sim.path("capture.ew"));
    let said = run.run().success().stderr;
    for news in ["Level Zero is not available", "TVM is not loaded"] {
        assert_eq!(said.matches(news).count(), 1, "{said}");
    }

    let records = decode(&sim);
    let steps = steps(&records, "host");
    assert!(steps.len() == 19 && steps.iter().all(|step| step % 70 == 0 && *step > 0), "{steps:?}");
    let last = records.iter().rfind(|record| record["sample"].is_object()).unwrap();
    assert_eq!(reading(last, "alerts"), 0.0, "hardware that is not there is no alarm");
    let number = |metric| reading(last, metric).as_f64().unwrap();
    assert_eq!(number("temperature_cpu_c"), 48.125);
    assert!((0.0..=100.0).contains(&number("utilization_percent")));
    assert!((1.0..number("memory_size_bytes") / 1048576.0).contains(&number("memory_used_mib")));
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_count_of_one_waits_for_a_driver_that_is_slow_to_start() {
    let sim = SimBox::new(Loader::Current, &format!("sysman-init = 'slow'\n{TOLD}"));
    sim.agent("run").args(["--count", "1", "--to"]).arg(sim.path("capture.ew")).run().success();
    let of_card = decode(&sim).into_iter().filter(|record| record["device"] == FIRST);
    let temperatures: Vec<_> = of_card.map(|r| reading(&r, "temperature_global_c")).collect();
    assert_eq!(temperatures, [61.5]);
}

/// A script for a card with one sensor.
fn card_at(celsius: f64, more: &str) -> String {
    format!("[[device]]\ntemperatures = {{ gpu = {celsius:?} }}\n{more}")
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn an_alert_flushes_the_batch_and_so_does_sigterm() {
    let sim = SimBox::new(Loader::Current, &card_at(80.5, ""));
    let settings = "interval = '200ms'\nbatch = 1000\nmax-delay = '1h'\ntemperature-limit = 80\n";
    fs::write(sim.path("agent.toml"), format!("\u{feff}{}", settings.replace('\n', "\r\n")))
        .unwrap();
    let mut watch = Watch::over_udp(sim.agent("run").arg("--config").arg(sim.path("agent.toml")));
    let arrives = |watch: &Watch, celsius: f64| {
        let is_it = |record: &Value| reading(record, "temperature_gpu_c") == celsius;
        emberwire_e2e::wait_until("the batch", || watch.records().iter().any(is_it));
    };
    let raised = watch.event("ALERT_RAISED");
    assert_eq!(
        (&raised["device"], &raised["event"]["name"]),
        (&json!(FIRST), &json!("temperature_gpu"))
    );
    assert_eq!(raised["event"]["message"], "80.5 °C is above the limit of 80 °C");
    arrives(&watch, 80.5);

    sim.script(&card_at(75.0, ""));
    assert_eq!(watch.event("ALERT_CLEARED")["event"]["message"], "down to 75 °C");
    arrives(&watch, 75.0);

    // A denied optional reading is no alert, but stderr shows that a sample without it was taken.
    sim.script(&card_at(75.0, "faults.ras = 'no-permission'"));
    watch.agent.wait_for_stderr("no permission to read errors_correctable: run as root");
    watch.agent.signal(emberwire_e2e::Signal::TERM);
    watch.sample(FIRST, "errors_correctable", "ABSENCE_NO_PERMISSION");
    watch.agent.wait().success();
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn health_and_throttling_raise_alerts() {
    let sim = SimBox::new(Loader::Current, "");
    let mut watch = Watch::start(&mut sim.agent("run"));
    for (trouble, name, message) in [
        ("memory-health = 'critical'", "memory", "the memory is in a critical state"),
        ("pci-issue = 'speed'", "bus", "the PCI link has slowed down"),
        ("needs-reset = true", "soc", "device requires reset (0x70000006)"),
        ("throttle-reasons = 9", "throttling", "held down by average power and heat"),
    ] {
        sim.script(&format!("[[device]]\n{trouble}"));
        let event = &watch.event("ALERT_RAISED")["event"];
        assert_eq!((&event["name"], &event["message"]), (&json!(name), &json!(message)));
        if name != "throttling" {
            sim.script("");
            assert_eq!(watch.event("ALERT_CLEARED")["event"]["name"], name);
        }
    }
}

#[test]
fn a_replay_sends_every_row_with_its_own_time() {
    let sim = SimBox::without_level_zero();
    // More rows than the outbox holds, as fast as they can be read.
    let row = |n: i64| {
        let time = jiff::Timestamp::from_millisecond(1_780_000_000_000 + n * 211 + n % 3).unwrap();
        format!("{time:.3},{FIRST},{},{}\n", 40 + n % 17, f64::from(n as i32 % 90) / 8.0)
    };
    let rows: String = (0..6000).map(row).collect();
    fs::write(sim.path("in.csv"), format!("time,device,temperature_gpu_c,power_w\n{rows}"))
        .unwrap();
    let mut run = sim.agent("run");
    run.args(["--interval", "0s", "--replay"]).arg(sim.path("in.csv"));
    run.arg("--to").arg(sim.path("capture.ew")).run().success();

    let as_rows = decode(&sim).into_iter().map(|record| {
        let time: jiff::Timestamp = record["time"].as_str().unwrap().parse().unwrap();
        let [celsius, watts] =
            ["temperature_gpu_c", "power_w"].map(|name| reading(&record, name).as_f64().unwrap());
        format!("{time:.3},{},{celsius},{watts}\n", record["device"].as_str().unwrap())
    });
    assert!(as_rows.collect::<String>() == rows);
}
