//! `compile report`, `compile diff` and `trace` on real XLA compiles.
//!
//! The fixtures are one program under jaxlib 0.10.2 and 0.12.1, and the `END_TO_END` entries of
//! another that changes its input's shape on every call.

use emberwire_e2e::Run;
use serde_json::Value;

use super::{Folder, fixtures};

fn json(folder: &Folder, args: &str) -> Value {
    folder.run(&format!("compile {args} --format json")).success().json_lines().remove(0)
}

fn sum(rows: &Value, field: &str) -> f64 {
    rows.as_array().unwrap().iter().map(|row| row[field].as_f64().unwrap()).sum()
}

#[test]
fn the_report_names_the_top_pass_and_counts_no_time_twice() {
    let folder = Folder::new();
    let report = json(folder.fixture("mlp.pb"), "report mlp.pb");
    assert_eq!(report["passes"][0]["pass"], "priority-fusion");
    assert_eq!(report["stages"][1]["stage"], "unexplained");
    assert!(
        (sum(&report["stages"], "seconds") - report["total_seconds"].as_f64().unwrap()).abs()
            < 1e-6
    );
    // With their pipelines, the passes add up to more than their stage.
    assert!(
        sum(&report["passes"], "self_seconds") < report["stages"][0]["seconds"].as_f64().unwrap()
    );
    assert_eq!(report["recompile_storms"], serde_json::json!([]));

    folder.run("encode mlp.pb -o mlp.ew").success();
    assert_eq!(json(&folder, "report mlp.ew"), report);
    let piped =
        folder.command("compile report - --format json").run_with_input(&folder.read("mlp.pb"));
    assert_eq!(piped.success().json_lines(), [report]);
}

#[test]
fn the_report_flags_a_recompile_storm() {
    let folder = Folder::new();
    let table = folder.fixture("storm-end-to-end.pb").run("compile report storm-end-to-end.pb");
    assert!(
        table
            .success()
            .text()
            .contains("warning: recompile storm: jit_score was compiled 40 times")
    );
}

#[test]
fn the_diff_shows_a_new_pass_and_fails_above_a_limit() {
    let folder = Folder::new();
    let diff = json(folder.fixture("mlp.pb").fixture("mlp-newer.pb"), "diff mlp.pb mlp-newer.pb");
    assert_eq!(diff["new_passes"][0]["name"], "config-assigner");
    assert_eq!(diff["vanished_passes"][0]["name"], "autotuner");
    let failed =
        folder.run("compile diff mlp.pb mlp-newer.pb --fail-above 140").failure(1, "144.69%");
    assert!(failed.text().contains("config-assigner"));
    folder.run("compile diff mlp.pb mlp-newer.pb --fail-above 150").success();
    folder.run("compile diff mlp-newer.pb mlp.pb --fail-above 0").success();
}

#[test]
fn the_sides_of_a_diff_can_be_nodes_or_periods_of_one_source() {
    let folder = Folder::new();
    let expected =
        json(folder.fixture("mlp.pb").fixture("mlp-newer.pb"), "diff mlp.pb mlp-newer.pb");
    let frames = |args| folder.run(args).success().stdout;
    let both = [frames("encode mlp.pb -o - --node a"), frames("encode mlp-newer.pb -o - --node b")];
    folder.write("both.ew", both.concat());
    assert_eq!(json(&folder, "diff both.ew both.ew --old-node a --new-node b"), expected);
    assert_eq!(
        json(&folder, "diff both.ew --old-until 1798170000 --new-since 1798170000"),
        expected
    );
    folder
        .run("compile diff both.ew --old-node a --new-node c")
        .failure(1, "the new side: found no compiles");
}

#[test]
fn every_slice_of_a_trace_nests_in_those_around_it() {
    let folder = Folder::new();
    for (source, deepest) in [(fixtures().join("xla-dump"), 3), (fixtures().join("xla/mlp.pb"), 4)]
    {
        folder.command("trace -o trace.json").arg(source).run().success();
        let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
        let slices =
            trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        let mut open = std::collections::HashMap::<_, Vec<i64>>::new();
        let mut depths = Vec::new();
        for slice in slices.filter(|slice| slice["dur"] != 0) {
            let [track, start, length] =
                ["tid", "ts", "dur"].map(|key| slice[key].as_i64().unwrap());
            let ends = open.entry(track).or_default();
            ends.retain(|end| *end > start);
            assert!(ends.iter().all(|end| start + length <= *end), "{slice}");
            ends.push(start + length);
            depths.push(ends.len());
        }
        assert!(depths.len() > 250 && depths.iter().max() == Some(&deepest), "{depths:?}");
    }
}
