//! What the agent costs a box: disk, memory and CPU, with one simulated GPU.
//!
//! The peer, Intel's sidecar, is a Go program that is not built here, so these figures are absolute.

use std::fs;
use std::net::UdpSocket;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use emberwire_e2e::tools::{self, Loader};
use emberwire_e2e::{Run, SimBox, cargo_build, children_of, emberwire};

pub const MIB: f64 = 1024.0 * 1024.0;

/// The budget for the agent with all features, stripped.
const MAX_SIZE_MIB: f64 = 5.0;
/// The budgets for the agent and one worker at 1 Hz.
pub const MAX_PSS_MIB: f64 = 8.0;
pub const MAX_CPU_PERCENT: f64 = 0.2;

#[derive(clap::Args)]
pub struct Options {
    /// How long to watch the agent at 1 Hz, with each loader
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(5..))]
    seconds: u64,

    /// Samples over which memory must stay flat
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(10_000..))]
    samples: u32,
}

/// Prints every figure, and then fails if one is over its budget.
pub fn run(options: &Options) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let args = ["--locked", "--release", "--package=emberwire-agent", "--all-features"];
    let built = cargo_build("emberwire-agent", &args);
    // A copy shares no pages with another running agent, which would lower its PSS.
    let (agent, stripped) = (dir.path().join("emberwire-agent"), dir.path().join("stripped"));
    fs::copy(built, &agent)?;
    Command::new("strip").arg(&agent).arg("-o").arg(&stripped).run().success();

    println!("{:<44} {:>28}   target", "", "measured");
    let size = stripped.metadata()?.len() as f64 / MIB;
    let budget = format!("{MAX_SIZE_MIB} MiB");
    row("agent with all features, stripped", &format!("{size:.2} MiB"), &budget);
    let mut within_budget = size <= MAX_SIZE_MIB;
    for (loader, name) in [(Loader::Current, "loader 1.33"), (Loader::Legacy, "loader 1.8")] {
        within_budget &= at_one_hertz(&agent, loader, name, Duration::from_secs(options.seconds))?;
    }
    growth(&agent, options.samples)?;
    answer_during_a_hang(&agent)?;
    ensure!(within_budget, "the agent's size, PSS or CPU time is over its budget");
    Ok(())
}

pub fn row(what: &str, measured: &str, target: &str) {
    println!("{what:<44} {measured:>28}   {target}");
}

/// Measures an agent that has the default settings, streams over UDP and serves gRPC. Returns whether
/// it kept within its budgets.
fn at_one_hertz(program: &Path, loader: Loader, name: &str, period: Duration) -> Result<bool> {
    let (sim, host) = (SimBox::new(loader, ""), UdpSocket::bind("127.0.0.1:0")?);
    let mut run = sim.agent_at(program, "run");
    run.arg("--to").arg(format!("udp://{}", host.local_addr()?));
    let agent = run.arg("--grpc-socket").arg(sim.path("server.sock")).start();
    sleep(Duration::from_secs(3));

    let family = family(agent.id());
    ensure!(family.len() == 2, "expected an agent and one worker:\n{}", agent.stderr());
    let (start, before) = (Instant::now(), cpu_seconds(&family)?);
    sleep(period);
    let percent = 100.0 * (cpu_seconds(&family)? - before) / start.elapsed().as_secs_f64();
    let [pss, rss] = [bytes(&family, "Pss:")? / MIB, bytes(&family, "Rss:")? / MIB];
    row(
        &format!("agent and worker, {name}, PSS"),
        &format!("{pss:.1} MiB (RSS {rss:.1})"),
        &format!("{MAX_PSS_MIB} MiB"),
    );
    row(
        &format!("agent and worker, {name}, CPU"),
        &format!("{percent:.3}% of a core"),
        &format!("{MAX_CPU_PERCENT}%"),
    );
    agent.terminate().success();
    Ok(pss <= MAX_PSS_MIB && percent <= MAX_CPU_PERCENT)
}

/// Heap and stacks, early and late in a run at 1 kHz.
fn growth(program: &Path, samples: u32) -> Result<()> {
    let sim = SimBox::new(Loader::Current, "");
    let mut run = sim.agent_at(program, "run");
    run.args(["--interval", "1ms", "--count", &samples.to_string(), "--to"]);
    let mut agent = run.arg(sim.path("capture.ew")).start();
    let mut series = Vec::new();
    while agent.is_running() {
        let family = family(agent.id());
        series.extend(bytes(&family, "Anonymous:").ok().filter(|_| family.len() == 2));
        sleep(Duration::from_millis(250));
    }
    agent.wait().success();

    let mut decode = emberwire();
    decode.args(["decode", "--message", "DeviceHealth"]).arg(sim.path("capture.ew"));
    let decoded = decode.run().success().text().lines().count();
    ensure!(decoded == samples as usize, "only {decoded} samples of the GPU were written");
    let peaks: Vec<_> = (series.chunks(series.len().div_ceil(10).max(1)))
        .map(|tenth| tenth.iter().copied().fold(0.0, f64::max) / 1024.0)
        .collect();
    let (first, last) = peaks.first().zip(peaks.last()).context("memory was never read")?;
    let what = format!("heap and stacks over {samples} samples");
    row(&what, &format!("{first:.0} KiB, then {last:.0} KiB"), "flat");
    Ok(())
}

fn answer_during_a_hang(program: &Path) -> Result<()> {
    let sim = SimBox::new(Loader::Current, "");
    let server =
        sim.agent_at(program, "sidecar").arg("-socket").arg(sim.path("server.sock")).start();
    server.wait_for_stderr("listening on");
    sim.script("[[device]]\nfaults.all = 'hang'");
    // The service answers from its last reading while that is fresh.
    sleep(Duration::from_millis(500));
    let mut client = tools::python();
    client.args(["-c", include_str!("../../e2e/fixtures/levelzero_client.py")]);
    let outcomes =
        client.arg(sim.path("server.sock")).arg("GetIntelIndices=").run().success().json_lines();
    server.wait_for_stderr("hanging, as scripted");
    let seconds = outcomes.first().and_then(|outcome| outcome["seconds"].as_f64());
    row("an RPC while the driver hangs", &format!("{:.2} s", seconds.context("no answer")?), "1 s");
    Ok(())
}

/// The agent and its workers.
pub fn family(agent: u32) -> Vec<u32> {
    [vec![agent], children_of(agent)].concat()
}

/// The sum of one line of `smaps_rollup`.
pub fn bytes(processes: &[u32], key: &str) -> Result<f64> {
    let of = |process| -> Result<f64> {
        let text = fs::read_to_string(format!("/proc/{process}/smaps_rollup"))?;
        let line = text.lines().find_map(|line| line.strip_prefix(key)).context("no such line")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    };
    processes.iter().map(of).sum()
}

/// From the scheduler's count of nanoseconds: clock ticks are too coarse for this.
pub fn cpu_seconds(processes: &[u32]) -> Result<f64> {
    let mut nanoseconds = 0.0;
    for process in processes {
        for thread in fs::read_dir(format!("/proc/{process}/task"))? {
            let text = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += text.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
    }
    Ok(nanoseconds / 1e9)
}
