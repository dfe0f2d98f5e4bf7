//! The `run` command: starts the sources, and hands their records to the uplink.

use std::thread;

use anyhow::{Context, Result, anyhow};

use crate::config::Config;
use crate::config::providers::ProviderSettings;
use crate::links::Links;
use crate::log::say;
use crate::providers::Environment;
use crate::providers::levelzero::{Mode, Monitor};
use crate::providers::sysfs::Sysfs;
use crate::schedule::Shutdown;
use crate::source::Sources;
use crate::{compile, model, outbox, providers, replay, systemd};

/// Runs until a signal, the end of `--count` or `--replay`, or a failure. Then sends
/// what is still queued.
pub fn run(config: &Config) -> Result<()> {
    let shutdown = Shutdown::on_signals().context("cannot handle signals")?;
    let (outbox, drain) = outbox::channel();
    let sources = Sources::new(outbox, shutdown.clone());
    let uplink = Links::open(&config.links, &config.sampling, &sources, &shutdown)?;
    start_sources(config, &sources)?;

    let stop = shutdown.clone();
    let uplink = thread::Builder::new().name("uplink".into()).spawn(move || {
        let result = uplink.run(&drain);
        stop.request();
        result
    })?;

    systemd::notify_until_shutdown(sources.outbox(), &shutdown);
    let produced = sources.finish();
    let sent = uplink.join().unwrap_or_else(|_| Err(anyhow!("the uplink thread panicked")));
    produced.and(sent)
}

/// Each source checks its settings before its thread starts, so a bad setting is an error here.
fn start_sources(config: &Config, sources: &Sources) -> Result<()> {
    if let Some(file) = &config.sampling.replay {
        return replay::start(file, &config.sampling, sources);
    }
    // Under the shipped unit, systemd's state directory is the only place that outlasts a restart.
    let state_dir = (config.providers.state_dir.clone().or(config.links.spool.clone()))
        .or(std::env::var_os("STATE_DIRECTORY").map(Into::into));
    if let Some(folder) = &config.providers.state_dir {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the state directory {}", folder.display()))?;
    }
    compile::start(&config.compile, state_dir.as_deref(), sources)?;
    model::start(&config.canary, &config.sampling, sources)?;
    if config.canary.model.is_empty() {
        say!("TVM is not loaded: no model is configured");
    }
    let sysfs = Sysfs::open(config.providers.sysfs_root.as_deref())?;
    let monitor = Monitor::start(Mode::Sysman, sysfs.clone(), sources.outbox().clone())?;
    match &config.grpc.grpc_socket {
        #[cfg(feature = "grpc")]
        Some(path) => crate::grpc::start(path, monitor.clone(), sysfs.clone(), sources)?,
        #[cfg(not(feature = "grpc"))]
        Some(_) => anyhow::bail!("grpc-socket needs an agent that is built with the grpc feature"),
        None => {}
    }
    let settings = ProviderSettings { state_dir, ..config.providers.clone() };
    let environment = Environment::new(settings, &config.selection, &sysfs, &monitor)?;
    providers::start(environment, &config.sampling, sources)
}
