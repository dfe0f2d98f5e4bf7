//! Remote write: pushes the store's records with their own times, on a thread of its own.

mod client;
mod deliver;
mod hold;
mod pump;
mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use client::Client;
pub(super) use client::parse_url;
use deliver::Courier;
use emberwire_io::Keys;
use pump::Pump;
use ureq::http::Uri;

use super::exposition::Page;
use super::{Args, MAX_NODES, family, lock};
use crate::console::say;
use crate::units;

/// Least time between two messages about skips of one kind.
const REPORT_EVERY: Duration = Duration::from_secs(60);
/// Nodes that such a message names.
const MAX_NAMED: usize = 5;
/// How long a stop waits for the request in flight.
const STOP_WAIT: Duration = Duration::from_secs(5);

/// The collector is stopping.
#[derive(Debug, thiserror::Error)]
#[error("stopped")]
struct Stopped;

/// Why a record is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Unsynced,
    Ahead,
    Evicted,
    TooOld,
    OutOfOrder,
    Rejected,
}

impl Reason {
    /// The label's value, and the cause with its remedy.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Unsynced => ("unsynced", "the node's clock is not synchronised"),
            Self::Ahead => ("ahead", "the node's clock is more than five minutes ahead"),
            Self::Evicted => ("evicted", "the store dropped them while they were held"),
            Self::TooOld => {
                ("too_old", "too old for the server: raise its out_of_order_time_window")
            }
            Self::OutOfOrder => {
                ("out_of_order", "the server has newer ones: set its out_of_order_time_window")
            }
            Self::Rejected => (
                "rejected",
                "the server refused them: to send the store again, stop and delete its remote-write.json",
            ),
        }
    }
}

/// Skips of one kind that have not been reported.
#[derive(Default)]
struct Unreported {
    records: u64,
    nodes: Vec<String>,
    server_said: String,
    last_report: Option<Instant>,
}

#[derive(Default)]
struct Counters {
    sent: u64,
    retries: u64,
    held: u64,
    skipped: BTreeMap<(String, Reason), u64>,
    unreported: BTreeMap<Reason, Unreported>,
}

/// What the writer's thread shares with the scrape endpoint and the collector.
#[derive(Default)]
pub(super) struct Shared {
    counters: Mutex<Counters>,
    /// Keys that the writer has not taken yet.
    new_keys: Mutex<Option<Keys>>,
    stopping: AtomicBool,
}

impl Shared {
    fn counters(&self) -> MutexGuard<'_, Counters> {
        lock(&self.counters)
    }

    pub fn set_keys(&self, keys: Keys) {
        *lock(&self.new_keys) = Some(keys);
    }

    fn take_keys(&self) -> Option<Keys> {
        lock(&self.new_keys).take()
    }

    /// Waits, unless the collector is stopping. Only the writer's thread may call it.
    fn pause(&self, time: Duration) -> Result<(), Stopped> {
        let end = (!time.is_zero()).then(|| Instant::now() + time);
        while !self.stopping.load(Ordering::Relaxed) {
            let Some(left) = end.and_then(|end| end.checked_duration_since(Instant::now())) else {
                return Ok(());
            };
            thread::park_timeout(left);
        }
        Err(Stopped)
    }

    fn skip(&self, node: &str, records: u64, reason: Reason, server_said: &str) {
        let mut counters = self.counters();
        let mut key = (node.to_owned(), reason);
        if counters.skipped.len() >= MAX_NODES && !counters.skipped.contains_key(&key) {
            key.0 = "(other)".into();
        }
        *counters.skipped.entry(key).or_default() += records;
        let report = counters.unreported.entry(reason).or_default();
        report.records += records;
        server_said.clone_into(&mut report.server_said);
        if report.nodes.len() <= MAX_NAMED && !report.nodes.iter().any(|named| named == node) {
            report.nodes.push(if report.nodes.len() < MAX_NAMED { node } else { "others" }.into());
        }
    }

    fn report_skips(&self, last_chance: bool) {
        for (reason, report) in &mut self.counters().unreported {
            let due = report.last_report.is_none_or(|last| last.elapsed() >= REPORT_EVERY);
            if report.records > 0 && (due || last_chance) {
                let fresh =
                    Unreported { last_report: Some(Instant::now()), ..Unreported::default() };
                let Unreported { records, nodes, server_said, .. } =
                    std::mem::replace(report, fresh);
                let said =
                    if server_said.is_empty() { server_said } else { format!(" ({server_said})") };
                let (records, nodes) = (units::count(records, "record"), nodes.join(", "));
                say!("remote write: skipped {records} of {nodes}: {}{said}", reason.words().1);
            }
        }
    }

    pub fn render(&self, page: &mut Page) {
        let counters = self.counters();
        page.add(family::SENT, &[], counters.sent as f64);
        page.add(family::RETRIES, &[], counters.retries as f64);
        page.add(family::HELD, &[], counters.held as f64);
        for ((node, reason), count) in &counters.skipped {
            page.add(
                family::SKIPPED,
                &[("node", node), ("reason", reason.words().0)],
                *count as f64,
            );
        }
    }
}

/// The running writer. Dropping it stops the thread, which saves its place.
pub(super) struct Writer {
    pub shared: Arc<Shared>,
    thread: JoinHandle<()>,
}

impl Writer {
    pub fn start(url: &Uri, args: &Args, store: &Path, keys: Option<Keys>) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let (token, ca) =
            (args.remote_write_token_file.as_deref(), args.remote_write_ca_file.as_deref());
        let courier = Courier::new(Client::new(url, token, ca, shared.clone())?, shared.clone());
        let pump = Pump {
            store: store.into(),
            keys,
            hold: args.remote_write_hold,
            courier,
            shared: shared.clone(),
        };
        let thread = thread::Builder::new().name("remote-write".into()).spawn(|| pump.run())?;
        Ok(Self { shared, thread })
    }

    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.thread.thread().unpark();
        let started = Instant::now();
        while self.is_running() && started.elapsed() < STOP_WAIT {
            thread::sleep(Duration::from_millis(10));
        }
        self.shared.report_skips(true);
    }
}
