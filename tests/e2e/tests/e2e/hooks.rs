//! Real compiles reach the host through the agent, and agree with the compiler's own account.

use std::collections::BTreeMap;
use std::process::Command;

use emberwire_e2e::tools::{self, Tvm};
use emberwire_e2e::{Finished, Run, root};
use emberwire_schema::pb::xla::CompilationLogEntry;
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage::{self, *};
use emberwire_schema::xla::{key, tag};

use crate::compile_rig::{Rig, metric, tags};

/// The entries of one compile.
struct Compile(Vec<CompilationLogEntry>);

impl Compile {
    fn stages(&self) -> Vec<CompilationStage> {
        let mut stages: Vec<_> = self.0.iter().map(CompilationLogEntry::stage).collect();
        stages.sort();
        stages
    }

    fn stage(&self, stage: CompilationStage) -> &CompilationLogEntry {
        self.0.iter().find(|entry| entry.stage() == stage).expect("the stage")
    }

    /// When a stage ended, and how long it took, in nanoseconds.
    fn times(&self, stage: CompilationStage) -> (i64, i64) {
        let (end, took) =
            (self.stage(stage).timestamp.unwrap(), self.stage(stage).duration.unwrap());
        (nanos(end.seconds, end.nanos), nanos(took.seconds, took.nanos))
    }

    /// Depth and name of the passes of all stages, in the order of their starts, with `!` after
    /// each that failed. Checks that they lie within the compile.
    fn passes(&self) -> Vec<(i64, String)> {
        let (end, took) = self.times(EndToEnd);
        let mut passes = Vec::new();
        for entry in &self.0 {
            for pass in &entry.pass_metrics {
                let start = self.times(entry.stage()).0 + metric(pass, key::START_NS).unwrap();
                assert!((end - took..end).contains(&start), "{pass:?}");
                let mark = if metric(pass, key::FAILED) == Some(1) { "!" } else { "" };
                let depth = metric(pass, key::DEPTH).unwrap();
                passes.push((start, (depth, format!("{}{mark}", pass.pass_name))));
            }
        }
        passes.sort_by_key(|(start, _)| *start);
        passes.into_iter().map(|(_, pass)| pass).collect()
    }

    fn outline(&self) -> String {
        self.passes().iter().map(|(depth, name)| format!("{depth}:{name} ")).collect()
    }
}

fn nanos(seconds: i64, nanos: i32) -> i64 {
    seconds * 1_000_000_000 + i64::from(nanos)
}

/// Runs a script beside an agent. Returns its compiles by module name, a repeat with `'` added.
fn record(mut python: Command, script: &str) -> (Finished, BTreeMap<String, Compile>) {
    let mut rig = Rig::new();
    let agent = rig.start();
    let folders = ["src", "examples"].map(|folder| root().join("agent/python").join(folder));
    python.env("PYTHONPATH", std::env::join_paths(folders).unwrap());
    python.arg(root().join("tests/e2e/fixtures/compile").join(script)).arg(rig.path());
    let finished = python.env("EMBERWIRE_TO", rig.socket()).run().success();
    agent.terminate().success();

    let mut entries = rig.entries();
    entries.sort_by_key(|entry| entry.module_ids.clone());
    let mut compiles = BTreeMap::new();
    for compile in entries.chunk_by(|a, b| a.module_ids == b.module_ids) {
        let name = &compile[0].hlo_module_name;
        let name = if compiles.contains_key(name) { format!("{name}'") } else { name.clone() };
        compiles.insert(name, Compile(compile.to_vec()));
    }
    (finished, compiles)
}

fn check_tvm(tvm: Tvm, version: &str, models: &[&str]) {
    let (finished, compiles) = record(tvm.python(), "tvm_compiles.py");
    let reported: BTreeMap<String, Vec<(i64, String)>> =
        serde_json::from_slice(&finished.stdout).unwrap();
    for &model in models {
        let compile = &compiles[model];
        assert_eq!(compile.stages(), [EndToEnd, HloPasses, CodeGeneration, BackendPasses]);
        assert_eq!(compile.passes(), reported[model]);
        let parts = [HloPasses, BackendPasses, CodeGeneration].map(|stage| compile.times(stage).1);
        assert!(parts.iter().sum::<i64>() <= compile.times(EndToEnd).1);
        let whole = compile.stage(EndToEnd);
        assert_eq!(whole.job_info.as_ref().unwrap().name(), "tests");
        assert!(whole.compiler_build_info.as_ref().unwrap().compiler_build_label.contains(version));
        assert_eq!(tags(whole), [(tag::COMPILER, "tvm")].into());
    }

    // The low-level passes and the code generation inside constant folding are no stages.
    assert_eq!(compiles["folding"].stages(), [EndToEnd, HloPasses]);
    assert!(compiles["folding"].outline().contains("MakePackedAPI"));
    assert_eq!(compiles["nested"].outline(), "0:outside 0:inside 0:in_older_context ");
    assert_eq!(compiles["recovered"].outline(), "0:sequential! 1:good 1:bad! 0:fallback ");
    assert_eq!(tags(compiles["recovered"].stage(EndToEnd)).get(tag::ERROR), None);
    assert_eq!(compiles["failed"].outline(), "0:sequential! 1:good 1:bad! ");
    assert_eq!(tags(compiles["failed"].stage(EndToEnd))[tag::ERROR], "ValueError");
    assert_eq!(compiles.len(), models.len() + 4);
}

#[test]
#[ignore = "needs TVM 0.27"]
fn tvm_ffi_compiles_match_tvms_own_profile() {
    check_tvm(Tvm::Ffi, "0.27", &["cnn"]);
}

#[test]
#[ignore = "needs TVM 0.19"]
fn classic_tvm_compiles_match_tvms_own_profile() {
    check_tvm(Tvm::Classic, "0.19", &["cnn", "relay"]);
}

#[test]
#[ignore = "needs JAX"]
fn jax_compiles_match_xlas_own_log() {
    let mut python = tools::python();
    python.envs([("TF_CPP_MIN_LOG_LEVEL", "0"), ("TF_CPP_VMODULE", "hlo_pass_pipeline=1")]);
    let (finished, mut compiles) = record(python, "jax_compiles.py");

    let detailed = compiles.remove("jit_detailed").unwrap();
    assert_eq!(detailed.stages(), [EndToEnd, HloPasses, CodeGeneration, BackendPasses]);
    let log = finished.stderr.split(" detailed\n").nth(1).unwrap();
    assert!(log.contains("on module jit_detailed:"), "we name the module as XLA does");
    let logged = log.lines().filter_map(|line| Some(line.split_once("]   HLO pass ")?.1));
    // XLA logs its own passes, but not those of MLIR.
    let names = detailed.passes().into_iter().map(|(_, name)| name);
    let (mlir, hlo): (Vec<_>, Vec<_>) = names.partition(|name| name.ends_with("Pass"));
    assert_eq!(hlo, logged.collect::<Vec<_>>());
    assert!(hlo.len() > 100 && mlir.iter().any(|name| name == "CanonicalizerPass"));

    let notes = compiles.iter().map(|(name, compile)| {
        assert_eq!(compile.stages(), [EndToEnd]);
        let tags = tags(compile.stage(EndToEnd));
        (&**name, tags.get(tag::CACHE).or(tags.get(tag::ERROR)).copied())
    });
    let expected = [
        ("jit_cached", None),
        ("jit_cached'", Some("hit")),
        ("jit_failed", Some("JaxRuntimeError")),
        ("jit_in_handler", None),
        ("jit_plain", None),
        ("jit_under_profiler", None),
    ];
    assert_eq!(notes.collect::<Vec<_>>(), expected);
    assert!(finished.stderr.contains("emberwire: recording no passes"));
}
