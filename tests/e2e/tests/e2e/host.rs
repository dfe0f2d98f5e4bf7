//! The host tools, and the files that their tests share.

mod bad_input;
mod compile;
mod deploy;
mod formats;
mod inspect;
mod prometheus;
mod remote_write;
mod restarts;
mod server;
mod status;
mod top;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use emberwire_e2e::{Finished, Run, emberwire, root};
use emberwire_io::CaptureWriter;
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::{Body, Layout, Metric, Record, Sample, UnixMillis, Value};
use tempfile::TempDir;

/// A temporary folder in which `emberwire` runs.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Copies a file of `fixtures/xla` here.
    pub fn fixture(&self, name: &str) -> &Self {
        self.write(name, fs::read(fixtures().join("xla").join(name)).unwrap())
    }

    /// `emberwire` with arguments that are separated by spaces.
    pub fn command(&self, args: &str) -> std::process::Command {
        let mut command = emberwire();
        command.current_dir(self.0.path()).args(args.split_whitespace());
        command
    }

    #[track_caller]
    pub fn run(&self, args: &str) -> Finished {
        self.command(args).run()
    }
}

fn fixtures() -> PathBuf {
    root().join(Path::new("tests/e2e/fixtures"))
}

fn record(node: &str, millis: i64, body: Body) -> Record {
    Record { node: node.into(), time: UnixMillis(millis), clock: Clock::Synced, body }
}

fn sample(node: &str, millis: i64, readings: &[(Metric<'_>, f64)]) -> Record {
    let metrics = readings.iter().map(|(metric, _)| (*metric).into()).collect();
    let layout = Arc::new(Layout { device: "0000:03:00.0".into(), metrics });
    let values = readings.iter().map(|(metric, value)| Value::from_f64(*value, metric.decimals()));
    record(node, millis, Body::Sample(Sample { layout, values: values.collect() }))
}

fn capture(records: &[Record]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = CaptureWriter::new(&mut bytes, Default::default());
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    bytes
}

/// A sample CSV with empty cells, an empty column, and values that take the codec's escape.
pub fn samples_csv(rows: u32) -> String {
    let header = "time,device,temperature_global_c,temperature_gpu_c,temperature_memory_c,\
        power_w,utilization_percent,frequency_mhz,memory_used_mib\n";
    let row = |n: u32| {
        let time = UnixMillis(1_780_958_452_000 + i64::from(n) * 209 + i64::from(n % 3));
        let celsius = f64::from(50_000 + n * 31 % 9000) / 1e3;
        let power = match n % 50 {
            7 => String::new(),
            9 => (f64::from(n) / 7.0).to_string(),
            _ => (f64::from(7000 + n * 40 % 4000) / 1e3).to_string(),
        };
        format!("{time},0000:0{}:00.0,{celsius},{celsius},,{power},{},1013,{n}\n", n % 2, n % 101)
    };
    std::iter::once(header.into()).chain((0..rows).map(row)).collect()
}
