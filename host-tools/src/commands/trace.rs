//! `emberwire trace`: one timeline for Perfetto, in the Trace Event format.

mod compiles;
mod writer;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueHint;
use emberwire_schema::pb::v1::{self, event::Kind};
use emberwire_schema::{Body, Record, UnixMillis};
use serde_json::json;
use writer::{Micros, TraceWriter};

use crate::compiles::group::CompileGrouper;
use crate::console::say;
use crate::format::text::{describe_event, describe_loss};
use crate::input::{self, Input};
use crate::{output, units};

/// Alerts that may be raised at once. Further ones show as their two instants alone.
const MAX_RAISED: usize = 65_536;

const EXAMPLES: &str = "\
Examples:
  emberwire trace store/ --node edge-7 --since 1h -o trace.json
  emberwire trace compiles.pb -o trace.json

Open the file at https://ui.perfetto.dev.";

/// Write passes, device metrics, inferences and alerts as one Perfetto timeline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A link, capture or store, a sample CSV, a .pb file, or an XLA dump directory
    #[arg(value_hint = ValueHint::AnyPath)]
    source: String,
    /// The trace to write, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    #[command(flatten)]
    input: input::Options,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    output::refuse_same_file(&args.source, &args.output)?;
    let mut input = Input::open(&args.source, &args.input)?;
    let events = output::replace(&args.output, |out| {
        let mut timeline = Timeline::new(out)?;
        input.for_each(|record| timeline.add(&record))?;
        input.finish()?;
        timeline.finish()
    })?;
    say!("wrote {}", units::count(events, "trace event"));
    Ok(())
}

struct Timeline<W> {
    writer: TraceWriter<W>,
    grouper: CompileGrouper,
    raised: BTreeMap<AlertTrack, RaisedAlert>,
    latest: Micros,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct AlertTrack {
    node: Arc<str>,
    name: String,
}

struct RaisedAlert {
    start: Micros,
    message: String,
}

fn micros(time: UnixMillis) -> Micros {
    time.0.saturating_mul(1000)
}

impl<W: Write> Timeline<W> {
    fn new(out: W) -> Result<Self> {
        let writer = TraceWriter::new(out)?;
        Ok(Self {
            writer,
            grouper: CompileGrouper::default(),
            raised: BTreeMap::new(),
            latest: Micros::MIN,
        })
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        let (node, at, device) = (&record.node, micros(record.time), record.body.device());
        self.latest = self.latest.max(at);
        match &record.body {
            Body::Sample(sample) => {
                for (metric, value) in sample.readings() {
                    if let Some(value) = value.to_f64(metric.decimals).filter(|v| v.is_finite()) {
                        self.writer.counter(node, device, at, &metric.name, value)?;
                    }
                }
            }
            Body::Compilation(_) => {
                for compile in self.grouper.push(record) {
                    compiles::draw(&mut self.writer, &compile)?;
                }
            }
            Body::Inference { result, .. } => self.inference(record, result)?,
            Body::Event { event, .. } => self.event(record, event)?,
            Body::Loss { loss, .. } => {
                let args = json!({"device": device, "what": describe_loss(loss)});
                self.writer.instant(node, "losses", at, "loss", &args)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// A record stands for many runs. Its slice is as long as the median one.
    fn inference(&mut self, record: &Record, result: &v1::Inference) -> Result<()> {
        let (node, at) = (&record.node, micros(record.time));
        let name = format!("inference {} on {}", result.model, record.body.device());
        let latency = result.latency.unwrap_or_default();
        for (series, nanos) in [("p50_ms", latency.p50_ns), ("p99_ms", latency.p99_ns)] {
            self.writer.counter(node, &name, at, series, nanos as f64 / 1e6)?;
        }
        let operators = result.operators.iter().map(|op| (op.name.clone(), json!(op.total_ns)));
        let args = json!({
            "runs": result.runs,
            "verdict": result.verdict().as_str_name(),
            "operator_ns": serde_json::Map::from_iter(operators),
        });
        let span = at.saturating_sub((latency.p50_ns / 1000) as Micros)..at;
        let track = self.writer.free_track(node, &name, &span)?;
        self.writer.slice(track, span, "inference", &result.model, &args)
    }

    fn event(&mut self, record: &Record, event: &v1::Event) -> Result<()> {
        let (node, at, device) = (&record.node, micros(record.time), record.body.device());
        self.writer.instant(
            node,
            "events",
            at,
            &describe_event(event),
            &json!({"device": device}),
        )?;
        let key = AlertTrack { node: node.clone(), name: format!("alert {} {device}", event.name) };
        match event.kind() {
            Kind::AlertRaised if self.raised.len() < MAX_RAISED => {
                self.raised
                    .entry(key)
                    .or_insert_with(|| RaisedAlert { start: at, message: event.message.clone() });
                Ok(())
            }
            Kind::AlertCleared => self.close_alert(&key, at),
            _ => Ok(()),
        }
    }

    fn close_alert(&mut self, key: &AlertTrack, end: Micros) -> Result<()> {
        let Some(RaisedAlert { start, message }) = self.raised.remove(key) else { return Ok(()) };
        let track = self.writer.free_track(&key.node, &key.name, &(start..end))?;
        self.writer.slice(track, start..end, "alert", &key.name, &json!({"message": message}))
    }

    /// Returns the number of events.
    fn finish(mut self) -> Result<u64> {
        for compile in std::mem::take(&mut self.grouper).finish() {
            compiles::draw(&mut self.writer, &compile)?;
        }
        while let Some(key) = self.raised.keys().next().cloned() {
            self.close_alert(&key, self.latest)?;
        }
        self.writer.finish()
    }
}

#[cfg(test)]
mod tests;
