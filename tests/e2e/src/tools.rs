//! Where the outside tools are, which `cargo xtask install` puts under `target/tools`.
//!
//! A test that uses one is marked `#[ignore = "needs ..."]`, and fails if the tool is missing.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

pub use crate::toolchain::path_with;
use crate::toolchain::{cargo, cargo_of};

/// The folder of all tools: `$EMBERWIRE_TOOLS`, or else `target/tools`.
pub fn dir() -> PathBuf {
    env::var_os("EMBERWIRE_TOOLS").map_or_else(|| crate::root().join("target/tools"), PathBuf::from)
}

/// The file or folder `relative` to [`dir`]. Panics if it is missing.
#[track_caller]
pub fn path(relative: &str) -> PathBuf {
    let path = dir().join(relative);
    assert!(path.exists(), "{} is missing: run `cargo xtask install`", path.display());
    path
}

/// The Python that has protobuf, grpcio, JAX and the linters.
#[track_caller]
pub fn python() -> Command {
    interpreter("python")
}

/// The Python that has NVIDIA's client for NVML.
#[track_caller]
pub fn nvml_python() -> Command {
    interpreter("nvml-client")
}

/// Debian's build of Prometheus's node_exporter.
#[track_caller]
pub fn node_exporter() -> Command {
    Command::new(path("node-exporter/usr/bin/prometheus-node-exporter"))
}

/// A program of the unpacked Debian packages, such as `promtool` or `qemu-system-arm`.
#[track_caller]
pub fn debian(program: &str) -> Command {
    let mut command = Command::new(path(&format!("debian/usr/bin/{program}")));
    command.env("LD_LIBRARY_PATH", debian_library_path());
    command
}

/// The `LD_LIBRARY_PATH` of the unpacked Debian packages.
#[track_caller]
pub fn debian_library_path() -> OsString {
    let (top, arch) = (path("debian"), env::consts::ARCH);
    let folders = ["usr/lib", "lib"].map(|lib| top.join(format!("{lib}/{arch}-linux-gnu")));
    env::join_paths(folders).expect("the tools' path contains a colon")
}

/// A cargo that builds for microcontrollers: the usual one if rustup could add their targets, and
/// else conda-forge's, which compiles `core` for them itself.
#[track_caller]
pub fn bare_metal_cargo() -> Command {
    let bin = path("rust-bare").join("bin");
    if !bin.exists() {
        return cargo();
    }
    let mut command = cargo_of(&bin);
    command.envs([("RUSTC_BOOTSTRAP", "1"), ("CARGO_UNSTABLE_BUILD_STD", "core")]);
    command
}

/// A real Level Zero loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    /// conda-forge's 1.33.1, which has `zesInit`.
    Current,
    /// Debian's 1.8.12, which has not.
    Legacy,
}

impl Loader {
    /// The `LD_LIBRARY_PATH` under which a program finds this loader.
    #[track_caller]
    pub fn library_path(self) -> OsString {
        match self {
            Self::Current => path("level-zero/lib").into(),
            Self::Legacy => debian_library_path(),
        }
    }
}

/// A real TVM, in a Python environment of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tvm {
    /// 0.27, with the tvm-ffi ABI.
    Ffi,
    /// 0.19, with the classic C ABI.
    Classic,
}

impl Tvm {
    /// The Python that can `import tvm`.
    #[track_caller]
    pub fn python(self) -> Command {
        interpreter(self.folder())
    }

    /// The folder that holds the `tvm` package and its libraries.
    #[track_caller]
    pub fn site_packages(self) -> PathBuf {
        let versions = path(&format!("{}/lib", self.folder())).read_dir().into_iter().flatten();
        let mut folders = versions.flatten().map(|version| version.path().join("site-packages"));
        folders.find(|folder| folder.is_dir()).expect("a Python environment has site-packages")
    }

    fn folder(self) -> &'static str {
        match self {
            Self::Ffi => "tvm-ffi",
            Self::Classic => "tvm-classic",
        }
    }
}

/// An environment's Python, with this checkout's hooks importable.
#[track_caller]
fn interpreter(environment: &str) -> Command {
    let mut command = Command::new(path(&format!("{environment}/bin/python")));
    command.env("PYTHONPATH", crate::root().join("agent/python/src"));
    // Without these, JAX probes for cloud TPUs and classic TVM downloads tuning logs.
    command.envs([("JAX_PLATFORMS", "cpu"), ("TPU_SKIP_MDS_QUERY", "1")]);
    command.env("TOPHUB_LOCATION", "NONE");
    command
}
