//! Key files, from `keygen` to their rotation.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use emberwire_e2e::Run;

use super::{Folder, LOOPBACK, collect, decoded, folder, replay, sent, spooling};

fn keygen(folder: &Folder, args: &str) {
    folder.run(&format!("keygen {args}")).success();
}

/// Replaces `fleet.key` with these files and lines, in one step.
fn install(folder: &Folder, files: &[&str], lines: &str) {
    let text: Vec<_> = files.iter().flat_map(|file| folder.read(file)).collect();
    folder.write("draft", [&text, lines.as_bytes()].concat());
    fs::set_permissions(folder.path("draft"), fs::Permissions::from_mode(0o644)).unwrap();
    fs::rename(folder.path("draft"), folder.path("fleet.key")).unwrap();
}

#[test]
fn keygen_writes_private_files_and_replaces_none() {
    let folder = Folder::new();
    keygen(&folder, "-o fleet.key");
    keygen(&folder, "-o box.key --from fleet.key --node box");
    for file in ["fleet.key", "box.key"] {
        assert_eq!(fs::metadata(folder.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let before = folder.read("fleet.key");
    folder.run("keygen -o fleet.key").failure(1, "exists, and is not replaced");
    assert_eq!(folder.read("fleet.key"), before);
    folder.run("keygen -o -").failure(2, "a key is never printed");
    folder.run("keygen -o other.key --from box.key --node other").failure(1, "neither a fleet key");
}

#[test]
fn listening_beyond_loopback_needs_a_key_or_the_flag() {
    let folder = Folder::new();
    keygen(&folder, "-o fleet.key");
    // These sizes are refused before anything is bound, so nothing listens whatever the rule does.
    let sizes = "--store store --max-size 1MB --segment-size 1MB";
    for link in ["udp://0.0.0.0:0", "udp://[::]:0"] {
        let run = |args: &str| folder.run(&format!("collect {LOOPBACK} {link} {sizes} {args}"));
        run("").failure(2, "give --key-file, or --insecure");
        run("--insecure").failure(2, "at least twice");
        run("--key-file fleet.key").failure(2, "at least twice");
    }
}

#[test]
fn strangers_are_named_and_dropped_and_keys_change_without_a_restart() {
    let folder = folder();
    keygen(&folder, "-o old.key");
    keygen(&folder, "-o new.key");
    install(&folder, &["old.key"], "deny stolen\n");
    let (collector, link) = collect(&folder, &format!("{LOOPBACK} --key-file fleet.key"));
    collector.wait_for_stderr("anyone on this machine can read fleet.key");
    let sealed = |node: &str, fleet: &str| {
        keygen(&folder, &format!("-o {node}.{fleet} --from {fleet} --node {node}"));
        format!("--to {link} --key-file {node}.{fleet}")
    };
    spooling(&folder, "early", &sealed("early", "old.key")).run().success();
    replay(&folder, "stolen", &sealed("stolen", "old.key")).run().success();
    collector.wait_for_stderr("node \"stolen\" is on the deny-list");
    replay(&folder, "plain", &format!("--to {link}")).run().success();
    collector.wait_for_stderr("frames that are not sealed are dropped");
    let late = spooling(&folder, "late", &sealed("late", "new.key")).start();
    collector.wait_for_stderr("wrong key: frames of node \"late\"");

    install(&folder, &["new.key"], "dney stolen\n");
    collector.wait_for_stderr("the keys from before stay in force");
    install(&folder, &["new.key", "old.key"], "deny stolen\n");
    collector.wait_for_stderr("again: 2 keys, 1 denied node");
    late.wait().success();
    let log = collector.terminate().success().stderr;

    for (node, rows) in [("early", sent()), ("late", sent()), ("stolen", vec![]), ("plain", vec![])]
    {
        assert_eq!(decoded(&folder, &format!("store --key-file fleet.key --node {node}")), rows);
    }
    folder.run("decode store").failure(1, "give a --key-file");
    let totals = log.lines().last().unwrap();
    for cause in [" unsealed", " with a wrong key", " of denied nodes"] {
        assert!(totals.contains(cause), "{totals}");
    }
    let file = String::from_utf8(folder.read("fleet.key")).unwrap();
    let secrets: Vec<_> = file.split_whitespace().filter(|word| word.len() == 64).collect();
    assert!(secrets.len() == 2 && secrets.iter().all(|secret| !log.contains(&secret[..12])));
}

#[test]
fn no_output_replaces_a_key_file_and_a_missing_key_is_named_once() {
    let folder = folder();
    folder.run("keygen -o fleet.key").success();
    let key = folder.read("fleet.key");
    for command in ["encode", "trace"] {
        folder.run(&format!("{command} rows.csv -o fleet.key")).failure(2, "is a key file");
    }
    assert_eq!(folder.read("fleet.key"), key);
    folder.run("encode rows.csv -o rows.ew --key-file fleet.key").success();
    let refused = folder.run("decode rows.ew").failure(1, "no key");
    assert_eq!(refused.stderr.matches("no key").count(), 1, "{refused}");
}

#[test]
fn an_agent_that_gets_no_answer_says_so() {
    let folder = folder();
    folder.run("keygen -o fleet.key").success();
    let (_collector, link) = collect(&folder, &format!("{LOOPBACK} --key-file fleet.key"));
    let mut run = emberwire_e2e::agent();
    let args = ["run", "--max-delay", "1s", "--spool", "spool", "--to", &link];
    run.current_dir(folder.path("")).args(args).start().wait_for_stderr("does not answer");
}

#[test]
fn a_relay_without_a_nodes_key_reports_its_records_as_lost() {
    let folder = folder();
    folder.run("keygen -o fleet.key").success();
    folder.run("keygen -o box.key --from fleet.key --node box").success();
    folder.run("encode rows.csv -o mcu.ew --node mcu").success();
    let mut run = emberwire_e2e::agent();
    let args = "run --relay mcu.ew --key-file box.key --to box.ew";
    let agent = run.current_dir(folder.path("")).args(args.split(' ')).start();
    agent.wait_for_stderr("were dropped");
    agent.terminate().success();
    let losses = folder.run("decode box.ew --key-file fleet.key --kind loss").json_lines();
    assert_eq!(losses[0]["loss"]["records"], super::ROWS.to_string(), "{losses:?}");
}
