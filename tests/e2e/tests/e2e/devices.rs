//! The agent's devices, through real Level Zero loaders, simulated drivers and trees of files.

mod amd;
mod boards;
mod boots;
mod capture;
mod deploy;
mod faults;
mod findings;
mod grpc;
mod host;
mod intel;
mod kernel_log;
mod mistakes;
mod node_exporter;
mod nvidia;
mod probe;
mod processes;
mod selection;
mod sleep;
mod status;
mod stream;
mod thermal;
mod trees;
mod watch;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use emberwire_e2e::tools::Loader;
use emberwire_e2e::{Run, SimBox, agent_path};
use rustix::fs::{CWD, Mode, mkfifoat};

const LOADERS: [Loader; 2] = [Loader::Current, Loader::Legacy];

/// Where the simulated driver puts its first two devices.
const FIRST: &str = "0000:03:00.0";
const SECOND: &str = "0000:04:00.0";

/// A card whose every reading is told.
const TOLD: &str = "
[[device]]
temperatures = { global = 61.5, gpu = 58.333333333333336, memory = -0.125, global-min = 20 }
memory-bytes = 17179869184
memory-used-mib = 1234
watts = 87.25
busy-percent = 42.5
mhz = 2050
throttle-reasons = 64
correctable-errors = 7
uncorrectable-errors = 3
";

/// What [`TOLD`] must give.
const TOLD_READINGS: [(&str, f64); 19] = [
    ("temperature_global_c", 61.5),
    ("temperature_gpu_c", 58.333333333333336),
    ("temperature_memory_c", -0.125),
    ("memory_size_bytes", 17179869184.0),
    ("memory_ok", 1.0),
    ("bus_ok", 1.0),
    ("soc_ok", 1.0),
    ("health_error", 0.0),
    ("temperature_error", 0.0),
    ("memory_error", 0.0),
    ("power_w", 87.25),
    ("utilization_percent", 42.5),
    ("frequency_mhz", 2050.0),
    ("memory_used_mib", 1234.0),
    ("throttle_reasons", 64.0),
    ("errors_correctable", 7.0),
    ("errors_uncorrectable", 3.0),
    ("pcie_generation", 4.0),
    ("pcie_width", 16.0),
];

/// The agent as a user to whom permissions apply, which they do not to root.
fn unprivileged(sim: &SimBox, subcommand: &str) -> Command {
    if !rustix::process::geteuid().is_root() {
        return sim.agent(subcommand);
    }
    // Another user may be unable to reach the checkout.
    Command::new("cp").arg(agent_path()).arg(sim.path("agent")).run().success();
    fs::set_permissions(sim.path(""), Permissions::from_mode(0o755)).unwrap();
    let mut agent = sim.agent_at(&sim.path("agent"), subcommand);
    agent.uid(65534).gid(65534);
    agent
}

/// Replaces a file with a named pipe. Opening that blocks for ever, as a stuck driver's read does.
fn make_stuck(file: &Path) {
    let draft = file.with_extension("pipe");
    mkfifoat(CWD, &draft, Mode::RUSR | Mode::RGRP | Mode::ROTH).unwrap();
    fs::rename(draft, file).unwrap();
}

/// `command`, started by the program and the arguments of `wrapper`.
fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(wrapper[0]);
    outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().filter_map(|(key, value)| Some((key, value?))));
    outer
}

/// Has the agent read the box's own procfs, and not this machine's.
fn with_procfs(sim: &SimBox, mut agent: Command) -> Command {
    fs::create_dir_all(sim.path("proc")).unwrap();
    agent.arg("--proc-root").arg(sim.path("proc"));
    agent
}
