//! The alerts that a sender would raise about its own blindness, worked out for one that cannot.
//!
//! Agents of the first release and firmware state no alerts. Their samples and events still show
//! when a device can no longer be read, when a worker keeps dying, and when a device was lost.

use std::collections::BTreeMap;
use std::time::Duration;

use emberwire_schema::descriptor::alert::{Alert, BLIND, LOST};
use emberwire_schema::descriptor::{Descriptor, DeviceKind, Quantity};
use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::{Absence, Body, Record, Sample, UnixMillis, Value};

use super::millis_between;

/// The most devices, and the most workers, that are followed on one node.
const MAX_TRACKED: usize = 64;
/// A device is blind after this many samples in a row without a vital reading.
const BLIND_AFTER: u8 = 3;
/// A device is quiet once it has missed this many of its own intervals, and is stale too.
const QUIET_AFTER: i64 = 3;
/// A worker is failing while it has failed this often within [`FAILURE_WINDOW_MILLIS`].
const FAILURES: usize = 3;
const FAILURE_WINDOW_MILLIS: i64 = 15 * 60 * 1000;
/// How long `lost` stands after the device's return. It is the agent's default for `loss-hold`.
const LOSS_HOLD_MILLIS: i64 = 2 * 60 * 1000;

#[derive(Debug, Default)]
pub(super) struct Inferred {
    devices: BTreeMap<String, Device>,
    /// The times of each worker's latest failures, newest first.
    failures: BTreeMap<String, Vec<UnixMillis>>,
}

#[derive(Debug, Default)]
struct Device {
    sampled: Option<UnixMillis>,
    /// The milliseconds between its last two samples.
    interval: Option<i64>,
    temperature: Vital,
    health: Vital,
    lost: Option<UnixMillis>,
    attached: Option<UnixMillis>,
}

/// A kind of reading without which a device is blind, unless it never had one.
#[derive(Debug, Default)]
struct Vital {
    is_expected: bool,
    /// Samples in a row without it.
    misses: u8,
}

impl Vital {
    fn update(&mut self, sample: &Sample, quantity: Quantity) {
        let kind = DeviceKind::of(&sample.layout.device);
        let mut is_seen = false;
        for (metric, value) in sample.readings() {
            if Descriptor::of(metric, kind).quantity == quantity {
                is_seen |= !matches!(value, Value::Absent(_));
                self.is_expected |= is_seen || value == Value::Absent(Absence::DriverError);
            }
        }
        self.misses = if is_seen { 0 } else { self.misses.saturating_add(1) };
    }

    fn is_missing(&self) -> bool {
        self.is_expected && self.misses >= BLIND_AFTER
    }
}

impl Device {
    fn observe(&mut self, time: UnixMillis, sample: &Sample) {
        if self.sampled < Some(time) {
            self.interval = self.sampled.replace(time).map(|last| millis_between(last, time));
            self.temperature.update(sample, Quantity::Temperature);
            self.health.update(sample, Quantity::Health);
        }
    }

    fn is_quiet(&self, now: UnixMillis, stale_after: Duration) -> bool {
        self.sampled.zip(self.interval).is_some_and(|(sampled, interval)| {
            let limit = interval.saturating_mul(QUIET_AFTER).max(stale_after.as_millis() as i64);
            millis_between(sampled, now) > limit
        })
    }

    /// The name of its alert at `now`. While it is away, the sender's own event says so.
    fn alert(&self, now: UnixMillis, stale_after: Duration) -> Option<&'static str> {
        if self.lost > self.attached {
            return None;
        }
        let returned = self.lost.and(self.attached);
        if returned.is_some_and(|at| millis_between(at, now) < LOSS_HOLD_MILLIS) {
            return Some(LOST);
        }
        let is_unreadable = self.temperature.is_missing() || self.health.is_missing();
        (is_unreadable || self.is_quiet(now, stale_after)).then_some(BLIND)
    }
}

/// The value under `key`, inserted if need be, unless the map is full.
fn tracked<'a, V: Default>(items: &'a mut BTreeMap<String, V>, key: &str) -> Option<&'a mut V> {
    if items.len() < MAX_TRACKED && !items.contains_key(key) {
        items.insert(key.into(), V::default());
    }
    items.get_mut(key)
}

impl Inferred {
    pub fn observe(&mut self, record: &Record) {
        let (time, address) = (record.time, record.body.device());
        match &record.body {
            // A sender's own device, such as a pump, may rightly report only now and then.
            Body::Sample(sample) if DeviceKind::of(address) != DeviceKind::Other => {
                if let Some(device) = tracked(&mut self.devices, address) {
                    device.observe(time, sample);
                }
            }
            Body::Event { event, .. } if event.kind() == Kind::WorkerFailed => {
                if let Some(times) = tracked(&mut self.failures, &event.name) {
                    times.insert(times.partition_point(|other| *other > time), time);
                    times.truncate(FAILURES);
                }
            }
            Body::Event { event, .. } if event.kind() == Kind::DeviceLost => {
                if let Some(device) = tracked(&mut self.devices, address) {
                    device.lost = device.lost.max(Some(time));
                }
            }
            Body::Event { event, .. } if event.kind() == Kind::DeviceAttached => {
                if let Some(device) = tracked(&mut self.devices, address) {
                    device.attached = device.attached.max(Some(time));
                }
            }
            _ => {}
        }
    }

    /// The alerts that stand at `now`, on the node's clock.
    pub fn standing(&self, now: UnixMillis, stale_after: Duration) -> impl Iterator<Item = Alert> {
        let devices = self.devices.iter().filter_map(move |(address, device)| {
            Some(Alert::new(address, device.alert(now, stale_after)?))
        });
        let workers = self.failures.iter().filter_map(move |(name, times)| {
            let is_failing = millis_between(*times.get(FAILURES - 1)?, now) < FAILURE_WINDOW_MILLIS;
            is_failing.then(|| Alert::new("", &format!("worker/{name}")))
        });
        devices.chain(workers)
    }

    /// Whether the samples of the device at `address` have stopped, while its node went on.
    pub fn is_quiet(&self, address: &str, now: UnixMillis, stale_after: Duration) -> bool {
        self.devices.get(address).is_some_and(|device| device.is_quiet(now, stale_after))
    }
}
