//! Samples the box's hardware through its providers, and judges its status.
//!
//! A [`Provider`] knows one kind of hardware. To add one, write its module and add a line to
//! [`PROVIDERS`]. Everything else is shared: [`pool`] gives each provider a thread and joins their
//! readings by device, [`track`] turns those into one value for each metric, and [`reporter`] sends
//! the values with the alerts that they raise.

mod alerts;
mod files;
mod host;
mod inventory;
pub mod levelzero;
mod merge;
pub mod pool;
pub mod provider;
mod rate;
pub mod readings;
mod reporter;
mod samples;
pub mod standing;
pub mod sysfs;
pub mod track;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use self::levelzero::Monitor;
use self::pool::Pool;
use self::provider::Provider;
use self::reporter::Reporter;
use self::sysfs::Sysfs;
use crate::config::providers::ProviderSettings;
use crate::config::sampling::SamplingSettings;
use crate::schedule::Grid;
use crate::source::Sources;

/// Every provider, in the order of precedence: where two read the same metric of a device, the
/// earlier one's value is sent. [`merge`] has the exceptions.
const PROVIDERS: &[Constructor] = &[
    levelzero::provider,
    sysfs::intel::provider,
    sysfs::thermal::provider,
    host::provider, // The host comes last, so that it is listed last.
];

type Constructor = fn(&Environment) -> Box<dyn Provider>;

/// Most devices that are sampled beside the host.
const MAX_DEVICES: usize = 63;
/// How long a run of `--count` rounds, which should all be whole, waits for the providers to start.
const START_PATIENCE: Duration = Duration::from_secs(10);
/// A round waits for a provider for half of the interval, but within these bounds. At the default
/// interval, no round is missed.
const LEAST_PATIENCE: Duration = Duration::from_millis(800);
const MOST_PATIENCE: Duration = Duration::from_secs(20);

/// What providers are made from.
pub struct Environment {
    sysfs: Sysfs,
    proc_root: PathBuf,
    /// The gRPC service shares it.
    level_zero: Monitor,
    /// A late answer is better than none, as for `probe`, which keeps to no interval.
    pub is_patient: bool,
}

impl Environment {
    /// `proc_root` is `/proc` by default. A folder that the user names must exist.
    pub fn new(sysfs: &Sysfs, proc_root: Option<&Path>, level_zero: &Monitor) -> Result<Self> {
        if let Some(root) = proc_root {
            ensure!(root.is_dir(), "the proc root `{}` is not a folder", root.display());
        }
        let proc_root = proc_root.unwrap_or(Path::new("/proc")).to_owned();
        Ok(Self {
            sysfs: sysfs.clone(),
            proc_root,
            level_zero: level_zero.clone(),
            is_patient: false,
        })
    }

    /// Starts every provider.
    pub fn start_providers(&self) -> Result<Pool> {
        Pool::start(PROVIDERS.iter().map(|make| make(self)))
    }
}

/// Starts sampling. The end of the last round ends the run.
pub fn start(
    settings: &ProviderSettings,
    sampling: &SamplingSettings,
    sysfs: &Sysfs,
    monitor: &Monitor,
    sources: &Sources,
) -> Result<()> {
    let environment = Environment::new(sysfs, settings.proc_root.as_deref(), monitor)?;
    let mut pool = environment.start_providers()?;
    let mut reporter = Reporter::new(settings, sysfs.clone(), sources.outbox().clone());
    let sampling = sampling.clone();
    let patience = (sampling.interval() / 2).clamp(LEAST_PATIENCE, MOST_PATIENCE);
    sources.spawn("sampler", move |context| {
        if sampling.count.is_some() {
            pool.read(START_PATIENCE);
        }
        let mut grid = Grid::new(sampling.interval());
        for _ in 0..sampling.rounds() {
            let Some(at) = grid.wait(&context.shutdown) else { break };
            reporter.report(at, pool.read(patience));
        }
        context.shutdown.request();
        Ok(())
    })
}
