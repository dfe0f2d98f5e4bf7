//! What the dashboard knows of each node, and how bad that is.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use emberwire_schema::pb::v1::{self, event::Kind, inference::Verdict};
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage as Stage;
use emberwire_schema::{Body, Metric, Record, Sample, UnixMillis};

use super::history::History;
use crate::compiles::outline::Outline;
use crate::console::say_once;
use crate::format::text::{describe_event, describe_loss};
use crate::units;

const MAX_NODES: usize = 16_384;
/// The most devices, the most models and the most alerts that are kept for one node.
const MAX_ITEMS: usize = 64;
/// The most events and the most compiles that are kept for one node.
const MAX_RECENT: usize = 16;
/// The most characters that are kept of any text.
const MAX_TEXT: usize = 200;

/// How a node is doing. The worst comes first in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Failed,
    Alert,
    Stale,
    Ok,
}

#[derive(Debug, Default)]
pub(super) struct Device {
    pub name: String,
    latest: Option<(UnixMillis, Sample)>,
    pub temperature: History,
    pub power: History,
    pub frequency: History,
}

impl Device {
    pub fn get(&self, metric: Metric<'_>) -> Option<f64> {
        self.latest.as_ref()?.1.get(metric).filter(|value| value.is_finite())
    }

    pub fn celsius(&self) -> Option<f64> {
        hottest(&self.latest.as_ref()?.1)
    }

    fn fault(&self) -> Option<&'static str> {
        let flags =
            [(Metric::SOC_OK, "device"), (Metric::MEMORY_OK, "memory"), (Metric::BUS_OK, "bus")];
        flags.into_iter().find(|(flag, _)| self.get(*flag) == Some(0.0)).map(|(_, part)| part)
    }
}

fn hottest(sample: &Sample) -> Option<f64> {
    let sensors = sample.readings().filter(|(metric, _)| metric.unit == "°C");
    let values = sensors.filter_map(|(metric, value)| value.to_f64(metric.decimals));
    values.filter(|celsius| celsius.is_finite() && *celsius > -273.15).reduce(f64::max)
}

#[derive(Debug, Default)]
pub(super) struct Model {
    time: UnixMillis,
    pub p50_ns: u64,
    mismatch: bool,
    /// The median latency, in milliseconds.
    pub latency: History,
}

/// One line of a node's recent history.
#[derive(Debug)]
pub(super) struct RecentLine {
    pub time: UnixMillis,
    pub text: String,
    pub bad: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AlertKey {
    name: String,
    device: String,
}

#[derive(Debug, Default)]
struct AlertState {
    changed: UnixMillis,
    raised: bool,
}

#[derive(Debug, Default)]
pub(super) struct Node {
    /// When it was last heard.
    pub heard: UnixMillis,
    pub devices: BTreeMap<String, Device>,
    pub models: BTreeMap<String, Model>,
    alerts: BTreeMap<AlertKey, AlertState>,
    pub events: VecDeque<RecentLine>,
    pub compiles: VecDeque<RecentLine>,
    pub received: u64,
    pub lost: u64,
}

/// The value under `key`, inserted if need be, unless the map is full.
fn bounded_entry<K: Ord, V: Default>(items: &mut BTreeMap<K, V>, key: K) -> Option<&mut V> {
    (items.len() < MAX_ITEMS || items.contains_key(&key)).then(|| items.entry(key).or_default())
}

fn truncated(text: &str) -> String {
    text.chars().take(MAX_TEXT).collect()
}

/// Keeps the newest lines, newest first.
fn remember(lines: &mut VecDeque<RecentLine>, time: UnixMillis, text: &str, bad: bool) {
    lines.insert(
        lines.partition_point(|line| line.time > time),
        RecentLine { time, text: truncated(text), bad },
    );
    lines.truncate(MAX_RECENT);
}

impl Node {
    /// A backlog comes after newer records, so it fills the history and changes nothing else.
    fn add(&mut self, record: Record, live: bool) -> Option<()> {
        let time = record.time;
        self.received += u64::from(!matches!(record.body, Body::Loss { .. }));
        match record.body {
            Body::Sample(sample) => {
                let device = bounded_entry(&mut self.devices, sample.layout.device.clone())?;
                let plotted = [
                    (&mut device.temperature, hottest(&sample)),
                    (&mut device.power, sample.get(Metric::POWER)),
                    (&mut device.frequency, sample.get(Metric::FREQUENCY)),
                ];
                for (series, value) in plotted {
                    value.into_iter().for_each(|value| series.add(time, value, live));
                }
                if device.latest.as_ref().is_none_or(|(latest, _)| *latest <= time) {
                    device.latest = Some((time, sample));
                }
            }
            Body::Inventory(inventory) => {
                for device in inventory.devices {
                    bounded_entry(&mut self.devices, truncated(&device.address))?.name =
                        truncated(&device.name);
                }
            }
            Body::Inference { result, .. } => {
                let model = bounded_entry(&mut self.models, truncated(&result.model))?;
                let p50_ns = result.latency.unwrap_or_default().p50_ns;
                model.latency.add(time, p50_ns as f64 / 1e6, live);
                if model.time <= time {
                    (model.time, model.p50_ns) = (time, p50_ns);
                    model.mismatch = result.verdict() == Verdict::Mismatch;
                }
            }
            Body::Event { device, event } => self.event(time, &device, &event)?,
            Body::Loss { loss, .. } => {
                self.lost = self.lost.saturating_add(loss.records);
                remember(
                    &mut self.events,
                    time,
                    &describe_loss(&v1::Loss { since: None, ..loss }),
                    false,
                );
            }
            Body::Compilation(entry) => self.compile(time, &Outline::of(&entry)?),
            _ => {}
        }
        Some(())
    }

    /// Lists a compile. Its passes are listed until its end-to-end entry replaces them, because a
    /// dump directory has no such entry.
    fn compile(&mut self, time: UnixMillis, outline: &Outline) {
        let (took, passes) =
            (units::nanos(outline.nanos()), format!("{} (passes)", outline.module));
        let what = match outline.stage() {
            Stage::HloPasses => &passes,
            Stage::EndToEnd => {
                self.compiles.retain(|line| !line.text.ends_with(&passes));
                &outline.module
            }
            _ => return,
        };
        remember(&mut self.compiles, time, &format!("{took:>7} {what}"), outline.failed());
    }

    fn event(&mut self, time: UnixMillis, device: &str, event: &v1::Event) -> Option<()> {
        let kind = event.kind();
        let bad = matches!(kind, Kind::AlertRaised | Kind::WorkerFailed | Kind::DeviceLost);
        remember(&mut self.events, time, &describe_event(event), bad);
        let name = match kind {
            Kind::AlertRaised | Kind::AlertCleared => &event.name,
            Kind::DeviceLost | Kind::DeviceAttached => "device lost",
            _ => return None,
        };
        let alert = bounded_entry(
            &mut self.alerts,
            AlertKey { name: truncated(name), device: truncated(device) },
        )?;
        if alert.changed <= time {
            *alert = AlertState { changed: time, raised: bad };
        }
        Some(())
    }

    /// The device to show: the hottest, and the box itself only if it has no other.
    pub fn main_device(&self) -> Option<(&String, &Device)> {
        let rank = |(address, device): &(&String, &Device)| {
            let celsius = device.celsius().map(|celsius| (celsius * 1e3) as i64);
            (device.latest.is_some(), *address != "host", celsius)
        };
        self.devices.iter().max_by_key(rank)
    }

    /// The hottest sensor of any device.
    pub fn celsius(&self) -> Option<f64> {
        self.devices.values().filter_map(Device::celsius).reduce(f64::max)
    }

    /// What has failed, and which alerts are raised.
    pub fn problems(&self) -> impl Iterator<Item = (Health, String)> {
        let faults = self.devices.values().filter_map(Device::fault);
        let wrong = self.models.iter().filter(|(_, model)| model.mismatch);
        let alerts = self.alerts.iter().filter(|(_, alert)| alert.raised);
        (faults.map(|part| (Health::Failed, format!("{part} unhealthy"))))
            .chain(wrong.map(|(name, _)| (Health::Failed, format!("{name} output differs"))))
            .chain(alerts.map(|(key, _)| (Health::Alert, key.name.clone())))
    }

    /// The share of its records that were lost, in percent.
    pub fn loss_percent(&self) -> f64 {
        100.0 * self.lost as f64 / (self.lost as f64 + self.received as f64).max(1.0)
    }
}

#[derive(Debug)]
pub(super) struct Fleet {
    pub nodes: BTreeMap<Arc<str>, Node>,
    /// The wall clock for a live source, and else the time of the newest record.
    pub now: UnixMillis,
    pub live: bool,
    stale_after: Duration,
}

impl Fleet {
    pub fn new(live: bool, stale_after: Duration) -> Self {
        Self { nodes: BTreeMap::new(), now: UnixMillis(0), live, stale_after }
    }

    /// Adds a record that was heard at `heard`.
    pub fn add(&mut self, record: Record, heard: UnixMillis) {
        if self.nodes.len() == MAX_NODES && !self.nodes.contains_key(&record.node) {
            return say_once("showing only the first 16,384 nodes: select others with --node");
        }
        let node = self.nodes.entry(record.node.clone()).or_default();
        // The receiver makes up some losses itself, when a node has gone quiet.
        if !matches!(record.body, Body::Loss { .. }) {
            node.heard = node.heard.max(heard);
            self.now = self.now.max(heard);
        }
        node.add(record, self.live);
    }

    pub fn silence(&self, node: &Node) -> Duration {
        Duration::from_millis(self.now.0.saturating_sub(node.heard.0).max(0) as u64)
    }

    pub fn is_stale(&self, node: &Node) -> bool {
        self.silence(node) > self.stale_after
    }

    pub fn state(&self, node: &Node) -> Health {
        let quiet = if self.is_stale(node) { Health::Stale } else { Health::Ok };
        node.problems().map(|(state, _)| state).min().unwrap_or(quiet)
    }

    /// The nodes, worst first, and among equals the hottest.
    pub fn ranked(&self) -> Vec<(&Arc<str>, &Node)> {
        let mut nodes: Vec<_> = self.nodes.iter().collect();
        // Whole degrees, so that rows do not trade places with every sample.
        let heat = |node: &Node| std::cmp::Reverse(node.celsius().map(|celsius| celsius as i64));
        nodes.sort_by_cached_key(|(_, node)| (self.state(node), heat(node)));
        nodes
    }
}
