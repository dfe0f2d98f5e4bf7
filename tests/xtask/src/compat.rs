//! The compatibility gates that are not tests. See `docs/compatibility.md`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use emberwire_e2e::{released, root};

use crate::shell::{self, Progress};

/// The features of the release's emberwire-core. `tests/compat` has one for each.
const CORE_FEATURES: [&str; 6] = ["ack", "async", "compile", "defmt", "parity", "seal"];

/// Builds the release's programs, unless they are built already.
pub fn build_release() -> Result<()> {
    Progress::of("Building the first release", |_| {
        released::agent_path();
        Ok(())
    })
}

/// Compiles `tests/compat` against the checkout, and then against the release. The second shows
/// that nobody has adapted it to a break.
pub fn check_api() -> Result<()> {
    Progress::of("Compiling tests/compat", |progress| check_with(emberwire_e2e::cargo, progress))?;

    let release = root().join("target/compat");
    released::extract(&release);
    add_compat_crate(&release)?;
    Progress::of("Compiling tests/compat against the first release", |progress| {
        check_with(|| released::cargo(&release), progress)
    })
}

fn check_with(cargo: impl Fn() -> Command, progress: &Progress) -> Result<()> {
    // With these arguments the dependencies get the same features as for clippy, and are reused.
    progress.run(cargo().args([
        "check",
        "--workspace",
        "--lib",
        "--examples",
        "--all-features",
    ]))?;
    for feature in [""].into_iter().chain(CORE_FEATURES) {
        progress.run(cargo().args([
            "check",
            "--package=emberwire-compat",
            "--features",
            feature,
        ]))?;
    }
    Ok(())
}

fn add_compat_crate(workspace: &Path) -> Result<()> {
    let mut copy = Command::new("cp");
    shell::run(copy.arg("-R").arg(root().join("tests/compat")).arg(workspace.join("tests")))?;
    let manifest = workspace.join("Cargo.toml");
    let before = fs::read_to_string(&manifest)?;
    let after = before.replacen("members = [", "members = [\"tests/compat\",", 1);
    ensure!(after != before, "{} lists no members", manifest.display());
    Ok(fs::write(manifest, after)?)
}
