//! Finds the series of readings that have ended, for a destination that would show them on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use emberwire_schema::pb::v1::Clock;
use emberwire_schema::{Absence, Body, Layout, MetricInfo, Record, Sample, UnixMillis, Value};

use super::update::{Update, UpdateOrigin};
use crate::status::millis_between;

/// The most devices that are followed. Beyond that, a series lingers until the server drops it.
const MAX_DEVICES: usize = 500_000;
/// A device is silent once it has missed this many of its own intervals, and is stale too.
const SILENT_AFTER: u32 = 3;

pub(super) struct Staleness {
    stale_after: Duration,
    /// By node and address. Each group of a device counts as one.
    devices: HashMap<(Arc<str>, String), LastSample>,
}

struct LastSample {
    time: UnixMillis,
    sample: Sample,
    /// The time since the sample before.
    interval: Option<Duration>,
    read_at: Instant,
}

fn with_values(sample: &Sample) -> impl Iterator<Item = &MetricInfo> {
    let present = sample.readings().filter(|(_, value)| !matches!(value, Value::Absent(_)));
    present.map(|(metric, _)| metric)
}

/// An update that ends the series of `metrics` at `time`, if there are any.
fn ending<'a>(
    (node, device): &(Arc<str>, String),
    time: UnixMillis,
    metrics: impl Iterator<Item = &'a MetricInfo>,
) -> Option<Update> {
    let metrics = Some(metrics.cloned().collect::<Vec<_>>()).filter(|list| !list.is_empty())?;
    let values = vec![Value::Scaled(0); metrics.len()];
    let layout = Arc::new(Layout { device: device.clone(), metrics });
    let body = Body::Sample(Sample { layout, values });
    let record = Record { node: node.clone(), time, clock: Clock::Synced, body };
    Some(Update { record, origin: UpdateOrigin::Ended })
}

impl Staleness {
    pub fn new(stale_after: Duration) -> Self {
        Self { stale_after, devices: HashMap::new() }
    }

    /// Ends the series that had a value before `record`, and have none in it.
    pub fn observe(&mut self, record: &Record, now: Instant) -> Option<Update> {
        let Body::Sample(sample) = &record.body else { return None };
        let (key, time) = ((record.node.clone(), sample.layout.device.clone()), record.time);
        // A metric may have moved to another group, which gives it a value at this very time.
        let just_before = UnixMillis(time.0.saturating_sub(1));
        let (ended, interval) = match self.devices.get(&key) {
            Some(last) if last.time >= time => return None,
            Some(last) => {
                let is_kept = |metric| with_values(sample).any(|kept| kept == metric);
                let gone = with_values(&last.sample).filter(|metric| !is_kept(*metric));
                let at = if last.time < just_before { just_before } else { time };
                let interval = millis_between(last.time, time).unsigned_abs();
                (ending(&key, at, gone), Some(Duration::from_millis(interval)))
            }
            // An earlier run may have pushed values for these.
            None => {
                let failing = sample.readings().filter(|(_, value)| {
                    matches!(value, Value::Absent(why) if *why != Absence::Unsupported)
                });
                (ending(&key, time, failing.map(|(metric, _)| metric)), None)
            }
        };
        if interval.is_some() || self.devices.len() < MAX_DEVICES {
            let last = LastSample { time, sample: sample.clone(), interval, read_at: now };
            self.devices.insert(key, last);
        }
        ended
    }

    /// Ends the series of the devices that have fallen silent. Call it only when the store has no
    /// more to give.
    ///
    /// They end before the next sample was due, so samples that were only delayed are in order.
    pub fn end_silent(&mut self, now: Instant) -> Vec<Update> {
        let mut ended = Vec::new();
        self.devices.retain(|key, last| {
            // One sample does not show how long its device means to be silent.
            let Some(interval) = last.interval else { return true };
            if now - last.read_at <= self.stale_after.max(interval.saturating_mul(SILENT_AFTER)) {
                return true;
            }
            let time =
                UnixMillis(last.time.0.saturating_add((interval.as_millis() as i64 / 2).max(1)));
            ended.extend(ending(key, time, with_values(&last.sample)));
            false
        });
        ended
    }
}

#[cfg(test)]
mod tests {
    use emberwire_schema::Metric;

    use super::*;
    use crate::testing::{record, sample_of};

    fn described(update: Update) -> (i64, Vec<String>) {
        let Body::Sample(sample) = update.record.body else { unreachable!() };
        (update.record.time.0, sample.layout.metrics.iter().map(|it| it.name.clone()).collect())
    }

    #[test]
    fn a_series_ends_once_when_its_reading_goes_and_all_end_when_the_device_is_silent() {
        let (mut staleness, start) = (Staleness::new(Duration::from_secs(60)), Instant::now());
        let mut observe = |millis, power: Value| {
            let body = sample_of("gpu", &[(Metric::POWER, power), (Metric::SOC_OK, 1.into())]);
            staleness.observe(&record("a", millis, body), start).map(described)
        };
        let absent = Value::Absent(Absence::DriverError);
        assert_eq!(observe(1000, 7.into()), None);
        assert_eq!(observe(500, absent), None, "a backlog ends nothing");
        assert_eq!(observe(2000, absent), Some((1999, vec!["power_w".into()])));
        assert_eq!(observe(3000, absent), None);

        let mut silent = |seconds| -> Vec<_> {
            let ended = staleness.end_silent(start + Duration::from_secs(seconds));
            ended.into_iter().map(described).collect()
        };
        assert_eq!(silent(60), []);
        assert_eq!(silent(61), [(3500, vec!["soc_ok".into()])]);
        assert_eq!(silent(62), []);
    }
}
