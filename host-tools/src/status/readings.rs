//! A device's latest readings, put together from the groups in which they travel.

use std::time::Duration;

use emberwire_schema::descriptor::{Descriptor, DeviceKind, Quantity};
use emberwire_schema::{MetricInfo, Sample, UnixMillis};

use super::millis_between;

/// The most groups of one device, which is room for 2,048 metrics.
const MAX_GROUPS: usize = 64;

/// One metric's value, with its meaning.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub metric: &'a MetricInfo,
    pub descriptor: Descriptor<'a>,
    /// In the metric's own unit.
    pub value: f64,
}

/// The readings of `sample` that have a value.
pub(crate) fn of_sample(sample: &Sample) -> impl Iterator<Item = Reading<'_>> {
    let kind = DeviceKind::of(&sample.layout.device);
    sample.readings().filter_map(move |(metric, value)| {
        let value = value.to_f64(metric.decimals)?;
        Some(Reading { metric, descriptor: Descriptor::of(metric, kind), value })
    })
}

/// The newest sample of each group of one device.
#[derive(Debug, Default)]
pub(crate) struct DeviceReadings {
    /// The newest comes first.
    groups: Vec<(UnixMillis, Sample)>,
}

impl DeviceReadings {
    /// Takes a sample unless its group has a newer one, and returns whether it did.
    ///
    /// A group that lags the others by more than `stale_after` is no longer sent, and is dropped.
    pub fn add(&mut self, time: UnixMillis, sample: &Sample, stale_after: Duration) -> bool {
        let is_same_group = |other: &Sample| other.layout.device == sample.layout.device;
        if self.groups.iter().any(|(known, other)| is_same_group(other) && *known > time) {
            return false;
        }
        self.groups.retain(|(_, other)| !is_same_group(other));
        let place = self.groups.partition_point(|(known, _)| *known > time);
        self.groups.reserve_exact(1);
        self.groups.insert(place, (time, sample.clone()));
        let (newest, limit) = (self.groups[0].0, stale_after.as_millis() as i64);
        self.groups.retain(|(time, _)| millis_between(*time, newest) <= limit);
        self.groups.truncate(MAX_GROUPS);
        place < self.groups.len()
    }

    /// The time of the newest sample.
    pub fn time(&self) -> Option<UnixMillis> {
        self.groups.first().map(|(time, _)| *time)
    }

    /// Each metric that has a value, once. A metric that has moved to another group is taken from
    /// the newer of the two, also if it is absent there.
    pub fn iter(&self) -> impl Iterator<Item = Reading<'_>> {
        self.groups.iter().enumerate().flat_map(move |(place, (_, sample))| {
            let newer = self.groups[..place].iter().flat_map(|(_, newer)| &newer.layout.metrics);
            of_sample(sample)
                .filter(move |reading| !newer.clone().any(|metric| metric == reading.metric))
        })
    }

    /// The `hw_type` of a part whose health flag is false.
    pub fn unhealthy_part(&self) -> Option<&str> {
        let flags = self.iter().filter(|it| it.descriptor.quantity == Quantity::Health);
        let mut labels = flags.filter(|it| it.value == 0.0).flat_map(|it| it.descriptor.labels());
        labels.find_map(|(label, part)| (label == "hw_type").then_some(part))
    }
}
