//! Adds compiles up by module, stage and pass, and watches for recompile storms.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use emberwire_schema::UnixMillis;
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage as Stage;

use crate::compiles::group::Compile;
use crate::compiles::passes::PIPELINE_START;
use crate::console::say_once;

/// A storm is this many compiles of one module on one node within the window.
const STORM_COMPILES: usize = 8;
const STORM_WINDOW_MILLIS: u64 = 10 * 60 * 1000;
/// Most compiles that one storm counts.
const MAX_STORM: usize = 10_000;
/// The most modules, passes and storms together. Further names are added up as [`OTHER`].
const MAX_ROWS: usize = 250_000;
const OTHER: &str = "(other)";

/// A share of a compile's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    HloPasses,
    CodeGeneration,
    /// XLA's back-end passes, whose time is also that of code generation.
    NestedBackendPasses,
    BackendPasses,
    Unspecified,
    /// What is left of the end-to-end time.
    Unexplained,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::HloPasses => Stage::HloPasses.as_str_name(),
            Self::CodeGeneration => Stage::CodeGeneration.as_str_name(),
            Self::NestedBackendPasses | Self::BackendPasses => Stage::BackendPasses.as_str_name(),
            Self::Unspecified => Stage::Unspecified.as_str_name(),
            Self::Unexplained => "unexplained",
        }
    }

    /// The name in a table, where a nested part stands below its parent.
    pub fn label(self) -> String {
        let prefix = if self == Self::NestedBackendPasses { "  of which " } else { "" };
        format!("{prefix}{}", self.name())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct PassTotal {
    pub runs: u64,
    pub self_nanos: f64,
}

#[derive(Debug, Default)]
pub(super) struct Module {
    pub compiles: u64,
    /// The compiles that have an end-to-end entry.
    pub with_end_to_end: u64,
    pub cache_hits: u64,
    pub failed: u64,
    pub nanos: f64,
    pub parts: BTreeMap<Part, f64>,
    pub passes: BTreeMap<(Stage, String), PassTotal>,
    pub storms: BTreeMap<Arc<str>, Storm>,
}

/// The most compiles that any window has held.
#[derive(Debug, Default)]
pub(super) struct Storm {
    recent: VecDeque<UnixMillis>,
    pub compiles: usize,
    pub start: UnixMillis,
    pub millis: u64,
}

impl Storm {
    pub fn is_storm(&self) -> bool {
        self.compiles >= STORM_COMPILES
    }

    fn add(&mut self, time: UnixMillis) {
        // A backlog arrives after newer compiles, so the window lies around this one.
        self.recent.retain(|other| other.0.abs_diff(time.0) <= STORM_WINDOW_MILLIS);
        self.recent.truncate(MAX_STORM - 1);
        self.recent.insert(self.recent.partition_point(|other| *other <= time), time);
        let (first, last) = (self.recent[0], self.recent[self.recent.len() - 1]);
        if self.recent.len() > self.compiles {
            (self.compiles, self.start, self.millis) =
                (self.recent.len(), first, last.0.abs_diff(first.0));
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Summary {
    pub modules: BTreeMap<String, Module>,
    rows: usize,
}

impl Summary {
    pub fn add(&mut self, compile: Compile) {
        let full = self.rows >= MAX_ROWS;
        if full {
            say_once("there are too many names to keep apart: the rest are added up as (other)");
        }
        let known = self.modules.contains_key(&compile.module);
        let name = if known || !full { &compile.module } else { OTHER };
        let module = self.modules.entry(name.into()).or_default();
        let rows_before = module.passes.len() + module.storms.len();

        module.compiles += 1;
        module.cache_hits += u64::from(compile.cache_hit);
        module.failed += u64::from(compile.failed);
        module.nanos += compile.nanos() as f64;
        if !compile.cache_hit
            && name != OTHER
            && (!full || module.storms.contains_key(&compile.node))
        {
            module.storms.entry(compile.node.clone()).or_default().add(compile.time);
        }
        for run in &compile.stages {
            let (part, nanos) = match run.stage {
                Stage::EndToEnd => {
                    module.with_end_to_end += 1;
                    (Part::Unexplained, run.nanos.saturating_sub(compile.explained_nanos()))
                }
                stage if compile.is_nested(stage) => (Part::NestedBackendPasses, run.nanos),
                Stage::BackendPasses => (Part::BackendPasses, run.nanos),
                Stage::HloPasses => (Part::HloPasses, run.nanos),
                Stage::CodeGeneration => (Part::CodeGeneration, run.nanos),
                Stage::Unspecified => (Part::Unspecified, run.nanos),
            };
            *module.parts.entry(part).or_default() += nanos as f64;
        }
        for run in compile.stages {
            for pass in run.passes.into_iter().filter(|pass| pass.name != PIPELINE_START) {
                let mut key = (run.stage, pass.name);
                if full && !module.passes.contains_key(&key) {
                    key.1 = OTHER.into();
                }
                let total = module.passes.entry(key).or_default();
                total.runs += 1;
                total.self_nanos += pass.self_nanos as f64;
            }
        }
        self.rows += usize::from(!known) + module.passes.len() + module.storms.len() - rows_before;
    }
}
