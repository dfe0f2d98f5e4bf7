//! The latest state of each node, as a scrape shows it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use emberwire_schema::pb::v1::{event::Kind, loss::Cause};
use emberwire_schema::{Body, Record, UnixMillis};

use crate::compiles::outline::Outline;
use crate::export::prometheus::exposition::Page;
use crate::export::series::{self, Subject, label_value};
use crate::export::{MAX_AHEAD_MILLIS, MAX_NODES, family};

/// The most devices, models, alerts and stages of one node, together.
const MAX_SUBJECTS: usize = 256;

#[derive(Default)]
struct NodeState {
    heard: UnixMillis,
    latest: Vec<Latest>,
    /// Addresses and names.
    devices: Vec<(String, String)>,
    records: u64,
    worker_failures: u64,
    lost: Vec<(Cause, u64)>,
    /// By the stage's name.
    stages: Vec<(&'static str, StageTotal)>,
}

/// The newest record about one subject.
struct Latest {
    subject: Subject,
    record: Record,
    /// When that record arrived.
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

pub(in crate::export::prometheus) struct Registry {
    nodes: BTreeMap<Arc<str>, NodeState>,
    stale_after_millis: i64,
    untracked: u64,
}

impl Registry {
    pub fn new(stale_after: Duration, last_seen: BTreeMap<String, i64>) -> Self {
        let node = |(name, heard): (String, i64)| {
            (name.into(), NodeState { heard: UnixMillis(heard), ..NodeState::default() })
        };
        let nodes = last_seen.into_iter().take(MAX_NODES).map(node).collect();
        Self { nodes, stale_after_millis: stale_after.as_millis() as i64, untracked: 0 }
    }

    /// Takes a record that arrived at `now`.
    pub fn observe(&mut self, record: &Record, now: UnixMillis) {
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
                node.devices = devices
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

        let Some(subject) = Subject::of(record) else { return };
        let full = node.latest.len() >= MAX_SUBJECTS;
        match node.latest.iter_mut().find(|latest| latest.subject == subject) {
            Some(Latest { record: latest, heard, .. }) => {
                // A backlog must not hide the present, nor may a clock that was set back.
                let set_back = latest.time.0 > now.0 + MAX_AHEAD_MILLIS
                    || matches!(subject, Subject::Device(_))
                        && now.0 - heard.0 > self.stale_after_millis;
                if record.time >= latest.time || set_back {
                    (*latest, *heard) = (series::strip_unused(record), now);
                }
            }
            None if full => self.untracked += 1,
            None => node.latest.push(Latest {
                subject,
                record: series::strip_unused(record),
                heard: now,
            }),
        }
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
        let fresh = |heard: UnixMillis| now.0.saturating_sub(heard.0) <= self.stale_after_millis;
        if !fresh(node.heard) {
            return;
        }
        for (address, name) in &node.devices {
            page.add(family::DEVICE_INFO, &[label, ("hw_id", address), ("hw_name", name)], 1.0);
        }
        // Alerts, models and compiles report rarely, so they stand for as long as their node does.
        for Latest { subject, record, heard } in &node.latest {
            if fresh(*heard) || !matches!(subject, Subject::Device(_)) {
                series::each(record, |family, labels, value| page.add(family, labels, value));
            }
        }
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
mod tests {
    use emberwire_schema::pb::v1;
    use emberwire_schema::{Absence, Metric, Value};

    use super::*;
    use crate::testing::{event, record, sample_of};

    fn registry() -> Registry {
        Registry::new(Duration::from_secs(60), BTreeMap::new())
    }

    fn scrape(registry: &Registry, now: i64) -> Vec<String> {
        let mut page = Page::default();
        registry.render(&mut page, None, 100, UnixMillis(now));
        let text = page.into_pieces().concat();
        text.lines().filter(|line| !line.starts_with('#')).map(Into::into).collect()
    }

    fn power(time: i64, watts: i32) -> Record {
        record("a", time, sample_of("gpu", &[(Metric::POWER, (watts * 1000).into())]))
    }

    fn shown_power(registry: &Registry, now: i64) -> Option<String> {
        let prefix = r#"hw_power_watts{node="a",hw_id="gpu"} "#;
        scrape(registry, now).iter().find_map(|line| Some(line.strip_prefix(prefix)?.into()))
    }

    #[test]
    fn readings_are_in_base_units_and_text_stays_text() {
        let readings = [
            (Metric::TEMPERATURE_GPU, 51_218.into()),
            (Metric::TEMPERATURE_MEMORY, Value::Absent(Absence::Unsupported)),
            (Metric::FREQUENCY, 1_013_000.into()),
            (Metric::BUS_OK, 0.into()),
            (Metric::custom("power_w", "m\"W\\\n} 1", 0), 5.into()),
        ];
        let mut registry = registry();
        registry.observe(&record("a", 0, sample_of("g", &readings)), UnixMillis(1500));
        let expected = [
            r#"emberwire_lost_records_total{node="a",cause="link"} 0"#,
            r#"emberwire_node_last_seen_timestamp_seconds{node="a"} 1.5"#,
            r#"emberwire_reading{node="a",hw_id="g",metric="power_w",unit="m\"W\\\\n} 1"} 5"#,
            r#"emberwire_records_total{node="a"} 1"#,
            r#"emberwire_untracked_records_total 0"#,
            r#"emberwire_worker_failures_total{node="a"} 0"#,
            r#"hw_frequency_hertz{node="a",hw_id="g"} 1013000000"#,
            r#"hw_status{node="a",hw_id="g",hw_type="bus",hw_state="ok"} 0"#,
            r#"hw_temperature_celsius{node="a",hw_id="g",hw_sensor_location="gpu"} 51.218"#,
        ];
        assert_eq!(scrape(&registry, 2000), expected);
    }

    #[test]
    fn silence_withdraws_the_readings_but_not_the_last_seen_time() {
        let mut registry = registry();
        registry.observe(&power(1000, 7), UnixMillis(1000));
        registry.observe(&record("a", 1000, event(Kind::AlertRaised, "hot")), UnixMillis(1000));
        let loss = Body::Loss { device: String::new(), loss: v1::Loss::default() };
        registry.observe(&record("a", 60_000, loss), UnixMillis(60_000));
        assert_eq!(shown_power(&registry, 61_000).as_deref(), Some("7"));
        let silent = scrape(&registry, 61_001).join("\n");
        assert!(!silent.contains("hw_") && silent.contains("seconds{node=\"a\"} 1\n"), "{silent}");
        assert_eq!(registry.last_seen(UnixMillis(1000)).len(), 1);
        assert_eq!(registry.last_seen(UnixMillis(1001)).len(), 0);
    }

    #[test]
    fn neither_a_backlog_nor_a_wrong_clock_hides_the_present() {
        let mut registry = registry();
        for (time, watts, shown) in
            [(9000, 1, "1"), (5000, 2, "1"), (9_000_000, 3, "3"), (9500, 4, "4")]
        {
            registry.observe(&power(time, watts), UnixMillis(10_000));
            assert_eq!(shown_power(&registry, 10_000).as_deref(), Some(shown));
        }
    }
}
