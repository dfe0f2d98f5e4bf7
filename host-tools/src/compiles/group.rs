//! Joins the entries of one compile, which come as one record for each stage.

use std::collections::VecDeque;
use std::sync::Arc;

use emberwire_schema::pb::xla::CompilationLogEntry;
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage as Stage;
use emberwire_schema::xla::tag;
use emberwire_schema::{Body, Record, UnixMillis};
use prost::Message;

use super::passes::{self, Pass};
use crate::console::say_once;

/// The most compiles, and the most passes in them, that may wait for further stages. Beyond either
/// limit, the oldest compile counts as finished.
const MAX_OPEN: usize = 1024;
const MAX_OPEN_PASSES: usize = 200_000;
/// Longest module name that is kept, in characters.
const MAX_NAME: usize = 256;
/// An entry's own time is not used if it is this far from its record's: ten years, in milliseconds.
const MAX_CLOCK_ERROR: u64 = 3650 * 86_400_000;

#[derive(Debug)]
pub(crate) struct StageRun {
    pub stage: Stage,
    /// When the stage ended, in nanoseconds since 1970.
    pub end: i128,
    pub nanos: u64,
    pub passes: Vec<Pass>,
}

#[derive(Debug)]
pub(crate) struct Compile {
    pub node: Arc<str>,
    pub module: String,
    /// When its last stage ended.
    pub time: UnixMillis,
    pub stages: Vec<StageRun>,
    pub tvm: bool,
    pub cache_hit: bool,
    pub failed: bool,
    identity: CompileId,
}

/// Tells compiles of one module on one node apart. Module ids restart in each process.
#[derive(Debug, PartialEq)]
struct CompileId {
    module_ids: Vec<u64>,
    job: Option<String>,
    process_id: Option<i64>,
}

impl Compile {
    fn of(record: &Record, entry: CompilationLogEntry) -> Self {
        let tag = |key| entry.tag.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str());
        // The record's time is the delivery's. The entry's own places it among the other stages,
        // unless the node's clock was so wrong that only the record has been given a true time.
        let plausible =
            |own: &_| UnixMillis::from(*own).0.abs_diff(record.time.0) < MAX_CLOCK_ERROR;
        let own = entry.timestamp.filter(plausible).unwrap_or_else(|| record.time.into());
        let (stage, job) = (entry.stage(), entry.job_info.clone().unwrap_or_default());
        Self {
            node: record.node.clone(),
            time: own.into(),
            tvm: tag(tag::COMPILER) == Some("tvm"),
            cache_hit: tag(tag::CACHE) == Some("hit"),
            failed: tag(tag::ERROR).is_some(),
            module: match entry.hlo_module_name.as_str() {
                "" => "(unnamed)".into(),
                name => name.chars().take(MAX_NAME).collect(),
            },
            identity: CompileId {
                module_ids: entry.module_ids,
                job: job.name,
                process_id: job.process_id,
            },
            stages: vec![StageRun {
                stage,
                end: i128::from(own.seconds) * 1_000_000_000 + i128::from(own.nanos),
                nanos: passes::nanos(entry.duration),
                passes: passes::analyse(entry.pass_metrics),
            }],
        }
    }

    pub fn stage(&self, stage: Stage) -> Option<&StageRun> {
        self.stages.iter().find(|run| run.stage == stage)
    }

    /// Whether this stage's time is also that of code generation, as XLA's back-end passes are.
    pub fn is_nested(&self, stage: Stage) -> bool {
        stage == Stage::BackendPasses && !self.tvm && self.stage(Stage::CodeGeneration).is_some()
    }

    /// The time of all stages but the end-to-end one, each counted once.
    pub fn explained_nanos(&self) -> u64 {
        let parts = self.stages.iter().filter(|run| run.stage != Stage::EndToEnd);
        parts
            .filter(|run| !self.is_nested(run.stage))
            .fold(0, |sum, run| sum.saturating_add(run.nanos))
    }

    /// The end-to-end time, or without one, that of the stages.
    pub fn nanos(&self) -> u64 {
        self.stage(Stage::EndToEnd).map_or_else(|| self.explained_nanos(), |run| run.nanos)
    }

    /// Whether `next`, which has one stage, can be more of this compile rather than another.
    fn continues_with(&self, next: &Self) -> bool {
        let after = |whole: &StageRun, part: &StageRun| part.end > whole.end + 1_000_000;
        next.stages.iter().all(|run| {
            self.stage(run.stage).is_none()
                && !self.stage(Stage::EndToEnd).is_some_and(|whole| after(whole, run))
        })
    }

    fn passes(&self) -> usize {
        self.stages.iter().map(|run| run.passes.len()).sum()
    }
}

/// Takes records, and returns each compile once it is whole.
#[derive(Default)]
pub(crate) struct CompileGrouper {
    open: VecDeque<Compile>,
    passes: usize,
}

impl CompileGrouper {
    /// Returns the compiles that `record` completes, or that can wait no longer.
    pub fn push(&mut self, record: &Record) -> Vec<Compile> {
        let Body::Compilation(bytes) = &record.body else { return Vec::new() };
        let Ok(entry) = CompilationLogEntry::decode(bytes.as_slice()) else {
            say_once("skipped a compile entry that is not valid protobuf");
            return Vec::new();
        };
        let mut compile = Compile::of(record, entry);
        self.passes += compile.passes();
        let ends = compile.stage(Stage::EndToEnd).is_some();
        let same = |open: &Compile| {
            (&open.node, &open.module, &open.identity)
                == (&compile.node, &compile.module, &compile.identity)
        };
        let mut done = Vec::new();
        match self.open.iter().rposition(same).and_then(|n| self.open.remove(n)) {
            Some(mut earlier) if earlier.continues_with(&compile) => {
                earlier.stages.append(&mut compile.stages);
                earlier.time = earlier.time.max(compile.time);
                earlier.tvm |= compile.tvm;
                earlier.cache_hit |= compile.cache_hit;
                earlier.failed |= compile.failed;
                compile = earlier;
            }
            earlier => done.extend(earlier),
        }
        // An end-to-end entry that comes first may still be followed by its stages.
        if ends && compile.stages.len() > 1 {
            done.push(compile)
        } else {
            self.open.push_back(compile)
        }
        self.passes -= done.iter().map(Compile::passes).sum::<usize>();
        while self.open.len() > MAX_OPEN || (self.passes > MAX_OPEN_PASSES && self.open.len() > 1) {
            let oldest = self.open.pop_front();
            self.passes -= oldest.as_ref().map_or(0, Compile::passes);
            done.extend(oldest);
        }
        done
    }

    /// Returns the compiles that are still waiting.
    pub fn finish(self) -> impl Iterator<Item = Compile> {
        self.open.into_iter()
    }
}
