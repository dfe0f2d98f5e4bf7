//! The `probe` command: what this box offers, and why anything is missing.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use emberwire_schema::text::printable;
use emberwire_schema::{MetricInfo, Value};
use serde::Serialize;

use crate::model;
use crate::providers::advice::{self, Advice};
use crate::providers::census::{self, Found};
use crate::providers::host;
use crate::providers::levelzero::{Driver, Mode, Snapshot};
use crate::providers::readings::Origin;
use crate::providers::sysfs::Sysfs;
use crate::providers::track::Track;

/// Power and utilisation need two readings.
const BETWEEN_READINGS: Duration = Duration::from_millis(250);

/// The flags of `probe`.
#[derive(Args)]
pub struct Options {
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    /// Where sysfs is mounted [default: /sys]
    #[arg(long, value_name = "DIR")]
    sysfs_root: Option<PathBuf>,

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
#[serde(untagged)]
enum State<T> {
    Present(T),
    Missing(Advice),
}

/// Looks at the box and prints the findings. Missing things are findings, not failures.
pub fn run(options: &Options) -> Result<()> {
    let sysfs = Sysfs::open(options.sysfs_root.as_deref())?;
    let mut driver = Driver::new(Mode::Sysman, sysfs.clone(), None);
    let mut round = || {
        let snapshot = driver.read().clone();
        let mut devices = census::read(&snapshot, &sysfs);
        let (address, readings) = (host::DEVICE.into(), host::read(&sysfs));
        devices.push(Found {
            address,
            name: host::NAME.into(),
            index: None,
            lost: false,
            readings,
        });
        (snapshot, devices)
    };
    let (_, before) = round();
    thread::sleep(BETWEEN_READINGS);
    let (snapshot, devices) = round();
    let findings = Findings {
        runtimes: vec![level_zero(&snapshot), tvm(options.tvm_lib.as_deref())],
        devices: devices.into_iter().map(|device| measure(device, &before)).collect(),
    };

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

fn level_zero(snapshot: &Snapshot) -> Runtime {
    let loader = snapshot.runtime.as_ref().map_or("", |runtime| &runtime.loader_version);
    let version = match &snapshot.outage {
        None => Ok(format!("loader {loader}")),
        Some(outage) => Err(advice::for_outage(outage)),
    };
    runtime("Level Zero", version)
}

fn tvm(library: Option<&Path>) -> Runtime {
    let remedy =
        "to run models, install TVM (pip install apache-tvm) or name its folder with --tvm-lib";
    runtime("TVM", model::probe(library).map_err(|cause| Advice { cause, remedy }))
}

fn measure(device: Found, before: &[Found]) -> Device {
    let mut track = Track::new(&device.address);
    if let Some(earlier) = before.iter().find(|earlier| earlier.address == device.address) {
        track.sample(earlier.readings.clone());
    }
    let sample = track.sample(device.readings.clone());
    let describe = |(metric, value): (&MetricInfo, Value)| {
        let entry = device.readings.0.iter().find(|entry| entry.metric == *metric);
        let source = match entry.map(|entry| entry.origin) {
            Some(Origin::LevelZero(_)) => "Level Zero",
            _ => "kernel",
        };
        let state = match value {
            Value::Absent(why) => State::Missing(advice::for_metric(&metric.name, why)),
            _ => {
                let value = value.to_f64(metric.decimals).unwrap_or(f64::NAN);
                State::Present(Measured { value, source })
            }
        };
        Metric { name: metric.name.clone(), state }
    };
    let metrics = sample.readings().map(describe).collect();
    Device { address: device.address, name: device.name, metrics }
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
                    writeln!(out, "  {name:<24} {:<12} {cause}: {remedy}", "missing")?;
                }
            }
        }
    }
    Ok(())
}
