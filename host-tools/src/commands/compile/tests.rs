//! Reports and diffs of made-up compiles, whose sums can be checked by eye.

use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage::*;
use emberwire_schema::pb::xla::{CompilationLogEntry, TagMetric};
use serde_json::{Value, json, to_value};

use super::*;
use crate::testing::{compilation, entry, pass};

fn summary(entries: &[CompilationLogEntry]) -> Summary {
    let (mut grouper, mut summary) = (CompileGrouper::default(), Summary::default());
    let mut compiles: Vec<_> = entries.iter().flat_map(|e| grouper.push(&compilation(e))).collect();
    compiles.extend(grouper.finish());
    compiles.into_iter().for_each(|compile| summary.add(compile));
    summary
}

fn report(entries: &[CompilationLogEntry]) -> Value {
    to_value(Report::new(&summary(entries), 10)).unwrap()
}

fn diff(old: &[CompilationLogEntry], new: &[CompilationLogEntry]) -> Value {
    to_value(Diff::new([&summary(old), &summary(new)], 10).unwrap()).unwrap()
}

fn tagged(mut entry: CompilationLogEntry, key: &str, value: &str) -> CompilationLogEntry {
    entry.tag.push(TagMetric { key: key.into(), value: value.into() });
    entry
}

/// A compile of `module` whose passes take the given milliseconds, and the rest 100.
fn compile(module: &str, end: i64, passes: &[(&str, u64)]) -> [CompilationLogEntry; 2] {
    let millis = passes.iter().map(|(_, millis)| millis).sum();
    let mut stage = entry(module, HloPasses, end - 1, millis);
    stage.pass_metrics = passes.iter().map(|(name, ms)| pass(name, ms * 1_000_000, &[])).collect();
    [stage, entry(module, EndToEnd, end, millis + 100)]
}

#[test]
fn back_end_passes_lie_inside_code_generation_for_xla_but_not_for_tvm() {
    let stages = [(HloPasses, 100), (BackendPasses, 200), (CodeGeneration, 500), (EndToEnd, 1000)];
    let xla = stages.map(|(stage, millis)| entry("f", stage, 5000, millis));
    let tvm = xla.clone().map(|entry| tagged(entry, "compiler", "tvm"));
    let mut reversed = xla.clone();
    reversed.reverse();
    for (entries, unexplained) in [(xla, 0.4), (reversed, 0.4), (tvm, 0.2)] {
        let report = report(&entries);
        assert_eq!((&report["compiles"], &report["total_seconds"]), (&json!(1), &json!(1.0)));
        let last = json!({"stage": "unexplained", "seconds": unexplained, "nested": false});
        assert_eq!(report["stages"][3], last);
    }
}

#[test]
fn a_cache_hit_is_not_joined_with_the_next_compile() {
    let hit = tagged(entry("f", EndToEnd, 1000, 5), "cache", "hit");
    let report = report(&[&[hit][..], &compile("f", 9000, &[("a", 50)])].concat());
    let module =
        json!({"module": "f", "compiles": 2, "cache_hits": 1, "failed": 0, "seconds": 0.155});
    assert_eq!(report["modules"], json!([module]));
    assert_eq!(report["compiles_without_end_to_end"], 0);
}

#[test]
fn a_storm_is_many_compiles_in_a_short_time() {
    let storms = |count: i64, apart: i64| {
        let entries: Vec<_> =
            (0..count).flat_map(|n| compile("f", 1000 + n * apart, &[])).collect();
        report(&entries)["recompile_storms"].clone()
    };
    assert_eq!(storms(7, 1000), json!([]));
    assert_eq!(storms(40, 3_600_000), json!([]));
    assert_eq!(
        (&storms(8, 1000)[0]["compiles"], &storms(8, 1000)[0]["within_seconds"]),
        (&json!(8), &json!(7.0))
    );
}

#[test]
fn a_diff_compares_one_compile_of_each_shared_module() {
    let old = [compile("f", 1000, &[("a", 50), ("gone", 50)]), compile("g", 2000, &[("x", 9)])];
    let new: Vec<_> =
        (1..4).flat_map(|n| compile("f", n * 1000, &[("a", 150), ("fresh", 50)])).collect();
    let diff = diff(&old.concat(), &new);
    let total =
        json!({"name": "total", "old_seconds": 0.2, "new_seconds": 0.3, "change_percent": 50.0});
    assert_eq!(diff["total"], total);
    assert_eq!(diff["passes"][0]["change_percent"], 200.0);
    let names = |list: &str| {
        diff[list].as_array().unwrap().iter().map(|c| c["name"].clone()).collect::<Value>()
    };
    assert_eq!(
        (names("new_passes"), names("vanished_passes")),
        (json!(["fresh"]), json!(["gone"]))
    );
    assert_eq!(names("modules"), json!(["f", "g"]));
}

#[test]
fn a_side_without_end_to_end_times_is_compared_by_its_stages() {
    let whole = compile("f", 1000, &[("a", 50)]);
    assert_eq!(diff(&whole[..1], &whole)["total"]["change_percent"], 0.0);
    assert!(Diff::new([&summary(&whole[..1]), &summary(&whole[1..])], 10).is_err());
}

#[test]
fn names_cannot_act_on_the_terminal() {
    let entries: Vec<_> = (0..9).flat_map(|n| compile("\x1b[2J", n, &[("\x1b[2J", 1)])).collect();
    let summary = summary(&entries);
    let text = format!("{}{}", Report::new(&summary, 10), Diff::new([&summary; 2], 10).unwrap());
    assert!(!text.contains('\x1b') && text.matches(r"\u{1b}[2J").count() == 4, "{text}");
}
