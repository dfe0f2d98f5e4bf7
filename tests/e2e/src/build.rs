//! The project's own binaries, built on first use.
//!
//! If `$EMBERWIRE_BINARIES` names a folder, such as an unpacked archive, `emberwire-agent` and
//! `emberwire` are taken from there instead.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

use serde_json::Value;

use crate::toolchain::cargo;

static AGENT: LazyLock<PathBuf> = LazyLock::new(|| binary("emberwire-agent"));
static EMBERWIRE: LazyLock<PathBuf> = LazyLock::new(|| binary("emberwire"));
static SIM_DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    cargo_build("emberwire_sim_driver", &["--package", "emberwire-sim-driver", "--lib", PROFILE])
});

/// Tests get debug binaries, and benchmarks optimised ones.
const PROFILE: &str = if cfg!(debug_assertions) { "--profile=dev" } else { "--profile=release" };

/// A command that starts `emberwire-agent`.
pub fn agent() -> Command {
    Command::new(agent_path())
}

/// Where `emberwire-agent` is.
pub fn agent_path() -> &'static Path {
    &AGENT
}

/// A command that starts `emberwire`.
pub fn emberwire() -> Command {
    Command::new(emberwire_path())
}

/// Where `emberwire` is.
pub fn emberwire_path() -> &'static Path {
    &EMBERWIRE
}

/// The simulated GPU driver, for `ZE_ENABLE_ALT_DRIVERS`.
pub fn sim_driver() -> &'static Path {
    &SIM_DRIVER
}

/// Runs `cargo build ARGS`, and returns the executable or shared library of the target `name`.
pub fn cargo_build(name: &str, args: &[&str]) -> PathBuf {
    build_with(cargo(), name, args)
}

/// Builds a program of `core/firmware` with these features alone, and copies it to `elf`.
pub fn firmware(program: &str, features: &str, elf: &Path) {
    /// Builds with other features write to the same file.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let mut cargo = crate::tools::bare_metal_cargo();
    cargo.current_dir(crate::root().join("core/firmware"));
    cargo.env("CARGO_TARGET_DIR", crate::root().join("target/bare"));
    if cargo.get_envs().any(|(name, _)| name == "CARGO_UNSTABLE_BUILD_STD") {
        // As the library that rustup ships is built, so that the budgets mean the same.
        cargo.arg("--config=profile.release.package.core.opt-level=3");
    }
    let args = ["--locked", "--release", "--no-default-features", "--features", features];
    let built = build_with(cargo, program, &[&args[..], &["--bin", program]].concat());
    fs::copy(built, elf).expect("cannot copy the firmware");
}

pub(crate) fn build_with(mut cargo: Command, name: &str, args: &[&str]) -> PathBuf {
    let output = cargo
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(args)
        .output()
        .expect("cannot start cargo");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "cargo build {args:?} failed:\n{log}");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| artifact(&message))
        .unwrap_or_else(|| panic!("cargo build {args:?} made no executable or library `{name}`"))
}

fn artifact(message: &Value) -> Option<PathBuf> {
    let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
    let library = files.find(|file| file.ends_with(env::consts::DLL_SUFFIX));
    message["executable"].as_str().or(library).map(PathBuf::from)
}

fn binary(name: &str) -> PathBuf {
    if let Some(folder) = env::var_os("EMBERWIRE_BINARIES") {
        // Cargo starts a test in its package's folder, and users think from the top of the checkout.
        let given = crate::root().join(folder).join(name);
        assert!(given.is_file(), "EMBERWIRE_BINARIES is set, but {} is missing", given.display());
        given
    } else if cfg!(debug_assertions) {
        // With `--workspace --examples`, cargo picks the same features as for `cargo test`, so it
        // compiles no dependency a second time.
        cargo_build(name, &["--workspace", "--examples", "--bin", name])
    } else {
        cargo_build(name, &["--package", name, "--bin", name, PROFILE])
    }
}
