//! Benchmarks, each against a peer in the same run. Run them with `cargo xtask bench NAME...`.

mod hooks;

use clap::Parser;

/// One module and one subcommand for each benchmark.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
enum Benchmark {
    /// What the Python hooks add to TVM and JAX compiles
    Hooks(hooks::Options),
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Hooks(options) => hooks::run(&options),
    }
}
