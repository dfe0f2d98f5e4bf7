//! The `run` command: starts the sources, and hands their records to the uplink.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::config::Config;
use crate::outbox::{self, Drain, Next};
use crate::schedule::Shutdown;
use crate::source::Sources;

/// Runs until a signal, the end of `--count` or `--replay`, or a failure. Then flushes.
pub fn run(config: &Config) -> Result<()> {
    let shutdown = Shutdown::on_signals().context("cannot handle signals")?;
    let (outbox, drain) = outbox::channel();
    let sources = Sources::new(outbox, shutdown.clone());
    start_sources(config, &sources)?;

    let stop = shutdown.clone();
    let uplink = thread::Builder::new().name("uplink".into()).spawn(move || {
        let result = print(&drain);
        stop.request();
        result
    })?;

    while !shutdown.wait(Duration::from_secs(1)) {}
    let produced = sources.finish();
    let sent = uplink.join().unwrap_or_else(|_| Err(anyhow!("the uplink thread panicked")));
    produced.and(sent)
}

/// Whatever a source can find wrong with its settings, it reports here, before its thread starts.
fn start_sources(config: &Config, sources: &Sources) -> Result<()> {
    crate::compile::start(config, sources)?;
    crate::model::start(config, sources)?;
    Ok(())
}

fn print(drain: &Drain) -> Result<()> {
    loop {
        match drain.next(Duration::from_secs(1)) {
            Next::Letter(letter) => {
                println!("{:?} {:?} {:?}", letter.at, letter.recorded, letter.body)
            }
            Next::Idle => {}
            Next::Closed => return Ok(()),
        }
    }
}
