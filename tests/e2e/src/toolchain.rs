//! Starting cargo, of our own toolchain or of another.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// A command that starts cargo in the top folder of the checkout.
pub fn cargo() -> Command {
    in_checkout(Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into())))
}

/// Like [`cargo`], for another toolchain whose programs are in `bin`.
pub fn cargo_of(bin: &Path) -> Command {
    let mut command = in_checkout(Command::new(bin.join("cargo")));
    command.env("PATH", path_with(bin));
    // Our own cargo has put its toolchain's libraries there.
    command.env_remove("LD_LIBRARY_PATH").env_remove("CARGO");
    command
}

fn in_checkout(mut command: Command) -> Command {
    command.current_dir(crate::root());
    // The cargo that runs us set these. Build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|own| text.starts_with(own)) {
            command.env_remove(name);
        }
    }
    command
}

/// Our own `PATH`, with the programs in `bin` first.
#[track_caller]
pub fn path_with(bin: &Path) -> OsString {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [bin.into()].into_iter().chain(env::split_paths(&inherited));
    env::join_paths(folders).expect("the tools' path contains a colon")
}
