//! Unpacks Debian packages into a folder. apt works on private lists, so it needs no privileges.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{self, Progress};

pub fn unpack(dir: &Path, packages: &[&str], programs: &[&str], progress: &Progress) -> Result<()> {
    ensure!(shell::exists("apt-get"), "it needs Debian 12 and its apt-get");
    fs::create_dir_all(dir)?;
    let scratch = tempfile::tempdir_in(dir)?;
    let [lists, cache, debs] = ["lists", "cache", "debs"].map(|name| scratch.path().join(name));
    for folder in [&lists.join("partial"), &cache.join("archives/partial"), &debs] {
        fs::create_dir_all(folder)?;
    }
    let apt = |action: &str| {
        let mut command = Command::new("apt-get");
        command.arg(format!("-oDir::State::lists={}", lists.display()));
        command.arg(format!("-oDir::Cache={}", cache.display()));
        // As root, apt would hand the downloads to a user who cannot write to these folders.
        command.args(["-oAPT::Sandbox::User=root", action]).current_dir(&debs);
        command
    };
    progress.run(&mut apt("update"))?;
    let plan =
        shell::read(apt("install").args(["--simulate", "--no-install-recommends"]).args(programs))?;
    let plan = String::from_utf8_lossy(&plan);
    progress.run(apt("download").args(packages).args(programs).args(missing_libraries(&plan)))?;
    for deb in debs.read_dir()? {
        progress.run(Command::new("dpkg-deb").arg("--extract").arg(deb?.path()).arg(dir))?;
    }
    Ok(())
}

/// The libraries that a simulated install would add. One that it would only upgrade has its
/// present version in brackets, and must not be shadowed.
fn missing_libraries(plan: &str) -> impl Iterator<Item = &str> {
    plan.lines().filter_map(|line| {
        let (package, versions) = line.strip_prefix("Inst ")?.split_once(' ')?;
        (package.starts_with("lib") && !versions.starts_with('[')).then_some(package)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_libraries_are_taken_from_a_plan() {
        let plan = "Remv qemu-utils [1:10.0.2]\n\
                    Inst libc6 [2.36-9] (2.36-9+deb12u1 Debian:12 [amd64])\n\
                    Inst libfdt1 (1.6.1-4+b1 Debian:12 [amd64])\n\
                    Inst seabios (1.16.2-1 Debian:12 [all])\n\
                    Conf libfdt1 (1.6.1-4+b1 Debian:12 [amd64])\n";
        assert_eq!(missing_libraries(plan).collect::<Vec<_>>(), ["libfdt1"]);
    }
}
