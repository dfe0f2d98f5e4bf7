//! `cargo xtask soak`: the real binaries under every kind of fault at once.
//!
//! Driver faults, a TVM canary, compile bursts and a lossy link last throughout. Restarts end after
//! the first third, so that the rest shows whether memory grows.

mod audit;

use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use emberwire_e2e::tools::{Loader, Tvm};
use emberwire_e2e::{Process, Run, SimBox, emberwire, free_udp_addr, wait_for};
use emberwire_netsim::{Proxy, Weather};
use emberwire_schema::pb::xla;
use prost::Message;

use crate::footprint::{bytes, family};

/// Each lasts ten seconds, in turn. The empty ones let the driver work.
const FAULTS: [&str; 8] =
    ["", "faults.power = 'crash'", "", "", "faults.all = 'hang'", "", "faults.all = 'abort'", ""];
/// Memory is flat if its peak in the last third is within this of that in the middle third.
const GROWTH: f64 = 1.1;

#[derive(clap::Args)]
pub struct Options {
    /// How long
    #[arg(long, value_parser = clap::value_parser!(u64).range(3..))]
    minutes: u64,
}

struct Rig {
    sim: SimBox,
    link: Proxy,
    listen: SocketAddr,
    /// Compile entries so far. Each carries its number.
    entries: i32,
}

pub fn run(options: &Options) -> Result<()> {
    let (listen, total) = (free_udp_addr(), options.minutes * 60);
    let weather = Weather { loss: 20, repeats: 2, ..Weather::default() };
    let (sim, link) = (SimBox::new(Loader::Current, ""), Proxy::start(listen, weather, |_| ())?);
    let mut rig = Rig { sim, link, listen, entries: 0 };
    rig.host("keygen -o fleet.key").run().success();
    rig.host("keygen -o box.key --from fleet.key --node box").run().success();
    let (mut agent, mut collector) = (rig.agent("100ms").start(), rig.collector());

    let (start, mut peaks) = (Instant::now(), [[0.0f64; 3]; 3]);
    for second in 0..total {
        sleep(Duration::from_secs(second).saturating_sub(start.elapsed()));
        let third = (3 * second / total) as usize;
        if second % 10 == 0 {
            rig.sim.script(&format!("[[device]]\n{}", FAULTS[second as usize / 10 % FAULTS.len()]));
        }
        if second % 180 == 150 {
            rig.link.cut(Duration::from_secs(30));
        }
        if second % 5 == 1 {
            rig.compile_burst()?;
        } else if third == 0 && second % 60 == 50 {
            agent.terminate().success();
            agent = rig.agent("100ms").start();
        } else if third == 0 && second % 45 == 44 {
            drop(collector);
            collector = rig.collector();
        }
        ensure!(agent.is_running(), "the agent ended:\n{}", agent.stderr());
        ensure!(collector.is_running(), "the collector ended:\n{}", collector.stderr());
        let groups = [&[agent.id()], &family(agent.id())[1..], &[collector.id()]];
        for (peak, group) in peaks.iter_mut().zip(groups) {
            // A worker may end while it is read.
            peak[third] = peak[third].max(bytes(group, "Anonymous:").unwrap_or(0.0) / 1024.0);
        }
        if second % 60 == 59 {
            eprintln!("minute {} of {}", second / 60 + 1, options.minutes);
        }
    }
    agent.terminate().success();
    rig.link.cut(Duration::ZERO);
    let last = rig.agent("1s").args(["--count", "1"]).start();
    last.wait_at_most(Duration::from_secs(600)).success();
    collector.terminate().success();

    println!("the agent sent {} datagrams", rig.link.lock().up.datagrams);
    audit::check(&rig.sim.path(""), rig.entries)?;
    for (name, [_, middle, last]) in ["agent", "workers", "collector"].into_iter().zip(peaks) {
        println!("{name}: heap and stacks peak at {middle:.0} KiB, then at {last:.0} KiB");
    }
    let is_flat = |[_, middle, last]: [f64; 3]| middle > 0.0 && last <= middle * GROWTH;
    ensure!(peaks.into_iter().all(is_flat), "memory grows");
    Ok(())
}

impl Rig {
    fn host(&self, args: &str) -> std::process::Command {
        let mut command = emberwire();
        command.current_dir(self.sim.path("")).args(args.split(' '));
        command
    }

    fn collector(&self) -> Process {
        let flags = "--store store --key-file fleet.key --segment-size 1MiB --metrics 127.0.0.1:0";
        let collector = self.host(&format!("collect udp://{} {flags}", self.listen)).start();
        collector.wait_for_stderr("listening on");
        collector
    }

    /// It also writes each frame to a file, as the account of what it sent.
    fn agent(&self, interval: &str) -> std::process::Command {
        let (mut agent, models) = (self.sim.agent("run"), Tvm::Ffi.models());
        agent.current_dir(self.sim.path("")).env("TVM_LIBRARY_PATH", Tvm::Ffi.site_packages());
        let flags = "--spool spool --key-file box.key --ingest-socket ingest --to sent.ew \
            --frame-size 1200 --max-delay 1s --clock synced --model-interval 2s";
        agent.args(flags.split_whitespace()).args(["--interval", interval]);
        for (flag, file) in [
            ("--model", "cnn.so"),
            ("--model-input", "image.npy"),
            ("--model-expected", "logits.npy"),
        ] {
            agent.arg(flag).arg(models.join(file));
        }
        agent.arg(format!("--to=udp://{}", self.link.address));
        agent
    }

    fn compile_burst(&mut self) -> Result<()> {
        let path = self.sim.path("ingest");
        let mut socket = wait_for("the ingest socket", || UnixStream::connect(&path).ok());
        let pass = |n| xla::PassMetrics {
            pass_name: format!("pass-{}", n % 120),
            pass_duration: Some(prost_types::Duration {
                seconds: 0,
                nanos: fastrand::i32(1..1 << 24),
            }),
            ..Default::default()
        };
        for _ in 0..20 {
            let pass_metrics = (0..fastrand::u32(..1000)).map(pass).collect();
            let (task_index, stage) = (self.entries, 2);
            let entry =
                xla::CompilationLogEntry { task_index, stage, pass_metrics, ..Default::default() };
            socket.write_all(&entry.encode_length_delimited_to_vec()).context("ingest failed")?;
            self.entries += 1;
        }
        Ok(())
    }
}
