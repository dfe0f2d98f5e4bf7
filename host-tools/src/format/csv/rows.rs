//! Joins the groups of a large device into one row, and keeps the rows in their order.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use emberwire_core::MAX_METRICS;
use emberwire_schema::descriptor::group;
use emberwire_schema::{Body, Layout, MetricInfo, Record, Sample, UnixMillis};

/// The most rows that wait. Beyond that, a group that comes later gets a row of its own.
const MAX_WAITING: usize = 32_768;
/// How long a row of a live source waits. Each group's frame may wait out the agent's `max-delay`.
const MAX_WAIT: Duration = Duration::from_secs(15);

/// The node, the device and the time.
type RowKey = (Arc<str>, String, UnixMillis);

struct Row {
    /// The record of the group that came first.
    record: Record,
    /// The other groups.
    others: Vec<Sample>,
    /// `None` if it is whole.
    waiting: Option<(RowKey, Instant)>,
}

impl Row {
    fn groups(&self) -> impl Iterator<Item = &Sample> + Clone {
        let first = if let Body::Sample(first) = &self.record.body { Some(first) } else { None };
        first.into_iter().chain(&self.others)
    }

    /// Only a device's last group has room to spare, and its number says how many there are.
    fn is_whole(&self) -> bool {
        let last = self.groups().find(|sample| sample.values.len() < MAX_METRICS);
        last.is_some_and(|last| number(last) <= self.groups().count())
    }

    /// Whether `sample` belongs in this row. One that repeats a group or a metric is another reading.
    fn lacks(&self, sample: &Sample) -> bool {
        let is_new = |metric: &MetricInfo| {
            self.groups().flat_map(|it| &it.layout.metrics).all(|held| held.name != metric.name)
        };
        self.groups().all(|other| number(other) != number(sample))
            && sample.layout.metrics.iter().all(is_new)
    }

    fn into_record(self) -> Record {
        let address = self.record.body.device();
        if self.others.is_empty() && group::device_of(address) == address {
            return self.record;
        }
        let metrics = self.groups().flat_map(|it| it.layout.metrics.iter().cloned()).collect();
        let values = self.groups().flat_map(|it| it.values.iter().copied()).collect();
        let layout = Arc::new(Layout { device: group::device_of(address).into(), metrics });
        Record { body: Body::Sample(Sample { layout, values }), ..self.record }
    }
}

/// The number of the group that `sample` is, from 1.
fn number(sample: &Sample) -> usize {
    group::number_of(&sample.layout.device).into()
}

#[derive(Default)]
pub(super) struct Rows {
    queue: VecDeque<Row>,
    /// How many rows have left the queue.
    taken: usize,
    /// The numbers of the rows that lack a group.
    waiting: HashMap<RowKey, usize>,
}

impl Rows {
    /// Whether `sample` can be written at once, without going through the queue.
    pub fn can_bypass(&self, sample: &Sample) -> bool {
        self.queue.is_empty() && sample.values.len() < MAX_METRICS && number(sample) == 1
    }

    pub fn push(&mut self, record: &Record, sample: &Sample) {
        let device = group::device_of(&sample.layout.device);
        let key = (record.node.clone(), device.to_owned(), record.time);
        let row = self.waiting.get(&key).map(|place| &mut self.queue[place - self.taken]);
        match row.filter(|row| row.lacks(sample)) {
            Some(row) => {
                row.others.push(sample.clone());
                if row.is_whole() {
                    row.waiting = None;
                    self.waiting.remove(&key);
                }
            }
            None => {
                let mut row = Row { record: record.clone(), others: Vec::new(), waiting: None };
                if !row.is_whole() {
                    self.waiting.insert(key.clone(), self.taken + self.queue.len());
                    row.waiting = Some((key, Instant::now()));
                }
                self.queue.push_back(row);
            }
        }
    }

    /// The next row, if it is whole or there is no room for it to wait.
    pub fn pop_whole(&mut self) -> Option<Record> {
        let is_ready = self.queue.front()?.waiting.is_none() || self.queue.len() > MAX_WAITING;
        is_ready.then(|| self.pop()).flatten()
    }

    /// The next row, if it is whole or has waited long enough.
    pub fn pop_overdue(&mut self) -> Option<Record> {
        let waiting = self.queue.front()?.waiting.as_ref();
        waiting.is_none_or(|(_, since)| since.elapsed() > MAX_WAIT).then(|| self.pop()).flatten()
    }

    /// The next row, with the groups that it has.
    pub fn pop(&mut self) -> Option<Record> {
        let row = self.queue.pop_front()?;
        if let Some((key, _)) = &row.waiting
            && self.waiting.get(key) == Some(&self.taken)
        {
            self.waiting.remove(key);
        }
        self.taken += 1;
        Some(row.into_record())
    }
}

#[cfg(test)]
mod tests {
    use emberwire_schema::Metric;

    use super::*;
    use crate::testing::{record, sample_of};

    #[test]
    fn groups_join_in_any_order_and_a_lost_one_costs_only_its_cells() {
        let mut rows = Rows::default();
        let mut popped = Vec::new();
        for (time, address, metrics) in [
            (1, "host#group3", 6),
            (2, "host#group3", 6),
            (1, "gpu", 7),
            (1, "host", 32),
            (2, "host", 32),
            (1, "host#group2", 32),
            (2, "host", 32),
        ] {
            let names = Vec::from_iter((0..metrics).map(|n| format!("{address}_{n}")));
            let metrics = names.iter().map(|name| (Metric::custom(name, "", 0), 1.into()));
            let body = sample_of(address, &Vec::from_iter(metrics));
            let Body::Sample(sample) = &body else { unreachable!() };
            rows.push(&record("box", time, body.clone()), sample);
            popped.extend(std::iter::from_fn(|| rows.pop_whole()));
        }
        assert_eq!(popped.len(), 1);
        popped.extend(std::iter::from_fn(|| rows.pop()));
        let brief = |record: &Record| match &record.body {
            Body::Sample(it) => {
                format!("{} {} {}", record.time.0, it.layout.device, it.values.len())
            }
            _ => unreachable!(),
        };
        let shown: Vec<_> = popped.iter().map(brief).collect();
        assert_eq!(shown, ["1 host 70", "2 host 38", "1 gpu 7", "2 host 32"]);
        assert!(rows.waiting.is_empty());
    }

    #[test]
    fn samples_of_one_metric_never_share_a_row() {
        let mut rows = Rows::default();
        for address in ["rack#group2", "rack#group3"] {
            let body = sample_of(address, &[(Metric::POWER, 1.into())]);
            let Body::Sample(sample) = &body else { unreachable!() };
            rows.push(&record("box", 1, body.clone()), sample);
        }
        assert_eq!(std::iter::from_fn(|| rows.pop()).count(), 2);
    }
}
