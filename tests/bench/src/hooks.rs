//! What the Python hooks add to a compile, in CPU time, against the same compile without them.
//!
//! Two runs of a real compile differ by more than the hook costs. So the cost is also taken from a
//! hollow compile, which calls the hook as often as the real one but does no work in between.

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
    /// How often each compile is run with the hook, and without
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(10..))]
    rounds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    println!(
        "{:<28} {:>8} {:>8} {:>7}   real compiles, 95% interval",
        "", "compile", "hook", "added"
    );
    for (title, python, workload) in [
        ("TVM 0.27, Relax CNN", Tvm::Ffi.python(), "relax"),
        ("TVM 0.19, Relax CNN", Tvm::Classic.python(), "relax"),
        ("TVM 0.19, Relay CNN", Tvm::Classic.python(), "relay"),
        ("JAX, one layer", tools::python(), "jax"),
        ("JAX, one layer, passes=True", tools::python(), "jax-passes"),
    ] {
        let rounds = measure(python, workload, options.rounds)?;
        let [_, compile, _] = median(rounds.iter().map(|[plain, ..]| plain * 1e3));
        let [_, hook, _] = median(rounds.iter().map(|[.., plain, hooked]| (hooked - plain) * 1e3));
        let [low, _, high] = median(rounds.iter().map(|[plain, hooked, ..]| hooked / plain - 1.0));
        let [added, low, high] = [hook / compile, low, high].map(|share| share * 100.0);
        println!(
            "{title:<28} {compile:>5.0} ms {hook:>5.1} ms {added:>6.1}%   {low:+.1}% to {high:+.1}%"
        );
    }
    Ok(())
}

/// The lines of `hooks.py`, whose hook delivers to a socket of ours.
fn measure(mut python: Command, workload: &str, rounds: u32) -> Result<Vec<[f64; 4]>> {
    let dir = tempfile::tempdir()?;
    let socket = dir.path().join("ingest.sock");
    let listener = UnixListener::bind(&socket)?;
    // A hook connects once for each compile. A connection without entries ends the count.
    let compiles = thread::spawn(move || {
        let entries = |client| EntryReader::new(BufReader::new(client)).flatten().count();
        listener.incoming().flatten().map(entries).take_while(|count| *count > 0).count()
    });
    python.current_dir(root().join("agent/python/examples")).env("EMBERWIRE_TO", &socket);
    python.args(["-c", include_str!("hooks.py"), workload, &rounds.to_string()]);
    let output = python.start().wait_at_most(Duration::from_secs(3600)).success().text();
    UnixStream::connect(&socket)?;
    ensure!(compiles.join().ok() == Some(2 * rounds as usize), "not every compile was delivered");
    let parse = |line: &str| {
        let times: Result<Vec<f64>, _> = line.split(' ').map(str::parse).collect();
        times.ok()?.try_into().ok()
    };
    output.lines().map(|line| parse(line).with_context(|| format!("bad line {line:?}"))).collect()
}

/// The median, between the ends of its 95% confidence interval by the sign test.
fn median(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let (middle, reach) = (values.len() / 2, (values.len() as f64).sqrt().round() as usize);
    [middle - reach - 1, middle, middle + reach].map(|rank| values[rank])
}
