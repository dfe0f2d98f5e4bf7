//! `emberwire trace`: one timeline for Perfetto, in the Trace Event format.

mod alerts;
mod compiles;
mod writer;

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use alerts::AlertSlices;
use anyhow::Result;
use clap::ValueHint;
use emberwire_core::SessionId;
use emberwire_schema::descriptor::group;
use emberwire_schema::descriptor::table::TableKind;
use emberwire_schema::pb::v1;
use emberwire_schema::{Body, Record, Sample, Value};
use serde_json::json;
use writer::{Micros, TraceWriter, micros};

use crate::compiles::group::CompileGrouper;
use crate::console::say;
use crate::format::text::{describe_event, describe_loss};
use crate::input::{self, Input, Next};
use crate::{output, units};

/// The most devices whose last sample is kept, to mark where a reading goes absent.
const MAX_DEVICES: usize = 65_536;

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
    let options = input::Options { frames: true, ..args.input.clone() };
    let mut input = Input::open(&args.source, &options)?;
    let events = output::replace(&args.output, |out| {
        let mut timeline = Timeline::new(out)?;
        loop {
            match input.next()? {
                Next::Record(record) => timeline.add(&record, input.session())?,
                Next::Idle => {}
                Next::End => break,
            }
        }
        input.finish()?;
        timeline.finish()
    })?;
    say!("wrote {}", units::count(events, "trace event"));
    Ok(())
}

struct Timeline<W> {
    writer: TraceWriter<W>,
    grouper: CompileGrouper,
    alerts: AlertSlices,
    /// By node and address.
    last_samples: HashMap<(Arc<str>, String), Sample>,
    latest: Micros,
}

impl<W: Write> Timeline<W> {
    fn new(out: W) -> Result<Self> {
        let writer = TraceWriter::new(out)?;
        Ok(Self {
            writer,
            grouper: CompileGrouper::default(),
            alerts: AlertSlices::default(),
            last_samples: HashMap::new(),
            latest: Micros::MIN,
        })
    }

    fn add(&mut self, record: &Record, session: Option<SessionId>) -> Result<()> {
        let (node, at, device) = (&record.node, micros(record.time), record.body.device());
        self.latest = self.latest.max(at);
        match &record.body {
            Body::Sample(sample) => self.sample(node, at, sample)?,
            Body::Compilation(_) => {
                for compile in self.grouper.push(record) {
                    compiles::draw(&mut self.writer, &compile)?;
                }
            }
            Body::Inference { result, .. } => self.inference(record, result)?,
            Body::Event { event, .. } => {
                let (track, title, args) = match TableKind::of(event) {
                    Some(kind) => ("tables", kind.name().into(), json!({"rows": event.message})),
                    None => ("events", describe_event(event), json!({"device": device})),
                };
                self.writer.instant(node, track, at, &title, &args)?;
            }
            Body::Loss { loss, .. } => {
                let args = json!({"device": device, "what": describe_loss(loss)});
                self.writer.instant(node, "losses", at, "loss", &args)?;
            }
            _ => {}
        }
        self.alerts.add(&mut self.writer, record, session)
    }

    /// A viewer draws a counter on at its last value, so an instant marks where a reading ends.
    fn sample(&mut self, node: &Arc<str>, at: Micros, sample: &Sample) -> Result<()> {
        let (address, has_room) = (&sample.layout.device, self.last_samples.len() < MAX_DEVICES);
        let (key, device) = ((node.clone(), address.clone()), group::device_of(address));
        let last = self.last_samples.remove(&key);
        for (metric, value) in sample.readings() {
            if let Value::Absent(why) = value {
                if last.as_ref().is_some_and(|last| last.get(metric.as_metric()).is_some()) {
                    let name = format!("{device} {} is absent", metric.name);
                    let args = json!({"reason": v1::Absence::from(why).as_str_name()});
                    self.writer.instant(node, "absent readings", at, &name, &args)?;
                }
            } else if let Some(value) = value.to_f64(metric.decimals).filter(|v| v.is_finite()) {
                self.writer.counter(node, device, at, &metric.name, value)?;
            }
        }
        if has_room || last.is_some() {
            self.last_samples.insert(key, sample.clone());
        }
        Ok(())
    }

    /// A record stands for many runs. Its slice is as long as the median one.
    fn inference(&mut self, record: &Record, result: &v1::Inference) -> Result<()> {
        let (node, at) = (&record.node, micros(record.time));
        let name = format!("inference {} on {}", result.model, record.body.device());
        let latency = result.latency.unwrap_or_default();
        let counters = [("p50_ms", latency.p50_ns), ("p99_ms", latency.p99_ns)];
        for (series, nanos) in counters.into_iter().filter(|_| result.latency.is_some()) {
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

    /// Returns the number of events.
    fn finish(mut self) -> Result<u64> {
        for compile in std::mem::take(&mut self.grouper).finish() {
            compiles::draw(&mut self.writer, &compile)?;
        }
        self.alerts.finish(&mut self.writer, self.latest)?;
        self.writer.finish()
    }
}

#[cfg(test)]
mod tests;
