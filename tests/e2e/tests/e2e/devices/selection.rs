//! The settings that include and exclude providers, devices and metrics.

use std::fs;

use emberwire_e2e::{Run, SimBox};
use emberwire_schema::descriptor::table::TableKind;

use super::findings::findings;
use super::sleep::Opens;
use super::trees::{self, AMD_HWMON};
use super::watch::{Watch, reading};
use super::{FIRST, with_procfs};

fn mixed_box() -> SimBox {
    let sim = SimBox::without_level_zero();
    trees::amd_card(&sim);
    trees::rk3588(&sim);
    sim.procfs("net", &[("dev", &trees::net_dev(&[("eth0", 5, 6, 0), ("wlan0", 7, 8, 0)]))]);
    sim
}

#[test]
fn an_excluded_provider_or_device_is_not_read() {
    let sim = mixed_box();
    let opens = Opens::of([sim.path(&format!("sys/{AMD_HWMON}/temp1_input"))]);
    for (flags, expected) in [
        (&["--exclude-providers", "amd*, devfreq"][..], &["gpu", "host"][..]),
        (&["--include-providers=devfreq", "--exclude-devices=GPU"], &["npu", "host"]),
        (&["--exclude-devices", "0000:03:*"], &["gpu", "npu", "host"]),
        (&["--include-devices", "?pu", "--exclude-devices", "npu,host"], &["gpu", "host"]),
    ] {
        assert_eq!(findings(sim.agent("probe").args(flags)).addresses(), expected, "{flags:?}");
    }
    assert!(!opens.any());
    let mut run = sim.agent("run");
    run.args(["--to=-", "--exclude-providers=nvidia"])
        .run()
        .failure(2, "no provider is called `nvidia`: there are level-zero");
}

#[test]
fn an_excluded_metric_is_not_sent_but_still_raises_its_alert() {
    let sim = mixed_box();
    sim.sysfs(AMD_HWMON, &[("temp2_input", "104000")]);
    let settings =
        "exclude-metrics = ['temperature_*', 'network.*_errors']\nexclude-devices = 'wlan*'\n";
    fs::write(sim.path("agent.toml"), settings).unwrap();
    let mut run = with_procfs(&sim, sim.agent("run"));
    let mut watch = Watch::start(run.arg("--config").arg(sim.path("agent.toml")));
    let rows = watch.table(TableKind::Network, |_| true);
    assert_eq!((rows.len(), &rows[0].values[..]), (1, &[Some(5), Some(6), None, None][..]));
    assert!(reading(&watch.sample(FIRST, "power_w", 97.125), "temperature_junction_c").is_null());
    watch.alerts(&["temperature_global@0000:03:00.0", "temperature_junction@0000:03:00.0"]);
}

#[test]
fn a_pattern_that_matches_nothing_is_named() {
    let sim = mixed_box();
    let flags =
        ["--include-devices=0000:3:00.0,gpu", "--exclude-metrics=frequency_mhz,processes.name"];
    for command in [&["probe"][..], &["run", "--to=-", "--count=2", "--interval=50ms"]] {
        let said = sim.agent(command[0]).args(&command[1..]).args(flags).run().success().stderr;
        let named: Vec<_> = said.lines().filter(|line| line.contains("matches nothing")).collect();
        assert!(
            named.len() == 2 && named[0].contains("\"0000:3:00.0\" in include-devices"),
            "{said}"
        );
        assert!(named[1].contains("\"processes.name\" in exclude-metrics"), "{said}");
    }
}
