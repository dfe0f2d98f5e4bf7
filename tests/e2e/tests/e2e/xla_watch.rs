//! `--xla-dump-dir`: each module is sent whole, and once.

use std::fs::{self, File};
use std::io::Write;
use std::time::SystemTime;

use emberwire_e2e::{Run, wait_until};

use crate::compile_rig::Rig;
use crate::xla_dump::{METADATA, write_module};

#[test]
fn a_file_is_sent_only_once_it_is_closed() {
    let mut rig = Rig::new();
    // This cut lies between two passes, so the text does not give it away.
    let (head, tail) = METADATA.split_at(METADATA.rfind("pass_metadata").unwrap());
    let begin = |rig: &Rig, id, name| {
        let mut file = File::create(write_module(&rig.dump(), id, name, "")).unwrap();
        file.write_all(head.as_bytes()).unwrap();
        file
    };
    let before_start = begin(&rig, 1, "before_start");
    let agent = rig.start();
    let after_start = begin(&rig, 2, "after_start");
    write_module(&rig.dump(), 3, "whole", METADATA);
    wait_until("the whole module", || !rig.modules().is_empty());
    assert_eq!(rig.modules(), ["whole"]);

    for mut file in [before_start, after_start] {
        file.write_all(tail.as_bytes()).unwrap();
    }
    wait_until("the finished modules", || rig.modules().len() >= 3);
    agent.terminate().success();
    let passes: Vec<_> = rig.entries().iter().map(|entry| entry.pass_metrics.len()).collect();
    assert_eq!((passes, rig.rejections()), (vec![329; 3], vec![]));
}

#[test]
fn a_restart_repeats_nothing_and_a_reused_id_is_new() {
    let mut rig = Rig::new();
    let touched = write_module(&rig.dump(), 1, "touched", METADATA);
    write_module(&rig.dump(), 2, "first_process", METADATA);
    write_module(&rig.dump(), 3, "untouched", METADATA);
    let agent = rig.start();
    wait_until("the first three modules", || rig.modules().len() == 3);
    agent.terminate().success();

    File::open(touched).unwrap().set_modified(SystemTime::now()).unwrap();
    write_module(&rig.dump(), 2, "second_process", &METADATA.replace(": 17981", ": 17982"));
    let agent = rig.start();
    wait_until("the reused id", || !rig.modules().is_empty());
    agent.terminate().success();
    assert_eq!(rig.modules(), ["second_process"]);
}

#[test]
fn subfolders_are_followed_also_after_the_dump_is_cleared() {
    let mut rig = Rig::new();
    let _agent = rig.start();
    write_module(&rig.dump().join("jit_f/box_7"), 1, "jit_f", METADATA);
    wait_until("the module in a subfolder", || rig.modules() == ["jit_f"]);
    wait_until("the dump to be removed", || fs::remove_dir_all(rig.dump()).is_ok());
    write_module(&rig.dump(), 1, "jit_g", METADATA);
    wait_until("the module in the new dump", || rig.modules() == ["jit_f", "jit_g"]);
}

#[test]
fn a_file_that_a_crash_cut_short_is_reported_once() {
    let mut rig = Rig::new();
    write_module(&rig.dump(), 1, "cut", &METADATA[..4096]);
    for expected in [1, 0] {
        rig.command().args(["--count", "1"]).run().success();
        let rejections = rig.rejections();
        assert_eq!((rejections.len(), rig.modules().len()), (expected, 0));
        assert!(rejections.iter().all(|detail| detail.contains("half written")));
    }
}
