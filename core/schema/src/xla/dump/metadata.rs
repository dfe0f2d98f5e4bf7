//! Turns the text of an `HloModuleMetadataProto` into an entry.

use std::time::Duration;

use super::Cause;
use crate::pb::xla::compilation_log_entry::CompilationStage;
use crate::pb::xla::{CompilationLogEntry, KeyValueMetric, PassMetrics, TagMetric};
use crate::xla::textproto::{Line, unquote};
use crate::xla::{key, tag};

/// One `pass_metadata` block. Times are in microseconds since 1970.
#[derive(Default)]
struct Pass {
    name: String,
    pipeline: String,
    module_id: u64,
    start: u64,
    end: u64,
    metrics: Vec<KeyValueMetric>,
}

#[derive(Default)]
struct Module {
    id: u64,
    passes: Vec<Pass>,
}

pub(super) fn parse(text: &str) -> Result<CompilationLogEntry, Cause> {
    let (mut module, mut blocks) = (Module::default(), Vec::new());
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if !line.ends_with('\n') && line.trim() != "}" {
            return Err(Cause::Incomplete);
        }
        let applied = Line::parse(line).and_then(|line| module.apply(line, &mut blocks));
        applied.ok_or(Cause::Malformed(index + 1))?;
    }
    if blocks.is_empty() { module.into_entry() } else { None }.ok_or(Cause::Incomplete)
}

impl Module {
    /// Takes in one line, inside the open `blocks`. Fields that we do not know are skipped.
    fn apply<'a>(&mut self, line: Line<'a>, blocks: &mut Vec<&'a str>) -> Option<()> {
        match line {
            Line::Blank => {}
            Line::Close => _ = blocks.pop()?,
            Line::Open(name) => {
                blocks.push(name);
                match blocks[..] {
                    ["pass_metadata"] => self.passes.push(Pass::default()),
                    ["pass_metadata", "kv_metrics"] => {
                        self.passes.last_mut()?.metrics.push(KeyValueMetric::default());
                    }
                    _ => {}
                }
            }
            Line::Field(name, value) => match blocks[..] {
                [] if name == "canonical_module_id" => self.id = value.parse().ok()?,
                ["pass_metadata"] => self.passes.last_mut()?.set(name, value)?,
                ["pass_metadata", "kv_metrics"] => {
                    let metric = self.passes.last_mut()?.metrics.last_mut()?;
                    match name {
                        "key" => metric.key = unquote(value)?,
                        "value" => metric.value = value.parse().ok()?,
                        _ => {}
                    }
                }
                _ => {}
            },
        }
        Some(())
    }

    fn into_entry(self) -> Option<CompilationLogEntry> {
        let start = self.passes.iter().map(|pass| pass.start).min()?;
        let end = self.passes.iter().map(|pass| pass.end.max(pass.start)).max()?;
        let depths = depths(&self.passes);
        let passes = self.passes.into_iter().zip(depths);
        let prost_types::Duration { seconds, nanos } = duration(end);
        Some(CompilationLogEntry {
            timestamp: Some(prost_types::Timestamp { seconds, nanos }),
            stage: CompilationStage::HloPasses.into(),
            duration: Some(duration(end - start)),
            task_index: -1,
            pass_metrics: passes.map(|(pass, depth)| pass.into_metrics(end, depth)).collect(),
            module_ids: vec![self.id],
            tag: vec![TagMetric { key: tag::COMPILER.into(), value: "xla".into() }],
            ..CompilationLogEntry::default()
        })
    }
}

impl Pass {
    fn set(&mut self, field: &str, value: &str) -> Option<()> {
        match field {
            "pass_name" => self.name = unquote(value)?,
            "pipeline_name" => self.pipeline = unquote(value)?,
            "module_id" => self.module_id = value.parse().ok()?,
            "start_timestamp_usec" => self.start = value.parse().ok()?,
            "end_timestamp_usec" => self.end = value.parse().ok()?,
            _ => {}
        }
        Some(())
    }

    fn into_metrics(self, stage_end: u64, depth: usize) -> PassMetrics {
        let before_end = 0i64.saturating_sub_unsigned(stage_end - self.start).saturating_mul(1000);
        let ours = [(key::START_NS, before_end), (key::DEPTH, depth as i64)]
            .map(|(key, value)| KeyValueMetric { key: key.into(), value });
        PassMetrics {
            module_id: self.module_id,
            pass_name: self.name,
            pass_duration: Some(duration(self.end.saturating_sub(self.start))),
            custom_metrics: None,
            kv_metrics: ours.into_iter().chain(self.metrics).collect(),
        }
    }
}

/// A pass lies in an earlier one that is still running. Times are whole microseconds, so when it
/// begins just as that one ends, the name of its pipeline decides.
fn depths(passes: &[Pass]) -> Vec<usize> {
    let mut running: Vec<&Pass> = Vec::new();
    let mut depths = Vec::with_capacity(passes.len());
    for pass in passes {
        let encloses = |outer: &Pass| {
            pass.end <= outer.end && (pass.start < outer.end || pass.pipeline == outer.name)
        };
        running.truncate(running.iter().rposition(|outer| encloses(outer)).map_or(0, |at| at + 1));
        depths.push(running.len());
        running.push(pass);
    }
    depths
}

fn duration(micros: u64) -> prost_types::Duration {
    let duration = Duration::from_micros(micros);
    prost_types::Duration {
        seconds: duration.as_secs() as i64,
        nanos: duration.subsec_nanos() as i32,
    }
}
