//! `cargo xtask test`: every check and every test.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use emberwire_e2e::root;

use crate::tools::{self, Tool};
use crate::{bench, circles, compat, fuzz, install, shell};

struct Step {
    name: &'static str,
    needs: &'static [&'static Tool],
    run: fn() -> Result<()>,
}

/// The quick ones come first.
const STEPS: &[Step] = &[
    Step { name: "rustfmt", needs: &[], run: rustfmt },
    Step { name: "circles", needs: &[], run: circles::check },
    Step { name: "ruff", needs: &[tools::PYTHON], run: ruff },
    Step { name: "mypy", needs: &[tools::PYTHON], run: mypy },
    Step { name: "pytest", needs: &[tools::PYTHON], run: || python("pytest agent/python") },
    Step { name: "deny", needs: &[tools::CARGO_DENY], run: deny },
    Step { name: "clippy", needs: &[], run: clippy },
    Step { name: "api", needs: &[], run: compat::check_api },
    Step { name: "rustdoc", needs: &[], run: rustdoc },
    Step { name: "bare", needs: &[tools::RUST_BARE], run: bare },
    Step { name: "peers", needs: &[tools::TVM_FFI], run: bench::check },
    Step { name: "release", needs: &[], run: compat::build_release },
    Step { name: "tests", needs: tools::FOR_TESTS, run: tests },
    Step { name: "fuzz", needs: &[], run: fuzz::check },
];

pub fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(STEPS.iter().map(|step| step.name))
}

/// Runs the named steps, or all. One that fails does not stop the others.
pub fn run(only: &[String]) -> Result<()> {
    let chosen = |step: &&Step| only.is_empty() || only.iter().any(|name| name == step.name);
    let (mut summary, mut failed) = (String::new(), Vec::new());
    for step in STEPS.iter().filter(chosen) {
        eprintln!("\n== {} ==", step.name);
        let start = Instant::now();
        let result = install::all(step.needs).and_then(|()| (step.run)());
        if let Err(error) = &result {
            eprintln!("xtask: {error:#}");
            failed.push(step.name);
        }
        let outcome = if result.is_ok() { "ok" } else { "FAILED" };
        summary += &format!("{:<10} {outcome:<6} {:>4} s\n", step.name, start.elapsed().as_secs());
    }
    eprint!("\n{summary}");
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn rustfmt() -> Result<()> {
    let workspaces = [".", "core/firmware", "fuzz", "tests/bench/codec", "tests/bench/tvm"];
    let check = |dir| cargo(&format!("fmt --all --check --manifest-path={dir}/Cargo.toml"));
    workspaces.into_iter().try_for_each(check)
}

fn ruff() -> Result<()> {
    python("ruff check --no-cache")?;
    python("ruff format --no-cache --check")
}

fn mypy() -> Result<()> {
    python("mypy --strict --cache-dir=target/mypy agent/python/src tests/compat/surface")?;
    // These import TVM and the conda client, which live in environments of their own.
    let scripts = "agent/python/examples tests/e2e/fixtures/tvm_models.py tests/xtask/src";
    python(&format!("mypy --strict --cache-dir=target/mypy --ignore-missing-imports {scripts}"))
}

fn deny() -> Result<()> {
    let mut deny = Command::new(tools::CARGO_DENY.dir().join("bin/cargo-deny"));
    let args = "--locked check --hide-inclusion-graph --config .deny.toml bans licenses sources";
    shell::run(deny.current_dir(root()).args(args.split(' ')))
}

fn clippy() -> Result<()> {
    cargo("clippy --locked --workspace --all-targets --all-features -- -D warnings")?;
    cargo("clippy --locked --package emberwire-agent --no-default-features -- -D warnings")
}

fn rustdoc() -> Result<()> {
    let args = "doc --locked --workspace --all-features --no-deps";
    shell::run(emberwire_e2e::cargo().env("RUSTDOCFLAGS", "-D warnings").args(args.split(' ')))
}

/// The core and the delivery engine build for each microcontroller, with all features and with none.
fn bare() -> Result<()> {
    let run = |dir, args: String| {
        let mut cargo = emberwire_e2e::tools::bare_metal_cargo();
        cargo.current_dir(root().join(dir)).env("CARGO_TARGET_DIR", root().join("target/bare"));
        shell::run(cargo.args(args.split(' ')))
    };
    let targets = tools::BARE_TARGETS.map(|target| format!("--target={target}")).join(" ");
    for features in ["--no-default-features", "--all-features"] {
        run(".", format!("build --locked --package=emberwire-core {targets} {features}"))?;
    }
    run(".", format!("build --locked --package=emberwire-delivery {targets}"))?;
    for features in ["--all-features", "--no-default-features --features=budget"] {
        run("core/firmware", format!("clippy --locked {features} -- -D warnings"))?;
    }
    Ok(())
}

fn tests() -> Result<()> {
    cargo("test --locked --workspace --no-fail-fast -- --include-ignored")
}

fn cargo(args: &str) -> Result<()> {
    shell::run(emberwire_e2e::cargo().args(args.split(' ')))
}

fn python(module_and_args: &str) -> Result<()> {
    let mut python = emberwire_e2e::tools::python();
    shell::run(python.current_dir(root()).arg("-m").args(module_and_args.split(' ')))
}
