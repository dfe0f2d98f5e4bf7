//! The `probe` command: what this box offers, and why anything is missing.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use emberwire_schema::Absence;
use emberwire_schema::text::printable;
use serde::Serialize;

use crate::model;
use crate::providers::Environment;
use crate::providers::levelzero::Monitor;
use crate::providers::pool::{Observation, Pool, Round};
use crate::providers::readings::{Entry, Missing, Source};
use crate::providers::sysfs::Sysfs;
use crate::providers::track::Track;

/// How long the providers get to answer, which is enough to get past a driver call that hangs.
const PATIENCE: Duration = Duration::from_secs(12);
/// The pauses before further readings. A rate needs two, and those of an energy counter with
/// coarse steps must be a second apart.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(750)];

/// The flags of `probe`.
#[derive(Args)]
pub struct Options {
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    /// Where sysfs is mounted [default: /sys]
    #[arg(long, value_name = "DIR")]
    sysfs_root: Option<PathBuf>,

    /// Where procfs is mounted [default: /proc]
    #[arg(long, value_name = "DIR")]
    proc_root: Option<PathBuf>,

    /// Look for the TVM runtime in this directory
    #[arg(long, value_name = "DIR")]
    tvm_lib: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Findings {
    runtimes: Vec<Runtime>,
    devices: Vec<Device>,
}

#[derive(Serialize)]
struct Runtime {
    name: &'static str,
    available: bool,
    #[serde(flatten)]
    state: State<Version>,
}

#[derive(Serialize)]
struct Version {
    version: String,
}

#[derive(Serialize)]
struct Device {
    address: String,
    name: String,
    metrics: Vec<Metric>,
}

#[derive(Serialize)]
struct Metric {
    name: String,
    #[serde(flatten)]
    state: State<Measured>,
}

#[derive(Serialize)]
struct Measured {
    value: f64,
    source: &'static str,
}

#[derive(Serialize)]
struct Advice {
    cause: String,
    remedy: &'static str,
}

impl From<Missing> for Advice {
    fn from(missing: Missing) -> Self {
        Self { cause: missing.cause.into(), remedy: missing.remedy }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum State<T> {
    Present(T),
    Missing(Advice),
}

/// Looks at the box and prints the findings. Missing things are findings, not failures.
pub fn run(options: &Options) -> Result<()> {
    let sysfs = Sysfs::open(options.sysfs_root.as_deref())?;
    let monitor = Monitor::start_silently(sysfs.clone())?;
    let mut environment = Environment::new(&sysfs, options.proc_root.as_deref(), &monitor)?;
    environment.is_patient = true;
    let mut findings = survey(&mut environment.start_providers()?);
    findings.runtimes.push(tvm(options.tvm_lib.as_deref()));

    let mut out = io::stdout().lock();
    match options.format {
        Format::Text => print(&findings, &mut out)?,
        Format::Json => writeln!(out, "{}", serde_json::to_string(&findings)?)?,
    }
    Ok(())
}

fn runtime(name: &'static str, version: Result<String, Advice>) -> Runtime {
    let available = version.is_ok();
    let state = version.map_or_else(State::Missing, |version| State::Present(Version { version }));
    Runtime { name, available, state }
}

fn tvm(library: Option<&Path>) -> Runtime {
    let remedy =
        "to run models, install TVM (pip install apache-tvm) or name its folder with --tvm-lib";
    runtime("TVM", model::probe(library).map_err(|cause| Advice { cause, remedy }))
}

/// Reads all providers until their rates have values, or the pauses are used up.
fn survey(pool: &mut Pool) -> Findings {
    let (mut tracks, mut pauses) = (BTreeMap::new(), PAUSES.into_iter());
    loop {
        let Round { devices: observations, runtimes, .. } = pool.read(PATIENCE);
        let (mut devices, mut awaits_rates) = (Vec::new(), false);
        for Observation { device, readings } in observations {
            let track = tracks.entry(device.address.clone()).or_insert(Track::new(&device.address));
            let measured = track.measure(readings);
            awaits_rates |= measured.awaits_rates;
            let metrics = measured.metrics.into_iter().map(describe).collect();
            devices.push(Device { address: device.address, name: device.name, metrics });
        }
        let Some(pause) = pauses.next().filter(|_| awaits_rates) else {
            let runtimes = runtimes
                .into_iter()
                .map(|found| runtime(found.name, found.state.map_err(Advice::from)));
            return Findings { runtimes: runtimes.collect(), devices };
        };
        thread::sleep(pause);
    }
}

fn describe(entry: Entry<f64>) -> Metric {
    let state = match (entry.outcome, &entry.source) {
        (Ok(value), source) => State::Present(Measured { value, source: source.label() }),
        (Err(Missing { absence: Absence::DriverError, cause, remedy }), Source::Kernel(path)) => {
            State::Missing(Advice { cause: format!("{}: {cause}", path.display()), remedy })
        }
        (Err(missing), _) => State::Missing(missing.into()),
    };
    Metric { name: entry.metric.name, state }
}

fn print(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    for Runtime { name, state, .. } in &findings.runtimes {
        match state {
            State::Present(Version { version }) => writeln!(out, "{name}: {}", printable(version))?,
            State::Missing(Advice { cause, remedy }) => {
                writeln!(out, "{name}: not available\n  cause: {}", printable(cause))?;
                writeln!(out, "  remedy: {remedy}")?;
            }
        }
    }
    for device in &findings.devices {
        writeln!(out, "\n{}: {}", device.address, printable(&device.name))?;
        for Metric { name, state } in &device.metrics {
            match state {
                State::Present(Measured { value, source }) => {
                    writeln!(out, "  {name:<24} {value:<12} {source}")?;
                }
                State::Missing(Advice { cause, remedy }) => {
                    writeln!(out, "  {name:<24} {:<12} {}: {remedy}", "missing", printable(cause))?;
                }
            }
        }
    }
    Ok(())
}
