//! Benchmarks, each against a peer in the same run. Run them with `cargo xtask bench NAME...`.

use clap::Parser;

/// One module and one subcommand for each benchmark.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
enum Benchmark {}

#[allow(unreachable_code)]
fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {}
}
