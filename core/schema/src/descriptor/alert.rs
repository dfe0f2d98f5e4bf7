//! A node's alerts as state, which every sample of its host repeats.
//!
//! The metric [`ALERT_COUNT`] says how many alerts stand on the node, and a
//! flag named `alert:NAME@DEVICE` says for each whether it does. [`AlertState`] follows them.

use std::collections::BTreeMap;

use emberwire_core::{MAX_NAME, Metric};

use super::{ALERT_COUNT, DeviceKind};
use crate::pb::v1::event::Kind;
use crate::{Body, MetricInfo, Record, Sample, UnixMillis};

pub(super) const PREFIX: &str = "alert:";

/// Most alerts that a node names at one time, and that an [`AlertState`] holds.
pub const MAX_ALERTS: usize = 256;

/// The name of the alert about a device whose temperature or health cannot be read.
pub const BLIND: &str = "blind";
/// The name of the alert about a device that has gone, or has only just come back.
pub const LOST: &str = "lost";
/// The name of the alert about a clock that is held down.
pub const THROTTLING: &str = "throttling";
/// The name of the alert about a supply voltage that is too low.
pub const UNDERVOLTAGE: &str = "undervoltage";
/// The name of the alert about a file system that has run out of space or inodes.
pub const DISK_FULL: &str = "disk_full";
/// The name of the alert about a file system that can no longer be written.
pub const READ_ONLY: &str = "read_only";

/// What an alert is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AlertKind {
    /// `temperature_SENSOR`: the sensor is above its limit.
    Heat,
    /// `memory`, `bus` or `soc`: that health flag is false.
    Health,
    /// [`THROTTLING`].
    Throttling,
    /// [`BLIND`].
    Blind,
    /// [`LOST`].
    Lost,
    /// `worker/NAME`: the worker process keeps crashing or hanging.
    FailingWorker,
    /// `quiet/NAME`: a source of readings has stopped answering.
    QuietSource,
    /// `tvm/MODEL`: the canary's output is wrong.
    Canary,
    /// [`UNDERVOLTAGE`].
    Supply,
    /// [`DISK_FULL`] or [`READ_ONLY`].
    Storage,
    /// A sender's own alert.
    Other,
}

impl AlertKind {
    /// Whether it says that the node cannot see something, as opposed to having seen trouble.
    pub fn is_blindness(self) -> bool {
        matches!(self, Self::Blind | Self::FailingWorker | Self::QuietSource)
    }
}

/// Identifies one alert of a node, in its events and in its flag alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Alert {
    name: String,
    device: String,
}

impl Alert {
    /// The alert `name` about `device`, or with `""` about the whole node.
    ///
    /// A name that is too long for a metric is cut, and ends in a hash of the whole.
    pub fn new(device: &str, name: &str) -> Self {
        let room = MAX_NAME.saturating_sub(PREFIX.len() + "@".len() + device.len());
        let name = if name.len() <= room { name.to_owned() } else { shorten(name, room) };
        Self { name, device: device.to_owned() }
    }

    /// The alert that this metric of the host is the flag of, if it is one.
    pub fn from_metric(metric: &MetricInfo) -> Option<Self> {
        let rest = metric.name.strip_prefix(PREFIX).filter(|_| metric.unit.is_empty())?;
        let (name, device) = rest.rsplit_once('@').unwrap_or((rest, ""));
        Some(Self { name: name.to_owned(), device: device.to_owned() })
    }

    /// The metric of the host that is 1 while this alert stands.
    pub fn metric(&self) -> MetricInfo {
        let Self { name, device } = self;
        let at = if device.is_empty() && !name.contains('@') { "" } else { "@" };
        Metric::custom(&format!("{PREFIX}{name}{at}{device}"), "", 0).into()
    }

    /// Its name, such as `temperature_gpu`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The device that it is about, or `""` for the whole node.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// What it is about.
    pub fn kind(&self) -> AlertKind {
        match self.name.as_str() {
            "memory" | "bus" | "soc" => AlertKind::Health,
            THROTTLING => AlertKind::Throttling,
            BLIND => AlertKind::Blind,
            LOST => AlertKind::Lost,
            UNDERVOLTAGE => AlertKind::Supply,
            DISK_FULL | READ_ONLY => AlertKind::Storage,
            name if name.starts_with("temperature_") => AlertKind::Heat,
            name if name.starts_with("worker/") => AlertKind::FailingWorker,
            name if name.starts_with("quiet/") => AlertKind::QuietSource,
            name if name.starts_with("tvm/") => AlertKind::Canary,
            _ => AlertKind::Other,
        }
    }
}

/// The start of `name` and its 32-bit FNV-1a hash, within `room` bytes if the hash fits.
fn shorten(name: &str, room: usize) -> String {
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = format!("~{:08x}", name.bytes().fold(0x811c_9dc5, mix));
    let end = (0..=room.saturating_sub(hash.len())).rfind(|&end| name.is_char_boundary(end));
    format!("{}{hash}", &name[..end.unwrap_or(0)])
}

/// The alerts of one node, as a reader of its records knows them.
///
/// Records may come in any order: of two that disagree, the one with the later time wins.
#[derive(Clone, Debug, Default)]
pub struct AlertState {
    /// The newest word on each alert.
    words: BTreeMap<Alert, Word>,
    /// The newest count that the node has stated.
    count: Option<Count>,
    /// The time of the newest sample in which the node did not know its count.
    undecided_at: Option<UnixMillis>,
}

#[derive(Clone, Copy, Debug)]
struct Word {
    time: UnixMillis,
    stands: bool,
}

#[derive(Clone, Copy, Debug)]
struct Count {
    time: UnixMillis,
    alerts: usize,
}

impl AlertState {
    /// Takes any record of the node.
    pub fn observe(&mut self, record: &Record) {
        let time = record.time;
        match &record.body {
            Body::Sample(sample) if DeviceKind::of(&sample.layout.device) == DeviceKind::Host => {
                self.observe_sample(time, sample);
            }
            Body::Event { device, event } => {
                let (name, stands) = match event.kind() {
                    Kind::AlertRaised => (event.name.as_str(), true),
                    Kind::AlertCleared => (event.name.as_str(), false),
                    Kind::DeviceLost => (LOST, true),
                    // A node that states its alerts keeps this one up for a while longer.
                    Kind::DeviceAttached if self.count.is_none() => (LOST, false),
                    _ => return,
                };
                self.note(Alert::new(device, name), Word { time, stands });
            }
            _ => return,
        }
        self.forget_outdated();
    }

    /// The alerts that stand, in the order of their names.
    pub fn standing(&self) -> impl Iterator<Item = &Alert> {
        self.words.iter().filter(|(_, word)| word.stands).map(|(alert, _)| alert)
    }

    /// The time of the newest sample that stated the count. A sender that only sends events, as
    /// the first release and firmware do, has none.
    pub fn stated_at(&self) -> Option<UnixMillis> {
        self.count.map(|count| count.time)
    }

    /// Whether the node has said that it does not know its count yet, as it does while it starts.
    pub fn is_undecided(&self) -> bool {
        self.undecided_at > self.stated_at()
    }

    /// How many more alerts stand than [`standing`](Self::standing) can name, as when the group
    /// that holds their flags has not arrived yet.
    pub fn unnamed(&self) -> usize {
        let Some(count) = self.count else { return 0 };
        let named = self.words.values().filter(|word| word.stands || word.time >= count.time);
        count.alerts.saturating_sub(named.count())
    }

    fn observe_sample(&mut self, time: UnixMillis, sample: &Sample) {
        for (metric, value) in sample.readings() {
            let number = value.to_f64(metric.decimals);
            if let Some(alert) = Alert::from_metric(metric) {
                // An absent flag means that the node has no verdict yet, so the last one holds.
                let last = self.words.get(&alert).map(|word| word.stands);
                if let Some(stands) = number.map(|flag| flag != 0.0).or(last) {
                    self.note(alert, Word { time, stands });
                }
            } else if metric.name == ALERT_COUNT.name() && metric.unit.is_empty() {
                match number {
                    Some(alerts) if self.stated_at() <= Some(time) => {
                        self.count = Some(Count { time, alerts: alerts as usize });
                    }
                    Some(_) => {}
                    None => self.undecided_at = self.undecided_at.max(Some(time)),
                }
            }
        }
    }

    fn note(&mut self, alert: Alert, word: Word) {
        if self.words.len() >= MAX_ALERTS && !self.words.contains_key(&alert) {
            self.words.retain(|_, word| word.stands);
            if self.words.len() >= MAX_ALERTS {
                return;
            }
        }
        let known = self.words.entry(alert).or_insert(word);
        if known.time <= word.time {
            *known = word;
        }
    }

    /// A node that has restarted never mentions its earlier alerts again. So of the alerts that
    /// were last mentioned before the count, only as many stay as the count leaves room for.
    fn forget_outdated(&mut self) {
        let Some(count) = self.count else { return };
        let mut times: Vec<_> =
            self.words.values().filter(|word| word.stands).map(|word| word.time).collect();
        times.sort_unstable_by(|a, b| b.cmp(a));
        let newest_outdated = times.get(count.alerts).copied();
        self.words.retain(|_, word| {
            word.time >= count.time || word.stands && Some(word.time) > newest_outdated
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use emberwire_core::{Absence, Value};

    use super::*;
    use crate::Layout;
    use crate::pb::v1;

    fn record(seconds: i64, body: Body) -> Record {
        Record {
            node: "box".into(),
            time: UnixMillis(seconds * 1000),
            clock: v1::Clock::Synced,
            body,
        }
    }

    fn sample(seconds: i64, device: &str, readings: &[(&str, Option<i64>)]) -> Record {
        let metrics = readings.iter().map(|(name, _)| Metric::custom(name, "", 0).into()).collect();
        let value =
            |count: Option<i64>| count.map_or(Value::Absent(Absence::Unknown), Value::Scaled);
        let values = readings.iter().map(|(_, count)| value(*count)).collect();
        let layout = Arc::new(Layout { device: device.into(), metrics });
        record(seconds, Body::Sample(Sample { layout, values }))
    }

    fn event(seconds: i64, kind: Kind, name: &str) -> Record {
        let event = v1::Event { kind: kind.into(), name: name.into(), ..Default::default() };
        record(seconds, Body::Event { device: "gpu".into(), event })
    }

    fn state_after(records: &[Record]) -> AlertState {
        let mut state = AlertState::default();
        records.iter().for_each(|record| state.observe(record));
        state
    }

    fn standing(records: &[Record]) -> Vec<String> {
        state_after(records).standing().map(|alert| alert.name().to_owned()).collect()
    }

    #[test]
    fn a_flags_name_gives_its_alert_back() {
        let long = format!("tvm/{}", "é".repeat(32));
        for (device, name, metric) in [
            ("0000:03:00.0", "blind", Some("alert:blind@0000:03:00.0")),
            ("", "worker/level-zero", Some("alert:worker/level-zero")),
            ("", "worker/tvm/net@2", Some("alert:worker/tvm/net@2@")),
            ("opencl:0", &long, None),
        ] {
            let alert = Alert::new(device, name);
            let flag = alert.metric();
            assert!(flag.name.len() <= MAX_NAME && metric.is_none_or(|name| name == flag.name));
            assert_eq!(Alert::from_metric(&flag), Some(alert));
        }
        assert_ne!(Alert::new("", &format!("{long}a")), Alert::new("", &format!("{long}b")));
    }

    #[test]
    fn one_sample_is_enough_to_know_the_state() {
        let flags = [("alerts", Some(1)), ("alert:bus@gpu", Some(0)), ("alert:soc@gpu", Some(1))];
        assert_eq!(standing(&[sample(5, "host", &flags)]), ["soc"]);
    }

    #[test]
    fn an_alert_that_a_restarted_node_does_not_mention_is_over() {
        let before = sample(1, "host", &[("alerts", Some(1)), ("alert:soc@gpu", Some(1))]);
        let starting = sample(2, "host", &[("alerts", None)]);
        assert_eq!(standing(&[before.clone(), starting.clone()]), ["soc"]);
        assert!(state_after(&[before.clone(), starting]).is_undecided());
        assert!(standing(&[before.clone(), sample(3, "host", &[("alerts", Some(0))])]).is_empty());
        let other = sample(3, "host", &[("alerts", Some(1)), ("alert:bus@gpu", Some(1))]);
        assert_eq!(standing(&[before, other]), ["bus"]);
    }

    #[test]
    fn an_absent_flag_keeps_the_last_verdict() {
        let wrong = sample(1, "host", &[("alerts", Some(1)), ("alert:tvm/net@cpu:0", Some(1))]);
        let loading = sample(2, "host", &[("alerts", Some(0)), ("alert:tvm/net@cpu:0", None)]);
        assert_eq!(standing(&[wrong, loading.clone()]), ["tvm/net"]);
        assert!(standing(&[loading]).is_empty());
    }

    #[test]
    fn an_event_counts_at_once_and_a_backlog_changes_nothing() {
        let calm = |seconds| sample(seconds, "host", &[("alerts", Some(0))]);
        assert_eq!(standing(&[event(9, Kind::AlertRaised, "soc"), calm(8)]), ["soc"]);
        let old = sample(1, "host", &[("alerts", Some(1)), ("alert:soc@gpu", Some(1))]);
        assert!(standing(&[calm(8), old.clone(), event(1, Kind::AlertRaised, "soc")]).is_empty());
        let cleared = state_after(&[old, event(2, Kind::AlertCleared, "soc")]);
        assert_eq!((cleared.standing().count(), cleared.unnamed()), (0, 0));
    }

    #[test]
    fn flags_in_a_later_group_may_lag_behind_the_count() {
        let stale = sample(1, "host#group3", &[("alert:bus@gpu", Some(1))]);
        let count = sample(20, "host", &[("alerts", Some(1))]);
        assert_eq!(state_after(std::slice::from_ref(&count)).unnamed(), 1);
        let flag = sample(15, "host#group2", &[("alert:soc@gpu", Some(1))]);
        assert_eq!(standing(&[stale, count, flag]), ["soc"]);
    }

    #[test]
    fn a_sender_without_a_count_is_followed_by_its_events() {
        let mut records = vec![event(1, Kind::AlertRaised, "dry"), event(2, Kind::DeviceLost, "")];
        records.push(sample(3, "host", &[("utilization_percent", Some(3))]));
        assert_eq!(standing(&records), ["dry", "lost"]);
        records.push(event(4, Kind::DeviceAttached, ""));
        assert_eq!(standing(&records), ["dry"]);
        assert_eq!(state_after(&records).stated_at(), None);
    }
}
