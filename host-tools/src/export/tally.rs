//! Counts what an exporter has sent and skipped, and reports the skips without filling a log.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::MAX_NODES;
use crate::console::say;
use crate::lock::lock;
use crate::units;

/// The least time between two messages about skips with the same reason.
const REPORT_EVERY: Duration = Duration::from_secs(60);
/// The most nodes that such a message names.
const MAX_NAMED: usize = 5;

/// Why a record never reaches its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SkipReason {
    /// The node's clock was not synchronised.
    Unsynced,
    /// The record's time lies in the future.
    Ahead,
    /// The store removed the record while it was held.
    Evicted,
    /// The server takes no sample that old.
    TooOld,
    /// The server has a newer sample of the same series.
    OutOfOrder,
    /// The server refused the record for another reason.
    Rejected,
}

impl SkipReason {
    /// The value of the `reason` label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unsynced => "unsynced",
            Self::Ahead => "ahead",
            Self::Evicted => "evicted",
            Self::TooOld => "too_old",
            Self::OutOfOrder => "out_of_order",
            Self::Rejected => "rejected",
        }
    }
}

/// The skips with one reason that have not been reported yet.
#[derive(Default)]
struct Unreported {
    records: u64,
    nodes: Vec<String>,
    server_said: String,
    last_report: Option<Instant>,
}

#[derive(Default)]
pub(super) struct ExportCounts {
    /// Samples that the server has accepted.
    pub sent: u64,
    /// Requests that failed and were tried again.
    pub retries: u64,
    /// Records that wait for a time that can be trusted.
    pub held: u64,
    /// Skipped records, by node and reason.
    pub skipped: BTreeMap<(String, SkipReason), u64>,
    unreported: BTreeMap<SkipReason, Unreported>,
}

/// One exporter's counts, which its thread shares with the scrape endpoint.
pub(super) struct Tally {
    name: &'static str,
    explain: fn(SkipReason) -> &'static str,
    counts: Mutex<ExportCounts>,
}

impl Tally {
    /// Messages start with the exporter's `name`, and `explain` words their causes.
    pub fn new(name: &'static str, explain: fn(SkipReason) -> &'static str) -> Self {
        Self { name, explain, counts: Mutex::default() }
    }

    pub fn counts(&self) -> MutexGuard<'_, ExportCounts> {
        lock(&self.counts)
    }

    pub fn skip(&self, node: &str, records: u64, reason: SkipReason, server_said: &str) {
        let mut counts = self.counts();
        let mut key = (node.to_owned(), reason);
        if counts.skipped.len() >= MAX_NODES && !counts.skipped.contains_key(&key) {
            key = ("(other)".into(), reason);
        }
        *counts.skipped.entry(key).or_default() += records;
        let report = counts.unreported.entry(reason).or_default();
        report.records += records;
        server_said.clone_into(&mut report.server_said);
        if report.nodes.len() <= MAX_NAMED && !report.nodes.iter().any(|named| named == node) {
            report.nodes.push(if report.nodes.len() < MAX_NAMED { node } else { "others" }.into());
        }
    }

    /// Reports the skips of each reason that has not been reported within the last minute.
    pub fn report_due_skips(&self) {
        self.report_skips(REPORT_EVERY);
    }

    /// Reports every skip that has not been reported.
    pub fn report_all_skips(&self) {
        self.report_skips(Duration::ZERO);
    }

    fn report_skips(&self, quiet_time: Duration) {
        for (reason, report) in &mut self.counts().unreported {
            let due = report.last_report.is_none_or(|last| last.elapsed() >= quiet_time);
            if report.records > 0 && due {
                let fresh =
                    Unreported { last_report: Some(Instant::now()), ..Unreported::default() };
                let Unreported { records, nodes, server_said, .. } =
                    std::mem::replace(report, fresh);
                let said =
                    if server_said.is_empty() { server_said } else { format!(" ({server_said})") };
                let (records, nodes) = (units::count(records, "record"), nodes.join(", "));
                let cause = (self.explain)(*reason);
                say!("{}: skipped {records} of {nodes}: {cause}{said}", self.name);
            }
        }
    }
}
