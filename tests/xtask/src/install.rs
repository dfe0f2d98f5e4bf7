//! Installs outside tools under `target/tools`, once, and changes no system package.

mod debian;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::fs::{FlockOperation, flock};

use crate::shell::{self, Progress};
use crate::tools::{self, Recipe, Tool};

/// Installs those of `tools` that are missing or out of date.
pub fn all(tools: &[&Tool]) -> Result<()> {
    tools.iter().try_for_each(|tool| one(tool))
}

/// Installs `tool`, unless its stamp says that this recipe has been followed to the end.
pub fn one(tool: &Tool) -> Result<()> {
    let (dir, top) = (tool.dir(), emberwire_e2e::tools::dir());
    fs::create_dir_all(&top).with_context(|| format!("cannot create {}", top.display()))?;
    let lock = File::create(dir.with_extension("lock"))?;
    flock(&lock, FlockOperation::LockExclusive)?;
    let (stamp, recipe) = (dir.join(".installed"), format!("{:?}", tool.recipe));
    if fs::read_to_string(&stamp).is_ok_and(|done| done == recipe) {
        return Ok(());
    }
    let label = format!("Installing {}", tool.title);
    let installed = match tool.recipe {
        Recipe::Wheels(pins) => Progress::of(&label, |progress| wheels(&dir, pins, progress)),
        Recipe::Conda(pins) => conda(&dir, pins, &label),
        Recipe::Debian { packages, programs } => {
            Progress::of(&label, |progress| debian::unpack(&dir, packages, programs, progress))
        }
        Recipe::RustTargets { targets, fallback } => {
            rustup(targets).or_else(|_| conda(&dir, fallback, &label))
        }
    };
    installed.with_context(|| format!("cannot install {}", tool.title))?;
    fs::create_dir_all(dir)?;
    Ok(fs::write(stamp, recipe)?)
}

/// Creates a Python environment in `dir`, and installs `pins` there.
pub fn wheels(dir: &Path, pins: &[&str], progress: &Progress) -> Result<()> {
    progress
        .run(Command::new("python3").args(["-m", "venv"]).arg(dir))
        .context("it needs Python 3.11 or later, with venv")?;
    let pip = ["-m", "pip", "install", "--disable-pip-version-check", "--only-binary=:all:"];
    progress.run(Command::new(dir.join("bin/python")).args(pip).arg("--no-compile").args(pins))
}

fn conda(dir: &Path, pins: &[&str], label: &str) -> Result<()> {
    let mut command;
    if shell::exists("micromamba") {
        command = Command::new("micromamba");
        command.args(["create", "--yes", "--override-channels", "--channel=conda-forge"]);
        command.arg("--root-prefix").arg(dir.with_file_name("conda-cache")).arg("--prefix");
    } else {
        one(tools::RATTLER)?;
        command = Command::new(tools::RATTLER.dir().join("bin/python"));
        command
            .args(["-c", include_str!("install/conda.py")])
            .arg(dir.with_file_name("conda-cache"));
    }
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    Progress::of(label, |progress| progress.run(command.arg(dir).args(pins)))
}

fn rustup(targets: &[&str]) -> Result<()> {
    Progress::of("Asking rustup for the microcontroller targets", |progress| {
        progress.run(Command::new("rustup").args(["target", "add"]).args(targets))
    })
}
