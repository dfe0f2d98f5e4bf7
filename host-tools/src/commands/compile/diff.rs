//! `emberwire compile diff`: what got slower.
//!
//! The two sides may hold different numbers of compiles, so each figure is the time to compile
//! every module that both sides have, once.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::summary::{Module, Part, Summary};
use super::{seconds, time, write_rows_left_out};
use crate::table::Table;

#[derive(Debug, Serialize)]
pub(super) struct Diff {
    pub total: Change,
    stages: Vec<Change>,
    modules: Vec<Change>,
    /// The passes on both sides, with the greatest slowdown first.
    passes: Vec<Change>,
    new_passes: Vec<Change>,
    vanished_passes: Vec<Change>,
    notes: Vec<String>,
    #[serde(skip)]
    top: usize,
}

#[derive(Debug, Serialize)]
pub(super) struct Change {
    name: String,
    #[serde(skip)]
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<&'static str>,
    old_seconds: Option<f64>,
    new_seconds: Option<f64>,
    pub change_percent: Option<f64>,
}

/// Nanoseconds on the old and on the new side.
type Pair = [Option<f64>; 2];
const OLD: usize = 0;
const NEW: usize = 1;

impl Change {
    fn new(name: &str, [old, new]: Pair) -> Self {
        let percent = old.zip(new).filter(|(old, _)| *old > 0.0);
        Self {
            name: name.into(),
            label: name.into(),
            stage: None,
            old_seconds: old.map(seconds),
            new_seconds: new.map(seconds),
            change_percent: percent.map(|(old, new)| ((new / old - 1.0) * 1e4).round() / 100.0),
        }
    }

    fn of_part(part: Part, pair: Pair) -> Self {
        Self { label: part.label(), ..Self::new(part.name(), pair) }
    }

    fn growth(&self) -> f64 {
        self.new_seconds.unwrap_or(0.0) - self.old_seconds.unwrap_or(0.0)
    }

    fn cells(&self) -> [String; 5] {
        let side = |seconds: Option<f64>| seconds.map_or("-".into(), time);
        let relative = match (self.old_seconds, self.new_seconds, self.change_percent) {
            (None, ..) => "new".into(),
            (_, None, _) => "vanished".into(),
            (.., percent) => percent.map(|percent| format!("{percent:+.1}%")).unwrap_or_default(),
        };
        let growth =
            format!("{}{}", if self.growth() > 0.0 { "+" } else { "" }, time(self.growth()));
        [self.label.clone(), side(self.old_seconds), side(self.new_seconds), growth, relative]
    }
}

fn add(pair: &mut Pair, side: usize, nanos: f64) {
    *pair[side].get_or_insert(0.0) += nanos;
}

impl Diff {
    pub fn new(sides: [&Summary; 2], top: usize) -> Result<Self> {
        let mut notes = Vec::new();
        let shared = |name: &String| sides.iter().all(|side| side.modules.contains_key(name));
        let any_shared = sides[OLD].modules.keys().any(shared);
        let compared = |side: usize| {
            sides[side].modules.iter().filter(move |(name, _)| shared(name) || !any_shared)
        };
        if !any_shared {
            notes.push("no module is on both sides, so all of each side's are compared".into());
        } else if sides.iter().any(|side| !side.modules.keys().all(shared)) {
            notes.push("a module that is on one side only counts in no other figure".into());
        }

        // A dump directory has no end-to-end time, so it would look faster than a hook's entries.
        let on_each_side = |has: &dyn Fn(&Module) -> bool| {
            [OLD, NEW].map(|side| compared(side).any(|(_, module)| has(module)))
        };
        let with_end_to_end = on_each_side(&|module| module.with_end_to_end > 0);
        let comparable = |part: &Part| {
            with_end_to_end[OLD] == with_end_to_end[NEW]
                || on_each_side(&|module| module.parts.contains_key(part)) == [true; 2]
        };
        let all_parts =
            [OLD, NEW].into_iter().flat_map(compared).flat_map(|(_, module)| module.parts.keys());
        let mut left_out: BTreeSet<Part> = all_parts.copied().collect();
        left_out.retain(|part| !comparable(part));
        if with_end_to_end[OLD] != with_end_to_end[NEW] {
            notes.push(
                "one side has no END_TO_END, so only stages on both sides are compared".into(),
            );
        }
        let mean = |module: &Module| {
            let kept = module.parts.iter().filter(|(part, _)| !left_out.contains(part));
            let kept = kept.filter(|(part, _)| **part != Part::NestedBackendPasses);
            let nanos =
                if left_out.is_empty() { module.nanos } else { kept.map(|(_, nanos)| nanos).sum() };
            nanos / module.compiles as f64
        };

        let mut total = Pair::default();
        let (mut parts, mut passes, mut modules) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for side in [OLD, NEW] {
            for (name, module) in &sides[side].modules {
                add(modules.entry(name).or_default(), side, mean(module));
            }
            for (_, module) in compared(side) {
                let compiles = module.compiles as f64;
                add(&mut total, side, mean(module));
                for (part, nanos) in
                    module.parts.iter().filter(|(part, _)| !left_out.contains(part))
                {
                    add(parts.entry(*part).or_default(), side, nanos / compiles);
                }
                for (key, pass) in &module.passes {
                    add(passes.entry(key).or_default(), side, pass.self_nanos / compiles);
                }
            }
        }
        ensure!(!parts.is_empty(), "the two sides have no stage in common");
        passes.retain(|(stage, _), _| {
            left_out.is_empty() || parts.keys().any(|part| part.name() == stage.as_str_name())
        });

        let passes = passes.into_iter().map(|((stage, name), pair)| Change {
            stage: Some(stage.as_str_name()),
            ..Change::new(name, pair)
        });
        let slowest_first = |mut changes: Vec<Change>| {
            changes.sort_by(|a, b| b.growth().total_cmp(&a.growth()));
            changes
        };
        let mut passes = slowest_first(passes.collect());
        let new_passes = passes.extract_if(.., |pass| pass.old_seconds.is_none()).collect();
        let mut vanished: Vec<_> =
            passes.extract_if(.., |pass| pass.new_seconds.is_none()).collect();
        vanished.reverse();
        Ok(Self {
            total: Change::new("total", total),
            stages: parts.into_iter().map(|(part, pair)| Change::of_part(part, pair)).collect(),
            modules: slowest_first(
                modules.into_iter().map(|(name, pair)| Change::new(name, pair)).collect(),
            ),
            passes,
            new_passes,
            vanished_passes: vanished,
            notes,
            top,
        })
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Time to compile each module once")?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        let slower = self.passes.iter().filter(|pass| pass.growth() > 0.0);
        let faster = self.passes.iter().rev().filter(|pass| pass.growth() < 0.0);
        let sections: [(_, Vec<_>, _); 6] = [
            ("STAGE", self.stages.iter().chain([&self.total]).collect(), usize::MAX),
            ("MODULE", self.modules.iter().collect(), self.top),
            ("NEW PASS", self.new_passes.iter().collect(), self.top),
            ("SLOWER PASS", slower.collect(), self.top),
            ("FASTER PASS", faster.collect(), self.top),
            ("VANISHED PASS", self.vanished_passes.iter().collect(), self.top),
        ];
        for (title, rows, top) in sections.into_iter().filter(|(_, rows, _)| !rows.is_empty()) {
            let mut table = Table::new([title, ">OLD", ">NEW", ">CHANGE", ">"]);
            rows.iter().take(top).for_each(|row| table.row(row.cells()));
            write!(f, "\n{table}")?;
            write_rows_left_out(f, rows.len(), top)?;
        }
        Ok(())
    }
}
