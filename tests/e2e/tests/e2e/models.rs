//! The agent drives real models on both real TVM runtimes.

mod canaries;
mod commands;
mod gpus;

use std::fs;
use std::path::Path;

use emberwire_e2e::tools::Tvm;

const RUNTIMES: [Tvm; 2] = [Tvm::Ffi, Tvm::Classic];

fn other(tvm: Tvm) -> Tvm {
    if tvm == Tvm::Ffi { Tvm::Classic } else { Tvm::Ffi }
}

/// Writes the first half of a model, as a broken download would.
fn write_truncated(tvm: Tvm, to: &Path) {
    let whole = fs::read(tvm.models().join("cnn.so")).unwrap();
    fs::write(to, &whole[..whole.len() / 2]).unwrap();
}
