//! The files of `agent/deploy`, and the agent's side of systemd's protocol.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use emberwire_e2e::{DEADLINE, Run, SimBox, agent, agent_path, children_of, root};

use super::nvidia::{DATA_CENTRE, TWO_CARDS};
use super::watch::Watch;
use super::wrapped;

fn deployed(name: &str) -> String {
    fs::read_to_string(root().join("agent/deploy").join(name)).unwrap()
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_the_unit_valid_and_hardened() {
    let dir = tempfile::tempdir().unwrap();
    let unit = dir.path().join("emberwire-agent.service");
    let text = deployed("emberwire-agent.service");
    let installed = text.replace("/usr/local/bin/emberwire-agent", agent_path().to_str().unwrap());
    fs::write(&unit, installed).unwrap();
    let analyze =
        |args: &[&str]| Command::new("systemd-analyze").args(args).arg(&unit).run().success();
    // A key that systemd does not know is only a warning.
    let warnings = analyze(&["verify"]).stderr;
    assert!(!warnings.contains("emberwire-agent.service"), "{warnings}");
    // Reading the kernel's log and seeing other processes account for 0.5 of this exposure of 3.5.
    analyze(&["security", "--offline=true", "--threshold=35"]);

    let drop_ins = dir.path().join("emberwire-agent.service.d");
    fs::create_dir(&drop_ins).unwrap();
    fs::write(drop_ins.join("gpu-processes.conf"), deployed("gpu-processes.conf")).unwrap();
    let warnings = analyze(&["verify"]).stderr;
    assert!(!warnings.contains("emberwire-agent.service"), "{warnings}");
}

#[test]
fn the_unit_grants_nothing_that_amounts_to_root() {
    let unit = deployed("emberwire-agent.service");
    let granted: Vec<_> =
        unit.lines().filter_map(|line| line.strip_prefix("CapabilityBoundingSet=")).collect();
    assert_eq!(granted, ["CAP_PERFMON CAP_DAC_READ_SEARCH CAP_SYSLOG"]);
}

#[test]
#[ignore = "needs user namespaces and a C compiler"]
fn a_worker_does_not_get_what_the_drop_in_grants_and_cannot_regain_it() {
    const SYS_PTRACE_AND_SYSLOG: u64 = 1 << 19 | 1 << 34;
    let files = ["emberwire-agent.service", "gpu-processes.conf"].map(deployed).concat();
    let granted = files.lines().filter_map(|line| line.strip_prefix("CapabilityBoundingSet="));
    let names =
        granted.flat_map(|line| line.split(' ')).map(|name| name.trim_start_matches("CAP_"));
    // setpriv may be older than CAP_PERFMON, and then knows only its number.
    let names: String =
        names.map(|name| format!(",+{}", name.replace("PERFMON", "cap_38"))).collect();
    let as_the_unit = format!("--bounding-set=-all{}", names.to_lowercase());
    for limits in [as_the_unit.as_str(), "--"] {
        let sim = SimBox::without_level_zero();
        sim.install_nvml(580, TWO_CARDS);
        let mut run = sim.agent("run");
        run.arg("--include-providers=nvml");
        let mut watch = Watch::start(&mut wrapped(&["unshare", "-r", "setpriv", limits], &run));
        watch.sample(DATA_CENTRE, "temperature_gpu_c", 64.0);
        let field = |process: u32, key: &str| {
            let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
            let value = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
            u64::from_str_radix(value.trim(), 16).unwrap()
        };
        let held = |process, set| field(process, set) & SYS_PTRACE_AND_SYSLOG;
        let [worker] = children_of(watch.agent.id())[..] else { panic!("expected one worker") };
        assert_eq!(held(watch.agent.id(), "CapEff:"), SYS_PTRACE_AND_SYSLOG);
        assert_eq!(
            ["CapEff:", "CapPrm:", "CapInh:", "CapAmb:"].map(|set| held(worker, set)),
            [0; 4]
        );
        assert!(held(worker, "CapBnd:") == 0 || field(worker, "NoNewPrivs:") == 1);
    }
}

#[test]
fn under_systemd_nothing_is_written_into_the_dump_directory() {
    let sim = SimBox::without_level_zero();
    let [dump, state] = ["dump", "state"].map(|name| sim.path(name));
    [&dump, &state].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let mut run = sim.agent("run");
    run.args(["--count", "1", "--to", "-", "--xla-dump-dir"]).arg(&dump);
    run.env("STATE_DIRECTORY", &state).run().success();
    assert_eq!([dump, state].map(|folder| fs::read_dir(folder).unwrap().count()), [0, 2]);
}

#[test]
fn systemd_is_told_of_readiness_life_and_the_end() {
    let sim = SimBox::without_level_zero();
    let systemd = UnixDatagram::bind(sim.path("notify")).unwrap();
    systemd.set_read_timeout(Some(DEADLINE)).unwrap();
    let next = || {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let mut run = sim.agent("run");
    run.arg("--config").arg(root().join("agent/deploy/agent.toml"));
    run.arg("--to").arg(sim.path("capture.ew"));
    let agent = run.env("NOTIFY_SOCKET", sim.path("notify")).env("WATCHDOG_USEC", "600000").start();
    assert_eq!([next(), next(), next()], ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    agent.terminate().success();
    assert_eq!(
        std::iter::repeat_with(next).find(|said| said != "WATCHDOG=1").unwrap(),
        "STOPPING=1"
    );
}

#[test]
fn the_manifests_command_takes_the_arguments_of_intels_manifests() {
    let manifest = deployed("sidecar-patch.yaml");
    let command = manifest.lines().find_map(|line| line.trim().strip_prefix("command:")).unwrap();
    let command: Vec<String> = serde_json::from_str(command).unwrap();
    assert!(manifest.contains(&format!("mountPath: {}\n", command[0])));

    let dir = tempfile::tempdir().unwrap();
    let socket = format!("-socket={}", dir.path().join("server.sock").display());
    let sidecar = agent().args(&command[1..]).args(["-v=2", "-wsl", &socket]).start();
    sidecar.wait_for_stderr("listening on");
    sidecar.terminate().success();
}
