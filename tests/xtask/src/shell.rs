//! Running other programs, in the open or behind a line of progress.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;

/// Runs `command` with our own stdout and stderr.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    ensure!(status.success(), "`{}` ended with {status}", describe(command));
    Ok(())
}

/// Runs `command`, and returns its stdout.
pub fn read(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| cannot_start(command))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{}` failed:\n{}", describe(command), stderr.trim_end());
    Ok(output.stdout)
}

/// The packages that `cargo metadata ARGS` describes.
pub fn cargo_packages(args: &[&str]) -> Result<Vec<Value>> {
    let json = read(emberwire_e2e::cargo().args(["metadata", "--format-version=1"]).args(args))?;
    let mut metadata: Value = serde_json::from_slice(&json)?;
    serde_json::from_value(metadata["packages"].take()).context("cargo metadata lists no packages")
}

/// Whether `program` is on the `PATH`.
pub fn exists(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|dir| dir.join(program).is_file())
}

/// One line on stderr about a long job. Its commands' output is shown only if they fail.
pub struct Progress {
    label: String,
    start: Instant,
}

impl Progress {
    /// Does `job`, and says how long it took.
    pub fn of<T>(label: &str, job: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let progress = Self { label: label.into(), start: Instant::now() };
        eprint!("{label} ...");
        let result = job(&progress);
        let outcome = if result.is_ok() { "done" } else { "failed" };
        if io::stderr().is_terminal() {
            eprint!("\r\x1b[K{label} ...");
        }
        eprintln!(" {outcome} in {} s", progress.start.elapsed().as_secs());
        result
    }

    /// Runs `command`. A terminal shows its latest line, and a log gets a dot every ten seconds.
    pub fn run(&self, command: &mut Command) -> Result<()> {
        let log = NamedTempFile::new()?;
        let file = File::options().append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let mut child = command.spawn().with_context(|| cannot_start(command))?;
        let output = || String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
        for tick in 1.. {
            match child.try_wait()? {
                Some(status) if status.success() => break,
                Some(_) => bail!("`{}` failed:\n{}", describe(command), tail(&output(), 20)),
                None if io::stderr().is_terminal() => self.show(tail(&output(), 1).trim()),
                None if tick % 100 == 0 => eprint!("."),
                None => {}
            }
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn show(&self, latest: &str) {
        let line = format!("{} ... {} s  {latest}", self.label, self.start.elapsed().as_secs());
        let fitting: String = line.chars().filter(|c| !c.is_control()).take(79).collect();
        eprint!("\r\x1b[K{fitting}");
    }
}

fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
