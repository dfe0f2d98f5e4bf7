//! Samples the box's hardware through its providers, and judges its status.
//!
//! A [`Provider`] knows one kind of hardware. To add one, write its module and add a line to
//! [`PROVIDERS`]. Everything else is shared: [`pool`] gives each provider a thread and joins their
//! readings by device, [`track`] turns those into one value for each metric, and [`reporter`] sends
//! the values with the alerts that they raise.

mod alerts;
mod boots;
mod faults;
pub mod files;
mod gpu_users;
mod host;
mod inventory;
mod kernel_log;
pub mod levelzero;
mod merge;
mod network;
pub mod nvml;
mod pace;
pub mod pool;
mod processes;
pub mod provider;
mod rate;
pub mod readings;
pub mod reporter;
mod samples;
pub mod standing;
mod storage;
pub mod sysfs;
pub mod track;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use self::boots::BootRecord;
use self::faults::Faults;
use self::gpu_users::GpuUsers;
use self::levelzero::Monitor;
use self::pool::Pool;
use self::provider::Provider;
use self::reporter::Reporter;
use self::sysfs::Sysfs;
use crate::config::providers::ProviderSettings;
use crate::config::sampling::SamplingSettings;
use crate::config::selection::Selection;
use crate::outbox::Outbox;
use crate::schedule::Grid;
use crate::source::Sources;
use crate::usage::Usage;

/// Every provider, in the order of precedence: where two read the same metric of a device, the
/// earlier one's value is sent. [`merge`] has the exceptions.
const PROVIDERS: &[Constructor] = &[
    levelzero::provider,
    sysfs::intel::provider,
    sysfs::amdgpu::provider,
    sysfs::devfreq::provider,
    nvml::provider,
    sysfs::thermal::provider,
    sysfs::jetson::provider,
    sysfs::board::provider,
    sysfs::sensors::provider,
    host::provider,
    storage::provider,
    network::provider,
    processes::provider,
    kernel_log::provider,
    boots::provider,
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
    settings: ProviderSettings,
    selection: Arc<Selection>,
    sysfs: Sysfs,
    pub proc_root: PathBuf,
    /// The gRPC service shares it.
    level_zero: Monitor,
    /// The time between readings of slow quantities. It is zero for `probe`.
    slow_interval: Duration,
    /// Where events go. `probe` has none.
    outbox: Option<Outbox>,
    faults: Arc<Faults>,
    gpu_users: Arc<GpuUsers>,
    boot_record: Arc<BootRecord>,
    /// A late answer is better than none, as for `probe`, which keeps to no interval.
    pub is_patient: bool,
}

impl Environment {
    /// A folder or a file that the settings name must exist.
    pub fn new(
        settings: ProviderSettings,
        selection: &Selection,
        sysfs: &Sysfs,
        level_zero: &Monitor,
    ) -> Result<Self> {
        if let Some(root) = &settings.proc_root {
            ensure!(root.is_dir(), "the proc root `{}` is not a folder", root.display());
        }
        if let Some(log) = &settings.kernel_log {
            ensure!(log.exists(), "the kernel log `{}` does not exist", log.display());
        }
        // No real sysfs has this folder, but one that `probe --capture` has saved does.
        let captured = Some(sysfs.root().join("proc")).filter(|folder| folder.is_dir());
        let proc_root = settings.proc_root.clone().or(captured);
        Ok(Self {
            selection: Arc::new(selection.clone()),
            sysfs: sysfs.clone(),
            proc_root: proc_root.unwrap_or(Path::new("/proc").into()),
            level_zero: level_zero.clone(),
            slow_interval: Duration::ZERO,
            outbox: None,
            faults: Arc::default(),
            gpu_users: Arc::default(),
            boot_record: Arc::new(BootRecord::new(settings.state_dir.as_deref())),
            is_patient: false,
            settings,
        })
    }

    /// Starts the providers that are selected.
    pub fn start_providers(&self) -> Result<Pool> {
        let mut providers: Vec<_> = PROVIDERS.iter().map(|make| make(self)).collect();
        let names: Vec<_> = providers.iter().map(|provider| provider.name()).collect();
        if let Some(pattern) = self.selection.unknown_provider(&names) {
            let known = names.join(", ");
            return Err(
                Usage(format!("no provider is called `{pattern}`: there are {known}")).into()
            );
        }
        providers.retain(|provider| self.selection.has_provider(provider.name()));
        Pool::start(providers, self.slow_interval, &self.selection)
    }
}

/// Starts sampling. The end of the last round ends the run.
pub fn start(
    mut environment: Environment,
    sampling: &SamplingSettings,
    sources: &Sources,
) -> Result<()> {
    environment.slow_interval = environment.settings.slow_interval(sampling.interval());
    environment.outbox = Some(sources.outbox().clone());
    let mut pool = environment.start_providers()?;
    let mut reporter = Reporter::new(&environment, sources.outbox().clone());
    let sampling = sampling.clone();
    let patience = (sampling.interval() / 2).clamp(LEAST_PATIENCE, MOST_PATIENCE);
    sources.spawn("sampler", move |context| {
        if sampling.count.is_some() {
            pool.prepare(START_PATIENCE);
        }
        let mut grid = Grid::new(sampling.interval());
        for _ in 0..sampling.rounds() {
            let Some(at) = grid.wait(&context.shutdown) else { break };
            reporter.report(at, pool.read(patience));
        }
        context.shutdown.request();
        environment.boot_record.note_orderly_stop();
        Ok(())
    })
}
