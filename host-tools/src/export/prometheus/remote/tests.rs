//! Delivery to a model of Prometheus, which counts requests. The real one is in tests/e2e.

use std::collections::HashMap;
use std::sync::Mutex;

use emberwire_schema::{Metric, Record};

use super::client::{Answer, Refusal, Server};
use super::request::WriteRequest;
use super::*;
use crate::export::control::Stopped;
use crate::export::pump::Destination;
use crate::testing::{record, sample_of};

/// A server with no window for late samples, which takes a request whole or not at all.
#[derive(Default)]
struct Model {
    oldest: i64,
    times: HashMap<String, Vec<i64>>,
    requests: usize,
}

impl Server for Arc<Mutex<Model>> {
    fn send(&mut self, request: &WriteRequest) -> Result<Answer, Stopped> {
        let mut model = self.lock().unwrap();
        model.requests += 1;
        let mut times = model.times.clone();
        for series in &request.series {
            assert!(series.labels.is_sorted_by_key(|label| &label.name));
            let node = series.labels.iter().find(|label| label.name == "node");
            let times = times.entry(node.map_or("", |node| &node.value).into()).or_default();
            for time in series.samples.iter().map(|sample| sample.timestamp) {
                if time < model.oldest {
                    return Ok(Answer::Refused {
                        refusal: Refusal::TooOld,
                        server_said: String::new(),
                    });
                } else if times.last().is_some_and(|newest| time <= *newest) {
                    return Ok(Answer::Refused {
                        refusal: Refusal::OutOfOrder,
                        server_said: String::new(),
                    });
                }
                times.push(time);
            }
        }
        model.times = times;
        Ok(Answer::Accepted)
    }
}

fn samples(node: &str, times: impl IntoIterator<Item = i64>) -> Vec<Record> {
    let body = sample_of("gpu", &[(Metric::POWER, 1.into())]);
    times.into_iter().map(|time| record(node, time, body.clone())).collect()
}

/// Returns what was skipped.
fn deliver(model: &Arc<Mutex<Model>>, batches: Vec<Vec<Record>>) -> Vec<(String, SkipReason, u64)> {
    let tally = Arc::new(Tally::new(NAME, explain));
    let mut writer = RemoteWrite::new(model.clone(), tally.clone());
    for batch in batches {
        writer.deliver(batch.into_iter().map(Into::into).collect()).unwrap();
    }
    let skipped = std::mem::take(&mut tally.counts().skipped);
    skipped.into_iter().map(|((node, reason), count)| (node, reason, count)).collect()
}

#[test]
fn what_is_too_old_costs_few_requests_and_nothing_younger() {
    for (oldest, most_requests) in [(1, 14), (400, 14), (999, 14), (1000, 2)] {
        let model = Arc::new(Mutex::new(Model { oldest, ..Model::default() }));
        let skipped = deliver(&model, vec![samples("a", 0..1000)]);
        assert_eq!(skipped, [("a".into(), SkipReason::TooOld, oldest as u64)]);
        let model = model.lock().unwrap();
        assert_eq!(model.times.get("a").cloned().unwrap_or_default(), Vec::from_iter(oldest..1000));
        assert!(model.requests <= most_requests, "{} requests", model.requests);
    }
}

#[test]
fn a_refused_backlog_costs_one_request_and_no_live_data() {
    let model = Arc::default();
    let mixed = [samples("a", 0..500), samples("a", [1001]), samples("b", 0..3)].concat();
    let skipped = deliver(&model, vec![samples("a", [1000]), mixed]);
    assert_eq!(skipped, [("a".into(), SkipReason::OutOfOrder, 500)]);
    let model = model.lock().unwrap();
    assert_eq!((&model.times["a"][..], &model.times["b"][..]), (&[1000, 1001][..], &[0, 1, 2][..]));
    assert_eq!(model.requests, 3);
}

#[test]
fn records_that_are_sent_again_after_a_crash_take_no_new_ones_with_them() {
    let model = Arc::default();
    deliver(&model, vec![samples("a", 0..7)]);
    let skipped = deliver(&model, vec![[samples("a", 0..20), samples("b", 0..20)].concat()]);
    assert_eq!(skipped, [("a".into(), SkipReason::OutOfOrder, 7)]);
    assert!(model.lock().unwrap().times.values().all(|times| *times == Vec::from_iter(0..20)));
}
