//! A box for the agent to look at: a real loader, the simulated drivers, and a sysfs made of files.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::Run;
use crate::tools::Loader;

/// The box. Its hardware can be changed while an agent is running.
pub struct SimBox {
    dir: TempDir,
    loader: Option<Loader>,
}

impl SimBox {
    /// A box whose simulated driver follows `script`, as `tests/sim-driver/src/script.rs` defines it.
    pub fn new(loader: Loader, script: &str) -> Self {
        let this = Self { loader: Some(loader), ..Self::without_level_zero() };
        this.script(script);
        this
    }

    /// A box with an empty sysfs and kernel log and no usable driver, whatever this machine has installed.
    pub fn without_level_zero() -> Self {
        let this = Self { dir: tempfile::tempdir().expect("no temporary folder"), loader: None };
        fs::create_dir(this.path("sys")).expect("cannot make a sysfs");
        for file in ["lib/libze_loader.so.1", "lib/libnvidia-ml.so.1", "kmsg"] {
            this.write(file, "");
        }
        this
    }

    /// A file in the box's own folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Replaces the driver's script.
    pub fn script(&self, script: &str) {
        self.write("script.toml", script);
    }

    /// Gives the box a simulated NVML with the symbols of that release of NVIDIA's driver. It follows
    /// `script`, as `fixtures/gpu/simulated_nvml.c` defines it.
    pub fn install_nvml(&self, release: u32, script: &str) {
        let mut cc = Command::new("cc");
        cc.args(["-std=c11", "-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]);
        cc.arg(format!("-DDRIVER={release}")).arg("-o").arg(self.path("lib/libnvidia-ml.so.1"));
        cc.arg(crate::root().join("tests/e2e/fixtures/gpu/simulated_nvml.c")).run().success();
        self.nvml_script(script);
    }

    /// Replaces the simulated NVML's script.
    pub fn nvml_script(&self, script: &str) {
        self.write("nvml.txt", script);
    }

    /// Sets the files of a folder of a procfs, which `--proc-root` can name as `proc`.
    pub fn procfs(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, value) in files {
            self.write(&format!("proc/{folder}/{name}"), &format!("{value}\n"));
        }
    }

    /// Makes a symbolic link between two paths in the box's own folder.
    pub fn link(&self, from: &str, to: &str) {
        make_parent(&self.path(from));
        fs::create_dir_all(self.path(to)).expect("cannot make a folder");
        symlink(self.path(to), self.path(from)).expect("cannot link");
    }

    /// Sets the files of a sysfs folder.
    pub fn sysfs(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, value) in files {
            self.write(&format!("sys/{folder}/{name}"), &format!("{value}\n"));
        }
    }

    /// Makes an Intel PCI device appear as `class/ENTRY`, such as `drm/card0`.
    /// `files` are relative to that entry.
    pub fn plug(&self, entry: &str, address: &str, files: &[(&str, &str)]) {
        let device = format!("devices/{address}");
        self.sysfs(&device, &[("vendor", "0x8086")]);
        let (staged, target) = (self.path("sys/staged"), self.path(&format!("sys/class/{entry}")));
        make_parent(&staged.join("device"));
        symlink(self.path(&format!("sys/{device}")), staged.join("device")).expect("cannot link");
        self.sysfs("staged", files);
        make_parent(&target);
        fs::rename(staged, target).expect("cannot plug a device in");
    }

    /// Makes `class/ENTRY` disappear.
    pub fn unplug(&self, entry: &str) {
        let gone = self.path(&format!("unplugged/{entry}"));
        make_parent(&gone);
        fs::rename(self.path(&format!("sys/class/{entry}")), gone).expect("cannot unplug a device");
    }

    /// `emberwire-agent SUBCOMMAND` on this box.
    pub fn agent(&self, subcommand: &str) -> Command {
        self.agent_at(crate::agent_path(), subcommand)
    }

    /// The same for another build of the agent.
    pub fn agent_at(&self, program: &Path, subcommand: &str) -> Command {
        let mut agent = self.program(program);
        agent.arg(subcommand).arg("--sysfs-root").arg(self.path("sys"));
        if subcommand != "sidecar" {
            agent.arg("--kernel-log").arg(self.path("kmsg"));
        }
        // How full this machine's disks are is no part of the box.
        agent.args(["--disk-limit=100"].into_iter().filter(|_| subcommand == "run"));
        agent
    }

    /// Any program, which finds the box's libraries.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("EMBERWIRE_NVML_SCRIPT", self.path("nvml.txt"));
        match self.loader {
            Some(loader) => command
                .env(
                    "LD_LIBRARY_PATH",
                    [loader.library_path(), self.path("lib").into()].join(":".as_ref()),
                )
                .env("ZE_ENABLE_ALT_DRIVERS", crate::sim_driver())
                .env("EMBERWIRE_SIM_SCRIPT", self.path("script.toml")),
            None => command.env("LD_LIBRARY_PATH", self.path("lib")),
        };
        command
    }

    /// A reader sees the old text or the new, never a part.
    fn write(&self, name: &str, text: &str) {
        let (draft, path) = (self.path("draft"), self.path(name));
        make_parent(&path);
        fs::write(&draft, text)
            .and_then(|()| fs::rename(draft, path))
            .expect("cannot write a file");
    }
}

fn make_parent(path: &Path) {
    path.parent().map_or(Ok(()), fs::create_dir_all).expect("cannot make a folder");
}

/// The ids of a process's children.
pub fn children_of(parent: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc").expect("cannot list processes").flatten();
    let ids = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mark = format!("\nPPid:\t{parent}\n");
    ids.filter(|id| {
        fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|s| s.contains(&mark))
    })
    .collect()
}
