//! Files that version 1 wrote, which every later release must read whole. Never change them.
//!
//! Each capture, spool and store in `fixtures/golden/v1` holds the records of `expected.json`.

use std::collections::BTreeSet;
use std::process::Command;

use emberwire_e2e::{Run, agent, released, root};
use serde_json::Value;

use crate::collect::{LOOPBACK, collect};
use crate::host::Folder;

/// Holds a folder for each version of the format.
const GOLDEN: &str = "tests/e2e/fixtures/golden";

/// A copy of the golden files.
fn golden() -> Folder {
    let (folder, source) = (Folder::new(), root().join(GOLDEN).join("v1/."));
    Command::new("cp").arg("-R").arg(source).arg(folder.path("")).run().success();
    folder
}

/// Each form, and the flag that it needs.
const FORMS: [(&str, &str); 3] =
    [("plain", ""), ("parity", ""), ("sealed", "--key-file public.key")];

#[track_caller]
fn assert_holds_the_records(folder: &Folder, args: &str) {
    let sorted = |mut records: Vec<Value>| {
        records.sort_by_cached_key(Value::to_string);
        records
    };
    let expected = folder.read("expected.json");
    let expected = serde_json::Deserializer::from_slice(&expected).into_iter();
    let expected = sorted(expected.map(Result::unwrap).collect());
    let records = sorted(folder.run(&format!("decode {args}")).success().json_lines());
    records.iter().zip(&expected).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{args}"));
    assert_eq!(records.len(), expected.len(), "{args}");

    let bare = format!("decode {args} --format proto --message xla.CompilationLogEntry");
    assert!(folder.run(&bare).success().stdout == folder.read("expected.pb"), "{args}");
}

#[test]
#[ignore = "needs the first release"]
fn version_1_has_exactly_the_files_that_were_released() {
    let release = tempfile::tempdir().unwrap();
    released::extract(release.path());
    let [theirs, ours] = [release.path(), root()].map(|top| top.join(GOLDEN).join("v1"));
    let diff = Command::new("diff").args(["--recursive", "--brief"]).args([theirs, ours]).run();
    assert!(
        diff.status.success(),
        "golden files must never change:\n{}{}",
        diff.text(),
        diff.stderr
    );
}

#[test]
#[ignore = "needs the first release"]
fn every_later_file_is_as_it_was_first_committed() {
    let git = |args: &[&str]| released::git().args(args).run().success().text();
    let since = format!("{}..", released::COMMIT);
    let additions = ["log", "--reverse", "--format=", "--raw", "--no-abbrev", "--no-renames"];
    let additions = git(&[&additions[..], &["--diff-filter=A", &since, "--", GOLDEN]].concat());
    let mut seen = BTreeSet::new();
    // Each line reads ":MODE MODE HASH HASH A\tPATH", where the second hash is the file's.
    for (change, path) in additions.lines().filter_map(|line| line.split_once('\t')) {
        if seen.insert(path) {
            let hash = git(&["hash-object", "--", path]);
            assert_eq!(Some(hash.trim()), change.split(' ').nth(3), "{path} must never change");
        }
    }
}

#[test]
fn the_records_are_of_every_kind() {
    let expected = String::from_utf8(golden().read("expected.json")).unwrap();
    for kind in ["sample", "inventory", "compilation", "inference", "event", "loss"] {
        assert!(expected.contains(&format!("\"{kind}\":{{")), "{kind}");
    }
}

#[test]
fn captures_decode() {
    let folder = golden();
    for (form, key) in FORMS {
        assert_holds_the_records(&folder, &format!("{form}.ew {key}"));
    }
}

#[test]
fn parity_restores_lost_frames() {
    let folder = golden();
    let capture = folder.read("parity.ew");
    let mut frames: Vec<_> = capture.split_inclusive(|&byte| byte == 0).collect();
    let is_fragment = |frame: &&[u8]| frame.get(1).is_some_and(|kind| (4..8).contains(kind));
    for _ in 0..2 {
        frames.remove(frames.iter().position(is_fragment).unwrap());
    }
    folder.write("damaged.ew", frames.concat());
    assert_holds_the_records(&folder, "damaged.ew");
}

#[test]
fn stores_are_read_and_their_collector_remembers_what_is_in_them() {
    for (form, key) in FORMS {
        let folder = golden();
        assert_holds_the_records(&folder, &format!("{form}.store {key}"));
        // The spool is the one that filled the store, as it was before any acknowledgement.
        std::fs::rename(folder.path(&format!("{form}.store")), folder.path("store")).unwrap();
        drain(&folder, form, key);
    }
}

#[test]
fn spools_drain() {
    for (form, key) in FORMS {
        drain(&golden(), form, key);
    }
}

fn drain(folder: &Folder, form: &str, key: &str) {
    let (collector, link) = collect(folder, &format!("{LOOPBACK} {key}"));
    let args = format!("run --count 1 --node golden --spool {form}.spool --to {link} {key}");
    agent().current_dir(folder.path("")).args(args.split_whitespace()).run().success();
    collector.terminate().success();
    assert_holds_the_records(
        folder,
        &format!("store --since 2020-01-01T00:00Z --until 2021-01-01T00:00Z {key}"),
    );
}
