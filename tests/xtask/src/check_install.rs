//! `cargo xtask check-install`: installs outside the checkout as users do, and runs the main job.
//!
//! It compiles with the Rust that `rust-version` names, so it also checks that claim.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use emberwire_e2e::root;

use crate::demo::{self, Programs};
use crate::shell::{self, Progress};
use crate::{dist, install, tools};

const PACKAGES: [&str; 2] = ["emberwire-agent", "emberwire"];

pub fn run() -> Result<()> {
    install::all(&[tools::PYTHON, tools::TVM_FFI, tools::LEVEL_ZERO, tools::RUST_OLDEST])?;
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let hooks = from_wheel(scratch)?;
    for prefix in [from_git(scratch)?, from_crates(scratch)?] {
        let [agent, emberwire] = PACKAGES.map(|name| prefix.join("bin").join(name));
        let shown = demo::main_job(&Programs { agent, emberwire, hooks: hooks.clone() }, &prefix)?;
        for kind in ["health", "temperature", "inference", "compilation"] {
            let found = shown.lines().any(|line| line.trim_start().starts_with(kind));
            ensure!(found, "the programs in {} gave no {kind} record", prefix.display());
        }
    }
    // The programs leave some of the core's features off.
    let mut check = oldest_cargo();
    check.args(["check", "--locked", "--package=emberwire-core", "--all-features"]);
    Progress::of("Checking every feature of the core", |progress| progress.run(&mut check))?;
    let rust = tools::RUST_OLDEST.title;
    println!("\nInstalled from git, from packages and from the wheel, each did the main job.");
    println!("All of it was compiled with {rust}.");
    Ok(())
}

fn from_wheel(scratch: &Path) -> Result<PathBuf> {
    let (wheels, site) = (scratch.join("wheels"), scratch.join("site"));
    dist::wheel(&wheels)?;
    let mut pip = Command::new(tools::TVM_FFI.dir().join("bin/python"));
    pip.args(["-m", "pip", "install", "--no-index", "emberwire", "--find-links"]).arg(wheels);
    shell::read(pip.arg("--target").arg(&site))?;
    let wanted = format!("emberwire-{}.dist-info/licenses/LICENSE", env!("CARGO_PKG_VERSION"));
    require_files(&site, &["emberwire/py.typed", &wanted])?;
    Ok(site)
}

/// Installs the last commit.
fn from_git(scratch: &Path) -> Result<PathBuf> {
    let (clone, prefix) = (scratch.join("clone"), scratch.join("from-git"));
    shell::read(Command::new("git").arg("clone").arg(root()).arg(&clone))?;
    let mut cargo = cargo_install(scratch, &prefix);
    cargo.args(["--locked", "--git", &format!("file://{}", clone.display())]).args(PACKAGES);
    Progress::of("Installing with `cargo install --git`", |progress| progress.run(&mut cargo))?;
    Ok(prefix)
}

/// Installs what `cargo package` makes. Each crate finds the others by a patch, not in a registry.
fn from_crates(scratch: &Path) -> Result<PathBuf> {
    let (names, prefix) = (published()?, scratch.join("from-crates"));
    let mut package = emberwire_e2e::cargo();
    package.args(["package", "--no-verify", "--allow-dirty", "--target-dir"]).arg(scratch);
    package.args(names.iter().map(|name| format!("--package={name}")));
    Progress::of("Packaging the crates", |progress| progress.run(&mut package))?;

    let unpacked = |name: &str| scratch.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    let mut patches = String::from("[patch.crates-io]\n");
    for name in &names {
        let file = format!("package/{name}-{}.crate", env!("CARGO_PKG_VERSION"));
        shell::read(Command::new("tar").current_dir(scratch).args(["-xzf", &file]))?;
        require_files(&unpacked(name), &["LICENSE", "README.md"])?;
        patches += &format!("{name}.path = {:?}\n", unpacked(name));
    }
    let config = scratch.join("patches.toml");
    fs::write(&config, patches)?;
    for name in PACKAGES {
        let mut cargo = cargo_install(scratch, &prefix);
        cargo.arg("--config").arg(&config).arg("--path").arg(unpacked(name));
        let label = format!("Installing the packaged {name}");
        Progress::of(&label, |progress| progress.run(&mut cargo))?;
    }
    Ok(prefix)
}

/// A debug build shows just as well whether a file is missing, in a fraction of the time.
fn cargo_install(scratch: &Path, prefix: &Path) -> Command {
    let mut cargo = oldest_cargo();
    cargo.current_dir(scratch).args(["install", "--debug", "--root"]).arg(prefix);
    cargo
}

fn oldest_cargo() -> Command {
    let mut cargo = emberwire_e2e::cargo_of(&tools::RUST_OLDEST.dir().join("bin"));
    cargo.env("CARGO_TARGET_DIR", root().join("target/check-install"));
    cargo.envs([("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_INCREMENTAL", "0")]);
    cargo
}

fn require_files(package: &Path, files: &[&str]) -> Result<()> {
    for file in files {
        ensure!(package.join(file).is_file(), "{} lacks {file}", package.display());
    }
    Ok(())
}

/// The workspace's packages that are not marked `publish = false`.
fn published() -> Result<Vec<String>> {
    let packages = shell::cargo_packages(&["--no-deps"])?;
    let published = packages.iter().filter(|package| package["publish"].is_null());
    Ok(published.filter_map(|package| package["name"].as_str()).map(str::to_owned).collect())
}
