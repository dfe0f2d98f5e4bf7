//! `emberwire decode` on a long capture, against `jq` copying the JSON that it writes.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use emberwire_e2e::{emberwire, tools};
use emberwire_io::CaptureWriter;
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::{Body, Layout, Metric, Record, Sample, UnixMillis, Value};

#[derive(clap::Args)]
pub struct Options {
    /// Samples in the capture
    #[arg(long, default_value_t = 10_000_000)]
    samples: u32,
}

struct Cost {
    cpu_seconds: f64,
    wall_seconds: f64,
    peak_mib: f64,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let capture = folder.path().join("capture.ew");
    write_capture(&capture, options.samples)?;
    let (samples, bytes) = (f64::from(options.samples), capture.metadata()?.len());
    println!(
        "{samples} samples of 6 metrics in batches of 60, {:.2} B each",
        bytes as f64 / samples
    );

    let decode = |format| {
        let mut command = emberwire();
        command.arg("decode").arg(&capture).args(["--strict", "--format", format]);
        command
    };
    let alone = |mut command: Command| measure(command.stdout(Stdio::null()).spawn()?);
    let (proto, json) = (alone(decode("proto"))?, alone(decode("json"))?);
    // The JSON runs to gigabytes, so jq gets it through a pipe. Its CPU time is its own.
    let mut source = decode("json").stdout(Stdio::piped()).spawn()?;
    let mut jq = tools::debian("jq");
    jq.args(["-c", "."]).stdin(source.stdout.take().context("no pipe")?);
    let jq = alone(jq)?;
    ensure!(source.wait()?.success(), "decode failed");

    println!("{:22} {:>8} {:>8} {:>16} {:>9}", "", "CPU s", "wall s", "samples/CPU s", "peak MiB");
    for (name, cost) in
        [("decode --format proto", &proto), ("decode --format json", &json), ("jq -c .", &jq)]
    {
        let Cost { cpu_seconds, wall_seconds, peak_mib } = cost;
        let rate = samples / cpu_seconds;
        println!("{name:22} {cpu_seconds:8.2} {wall_seconds:8.2} {rate:16.0} {peak_mib:9.1}");
    }
    println!("decoding to JSON is {:.1} times as fast as jq", jq.cpu_seconds / json.cpu_seconds);
    Ok(())
}

/// A GPU under load: each metric wanders in steps of its sensor's size, and the times jitter.
fn write_capture(path: &Path, samples: u32) -> Result<()> {
    // The metric, its lowest value, its step, and how many steps one sample may move.
    let signals = [
        (Metric::TEMPERATURE_GLOBAL, 45_000, 31, 4),
        (Metric::TEMPERATURE_GPU, 44_000, 31, 4),
        (Metric::POWER, 7_000, 40, 12),
        (Metric::UTILIZATION, 0, 1000, 6),
        (Metric::FREQUENCY, 950_000, 1000, 2),
        (Metric::MEMORY_USED, 3_000_000, 1000, 1),
    ];
    let metrics = signals.iter().map(|(metric, ..)| (*metric).into()).collect();
    let layout = Arc::new(Layout { device: "0000:03:00.0".into(), metrics });
    let mut state = 1u64;
    let mut within = |reach: i64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as i64 % (2 * reach + 1) - reach
    };
    let mut writer = CaptureWriter::new(File::create(path)?, Default::default());
    let (node, mut levels) = (Arc::<str>::from("edge-7"), [50; 6]);
    for n in 0..i64::from(samples) {
        let values = signals.iter().zip(&mut levels).map(|((_, lowest, step, reach), level)| {
            *level = (*level + within(*reach)).clamp(0, 100);
            Value::Scaled(lowest + step * *level)
        });
        let body = Body::Sample(Sample { layout: layout.clone(), values: values.collect() });
        let time = UnixMillis(1_780_000_000_000 + n * 1000 + within(1));
        writer.write(&Record { node: node.clone(), time, clock: Clock::Synced, body })?;
    }
    writer.finish()?;
    Ok(())
}

fn measure(mut child: Child) -> Result<Cost> {
    let (started, before, mut peak_mib) = (Instant::now(), children_cpu_seconds()?, 0.0);
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak_mib =
            peak.and_then(|kib| kib.trim().parse().ok()).map_or(peak_mib, |kib: f64| kib / 1024.0);
        thread::sleep(Duration::from_millis(20));
    }
    ensure!(child.wait()?.success(), "a measured command failed");
    let cpu_seconds = children_cpu_seconds()? - before;
    Ok(Cost { cpu_seconds, wall_seconds: started.elapsed().as_secs_f64(), peak_mib })
}

/// User and system time of the children that have been waited for.
fn children_cpu_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(") ").context("/proc/self/stat has no name")?;
    let ticks = fields.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
}
