//! What `collect` offers to Prometheus: a scrape endpoint, and remote write.

pub(crate) mod exposition;
mod remote;
mod scrape;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueHint;
use emberwire_host::Keys;
use emberwire_schema::Record;
use emberwire_schema::time::parse_duration;
use exposition::Page;

use super::board::BoardKeeper;
use super::pump::PumpThread;

#[derive(clap::Args)]
#[group(id = "prometheus")]
#[command(group = clap::ArgGroup::new("exporter").args(["metrics", "remote_write"]).multiple(true))]
#[command(next_help_heading = "Prometheus")]
pub(crate) struct Args {
    /// Serve /metrics here, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    metrics: Option<SocketAddr>,
    /// Withdraw a node's readings after this much silence
    #[arg(long, requires = "exporter", value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    stale_after: Duration,
    /// Drop a node's last-seen series too after this much silence
    #[arg(long, requires = "metrics", value_name = "DURATION", default_value = "30d", value_parser = parse_duration)]
    forget_after: Duration,
    /// Push the store's samples, with their own times, to this URL
    #[arg(long, value_name = "URL", value_parser = remote::client::parse_url)]
    remote_write: Option<ureq::http::Uri>,
    /// Send the bearer token in this file
    #[arg(long, value_name = "FILE", requires = "remote_write", value_hint = ValueHint::FilePath)]
    remote_write_token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file, and not the system's
    #[arg(long, value_name = "FILE", requires = "remote_write", value_hint = ValueHint::FilePath)]
    remote_write_ca_file: Option<PathBuf>,
    /// How long a sample with a wrong or unsynced clock waits before it is skipped
    #[arg(long, requires = "remote_write", value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    remote_write_hold: Duration,
}

impl Args {
    /// Whether the collector has to decode what it stores, for [`Exporter::observe`].
    pub fn needs_records(&self) -> bool {
        self.metrics.is_some()
    }
}

/// `:9464` means every interface, as it does to Prometheus.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.into() };
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| "expected an address such as 127.0.0.1:9464".into())
}

/// The scrape endpoint and remote write, if the arguments ask for them. Dropping it saves their
/// state in the store.
pub(crate) struct Exporter {
    endpoint: Option<scrape::Endpoint>,
    writer: Option<PumpThread>,
    keeper: Option<BoardKeeper>,
}

impl Exporter {
    pub fn start(args: &Args, store: &Path, keys: Option<Keys>) -> Result<Self> {
        if args.metrics.is_none() && args.remote_write.is_none() {
            return Ok(Self { endpoint: None, writer: None, keeper: None });
        }
        let keeper = BoardKeeper::start(store.into(), keys.clone(), args.stale_after)?;
        let board = || keeper.board().clone();
        let writer = args.remote_write.as_ref();
        let writer =
            writer.map(|url| remote::start(url, args, store, keys, board())).transpose()?;
        let tally = writer.as_ref().map(PumpThread::tally);
        let serve = |address| scrape::Endpoint::start(address, args, store, board(), tally);
        let endpoint = args.metrics.map(serve).transpose()?;
        Ok(Self { endpoint, writer, keeper: Some(keeper) })
    }

    /// Takes a record that has just arrived.
    pub fn observe(&self, record: &Record) {
        self.keeper.iter().for_each(|keeper| keeper.board().observe(record));
        self.endpoint.iter().for_each(|endpoint| endpoint.observe(record));
    }

    /// Takes new keys, before the collector stores anything that needs them.
    pub fn set_keys(&self, keys: &Keys) {
        self.writer.iter().for_each(|writer| writer.set_keys(keys.clone()));
        self.keeper.iter().for_each(|keeper| keeper.set_keys(keys.clone()));
    }

    /// Takes the collector's own counters. Fails if one of the threads has ended by itself.
    pub fn tick(&self, counters: impl FnOnce() -> Page) -> Result<()> {
        if let Some(endpoint) = &self.endpoint {
            endpoint.set_counters(counters());
        }
        ensure!(self.writer.as_ref().is_none_or(PumpThread::is_running), "remote write has failed");
        let has_alerts = self.keeper.as_ref().is_none_or(BoardKeeper::is_running);
        ensure!(has_alerts, "the thread that follows alerts has failed");
        Ok(())
    }
}
