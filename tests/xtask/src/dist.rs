//! `cargo xtask dist`: release archives for x86-64 and aarch64 Linux, built on x86-64.

mod cross_check;
mod notices;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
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
    Progress::of("Decoding aarch64's frames on x86-64", |_| cross_check::run(&x86, &arm))?;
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
    fs::write(staged.join("THIRD-PARTY.txt"), notices::of(&BINARIES, &target(arch))?)?;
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
    let target = target(arch);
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

fn target(arch: &str) -> String {
    format!("{arch}-unknown-linux-gnu")
}
