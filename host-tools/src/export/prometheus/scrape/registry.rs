//! The latest state of each node, as a scrape shows it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use emberwire_schema::descriptor::group;
use emberwire_schema::pb::v1::{event::Kind, inference::Verdict, loss::Cause};
use emberwire_schema::{Body, Record, Sample, UnixMillis};

use crate::compiles::outline::Outline;
use crate::export::board::Board;
use crate::export::prometheus::exposition::Page;
use crate::export::series::{self, Subject, label_value};
use crate::export::{MAX_NODES, family};
use crate::status::health::Health;
use crate::status::readings::DeviceReadings;
use crate::status::{has_node, is_ahead, millis_between};

/// The most devices of one node, and the most models and stages together.
const MAX_SUBJECTS: usize = 256;

#[derive(Default)]
struct NodeState {
    heard: UnixMillis,
    /// By address.
    devices: Vec<(String, Device)>,
    /// The newest record about each model, compile stage and table.
    latest: Vec<(Subject, Record)>,
    /// Addresses and names.
    device_names: Vec<(String, String)>,
    records: u64,
    worker_failures: u64,
    lost: Vec<(Cause, u64)>,
    /// By the stage's name.
    stages: Vec<(&'static str, StageTotal)>,
}

#[derive(Default)]
struct Device {
    readings: DeviceReadings,
    /// When its newest sample arrived.
    heard: UnixMillis,
}

/// The compile stages of one kind that have ended.
#[derive(Default)]
struct StageTotal {
    count: u64,
    seconds: f64,
}

/// The value under `key`, inserted if need be. A map would take more memory for each of many nodes.
fn slot<K: PartialEq, V: Default>(list: &mut Vec<(K, V)>, key: K) -> &mut V {
    let at = list.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
        list.push((key, V::default()));
        list.len() - 1
    });
    &mut list[at].1
}

fn is_stale(heard: UnixMillis, now: UnixMillis, stale_after: Duration) -> bool {
    millis_between(heard, now) > stale_after.as_millis() as i64
}

impl NodeState {
    /// Returns whether there was room for the sample's device.
    fn add_sample(
        &mut self,
        time: UnixMillis,
        sample: &Sample,
        now: UnixMillis,
        stale_after: Duration,
    ) -> bool {
        let address = label_value(group::device_of(&sample.layout.device));
        let is_known = self.devices.iter().any(|(known, _)| *known == address);
        if !is_known && self.devices.len() >= MAX_SUBJECTS {
            return false;
        }
        let device = slot(&mut self.devices, address.into_owned());
        // A backlog must not hide the present, nor may a clock that was set back.
        let was_ahead = device.readings.time().is_some_and(|it| it > time && is_ahead(it, now));
        if was_ahead || is_stale(device.heard, now, stale_after) {
            device.readings = DeviceReadings::default();
        }
        if device.readings.add(time, sample, stale_after) {
            device.heard = now;
        }
        true
    }

    /// Returns whether there was room for the subject.
    fn add_latest(&mut self, subject: Subject, record: &Record, now: UnixMillis) -> bool {
        let is_full = self.latest.len() >= MAX_SUBJECTS;
        match self.latest.iter_mut().find(|(known, _)| *known == subject) {
            Some((_, latest)) if record.time >= latest.time || is_ahead(latest.time, now) => {
                *latest = series::strip_unused(record);
            }
            Some(_) => {}
            None if is_full => return false,
            None => self.latest.push((subject, series::strip_unused(record))),
        }
        true
    }
}

pub(in crate::export::prometheus) struct Registry {
    nodes: BTreeMap<Arc<str>, NodeState>,
    board: Arc<Board>,
    stale_after: Duration,
    untracked: u64,
}

impl Registry {
    pub fn new(stale_after: Duration, last_seen: BTreeMap<String, i64>, board: Arc<Board>) -> Self {
        let node = |(name, heard): (String, i64)| {
            (name.into(), NodeState { heard: UnixMillis(heard), ..NodeState::default() })
        };
        let nodes = last_seen
            .into_iter()
            .filter(|(name, _)| !name.is_empty())
            .take(MAX_NODES)
            .map(node)
            .collect();
        Self { nodes, board, stale_after, untracked: 0 }
    }

    /// Takes a record that arrived at `now`.
    pub fn observe(&mut self, record: &Record, now: UnixMillis) {
        if !has_node(record) {
            return;
        }
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&record.node) {
            self.untracked += 1;
            return;
        }
        let node = self
            .nodes
            .entry(record.node.clone())
            .or_insert_with(|| NodeState { heard: now, ..NodeState::default() });
        match &record.body {
            // The receiver makes up some losses itself, when a node has gone quiet.
            Body::Loss { loss, .. } => {
                let lost = slot(&mut node.lost, loss.cause());
                *lost = lost.saturating_add(loss.records);
                return;
            }
            Body::Inventory(inventory) => {
                let devices = inventory.devices.iter().take(MAX_SUBJECTS);
                node.device_names = devices
                    .map(|d| (label_value(&d.address).into(), label_value(&d.name).into()))
                    .collect();
            }
            Body::Event { event, .. } if event.kind() == Kind::WorkerFailed => {
                node.worker_failures += 1
            }
            Body::Compilation(entry) => {
                let outline = Outline::of(entry).unwrap_or_default();
                let total = slot(&mut node.stages, outline.stage().as_str_name());
                total.count += 1;
                total.seconds += outline.nanos() / 1e9;
            }
            _ => {}
        }
        (node.heard, node.records) = (now, node.records + 1);

        let is_tracked = match (&record.body, Subject::of(record)) {
            (Body::Sample(sample), _) => {
                node.add_sample(record.time, sample, now, self.stale_after)
            }
            // The board has the alerts.
            (_, None | Some(Subject::Alert { .. })) => true,
            (_, Some(subject)) => node.add_latest(subject, record, now),
        };
        self.untracked += u64::from(!is_tracked);
    }

    /// Adds up to `limit` nodes that follow `after`, and returns the last of them.
    pub fn render(
        &self,
        page: &mut Page,
        after: Option<&str>,
        limit: usize,
        now: UnixMillis,
    ) -> Option<Arc<str>> {
        if after.is_none() {
            page.add(family::UNTRACKED, &[], self.untracked as f64);
        }
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let mut last = None;
        for (name, node) in self.nodes.range::<str, _>(range).take(limit) {
            self.render_node(page, name, node, now);
            last = Some(name);
        }
        last.cloned()
    }

    fn render_node(&self, page: &mut Page, name: &str, node: &NodeState, now: UnixMillis) {
        let label = ("node", name);
        page.add(family::LAST_SEEN, &[label], node.heard.0 as f64 / 1e3);
        page.add(family::RECORDS, &[label], node.records as f64);
        page.add(family::WORKER_FAILURES, &[label], node.worker_failures as f64);
        let nothing_lost =
            node.lost.iter().all(|(cause, _)| *cause != Cause::Link).then_some((Cause::Link, 0));
        for (cause, count) in node.lost.iter().copied().chain(nothing_lost) {
            let cause = cause.as_str_name().trim_start_matches("CAUSE_").to_lowercase();
            page.add(family::LOST, &[label, ("cause", &cause)], count as f64);
        }
        for (stage, StageTotal { count, seconds }) in &node.stages {
            page.add(family::COMPILES, &[label, ("stage", stage)], *count as f64);
            page.add(family::COMPILE_TIME, &[label, ("stage", stage)], *seconds);
        }
        // An alert stands until its node ends it, so silence resolves no page.
        let status = self.board.read(name, |status| {
            for (alert, change) in status.changes() {
                series::of_alert(name, alert, change.stands, |f, l, value| page.add(f, l, value));
            }
            (status.health(), status.session_span().map(|span| *span.start()))
        });
        let (mut health, session_start) = status.unwrap_or((Health::Unknown, None));
        let is_fresh = |heard| !is_stale(heard, now, self.stale_after);
        let mut emit = |family, labels: &series::Labels<'_>, value| page.add(family, labels, value);
        if is_fresh(node.heard) {
            for (address, name) in &node.device_names {
                emit(family::DEVICE_INFO, &[label, ("hw_id", address), ("hw_name", name)], 1.0);
            }
        } else {
            health = health.min(Health::Stale);
        }
        for (address, Device { readings, heard }) in &node.devices {
            if readings.time() < session_start {
                continue;
            }
            if readings.unhealthy_part().is_some() {
                health = Health::Failed;
            }
            if is_fresh(*heard) {
                readings.iter().for_each(|it| series::of_reading(name, address, it, &mut emit));
            }
        }
        // Models, compiles and tables report rarely, so they stand for as long as their node does.
        for (subject, record) in &node.latest {
            if !matches!(subject, Subject::Stage(_)) && Some(record.time) < session_start {
                continue;
            }
            if let Body::Inference { result, .. } = &record.body
                && result.verdict() == Verdict::Mismatch
            {
                health = Health::Failed;
            }
            if is_fresh(node.heard) {
                series::each(record, &mut emit);
            }
        }
        emit(family::NODE_STATE, &[label, ("state", health.name())], 1.0);
    }

    /// Forgets the nodes that were last heard before `cutoff`, and returns when the others were.
    pub fn last_seen(&mut self, cutoff: UnixMillis) -> BTreeMap<String, i64> {
        self.nodes.retain(|_, node| node.heard >= cutoff);
        self.nodes.iter().map(|(name, node)| (name.to_string(), node.heard.0)).collect()
    }

    pub fn nodes(&self) -> usize {
        self.nodes.len()
    }
}

#[cfg(test)]
mod tests;
