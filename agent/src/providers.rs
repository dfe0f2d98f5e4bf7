//! Samples the box's GPUs and NPUs, through Level Zero and sysfs, and the box itself.

pub mod advice;
mod alerts;
pub mod census;
pub mod host;
pub mod levelzero;
mod rate;
pub mod readings;
mod reporter;
pub mod sysfs;
pub mod track;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::alerts::Limits;
use self::levelzero::Monitor;
use self::reporter::{DeviceRegistry, Reporter};
use self::sysfs::Sysfs;
use crate::config::providers::ProviderSettings;
use crate::config::sampling::SamplingSettings;
use crate::schedule::{Grid, Shutdown};
use crate::source::Sources;

/// Most devices that are sampled beside the host.
const MAX_DEVICES: usize = 63;
/// How long a run of `--count` rounds, which should all be whole, waits for Level Zero to start.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
/// The least that a later round waits for it. At the default interval no round is missed.
const PATIENCE: Duration = Duration::from_millis(800);

/// Starts sampling. The host has a thread of its own, which no GPU can hold up.
pub fn start(
    settings: &ProviderSettings,
    sampling: &SamplingSettings,
    sysfs: &Sysfs,
    monitor: &Monitor,
    sources: &Sources,
) -> Result<()> {
    let (interval, limits) = (sampling.interval(), Limits::from(settings));
    let rounds =
        Rounds { grid: Grid::new(interval), left: sampling.rounds(), unfinished: Arc::default() };

    let (mut host_rounds, host_sysfs) = (rounds.clone(), sysfs.clone());
    sources.spawn("host", move |context| {
        let mut reporter = Reporter::new(host::DEVICE, limits);
        while let Some(at) = host_rounds.next(&context.shutdown) {
            reporter.report(at, host::read(&host_sysfs), &context.outbox);
        }
        host_rounds.finish(&context.shutdown);
        Ok(())
    })?;

    let (mut rounds, sysfs, monitor) = (rounds, sysfs.clone(), monitor.clone());
    let is_counted = sampling.count.is_some();
    sources.spawn("devices", move |context| {
        let mut registry = DeviceRegistry::new(limits);
        if is_counted {
            monitor.snapshot(Duration::ZERO, FIRST_PATIENCE);
        }
        while let Some(at) = rounds.next(&context.shutdown) {
            let snapshot = monitor.snapshot(Duration::ZERO, PATIENCE.max(interval / 2));
            registry.report(at, &snapshot, census::read(&snapshot, &sysfs), &context.outbox);
        }
        rounds.finish(&context.shutdown);
        Ok(())
    })
}

/// The rounds of sampling that one thread still has to do. Clones keep to the same grid.
#[derive(Clone)]
struct Rounds {
    grid: Grid,
    left: u64,
    unfinished: Arc<()>,
}

impl Rounds {
    fn next(&mut self, shutdown: &Shutdown) -> Option<Instant> {
        self.left = self.left.checked_sub(1)?;
        self.grid.wait(shutdown)
    }

    /// The last thread to finish ends the run.
    fn finish(self, shutdown: &Shutdown) {
        if Arc::into_inner(self.unfinished).is_some() {
            shutdown.request();
        }
    }
}
