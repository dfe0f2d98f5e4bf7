//! Commands, flags and enumerated values.

use std::fs;

use emberwire_e2e::{Run, released};

use super::{Lines, check};
use crate::compat::programs::Version::{self, Current, Released};
use crate::host::Folder;

/// Ends the line of a flag that needs a value.
const VALUE: &str = " VALUE";

#[test]
#[ignore = "needs the first release"]
fn every_released_command_and_flag_is_accepted() {
    let folder = Folder::new();
    let mut released = Lines::new();
    for program in ["emberwire", "emberwire-agent"] {
        add_from_help(&folder, program, &mut released);
    }
    released.extend(hidden_lines(&folder));
    for line in &released {
        assert!(accepts(Released, &folder, line), "`{line}` was misread from the release's help");
    }
    assert!(!accepts(Current, &folder, "emberwire decode --no-such-flag"));
    check("commands.txt", &released, |line| accepts(Current, &folder, line));
}

/// Whether the parser takes `line`. A closing `--help` keeps the command from running.
fn accepts(version: Version, folder: &Folder, line: &str) -> bool {
    let words = line.trim_end_matches(VALUE);
    let outcome = version.command(folder, &format!("{words} --help")).run();
    if line.ends_with(VALUE) {
        // A flag whose value may start with a dash takes `--help` for it.
        ["a value is required", "invalid value '--help'"]
            .iter()
            .any(|it| outcome.stderr.contains(it))
    } else {
        outcome.status.success()
    }
}

/// Adds `command`, and all that the release's help shows under it.
fn add_from_help(folder: &Folder, command: &str, lines: &mut Lines) {
    lines.insert(command.into());
    let help = Released.command(folder, &format!("{command} -h")).run().success().text();
    // A long flag's description starts on the line below it.
    for section in help.replace("\n          ", "  ").split("\n\n") {
        let Some((heading, entries)) = section.split_once(":\n") else { continue };
        for entry in entries.lines().map(str::trim) {
            let (syntax, description) = entry.split_once("  ").unwrap_or((entry, ""));
            if heading == "Commands" && syntax != "help" {
                add_from_help(folder, &format!("{command} {syntax}"), lines);
            } else if heading == "Arguments" {
                lines.extend(values(description).map(|value| format!("{command} {value}")));
            } else if syntax.starts_with('-') && !syntax.ends_with("--help") {
                let (flags, value) =
                    syntax.split_once(" <").map_or((syntax, ""), |(flags, _)| (flags, VALUE));
                for flag in flags.trim_end_matches("...").split(", ") {
                    // `--flag[=<BOOL>]` takes a value only after an equals sign.
                    if let Some(switch) = flag.strip_suffix("[=<BOOL>]") {
                        lines.extend(
                            ["", "=true", "=false"].map(|end| format!("{command} {switch}{end}")),
                        );
                        continue;
                    }
                    lines.insert(format!("{command} {flag}{value}"));
                    lines.extend(
                        values(description).map(|value| format!("{command} {flag} {value}")),
                    );
                }
            }
        }
    }
}

fn values(description: &str) -> impl Iterator<Item = &str> {
    let list =
        description.split_once("[possible values: ").and_then(|(_, rest)| rest.split_once(']'));
    list.into_iter().flat_map(|(list, _)| list.split(", "))
}

/// What the release accepts and its help leaves out: aliases of values, and the flags of Intel's
/// sidecar. Each quoted word of the files that define them is tried.
fn hidden_lines(folder: &Folder) -> Lines {
    let quoted = |file: &str| -> Vec<String> {
        let text = fs::read_to_string(released::source().join(file)).unwrap();
        let is_word =
            |word: &&str| word.len() > 1 && word.chars().all(|c| c.is_alphabetic() || c == '_');
        text.split('"').skip(1).step_by(2).filter(is_word).map(String::from).collect()
    };
    let mut candidates = Lines::new();
    for (file, flags) in [
        ("host-tools/src/compile.rs", ["compile report --format", "compile diff --format"]),
        ("host-tools/src/format/bare.rs", ["decode --message", "encode --message"]),
        ("host-tools/src/input/filter.rs", ["decode --kind", "encode --kind"]),
    ] {
        for word in quoted(file) {
            candidates.extend(flags.map(|flag| format!("emberwire {flag} {word}")));
        }
    }
    let shown = ["socket", "wsl", "sysfs-root"].map(String::from);
    for word in quoted("agent/src/grpc/sidecar.rs").into_iter().chain(shown) {
        for flag in ["-", "--"].map(|dashes| format!("emberwire-agent sidecar {dashes}{word}")) {
            candidates.extend([format!("{flag}{VALUE}"), flag]);
        }
    }
    candidates.retain(|line| accepts(Released, folder, line));
    candidates
}
