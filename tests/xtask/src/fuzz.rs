//! `cargo xtask fuzz`: the cargo-fuzz targets, on stable Rust and without installing cargo-fuzz.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use emberwire_e2e::root;

use crate::shell::{self, Progress};

pub const TARGETS: [&str; 6] = ["stream", "payloads", "round_trip", "acks", "spool", "store"];
/// Seconds for each target among the tests.
const BRIEFLY: u32 = 3;

/// The coverage counters that libFuzzer steers by. The code under test has no `unsafe`, so it can do
/// without a sanitizer, which would need a nightly compiler.
const RUSTFLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

/// Checks the targets' code, and runs each briefly.
pub fn check() -> Result<()> {
    shell::run(cargo("clippy").args(["--", "-D", "warnings"]))?;
    run(&[], BRIEFLY)
}

/// Runs the named targets, or all. What they learn stays in `fuzz/corpus` for the next run.
pub fn run(only: &[String], seconds: u32) -> Result<()> {
    ensure!(
        shell::exists("c++"),
        "libFuzzer needs a C++ compiler, and there is no c++ on the PATH"
    );
    Progress::of("Building the fuzz targets", |progress| progress.run(&mut cargo("build")))?;
    for target in
        TARGETS.iter().filter(|&target| only.is_empty() || only.iter().any(|name| name == target))
    {
        let (corpus, artifacts) =
            (format!("fuzz/corpus/{target}"), format!("fuzz/artifacts/{target}/"));
        for folder in [&corpus, &artifacts] {
            fs::create_dir_all(root().join(folder))
                .with_context(|| format!("cannot create {folder}"))?;
        }
        let mut fuzzer = Command::new(root().join(format!("target/{}/debug/{target}", host())));
        fuzzer.current_dir(root()).args([
            &corpus,
            "-timeout=60",
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
        ]);
        fuzzer
            .args([format!("-max_total_time={seconds}"), format!("-artifact_prefix={artifacts}")]);
        eprintln!("\nFuzzing {target} for {seconds} s");
        shell::run(&mut fuzzer)?;
    }
    Ok(())
}

fn host() -> String {
    format!("{}-unknown-linux-gnu", env::consts::ARCH)
}

/// Naming the target keeps the counters out of build scripts, which libFuzzer is not linked into.
fn cargo(verb: &str) -> Command {
    let mut cargo = emberwire_e2e::cargo();
    cargo.env("RUSTFLAGS", RUSTFLAGS).args([verb, "--locked", "--manifest-path=fuzz/Cargo.toml"]);
    cargo.args(["--target-dir=target", "--target", &host()]);
    cargo
}
