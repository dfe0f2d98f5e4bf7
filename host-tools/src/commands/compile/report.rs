//! `emberwire compile report`: where compile time went.

use std::collections::BTreeMap;
use std::fmt;

use emberwire_schema::text::printable;
use serde::Serialize;

use super::summary::{Part, PassTotal, Summary};
use super::{seconds, time, write_rows_left_out};
use crate::table::Table;
use crate::units;

#[derive(Debug, Serialize)]
pub(super) struct Report {
    compiles: u64,
    /// Such compiles add only their stages to the total, and nothing to what is unexplained.
    compiles_without_end_to_end: u64,
    total_seconds: f64,
    stages: Vec<StageRow>,
    passes: Vec<PassRow>,
    modules: Vec<ModuleRow>,
    recompile_storms: Vec<StormRow>,
    #[serde(skip)]
    top: usize,
}

#[derive(Debug, Serialize)]
struct StageRow {
    stage: &'static str,
    seconds: f64,
    /// Whether its time is also that of the stage before it.
    nested: bool,
    #[serde(skip)]
    part: Part,
}

#[derive(Debug, Serialize)]
struct PassRow {
    pass: String,
    stage: &'static str,
    runs: u64,
    self_seconds: f64,
}

#[derive(Debug, Serialize)]
struct ModuleRow {
    module: String,
    compiles: u64,
    cache_hits: u64,
    failed: u64,
    seconds: f64,
}

#[derive(Debug, Serialize)]
struct StormRow {
    module: String,
    node: String,
    compiles: usize,
    start: String,
    within_seconds: f64,
}

impl Report {
    /// Tables show the `top` rows. JSON has them all.
    pub fn new(summary: &Summary, top: usize) -> Self {
        let mut parts = BTreeMap::<Part, f64>::new();
        let mut totals = BTreeMap::<_, PassTotal>::new();
        let (mut modules, mut recompile_storms) = (Vec::new(), Vec::new());
        for (name, module) in &summary.modules {
            module.parts.iter().for_each(|(part, nanos)| *parts.entry(*part).or_default() += nanos);
            for (key, pass) in &module.passes {
                let total = totals.entry(key).or_default();
                total.runs += pass.runs;
                total.self_nanos += pass.self_nanos;
            }
            modules.push(ModuleRow {
                module: name.clone(),
                compiles: module.compiles,
                cache_hits: module.cache_hits,
                failed: module.failed,
                seconds: seconds(module.nanos),
            });
            let storms = module.storms.iter().filter(|(_, storm)| storm.is_storm());
            recompile_storms.extend(storms.map(|(node, storm)| StormRow {
                module: name.clone(),
                node: node.to_string(),
                compiles: storm.compiles,
                start: storm.start.to_string(),
                within_seconds: storm.millis as f64 / 1e3,
            }));
        }
        let stages = parts.into_iter().map(|(part, nanos)| StageRow {
            stage: part.name(),
            seconds: seconds(nanos),
            nested: part == Part::NestedBackendPasses,
            part,
        });
        let passes = totals.into_iter().map(|((stage, name), total)| PassRow {
            pass: name.clone(),
            stage: stage.as_str_name(),
            runs: total.runs,
            self_seconds: seconds(total.self_nanos),
        });
        let mut passes: Vec<_> = passes.collect();
        passes.sort_by(|a, b| b.self_seconds.total_cmp(&a.self_seconds));
        modules.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        recompile_storms.sort_by_key(|storm| std::cmp::Reverse(storm.compiles));
        let all = || summary.modules.values();
        Self {
            compiles: all().map(|module| module.compiles).sum(),
            compiles_without_end_to_end: all()
                .map(|module| module.compiles - module.with_end_to_end)
                .sum(),
            total_seconds: seconds(all().map(|module| module.nanos).sum()),
            stages: stages.collect(),
            passes,
            modules,
            recompile_storms,
            top,
        }
    }

    fn share(&self, seconds: f64) -> String {
        format!("{:.1}%", 100.0 * seconds / self.total_seconds.max(f64::MIN_POSITIVE))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (compiles, modules) = (self.compiles, self.modules.len() as u64);
        let (compiles, modules) =
            (units::count(compiles, "compile"), units::count(modules, "module"));
        writeln!(f, "{compiles} of {modules} took {}", time(self.total_seconds))?;
        if self.compiles_without_end_to_end > 0 {
            let partial = units::count(self.compiles_without_end_to_end, "compile");
            writeln!(
                f,
                "note: the time outside the stages is unknown for {partial} without END_TO_END"
            )?;
        }
        for storm in self.recompile_storms.iter().take(self.top) {
            let StormRow { module, node, compiles, start, within_seconds } = storm;
            writeln!(
                f,
                "warning: recompile storm: {} was compiled {compiles} times in {} on {}, from {start}",
                printable(module),
                time(*within_seconds),
                printable(node),
            )?;
        }
        write_rows_left_out(f, self.recompile_storms.len(), self.top)?;

        let mut table = Table::new(["STAGE", ">TIME", ">SHARE"]);
        for row in &self.stages {
            table.row([row.part.label(), time(row.seconds), self.share(row.seconds)]);
        }
        write!(f, "\n{table}")?;

        if !self.passes.is_empty() {
            let mut table = Table::new(["PASS", "STAGE", ">RUNS", ">SELF TIME", ">SHARE"]);
            for PassRow { pass, stage, runs, self_seconds } in self.passes.iter().take(self.top) {
                let (time, share) = (time(*self_seconds), self.share(*self_seconds));
                table.row([pass.clone(), stage.to_string(), runs.to_string(), time, share]);
            }
            write!(f, "\n{table}")?;
            write_rows_left_out(f, self.passes.len(), self.top)?;
        }

        let mut table =
            Table::new(["MODULE", ">COMPILES", ">CACHED", ">FAILED", ">TIME", ">SHARE"]);
        for row in self.modules.iter().take(self.top) {
            let [compiles, cached, failed] =
                [row.compiles, row.cache_hits, row.failed].map(|n| n.to_string());
            let (time, share) = (time(row.seconds), self.share(row.seconds));
            table.row([row.module.clone(), compiles, cached, failed, time, share]);
        }
        write!(f, "\n{table}")?;
        write_rows_left_out(f, self.modules.len(), self.top)
    }
}
