//! `cargo xtask bench`: runs the subcommands of `tests/bench`, optimised.

use anyhow::{Result, bail};
use emberwire_e2e::root;

use crate::{install, shell, tools};

pub fn run(args: &[String]) -> Result<()> {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    if args.is_empty() || args.iter().any(|arg| matches!(*arg, "-h" | "--help")) {
        return bench(if args.is_empty() { &["--help"] } else { &args });
    }
    if args[0].starts_with("--corpus") {
        return corpus(&args);
    }
    install::all(tools::FOR_TESTS)?;
    if args.iter().any(|arg| arg.starts_with('-')) {
        bench(&args)
    } else {
        args.chunks(1).try_for_each(bench)
    }
}

fn bench(args: &[&str]) -> Result<()> {
    let mut cargo = emberwire_e2e::cargo();
    // Paths among the arguments are relative to where the user is.
    cargo.current_dir(".").args(["run", "--release", "--package=emberwire-bench", "--"]);
    shell::run(cargo.args(args))
}

/// The codec's peers are in a workspace of their own, so that the tests do not build them.
fn corpus(args: &[&str]) -> Result<()> {
    let dir = match *args {
        ["--corpus", dir] => dir,
        [both] if both.starts_with("--corpus=") => &both["--corpus=".len()..],
        _ => bail!("usage: cargo xtask bench --corpus DIR"),
    };
    let mut cargo = emberwire_e2e::cargo();
    cargo.current_dir(".").args(["run", "--locked", "--release", "--manifest-path"]);
    cargo.arg(root().join("tests/bench/codec/Cargo.toml"));
    cargo.arg("--target-dir").arg(root().join("target/bench-codec"));
    shell::run(cargo.args(["--", dir]))
}

/// Runs clippy on the benchmarks that have workspaces of their own.
pub fn check() -> Result<()> {
    // The official TVM crate asks `tvm-ffi-config` for its library.
    let path = emberwire_e2e::tools::path_with(&tools::TVM_FFI.dir().join("bin"));
    for name in ["codec", "tvm"] {
        let mut cargo = emberwire_e2e::cargo();
        cargo.env("PATH", &path).args(["clippy", "--locked", "--target-dir=target"]);
        cargo.arg(format!("--manifest-path=tests/bench/{name}/Cargo.toml"));
        shell::run(cargo.args(["--", "-D", "warnings"]))?;
    }
    Ok(())
}
