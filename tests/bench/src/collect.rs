//! One collector under a fleet of sealed, spooling nodes on loopback.
//!
//! The peer is a thread that only echoes each datagram: what the kernel costs any collector.

mod fleet;

use std::net::{SocketAddr, UdpSocket};
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use emberwire_e2e::{Run, emberwire, free_udp_addr, root};
use emberwire_io::{Keys, Source, SourceOptions};
use emberwire_schema::Body;
use fleet::Fleet;

use crate::footprint::{cpu_seconds, row};

/// A collector keeps eight keyframes for each device, so its memory is level after that many.
const KEYFRAMES: u32 = 9;
/// Seconds at each rate. The collector's queue can hide about 6,000 frames a second of that.
const STEP: u32 = 10;
const GARBAGE: u32 = 400_000;

#[derive(clap::Args)]
pub struct Options {
    /// Nodes, each of which sends one frame a second for each device
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1000..=50_000))]
    nodes: u32,
    /// Devices of each node
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=8))]
    devices: u32,
    /// How long to watch the collector at 1 Hz
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(5..))]
    seconds: u32,
    /// Stop before the search for the highest rate
    #[arg(long)]
    steady_only: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let &Options { nodes, devices, seconds, steady_only } = options;
    // The usual place for temporary files may be in memory, where a sync costs nothing.
    let dir = tempfile::tempdir_in(root().join("target"))?;
    let (store, key_file) = (dir.path().join("store"), dir.path().join("fleet.key"));
    let (keys, address) = (Keys::generate()?, free_udp_addr());
    keys.save(&key_file)?;
    let mut command = emberwire();
    command.args(["collect", &format!("udp://{address}"), "--store"]).arg(&store);
    let collector = command.arg("--key-file").arg(key_file).start();
    collector.wait_for_stderr("listening on");
    let pid = collector.id();

    println!("{:<44} {:>28}   target", format!("{nodes} nodes at 1 Hz"), "measured");
    let mut fleet = Fleet::new(nodes, devices, &keys)?;
    let warm_up = fleet.rounds(KEYFRAMES, true)?;
    let mut lost = fleet.send(&warm_up, address, 25_000.0)?.unacknowledged;

    let frames = fleet.rounds(seconds, false)?;
    let (rate, before) = (frames.len() as f64 / f64::from(seconds), cpu_seconds(&[pid])?);
    lost += fleet.send(&frames, address, rate)?.unacknowledged;
    let share = (cpu_seconds(&[pid])? - before) / f64::from(seconds);
    let peak = peak_mib(pid)?;
    row("frames a second", &format!("{rate:.0}"), "");
    row("CPU", &format!("{share:.3} of a core"), "0.5");
    let echo = echo_share(&frames[..frames.len().min(10 * rate as usize)], rate)?;
    row("CPU, against a bare UDP echo", &format!("{:.1} times", share / echo), "");
    row("peak memory", &format!("{peak:.0} MiB"), "256 MiB");
    row("nodes with a frame unacknowledged", &lost.to_string(), "0");

    let mut reading = SourceOptions::default();
    reading.keys = Some(keys);
    let (mut source, mut stored) = (Source::open(&store.into(), &reading)?, 0);
    for record in &mut source {
        stored += u64::from(matches!(record?.body, Body::Sample(_)));
    }
    let sent = u64::from(nodes * devices) * u64::from(KEYFRAMES + seconds);
    row("samples in the store", &stored.to_string(), &sent.to_string());
    ensure!(lost == 0 && stored == sent, "frames were lost:\n{}", collector.stderr());

    garbage(address)?;
    let frames = fleet.rounds(1, false)?;
    let lost = fleet.send(&frames, address, rate)?.unacknowledged;
    let growth = format!("{:.0} MiB", peak_mib(pid)? - peak);
    row(&format!("growth under {GARBAGE} garbage datagrams"), &growth, "40 MiB");
    row("nodes unacknowledged after that", &lost.to_string(), "0");

    if !steady_only {
        highest_rate(&mut fleet, address, nodes * devices)?;
        row("peak memory, overloaded", &format!("{:.0} MiB", peak_mib(pid)?), "");
    }
    collector.terminate().success();
    Ok(())
}

/// Raises the rate until a frame is lost. Nothing is sent twice.
fn highest_rate(fleet: &mut Fleet, to: SocketAddr, per_round: u32) -> Result<()> {
    let (mut rate, mut best) = (40_000.0, None);
    let limit = loop {
        let frames = fleet.rounds((rate as u32 * STEP).div_ceil(per_round), false)?;
        let outcome = fleet.send(&frames, to, rate)?;
        if outcome.unacknowledged > 0 {
            break format!("lost at {:.0}", outcome.rate);
        }
        best = Some(outcome.rate);
        if outcome.rate < 0.9 * rate {
            break "the generator's limit".into();
        }
        rate *= 1.3;
    };
    let best = best.map_or("none".into(), |best| format!("{best:.0}"));
    row(&format!("most frames a second, for {STEP} s"), &best, &format!("({limit})"));
    Ok(())
}

/// Datagrams that look like sealed samples of unknown sessions, which a collector has to hold.
fn garbage(to: SocketAddr) -> Result<()> {
    let (socket, mut bytes) = (UdpSocket::bind("127.0.0.1:0")?, [0x80; 1400]);
    bytes[0] = 0x60;
    fleet::pace(GARBAGE as usize, 40_000.0, |index| {
        let phase = index * 4 / GARBAGE as usize;
        let (senders, len) = [(usize::MAX, 26), (usize::MAX, 1400), (1000, 26), (1000, 250)][phase];
        bytes[4..8].copy_from_slice(&((index % senders) as u32).to_le_bytes());
        Ok(socket.send_to(&bytes[..len], to).map(drop)?)
    })?;
    Ok(())
}

/// The share of a core that echoing these frames takes.
fn echo_share(frames: &[fleet::Datagram], rate: f64) -> Result<f64> {
    let (echo, client) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
    client.connect(echo.local_addr()?)?;
    let server = thread::spawn(move || {
        let mut buffer = [0; 1400];
        while let (len @ 1.., from) = echo.recv_from(&mut buffer)? {
            echo.send_to(&buffer[..len], from)?;
        }
        let used = fs::read_to_string("/proc/thread-self/schedstat")?;
        anyhow::Ok(used.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
    });
    let start = Instant::now();
    fleet::pace(frames.len(), rate, |index| Ok(client.send(&frames[index].1).map(drop)?))?;
    let seconds = start.elapsed().as_secs_f64();
    emberwire_e2e::wait_until("the echo to end", || {
        drop(client.send(&[]));
        server.is_finished()
    });
    Ok(server.join().ok().context("the echo panicked")?? / seconds)
}

fn peak_mib(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
