//! Benchmarks, each against a peer in the same run. Run them with `cargo xtask bench NAME...`.

mod hooks;
mod tvm;

use clap::Parser;

/// One module and one subcommand for each benchmark.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
enum Benchmark {
    /// What the Python hooks add to TVM and JAX compiles
    Hooks(hooks::Options),
    /// A call through the TVM binding against the official crate, and its memory
    Tvm,
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Hooks(options) => hooks::run(&options),
        Benchmark::Tvm => tvm::run(),
    }
}
