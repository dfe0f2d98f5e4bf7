//! `cargo xtask bench`: runs the subcommands of `tests/bench`, optimised.

use anyhow::Result;

use crate::{install, shell, tools};

pub fn run(args: &[String]) -> Result<()> {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    if args.is_empty() || args.iter().any(|arg| matches!(*arg, "-h" | "--help")) {
        return bench(if args.is_empty() { &["--help"] } else { &args });
    }
    if args[0].starts_with("--corpus") {
        return bench(&[&["codec"], &args[..]].concat());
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
