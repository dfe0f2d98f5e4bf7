//! The `probe` command: what this box offers, and why anything is missing.

mod capture;
mod findings;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use emberwire_schema::Absence;
use emberwire_schema::descriptor::HOST;
use emberwire_schema::descriptor::table::Row;

use self::findings::{
    Advice, Device, Findings, Measured, Metric, Runtime, State, Table, Unread, Version, print,
};
use crate::config::providers::ProviderSettings;
use crate::config::selection::Selection;
use crate::model;
use crate::providers::Environment;
use crate::providers::files::{link_name, name_of};
use crate::providers::levelzero::Monitor;
use crate::providers::pool::{Observation, Pool, Round};
use crate::providers::readings::{Entry, Missing, Provenance, TableReading};
use crate::providers::reporter::tables;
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

    /// Where the kernel's log is read [default: /dev/kmsg]
    #[arg(long, value_name = "FILE")]
    kernel_log: Option<PathBuf>,

    /// Save the files that were read, for a bug report. Unpacked, they replay with --sysfs-root
    #[arg(long, value_name = "FILE.tar")]
    capture: Option<PathBuf>,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Looks at the box and prints the findings. Missing things are findings, not failures.
pub fn run(options: &Options) -> Result<()> {
    let sysfs = Sysfs::open(options.sysfs_root.as_deref())?;
    let monitor = Monitor::start_silently(sysfs.clone())?;
    let settings = ProviderSettings {
        proc_root: options.proc_root.clone(),
        kernel_log: options.kernel_log.clone(),
        ..ProviderSettings::default()
    };
    let mut environment = Environment::new(settings, &options.selection, &sysfs, &monitor)?;
    environment.is_patient = true;
    if options.capture.is_some() {
        sysfs.files().start_journal();
    }
    let mut findings = survey(&mut environment.start_providers()?, &options.selection);
    findings.unread = unread_gpus(&sysfs, &findings.devices, &options.selection);
    options.selection.warn_of_unmatched();
    if let Some(path) = &options.capture {
        // The tables name processes and mount points, and are left out.
        let tables = std::mem::take(&mut findings.tables);
        let summary = serde_json::to_string(&findings)?;
        capture::save(path, &sysfs, &environment.proc_root, &summary)
            .with_context(|| format!("cannot write {}", path.display()))?;
        findings.tables = tables;
    }
    // Scripts expect TVM in the second place.
    findings.runtimes.insert(findings.runtimes.len().min(1), tvm(options.tvm_lib.as_deref()));

    let mut out = io::stdout().lock();
    match options.format {
        Format::Text => print(&findings, &mut out)?,
        Format::Json => writeln!(out, "{}", serde_json::to_string(&findings)?)?,
    }
    Ok(())
}

fn runtime(name: &'static str, needed: bool, version: Result<String, Advice>) -> Runtime {
    let available = version.is_ok();
    let state = version.map_or_else(State::Missing, |version| State::Present(Version { version }));
    Runtime { name, available, needed, state }
}

fn tvm(library: Option<&Path>) -> Runtime {
    let remedy =
        "to run models, install TVM (pip install apache-tvm) or name its folder with --tvm-lib";
    runtime("TVM", true, model::probe(library).map_err(|cause| Advice { cause, remedy }))
}

/// Reads all providers until their rates have values, or the pauses are used up.
fn survey(pool: &mut Pool, selection: &Selection) -> Findings {
    let (mut tracks, mut pauses) = (BTreeMap::new(), PAUSES.into_iter());
    loop {
        let Round { devices: observations, tables, runtimes, .. } = pool.read(PATIENCE);
        // The first round gives the processes their baseline, and the drivers' lists of them.
        let (mut devices, mut awaits_rates) = (Vec::new(), pauses.len() == PAUSES.len());
        for Observation { device, readings } in observations {
            let track = tracks.entry(device.address.clone()).or_insert(Track::new(&device.address));
            let measured = track.measure(readings);
            awaits_rates |= measured.awaits_rates;
            let entries = measured.metrics.into_iter();
            let selected = entries.filter(|entry| selection.has_metric(&entry.metric.name));
            let metrics = selected.map(describe).collect();
            devices.push(Device { address: device.address, name: device.name, metrics });
        }
        let Some(pause) = pauses.next().filter(|_| awaits_rates) else {
            let runtimes = runtimes.into_iter().map(|found| {
                runtime(found.name, found.is_needed, found.state.map_err(Advice::from))
            });
            let (others, host): (Vec<_>, Vec<_>) =
                devices.into_iter().partition(|it| it.address != HOST);
            // Of two providers that list one table, the later has all that the earlier has.
            let tables: BTreeMap<_, _> = tables.into_iter().map(|it| (it.table.kind, it)).collect();
            return Findings {
                runtimes: runtimes.collect(),
                devices: others.into_iter().chain(host).collect(),
                tables: tables.into_values().filter_map(|it| tabulate(it, selection)).collect(),
                unread: Vec::new(),
            };
        };
        thread::sleep(pause);
    }
}

/// Gives `None` for a table that has nothing to say.
fn tabulate(TableReading { mut table, gap }: TableReading, selection: &Selection) -> Option<Table> {
    tables::select(&mut table, selection);
    let kind = table.kind;
    let fields = |row: &Row| {
        let labels = kind.labels().iter().map(|&name| (name.into(), row.label(name).into()));
        let values = kind.metrics().iter().map(|&name| (name.into(), row.value(name).into()));
        labels.chain(values).collect()
    };
    let gap = gap.map(|(source, Missing { cause, remedy, .. })| Advice {
        cause: format!("{source}: {cause}"),
        remedy,
    });
    let (rows, text) = (table.rows.iter().map(fields).collect(), table.to_event().message);
    (gap.is_some() || !table.rows.is_empty()).then_some(Table {
        name: kind.name(),
        rows,
        gap,
        text,
    })
}

/// The display controllers of NVIDIA, AMD and Intel on the PCI bus that are not among `devices`.
fn unread_gpus(sysfs: &Sysfs, devices: &[Device], selection: &Selection) -> Vec<Unread> {
    const DISPLAY_CLASS: u32 = 0x03;
    let unread = |folder: PathBuf| {
        let address = name_of(&folder).to_owned();
        let is_read = devices.iter().any(|device| device.address == address);
        let class = sysfs.hexadecimal(&folder.join("class"))? >> 16;
        if is_read || class != DISPLAY_CLASS || !selection.has_device(&address) {
            return None;
        }
        let (vendor, drivers, remedy): (_, &[&str], _) =
            match sysfs.hexadecimal(&folder.join("vendor"))? {
                0x10de => ("NVIDIA", &["nvidia"], "install NVIDIA's own driver"),
                0x1002 => ("AMD", &["amdgpu", "radeon"], "install its firmware, and load amdgpu"),
                0x8086 => ("Intel", &["i915", "xe"], "install its firmware, and load i915 or xe"),
                _ => return None,
            };
        let driver = link_name(&folder.join("driver"));
        let is_passed_on = driver.as_deref() == Some("vfio-pci");
        let remedy =
            if is_passed_on { "run an agent in the virtual machine that has it" } else { remedy };
        let cause = match driver {
            Some(driver) if drivers.contains(&driver.as_str()) => return None,
            Some(driver) => format!("this GPU of {vendor}'s is bound to {driver}"),
            None => format!("no kernel driver has bound this GPU of {vendor}'s"),
        };
        Some(Unread { address, advice: Advice { cause, remedy } })
    };
    sysfs.list("bus/pci/devices", "").into_iter().filter_map(unread).collect()
}

fn describe(entry: Entry<f64>) -> Metric {
    let state = match (entry.outcome, &entry.source) {
        (Ok(value), source) => State::Present(Measured { value, source: source.label() }),
        (
            Err(Missing { absence: Absence::DriverError, cause, remedy }),
            Provenance::Kernel(path),
        ) => State::Missing(Advice { cause: format!("{}: {cause}", path.display()), remedy }),
        (Err(missing), _) => State::Missing(missing.into()),
    };
    Metric { name: entry.metric.name, state }
}
