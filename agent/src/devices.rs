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

pub use self::alerts::Celsius;
use self::alerts::Limits;
use self::levelzero::Monitor;
use self::reporter::{Reporter, Roster};
use self::sysfs::Sysfs;
use crate::config::Config;
use crate::schedule::{Grid, Shutdown};
use crate::source::Sources;

/// How long a run of `--count` rounds, which should all be whole, waits for Level Zero to start.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
/// The least that a later round waits for it. At the default interval no round is missed.
const PATIENCE: Duration = Duration::from_millis(800);

/// Starts sampling. The host has a thread of its own, which no GPU can hold up.
pub fn start(config: &Config, sysfs: &Sysfs, monitor: &Monitor, sources: &Sources) -> Result<()> {
    let (interval, limits) = (config.interval(), Limits::from(config));
    let rounds = Rounds {
        grid: Grid::new(interval),
        left: config.count.map_or(u64::MAX, u64::from),
        unfinished: Arc::default(),
    };

    let (mut host_rounds, host_sysfs) = (rounds.clone(), sysfs.clone());
    sources.spawn("host", move |cx| {
        let mut reporter = Reporter::new(host::DEVICE, limits);
        while let Some(at) = host_rounds.next(&cx.shutdown) {
            reporter.report(at, host::read(&host_sysfs), &cx.outbox);
        }
        host_rounds.finish(&cx.shutdown);
        Ok(())
    })?;

    let (mut rounds, sysfs, monitor) = (rounds, sysfs.clone(), monitor.clone());
    let is_counted = config.count.is_some();
    sources.spawn("devices", move |cx| {
        let mut roster = Roster::new(limits);
        if is_counted {
            monitor.snapshot(Duration::ZERO, FIRST_PATIENCE);
        }
        while let Some(at) = rounds.next(&cx.shutdown) {
            let snapshot = monitor.snapshot(Duration::ZERO, PATIENCE.max(interval / 2));
            roster.report(at, &snapshot, census::read(&snapshot, &sysfs), &cx.outbox);
        }
        rounds.finish(&cx.shutdown);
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
