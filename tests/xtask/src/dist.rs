//! `cargo xtask dist`: release archives for x86-64 and aarch64 Linux, built on x86-64.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use emberwire_e2e::root;

use crate::shell::{self, Progress};
use crate::{install, tools};

const BINARIES: [&str; 2] = ["emberwire-agent", "emberwire"];
/// What an archive holds besides, as pairs of a path in the checkout and one in the archive.
const EXTRAS: [(&str, &str); 5] = [
    ("LICENSE", "."),
    ("README.md", "."),
    ("docs", "."),
    ("agent/deploy/.", "deploy"),
    ("host-tools/deploy/.", "deploy"),
];

pub fn run() -> Result<()> {
    install::all(tools::FOR_DIST)?;
    let out = root().join("target/archives");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let [x86, arm] = [archive("x86_64", &out)?, archive("aarch64", &out)?];
    Progress::of("Decoding the aarch64 agent's frames on x86-64", |_| cross_check(&x86, &arm))?;
    wheel(&out)?;
    for staged in [x86, arm] {
        fs::remove_dir_all(staged)?;
    }
    for file in out.read_dir()? {
        let file = file?;
        println!("{:>9} bytes  {}", file.metadata()?.len(), file.path().display());
    }
    Ok(())
}

/// Builds the Python hooks' wheel into `out`.
pub fn wheel(out: &Path) -> Result<()> {
    let mut build = emberwire_e2e::tools::python();
    build.args(["-m", "build", "--wheel", "--outdir"]).arg(out).arg(root().join("agent/python"));
    Progress::of("Building the wheel", |progress| progress.run(&mut build))
}

/// Makes one archive in `out`, and returns the folder that it was packed from.
fn archive(arch: &str, out: &Path) -> Result<PathBuf> {
    let name = format!("emberwire-{}-{arch}-linux", env!("CARGO_PKG_VERSION"));
    let staged = out.join(&name);
    fs::create_dir_all(&staged)?;
    for (from, to) in EXTRAS {
        shell::run(Command::new("cp").arg("-R").arg(root().join(from)).arg(staged.join(to)))?;
    }
    // One at a time, so that the agent gets none of the features that the host tools ask for.
    for binary in BINARIES {
        fs::copy(build(arch, binary)?, staged.join(binary))?;
    }
    let mut tar = Command::new("tar");
    tar.current_dir(out).args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0"]);
    shell::run(tar.arg(format!("--file={name}.tar.gz")).arg(&name))?;
    Ok(staged)
}

/// Builds with conda-forge's toolchain, whose old glibc lets the result run on old systems.
fn build(arch: &str, package: &str) -> Result<PathBuf> {
    let bin = tools::RUST_CROSS.dir().join("bin");
    let target = format!("{arch}-unknown-linux-gnu");
    let tool = |name: &str| bin.join(format!("{arch}-conda-linux-gnu-{name}"));
    let key = target.replace('-', "_");
    let target_dir = root().join("target/cross");
    let mut cargo = emberwire_e2e::cargo_of(&bin);
    cargo.env(format!("CARGO_TARGET_{}_LINKER", key.to_uppercase()), tool("gcc"));
    cargo.env(format!("CC_{key}"), tool("gcc")).env(format!("AR_{key}"), tool("ar"));
    cargo.args(["build", "--locked", "--package", package, "--target", &target]);
    cargo.arg("--target-dir").arg(&target_dir);
    // The agent is built for size, and the host tools for speed.
    let profile = if package == "emberwire-agent" {
        cargo.env("RUSTC_BOOTSTRAP", "1").arg("--config=.cargo/small.toml");
        "small"
    } else {
        "dist"
    };
    cargo.args(["--profile", profile]);
    Progress::of(&format!("Building {package} for {arch}"), |progress| progress.run(&mut cargo))?;
    Ok(target_dir.join(target).join(profile).join(package))
}

/// The aarch64 agent replays a CSV under QEMU, and the x86-64 tools must get its rows back.
fn cross_check(x86: &Path, arm: &Path) -> Result<()> {
    const ROWS: usize = 500;
    let scratch = tempfile::tempdir()?;
    let [csv, native, foreign] = ["in.csv", "x86.ew", "arm.ew"].map(|f| scratch.path().join(f));
    let mut rows = String::from("time,device,temperature_gpu_c,power_w\n");
    for row in 0..ROWS {
        let (minute, second, wave) = (row / 60, row % 60, (row as f64 / 9.0).sin());
        // The temperature takes the codec's short path, and the power its escape for any f64.
        let values = format!("{:.1},{}", 60.0 + 20.0 * wave, 40.0 + wave);
        writeln!(rows, "2026-01-01T00:{minute:02}:{second:02}Z,0000:03:00.0,{values}")?;
    }
    fs::write(&csv, rows)?;

    let emberwire = || Command::new(x86.join("emberwire"));
    shell::read(emberwire().arg("encode").arg(&csv).arg("-o").arg(&native))?;
    let mut agent = Command::new(tools::QEMU_USER.dir().join("usr/bin/qemu-aarch64-static"));
    agent.arg("-L").arg(tools::RUST_CROSS.dir().join("aarch64-conda-linux-gnu/sysroot"));
    agent.arg(arm.join("emberwire-agent")).args(["run", "--interval=1ms", "--node=unnamed"]);
    shell::read(agent.arg("--replay").arg(&csv).arg("--to").arg(&foreign))?;

    let decode = |capture| {
        shell::read(emberwire().args(["decode", "--strict", "--format=csv"]).arg(capture))
    };
    let (expected, decoded) = (decode(native)?, decode(foreign)?);
    ensure!(decoded.iter().filter(|byte| **byte == b'\n').count() == 1 + ROWS, "rows are missing");
    ensure!(decoded == expected, "the rows differ from those that were sent");
    Ok(())
}
