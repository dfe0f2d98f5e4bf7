//! An agent that takes compile entries, and a look at what it has sent.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use emberwire_e2e::{Process, Run, agent, emberwire, wait_for};
use emberwire_schema::pb::xla::{CompilationLogEntry, PassMetrics};
use emberwire_schema::xla::EntryReader;
use prost::Message;
use tempfile::TempDir;

pub struct Rig {
    dir: TempDir,
    /// Each run of the agent writes a capture of its own.
    runs: usize,
}

impl Rig {
    pub fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), runs: 0 }
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn socket(&self) -> PathBuf {
        self.path().join("ingest.sock")
    }

    pub fn dump(&self) -> PathBuf {
        self.path().join("dump")
    }

    pub fn command(&mut self) -> Command {
        self.runs += 1;
        let mut command = agent();
        command.args(["run", "--max-delay", "50ms", "--to"]).arg(self.capture());
        command.arg("--ingest-socket").arg(self.socket()).arg("--xla-dump-dir").arg(self.dump());
        command
    }

    /// Starts an agent, and returns once it listens.
    pub fn start(&mut self) -> Process {
        let agent = self.command().start();
        self.connect();
        agent
    }

    pub fn connect(&self) -> UnixStream {
        wait_for("the ingest socket", || UnixStream::connect(self.socket()).ok())
    }

    /// The encoded entries that the latest agent has sent so far.
    pub fn bytes(&self) -> Vec<Vec<u8>> {
        let format = ["--format", "proto", "--message", "xla.CompilationLogEntry"];
        let decoded = emberwire().arg("decode").arg(self.capture()).args(format).run();
        EntryReader::new(&decoded.stdout[..]).map(Result::unwrap).collect()
    }

    pub fn entries(&self) -> Vec<CompilationLogEntry> {
        self.bytes().iter().map(|bytes| Message::decode(&bytes[..]).unwrap()).collect()
    }

    pub fn modules(&self) -> Vec<String> {
        self.entries().into_iter().map(|entry| entry.hlo_module_name).collect()
    }

    /// The details of the loss records for rejected entries.
    pub fn rejections(&self) -> Vec<String> {
        let records = emberwire().arg("decode").arg(self.capture()).run().success().json_lines();
        let losses = records.iter().map(|record| &record["loss"]);
        let rejected = losses.filter(|loss| loss["cause"] == "CAUSE_REJECTED");
        rejected.map(|loss| loss["detail"].to_string()).collect()
    }

    fn capture(&self) -> PathBuf {
        self.path().join(format!("{}.ew", self.runs))
    }
}

pub fn metric(pass: &PassMetrics, key: &str) -> Option<i64> {
    pass.kv_metrics.iter().find(|metric| metric.key == key).map(|metric| metric.value)
}

pub fn tags(entry: &CompilationLogEntry) -> BTreeMap<&str, &str> {
    entry.tag.iter().map(|tag| (&*tag.key, &*tag.value)).collect()
}
