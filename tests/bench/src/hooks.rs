//! What the Python hooks add to a compile, in CPU time, against the same compile without them.

use std::io::BufReader;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use emberwire_e2e::tools::{self, Tvm};
use emberwire_e2e::{Run, root};
use emberwire_schema::xla::EntryReader;

#[derive(clap::Args)]
pub struct Options {
    /// Pairs of compiles, one with the hook and one without, for each workload
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(10..))]
    pairs: u32,
}

pub fn run(options: &Options) -> Result<()> {
    println!("{:<28} {:>10} {:>8} {:>18}", "compile", "CPU time", "added", "95% interval");
    for (title, python, workload) in [
        ("TVM 0.27, Relax CNN", Tvm::Ffi.python(), "relax"),
        ("TVM 0.19, Relax CNN", Tvm::Classic.python(), "relax"),
        ("TVM 0.19, Relay CNN", Tvm::Classic.python(), "relay"),
        ("JAX, one layer", tools::python(), "jax"),
        ("JAX, one layer, passes=True", tools::python(), "jax-passes"),
    ] {
        let pairs = measure(python, workload, options.pairs)?;
        let [_, plain, _] = median(pairs.iter().map(|[plain, _]| plain * 1e3));
        let [low, added, high] =
            median(pairs.iter().map(|[plain, with]| (with / plain - 1.) * 1e2));
        println!("{title:<28} {plain:>7.0} ms {added:>+7.1}% {low:>+8.1}% to {high:>+4.1}%");
    }
    Ok(())
}

/// Seconds without and with the hook, which delivers to a socket of ours.
fn measure(mut python: Command, workload: &str, pairs: u32) -> Result<Vec<[f64; 2]>> {
    let dir = tempfile::tempdir()?;
    let socket = dir.path().join("ingest.sock");
    let listener = UnixListener::bind(&socket)?;
    // A hook connects once for each compile. A connection without entries ends the count.
    let compiles = thread::spawn(move || {
        let entries = |client| EntryReader::new(BufReader::new(client)).flatten().count();
        listener.incoming().flatten().map(entries).take_while(|count| *count > 0).count()
    });
    python.current_dir(root().join("agent/python/examples")).env("EMBERWIRE_TO", &socket);
    python.args(["-c", include_str!("hooks.py"), workload, &pairs.to_string()]);
    let output = python.start().wait_at_most(Duration::from_secs(3600)).success().text();
    UnixStream::connect(&socket)?;
    ensure!(compiles.join().ok() == Some(pairs as usize), "not every compile was delivered");
    let parse = |line: &str| {
        let (plain, with) = line.split_once(' ')?;
        Some([plain.parse().ok()?, with.parse().ok()?])
    };
    output.lines().map(|line| parse(line).with_context(|| format!("bad line {line:?}"))).collect()
}

/// The median, between the ends of its 95% confidence interval by the sign test.
fn median(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let (middle, reach) = (values.len() / 2, (values.len() as f64).sqrt().round() as usize);
    [middle - reach, middle, middle + reach].map(|rank| values[rank])
}
