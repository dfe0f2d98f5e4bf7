//! `cargo xtask dist`: release archives for x86-64 and aarch64 Linux, built on x86-64.

mod cross_check;
mod notices;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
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
    install::all(tools::FOR_TESTS)?;
    let out = root().join("target/archives");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let [x86, arm] = [stage("x86_64", &out)?, stage("aarch64", &out)?];
    test_end_to_end(&x86)?;
    Progress::of("Decoding aarch64's frames on x86-64", |_| cross_check::run(&x86, &arm))?;
    wheel(&out)?;
    for staged in [x86, arm] {
        pack(&staged)?;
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

/// Gathers the files of one archive in a new folder under `out`, and returns that folder.
fn stage(arch: &str, out: &Path) -> Result<PathBuf> {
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
    Ok(staged)
}

/// Runs the end-to-end tests on the programs in `staged`, apart from the firmware's.
fn test_end_to_end(staged: &Path) -> Result<()> {
    let mut cargo = emberwire_e2e::cargo();
    cargo.env("EMBERWIRE_BINARIES", staged);
    cargo.args(["test", "--locked", "--workspace", "--test=e2e", "--", "--include-ignored"]);
    shell::run(cargo.arg("--skip=firmware::"))
}

/// Packs the folder `staged` into an archive beside it.
fn pack(staged: &Path) -> Result<()> {
    let name = staged.file_name().context("the staged folder has no name")?;
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0"]);
    tar.current_dir(staged.join("..")).arg(format!("--file={}.tar.gz", name.display()));
    shell::run(tar.arg(name))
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
    cargo.args(["build", "--locked", "--profile=dist", "--package", package, "--target", &target]);
    cargo.arg("--target-dir").arg(&target_dir);
    if let Some(home) = env::home_dir().filter(|home| home.parent().is_some()) {
        // Panic messages name their source files, which must not give away the builder's home.
        cargo.env("CARGO_ENCODED_RUSTFLAGS", format!("--remap-path-prefix={}=~", home.display()));
    }
    Progress::of(&format!("Building {package} for {arch}"), |progress| progress.run(&mut cargo))?;
    Ok(target_dir.join(target).join("dist").join(package))
}

fn target(arch: &str) -> String {
    format!("{arch}-unknown-linux-gnu")
}
