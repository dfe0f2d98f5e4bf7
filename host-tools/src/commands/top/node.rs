//! What the dashboard knows of one node: its latest readings, their history, and its problems.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use emberwire_core::SessionId;
use emberwire_schema::descriptor::alert::{Alert, AlertKind};
use emberwire_schema::descriptor::table::{Row, Table, TableKind};
use emberwire_schema::descriptor::{HOST, Quantity, group};
use emberwire_schema::pb::v1::{self, event::Kind, inference::Verdict};
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage as Stage;
use emberwire_schema::{Body, Metric, Record, UnixMillis};

use super::history::History;
use crate::compiles::outline::Outline;
use crate::format::text::{describe_event, describe_loss};
use crate::status::health::Health;
use crate::status::node::NodeStatus;
use crate::status::readings::{self, DeviceReadings, Reading};
use crate::units;

/// The most devices and the most models that are kept for one node.
const MAX_ITEMS: usize = 64;
/// The most events and the most compiles that are kept for one node.
const MAX_RECENT: usize = 16;
/// The most characters that are kept of any text.
const MAX_TEXT: usize = 200;

#[derive(Debug, Default)]
pub(super) struct Device {
    pub name: String,
    latest: DeviceReadings,
    pub temperature: History,
    pub power: History,
    pub frequency: History,
}

impl Device {
    /// The latest value of `quantity`, in the metric's own unit.
    pub fn get(&self, quantity: Quantity) -> Option<f64> {
        value_of(self.latest.iter(), quantity)
    }

    /// The latest value of one metric.
    pub fn value(&self, metric: Metric<'_>) -> Option<f64> {
        self.latest.iter().find(|it| it.metric.name == metric.name()).map(|it| it.value)
    }

    /// Whether any of the bits of `flags` is known to be set.
    pub fn is_set(&self, flags: Metric<'_>) -> bool {
        self.value(flags).is_some_and(|value| value != 0.0)
    }

    pub fn celsius(&self) -> Option<f64> {
        hottest(self.latest.iter())
    }
}

fn value_of<'a>(mut all: impl Iterator<Item = Reading<'a>>, quantity: Quantity) -> Option<f64> {
    all.find(|it| it.descriptor.quantity == quantity && it.value.is_finite()).map(|it| it.value)
}

/// A sender's own metric counts too, if it states the unit.
fn hottest<'a>(all: impl Iterator<Item = Reading<'a>>) -> Option<f64> {
    let sensors =
        all.filter(|it| it.descriptor.quantity == Quantity::Temperature || it.metric.unit == "°C");
    let values = sensors.map(|sensor| sensor.value);
    values.filter(|celsius| celsius.is_finite() && *celsius > -273.15).reduce(f64::max)
}

#[derive(Debug, Default)]
pub(super) struct Model {
    latest: Option<Round>,
    /// The median latency, in milliseconds.
    pub latency: History,
}

#[derive(Clone, Copy, Debug)]
struct Round {
    time: UnixMillis,
    p50_ns: Option<u64>,
    verdict: Verdict,
}

impl Model {
    /// The median latency of its latest round.
    pub fn p50_ns(&self) -> Option<u64> {
        self.latest?.p50_ns
    }
}

/// One line of a node's recent history.
#[derive(Debug)]
pub(super) struct RecentLine {
    pub time: UnixMillis,
    pub text: String,
    pub bad: bool,
}

#[derive(Debug)]
pub(super) struct Node {
    /// When it was last heard.
    pub heard: UnixMillis,
    pub devices: BTreeMap<String, Device>,
    pub models: BTreeMap<String, Model>,
    /// The newest table of each kind, with its time.
    tables: BTreeMap<TableKind, (UnixMillis, Table)>,
    status: NodeStatus,
    stale_after: Duration,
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

fn describe_alert(alert: &Alert) -> String {
    match alert.kind() {
        AlertKind::Lost => "device lost".into(),
        AlertKind::Blind => format!("cannot read {}", alert.device()),
        AlertKind::Storage => {
            format!("disk {}", alert.name().trim_start_matches("disk_").replace('_', "-"))
        }
        _ => truncated(alert.name()),
    }
}

impl Node {
    pub fn new(stale_after: Duration) -> Self {
        Self {
            heard: UnixMillis::default(),
            devices: BTreeMap::new(),
            models: BTreeMap::new(),
            tables: BTreeMap::new(),
            status: NodeStatus::new(stale_after),
            stale_after,
            events: VecDeque::new(),
            compiles: VecDeque::new(),
            received: 0,
            lost: 0,
        }
    }

    /// Brings its state up to date. A backlog comes after newer records, and changes nothing.
    pub fn update(&mut self, record: &Record, session: Option<SessionId>) {
        self.status.observe(record, session);
        // What is outdated may have a later time than the record, if the clock was set back.
        self.forget_outdated();
        let time = record.time;
        let is_current = self.status.session_span().is_some_and(|span| span.contains(&time));
        match &record.body {
            Body::Sample(sample) if is_current => {
                let address = group::device_of(&sample.layout.device);
                if let Some(device) = bounded_entry(&mut self.devices, address.into()) {
                    device.latest.add(time, sample, self.stale_after);
                }
            }
            Body::Event { event, .. } if is_current => {
                if let Some(table) = Table::from_event(event)
                    && self.tables.get(&table.kind).is_none_or(|(known, _)| *known <= time)
                {
                    self.tables.insert(table.kind, (time, table));
                }
            }
            Body::Inventory(inventory) => {
                for v1::Device { address, name, .. } in &inventory.devices {
                    if let Some(device) = bounded_entry(&mut self.devices, truncated(address)) {
                        device.name = truncated(name);
                    }
                }
            }
            Body::Inference { result, .. } if is_current => {
                let model = bounded_entry(&mut self.models, truncated(&result.model));
                if let Some(model) = model.filter(|it| it.latest.is_none_or(|it| it.time <= time)) {
                    let p50_ns = result.latency.map(|latency| latency.p50_ns);
                    model.latest = Some(Round { time, p50_ns, verdict: result.verdict() });
                }
            }
            _ => {}
        }
    }

    /// Drops the readings of earlier sessions and of quiet devices. Their plots stay.
    fn forget_outdated(&mut self) {
        let Some(span) = self.status.session_span() else { return };
        for (address, Device { latest, .. }) in &mut self.devices {
            if latest.time().is_some_and(|it| !span.contains(&it) || self.status.is_quiet(address))
            {
                *latest = DeviceReadings::default();
            }
        }
        self.tables.retain(|_, (time, _)| span.contains(time));
        for model in self.models.values_mut() {
            model.latest.take_if(|round| !span.contains(&round.time));
        }
    }

    /// Adds a record to the plots, the lists and the counts.
    pub fn add_history(&mut self, record: &Record, live: bool) -> Option<()> {
        let time = record.time;
        self.received += u64::from(!matches!(record.body, Body::Loss { .. }));
        match &record.body {
            Body::Sample(sample) => {
                let address = group::device_of(&sample.layout.device);
                let device = bounded_entry(&mut self.devices, address.into())?;
                let all = || readings::of_sample(sample);
                let plotted = [
                    (&mut device.temperature, hottest(all())),
                    (&mut device.power, value_of(all(), Quantity::Power)),
                    (&mut device.frequency, value_of(all(), Quantity::Frequency)),
                ];
                for (series, value) in plotted {
                    value.into_iter().for_each(|value| series.add(time, value, live));
                }
            }
            Body::Inference { result, .. } => {
                let model = bounded_entry(&mut self.models, truncated(&result.model))?;
                model.latency.add(time, result.latency?.p50_ns as f64 / 1e6, live);
            }
            Body::Event { event, .. } if TableKind::of(event).is_none() => {
                let kind = event.kind();
                let bad = matches!(kind, Kind::AlertRaised | Kind::WorkerFailed | Kind::DeviceLost)
                    || event.name.starts_with("fault/");
                remember(&mut self.events, time, &describe_event(event), bad);
            }
            Body::Loss { loss, .. } => {
                self.lost = self.lost.saturating_add(loss.records);
                let text = describe_loss(&v1::Loss { since: None, ..loss.clone() });
                remember(&mut self.events, time, &text, false);
            }
            Body::Compilation(entry) => self.compile(time, &Outline::of(entry)?),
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

    /// The device to show: the hottest, and the box itself only if it has no other.
    pub fn main_device(&self) -> Option<(&String, &Device)> {
        let rank = |(address, device): &(&String, &Device)| {
            let celsius = device.celsius().map(|celsius| (celsius * 1e3) as i64);
            (device.latest.time().is_some(), *address != HOST, celsius)
        };
        self.devices.iter().max_by_key(rank)
    }

    /// The rows of its newest table of this kind.
    pub fn rows(&self, kind: TableKind) -> &[Row] {
        self.tables.get(&kind).map_or(&[], |(_, table)| &table.rows)
    }

    /// What to show as the power of `device`: its own, or on a board that measures only its whole
    /// module's, that.
    pub fn power_source<'a>(&'a self, device: &'a Device) -> &'a Device {
        let has_power = |device: &&Device| device.get(Quantity::Power).is_some();
        Some(device)
            .filter(has_power)
            .or(self.devices.get(HOST).filter(has_power))
            .unwrap_or(device)
    }

    /// The hottest sensor of any device.
    pub fn celsius(&self) -> Option<f64> {
        self.devices.values().filter_map(Device::celsius).reduce(f64::max)
    }

    /// What has failed, which alerts stand, and what is not known, each with the state it gives.
    pub fn problems(&self) -> impl Iterator<Item = (Health, String)> {
        let parts = self.devices.values().filter_map(|device| device.latest.unhealthy_part());
        let parts = parts.map(|part| if part == "gpu" { "device" } else { part });
        let listed = parts.clone();
        // A false health flag also raises an alert, which would only say the same again.
        let alerts = self.status.standing().filter(move |alert| {
            let part = if alert.name() == "soc" { "device" } else { alert.name() };
            alert.kind() != AlertKind::Health || listed.clone().all(|it| it != part)
        });
        let is_wrong =
            |model: &Model| model.latest.is_some_and(|it| it.verdict == Verdict::Mismatch);
        let wrong = self.models.iter().filter(move |(_, model)| is_wrong(model));
        let unnamed = Some(self.status.unnamed() as u64).filter(|count| *count > 0);
        (parts.map(|part| (Health::Failed, format!("{part} unhealthy"))))
            .chain(wrong.map(|(name, _)| (Health::Failed, format!("{name} output differs"))))
            .chain(alerts.map(|alert| (Health::of(alert), describe_alert(alert))))
            .chain(unnamed.map(|count| (Health::Alert, units::count(count, "unnamed alert"))))
            .chain(self.status.is_undecided().then(|| (Health::Unknown, "starting".into())))
    }

    /// The share of its records in the window that were lost, in percent, if it sent any.
    pub fn loss_percent(&self) -> Option<f64> {
        let sent = self.lost as f64 + self.received as f64;
        (sent > 0.0).then(|| 100.0 * self.lost as f64 / sent)
    }
}
