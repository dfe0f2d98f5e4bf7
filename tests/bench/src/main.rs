//! Benchmarks, each against a peer in the same run. Run them with `cargo xtask bench NAME...`.

mod collect;
mod decode;
mod delivery;
mod footprint;
mod hooks;
mod node_exporter;
mod soak;
mod traffic;
mod tvm;

use clap::Parser;

/// One module and one subcommand for each benchmark.
#[derive(Parser)]
#[command(
    bin_name = "cargo xtask bench",
    about = "Benchmarks, each against a peer in the same run",
    after_help = "`cargo xtask bench --corpus DIR` compares the codec with its peers on your files."
)]
enum Benchmark {
    /// One collector under 10,000 sealed nodes, against a bare UDP echo
    Collect(collect::Options),
    /// `emberwire decode` on ten million samples, against jq
    Decode(decode::Options),
    /// How well the real programs fill a bad link with a backlog, and how they share it
    Delivery(delivery::Options),
    /// The agent's size, memory and CPU time, with one simulated GPU
    Footprint(footprint::Options),
    /// What the Python hooks add to TVM and JAX compiles
    Hooks(hooks::Options),
    /// The agent's memory and CPU time with 500 processes on the box, against node_exporter
    NodeExporter(node_exporter::Options),
    /// The whole system under faults: see `cargo xtask soak`
    #[command(hide = true)]
    Soak(soak::Options),
    /// Megabytes a month on a metered link, in both directions
    Traffic(traffic::Options),
    /// A call through the TVM binding against the official crate, and its memory
    Tvm,
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Collect(options) => collect::run(&options),
        Benchmark::Decode(options) => decode::run(&options),
        Benchmark::Delivery(options) => delivery::run(&options),
        Benchmark::Footprint(options) => footprint::run(&options),
        Benchmark::Hooks(options) => hooks::run(&options),
        Benchmark::NodeExporter(options) => node_exporter::run(&options),
        Benchmark::Soak(options) => soak::run(&options),
        Benchmark::Traffic(options) => traffic::run(&options),
        Benchmark::Tvm => tvm::run(),
    }
}
