//! The cost of a call through the TVM binding. The programs are in `tests/bench/tvm`.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use emberwire_e2e::tools::{self, Tvm};

pub fn run() -> Result<()> {
    let [ffi, classic] = [Tvm::Ffi, Tvm::Classic].map(Tvm::site_packages);
    let testing = ffi.join("tvm_ffi/lib/libtvm_ffi_testing.so");
    program("calls", &[ffi.as_ref(), testing.as_ref()])?;
    program("memory", &[ffi.as_ref()])?;
    program("memory", &[classic.as_ref()])
}

fn program(name: &str, args: &[&OsStr]) -> Result<()> {
    // The official crate asks `tvm-ffi-config` for the library when it is built, and links it.
    let path = tools::path_with(&tools::path("tvm-ffi/bin"));
    let status = emberwire_e2e::cargo()
        .args(["run", "--quiet", "--release", "--manifest-path=tests/bench/tvm/Cargo.toml"])
        .args(["--target-dir=target/bench-tvm", "--bin", name, "--"])
        .args(args)
        .env("PATH", path)
        .env("LD_LIBRARY_PATH", Tvm::Ffi.site_packages().join("tvm_ffi/lib"))
        .status()?;
    ensure!(status.success(), "`{name}` ended with {status}");
    Ok(())
}
