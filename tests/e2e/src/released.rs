//! The first release, taken from git history and built once under `target/tools/released`.
//!
//! A test that uses it is marked `#[ignore = "needs the first release"]`. The first one to ask for a
//! program builds both, unless `cargo xtask test release` has done so.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rustix::fs::{FlockOperation, flock};

use crate::build::build_with;
use crate::process::Run;

/// The commit that was released as 0.1.0.
pub const COMMIT: &str = "5ede701d13e88570bef010c96ed505a56467f265";

/// Each program's name, and the folder of its package.
const PROGRAMS: [(&str, &str); 2] = [("emberwire-agent", "agent"), ("emberwire", "host-tools")];

/// Holds `source`, `emberwire-agent` and `emberwire`.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(install);

/// A command that starts the release's `emberwire-agent`.
pub fn agent() -> Command {
    Command::new(agent_path())
}

/// Where the release's `emberwire-agent` is.
pub fn agent_path() -> PathBuf {
    FOLDER.join("emberwire-agent")
}

/// A command that starts the release's `emberwire`.
pub fn emberwire() -> Command {
    Command::new(emberwire_path())
}

/// Where the release's `emberwire` is.
pub fn emberwire_path() -> PathBuf {
    FOLDER.join("emberwire")
}

/// The source that the release's programs were built from.
pub fn source() -> PathBuf {
    FOLDER.join("source")
}

/// A command that starts git in the checkout. Panics if its history lacks the release.
#[track_caller]
pub fn git() -> Command {
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(crate::root());
        git
    };
    let lookup = git().args(["cat-file", "-e", COMMIT]).run();
    assert!(
        lookup.status.success(),
        "the compatibility gates need commit {COMMIT}, the first release, and this checkout lacks \
         it. In a shallow clone, run `git fetch --unshallow`.\n{}",
        lookup.stderr
    );
    git()
}

/// Replaces `folder` with the release's source.
#[track_caller]
pub fn extract(folder: &Path) {
    let archive = git().args(["archive", COMMIT]).run().success().stdout;
    if folder.exists() {
        fs::remove_dir_all(folder).expect("cannot remove an earlier copy of the release");
    }
    fs::create_dir_all(folder).expect("cannot make a folder for the release");
    Command::new("tar").current_dir(folder).arg("-xf-").run_with_input(&archive).success();
}

/// A command that starts cargo in `source`, a copy of the release. It uses the checkout's target
/// folder, so that dependencies which are compiled there are not compiled again.
pub fn cargo(source: &Path) -> Command {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    let mut cargo = crate::toolchain::cargo();
    cargo.current_dir(source).env("CARGO_TARGET_DIR", crate::root().join(target));
    // The release's crates can have the same names, versions and relative paths as ours, and cargo
    // would then take one for the other. It keeps apart what a wrapper has compiled, and `env` is a
    // wrapper that changes nothing.
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "/usr/bin/env").env("CARGO_INCREMENTAL", "0");
    // The gates send few frames, so these are not worth the time that optimising takes.
    for package in ["emberwire-core", "emberwire-io"] {
        cargo.arg(format!("--config=profile.dev.package.{package}.opt-level=0"));
    }
    cargo
}

fn install() -> PathBuf {
    let folder = crate::tools::dir().join("released");
    fs::create_dir_all(&folder).expect("cannot make a folder for the release");
    let lock = File::create(folder.with_extension("lock")).expect("cannot make a lock file");
    flock(&lock, FlockOperation::LockExclusive).expect("cannot lock the release's folder");
    let stamp = folder.join(".installed");
    if !fs::read_to_string(&stamp).is_ok_and(|built| built == COMMIT) {
        build(&folder);
        fs::write(stamp, COMMIT).expect("cannot write a stamp");
    }
    folder
}

/// Builds the programs as examples under other names. They then replace none of ours in the target
/// folder, and their dependencies get the same features as in `cargo test`.
fn build(folder: &Path) {
    let source = folder.join("source");
    extract(&source);
    for (program, package) in PROGRAMS {
        let example =
            format!("\n[[example]]\nname = \"released-{program}\"\npath = \"src/main.rs\"\n");
        let manifest = File::options().append(true).open(source.join(package).join("Cargo.toml"));
        manifest
            .and_then(|mut manifest| manifest.write_all(example.as_bytes()))
            .expect("cannot extend a manifest of the release");
    }
    for (program, _) in PROGRAMS {
        let args = ["--locked", "--workspace", "--example=released-*"];
        let built = build_with(cargo(&source), &format!("released-{program}"), &args);
        fs::copy(built, folder.join(program)).expect("cannot copy a program of the release");
    }
}
