//! Importing a dump that XLA wrote while it compiled for a GPU.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use emberwire_schema::xla::dump::{self, Cause};
use emberwire_schema::xla::key;

use crate::compile_rig::metric;

pub const METADATA: &str = include_str!("../../fixtures/xla-dump/module_0669.metadata.textproto");

/// Writes the two files of a module, as XLA does.
pub fn write_module(dir: &Path, id: u32, name: &str, metadata: &str) -> PathBuf {
    fs::create_dir_all(dir).unwrap();
    fs::write(dir.join(format!("module_{id:04}.{name}.config.pbtxt")), "").unwrap();
    let path = dir.join(format!("module_{id:04}.metadata.textproto"));
    fs::write(&path, metadata).unwrap();
    path
}

#[test]
fn a_module_keeps_its_name_times_and_nesting() {
    let listing = dump::list(&emberwire_e2e::root().join("tests/e2e/fixtures/xla-dump")).unwrap();
    let [module] = &listing.modules[..] else { panic!("{listing:?}") };
    let entry = dump::read(module).unwrap();
    assert_eq!((&*entry.hlo_module_name, &entry.module_ids[..]), ("jit_train_step", &[669][..]));
    let end = entry.timestamp.unwrap();
    assert_eq!((end.seconds, end.nanos), (1_798_169_697, 110_510_000));
    assert_eq!(entry.duration.unwrap().nanos, 113_496_000);
    assert_eq!(entry.pass_metrics.len(), 329);

    let passes = entry.pass_metrics[122..128].iter();
    let nesting: Vec<_> = passes.map(|pass| (&*pass.pass_name, metric(pass, key::DEPTH))).collect();
    let expected = [
        ("transpose-folding", 0),
        ("simplification-2", 0),
        ("pipeline-start", 1),
        ("convert-mover", 1),
        ("algsimp", 1),
        ("computation-deduplicator", 0),
    ];
    assert_eq!(nesting, expected.map(|(name, depth)| (name, Some(depth))));
    assert_eq!(metric(&entry.pass_metrics[0], key::START_NS), Some(-113_496_000));
}

#[test]
fn a_file_cut_inside_a_pass_is_incomplete() {
    let dir = tempfile::tempdir().unwrap();
    let second = METADATA.match_indices("pass_metadata").nth(1).unwrap().0;
    let closing = second + METADATA[second..].find('}').unwrap();
    for cut in (0..40).chain(second + 1..=closing) {
        let error = dump::read(&write_module(dir.path(), 1, "f", &METADATA[..cut])).unwrap_err();
        assert!(matches!(error.cause, Cause::Incomplete), "cut at {cut}: {error}");
    }
}

#[test]
fn a_file_that_is_open_for_writing_is_listed_apart() {
    let dir = tempfile::tempdir().unwrap();
    let [open, closed] = [1, 2].map(|id| write_module(dir.path(), id, "f", METADATA));
    let _writer = File::options().append(true).open(&open).unwrap();
    let _reader = File::open(&closed).unwrap();
    let listing = dump::list(dir.path()).unwrap();
    assert_eq!((listing.unfinished, listing.modules), (vec![open], vec![closed]));
}

#[test]
fn a_reused_id_gets_the_name_that_was_written_with_it() {
    let dir = tempfile::tempdir().unwrap();
    for earlier in ["a_earlier", "z_earlier"] {
        let config = File::create(dir.path().join(format!("module_0001.{earlier}.config.pbtxt")));
        config.unwrap().set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    }
    let path = write_module(dir.path(), 1, "jit_f.1", METADATA);
    assert_eq!(dump::read(&path).unwrap().hlo_module_name, "jit_f.1");
}

#[test]
fn a_newer_xla_may_add_fields_and_subfolders() {
    let dir = tempfile::tempdir().unwrap();
    let added = "  kv_metrics {\n key: \"n\"\n value: -4\n }\n  later {\n pass_name: \"no\"\n }\n";
    let text = METADATA.replacen("  module_id", &format!("{added}  module_id"), 1);
    write_module(&dir.path().join("jit_f/edge_box_4711"), 19872, "jit_f", &text);
    let entry = dump::read(&dump::list(dir.path()).unwrap().modules[0]).unwrap();
    assert_eq!(entry.pass_metrics[0].pass_name, "pipeline-start");
    assert_eq!(metric(&entry.pass_metrics[0], "n"), Some(-4));
    assert_eq!(entry.job_info.unwrap().process_id, Some(4711));
}

#[test]
fn foreign_text_is_refused_with_its_line() {
    let dir = tempfile::tempdir().unwrap();
    let path = write_module(dir.path(), 1, "f", "canonical_module_id: 1\nHloModule f\n");
    let message = dump::read(&path).unwrap_err().to_string();
    assert_eq!(message, format!("{}: line 2 is not XLA module metadata", path.display()));
}
