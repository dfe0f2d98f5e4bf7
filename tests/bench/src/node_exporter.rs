//! The agent against Debian's node_exporter, on a box with 500 more processes than this one has.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use emberwire_e2e::{Process, Run, SimBox, cargo_build, free_tcp_addr, tools, wait_until};

use crate::footprint::{MAX_CPU_PERCENT, MAX_PSS_MIB, MIB, bytes, cpu_seconds, family, row};

/// The most that the agent may take, as shares of what node_exporter takes.
const MEMORY_SHARE: f64 = 0.5;
const CPU_SHARE: f64 = 0.25;
/// One in so many of the processes wakes each second, as services do.
const WAKING: usize = 10;

const CARD: &str = "count 1\n0.name simulated card\n0.bus 3\n0.temperature 64\n0.milliwatts 70000\n\
                    0.load 97\n0.clock 1305\n0.memory-clock 1512\n0.memory 9000000000 0 5000000000\n\
                    0.reasons 0\n0.xids \n0.computing 1 5000000000\n0.loads 1 97\n";

#[derive(clap::Args)]
pub struct Options {
    /// How long to watch them, both at 1 Hz
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u64).range(10..))]
    seconds: u64,

    /// How many processes to add to this machine's
    #[arg(long, default_value_t = 500)]
    processes: usize,

    /// Measure this build of the agent, in place of a new one
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
}

/// Processes that do next to nothing. Each ends when its standard input closes.
struct Crowd(Vec<Child>);

impl Crowd {
    fn start(count: usize) -> Result<Self> {
        let start = |number: usize| {
            let waking = "while read -t 1 || (( $? > 128 )); do :; done";
            let script = if number.is_multiple_of(WAKING) { waking } else { "exec cat" };
            Command::new("bash").args(["-c", script]).stdin(Stdio::piped()).spawn()
        };
        Ok(Self((0..count).map(start).collect::<Result<_, _>>()?))
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.stdin.take()));
        self.0.iter_mut().for_each(|child| drop(child.wait()));
    }
}

/// Prints every figure, and then fails if one is over its budget.
pub fn run(options: &Options) -> Result<()> {
    let build =
        || cargo_build("emberwire-agent", &["--locked", "--release", "--package=emberwire-agent"]);
    let program = options.agent.clone().unwrap_or_else(build);
    let _crowd = Crowd::start(options.processes)?;
    let sink = UdpSocket::bind("127.0.0.1:0")?;

    let plain = SimBox::without_level_zero();
    let alone = start_agent(&plain, &program, Path::new("/sys"), sink.local_addr()?)?;
    // A card in the DRM class makes the agent search the processes' descriptors too.
    let with_gpu = SimBox::without_level_zero();
    with_gpu.install_nvml(580, CARD);
    with_gpu.sysfs("class/drm/card0", &[("dev", "226:0")]);
    let beside_gpu = start_agent(&with_gpu, &program, &with_gpu.path("sys"), sink.local_addr()?)?;
    let address = free_tcp_addr();
    let peer = tools::node_exporter().arg(format!("--web.listen-address={address}")).start();
    wait_until("node_exporter", || scrape(address).is_ok());
    scrape_each_second(address, 15)?;

    let families = [&alone, &beside_gpu, &peer].map(|process| family(process.id()));
    ensure!(families[1].len() == 2, "expected an agent and one worker:\n{}", beside_gpu.stderr());
    let before: Vec<_> = families.iter().map(|it| cpu_seconds(it)).collect::<Result<_>>()?;
    let start = Instant::now();
    scrape_each_second(address, options.seconds)?;
    let mut figures = Vec::new();
    for (family, before) in families.iter().zip(before) {
        let percent = 100.0 * (cpu_seconds(family)? - before) / start.elapsed().as_secs_f64();
        figures.push((bytes(family, "Pss:")? / MIB, percent));
    }

    let (their_pss, their_cpu) = figures[2];
    row("node_exporter, PSS", &format!("{their_pss:.1} MiB"), "");
    row("node_exporter, CPU", &format!("{their_cpu:.3}% of a core"), "");
    let mut is_within = true;
    for (name, &(pss, cpu)) in ["agent", "agent and NVML worker"].into_iter().zip(&figures) {
        let (memory_share, cpu_share) = (pss / their_pss, cpu / their_cpu);
        let target = format!("{MAX_PSS_MIB} MiB, and {MEMORY_SHARE} of theirs");
        row(&format!("{name}, PSS"), &format!("{pss:.1} MiB ({memory_share:.2})"), &target);
        let target = format!("{MAX_CPU_PERCENT}%, and {CPU_SHARE} of theirs");
        row(&format!("{name}, CPU"), &format!("{cpu:.3}% of a core ({cpu_share:.2})"), &target);
        is_within &= pss <= MAX_PSS_MIB && memory_share <= MEMORY_SHARE;
        is_within &= cpu <= MAX_CPU_PERCENT && cpu_share <= CPU_SHARE;
    }
    ensure!(is_within, "the agent's memory or CPU time is over its budget");
    Ok(())
}

/// Starts an agent with the default settings. A copy shares no pages with another running agent.
fn start_agent(sim: &SimBox, program: &Path, sysfs: &Path, to: SocketAddr) -> Result<Process> {
    fs::copy(program, sim.path("emberwire-agent"))?;
    let mut run = sim.program(sim.path("emberwire-agent"));
    Ok(run.args(["run", "--to", &format!("udp://{to}"), "--sysfs-root"]).arg(sysfs).start())
}

fn scrape_each_second(address: SocketAddr, seconds: u64) -> Result<()> {
    let start = Instant::now();
    for second in 1..=seconds {
        scrape(address)?;
        sleep((start + Duration::from_secs(second)).saturating_duration_since(Instant::now()));
    }
    Ok(())
}

/// Unlike Prometheus, this asks for no compression, which spares node_exporter some work.
fn scrape(address: SocketAddr) -> Result<()> {
    let (mut stream, mut page) = (TcpStream::connect(address)?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut page)?;
    ensure!(page.contains("node_memory_MemTotal_bytes"), "node_exporter gave no metrics");
    Ok(())
}
