//! Runs the aarch64 programs under QEMU, and decodes their frames with the x86-64 tools.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use emberwire_e2e::root;

use crate::{shell, tools};

/// `x86` and `arm` are the folders of the programs.
pub(super) fn run(x86: &Path, arm: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    samples(x86, arm, scratch.path())?;
    compile_log(x86, arm, scratch.path())
}

fn samples(x86: &Path, arm: &Path, scratch: &Path) -> Result<()> {
    const ROWS: usize = 500;
    let [csv, native, foreign] = ["in.csv", "x86.ew", "arm.ew"].map(|file| scratch.join(file));
    let mut rows = String::from("time,device,temperature_gpu_c,power_w\n");
    for row in 0..ROWS {
        let (minute, second, wave) = (row / 60, row % 60, (row as f64 / 9.0).sin());
        // The temperature takes the codec's short path, and the power its escape for any f64.
        let values = format!("{:.1},{}", 60.0 + 20.0 * wave, 40.0 + wave);
        writeln!(rows, "2026-01-01T00:{minute:02}:{second:02}Z,0000:03:00.0,{values}")?;
    }
    fs::write(&csv, rows)?;

    shell::read(
        Command::new(x86.join("emberwire")).arg("encode").arg(&csv).arg("-o").arg(&native),
    )?;
    let mut agent = emulated(&arm.join("emberwire-agent"));
    agent.args(["run", "--interval=1ms", "--node=unnamed"]);
    shell::read(agent.arg("--replay").arg(&csv).arg("--to").arg(&foreign))?;

    let decoded = decode(x86, &foreign, &["--format=csv"])?;
    ensure!(decoded.iter().filter(|byte| **byte == b'\n').count() == 1 + ROWS, "rows are missing");
    ensure!(decoded == decode(x86, &native, &["--format=csv"])?, "the rows have changed");
    Ok(())
}

fn compile_log(x86: &Path, arm: &Path, scratch: &Path) -> Result<()> {
    let (log, foreign) = (root().join("tests/e2e/fixtures/xla/mlp.pb"), scratch.join("log.ew"));
    shell::read(emulated(&arm.join("emberwire")).arg("encode").arg(&log).arg("-o").arg(&foreign))?;
    let decoded = decode(x86, &foreign, &["--format=proto", "--message=xla.CompilationLogEntry"])?;
    ensure!(decoded == fs::read(log)?, "the compile entries have changed");
    Ok(())
}

fn emulated(program: &Path) -> Command {
    let mut qemu = Command::new(tools::QEMU_USER.dir().join("usr/bin/qemu-aarch64-static"));
    qemu.arg("-L").arg(tools::RUST_CROSS.dir().join("aarch64-conda-linux-gnu/sysroot"));
    // The sysroot has glibc alone, and the compiler keeps libgcc in a folder of its version.
    let versions = tools::RUST_CROSS.dir().join("lib/gcc/aarch64-conda-linux-gnu").read_dir();
    for version in versions.into_iter().flatten().flatten() {
        qemu.arg("-E").arg(format!("LD_LIBRARY_PATH={}", version.path().display()));
    }
    qemu.arg(program);
    qemu
}

fn decode(x86: &Path, capture: &Path, format: &[&str]) -> Result<Vec<u8>> {
    let mut emberwire = Command::new(x86.join("emberwire"));
    shell::read(emberwire.args(["decode", "--strict"]).args(format).arg(capture))
}
