//! Loading a module from a shared library.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use super::Runtime;
use crate::device::Device;
use crate::error::{Error, ModuleError, Result};
use crate::reference::Module;
use crate::{abi, library};

pub(super) fn load(runtime: Runtime, path: &Path) -> Result<Module, ModuleError> {
    if let Some(module) = library::inspect(path)?.filter(|&abi| abi != runtime.abi()) {
        return Err(ModuleError::OtherAbi { module, runtime: runtime.abi() });
    }
    let name = loader_name(path)?;
    let module = abi::backend().load_module(&name).map_err(|error| explain(runtime, &error))?;
    // The library is never unloaded: functions that it registered and objects that it made need it.
    std::mem::forget(library::loaded(&name));
    Ok(module)
}

/// Names the cause of a refusal where TVM's own advice would mislead: it assumes a Python program.
fn explain(runtime: Runtime, error: &Error) -> ModuleError {
    let reason = error.to_string();
    if reason.contains("tvm_callback_cuda_compile") {
        return ModuleError::CudaSource;
    }
    // Both ABIs say "... was created using {cuda} but a loader of that name is not registered".
    let loader = reason.split_once("created using {").and_then(|(_, rest)| rest.split_once('}'));
    match loader.and_then(|(name, _)| name.parse::<Device>().ok()) {
        Some(device) => ModuleError::OtherDevice(device.kind),
        None => ModuleError::Refused { runtime: runtime.to_string(), reason },
    }
}

/// One version of one file.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    filesystem: u64,
    inode: u64,
    len: u64,
    modified: SystemTime,
}

/// A spelling of `path` that belongs to the file that is there now.
///
/// The loader recognises a library by its name, and would answer with the old code after the file
/// was replaced. So the number of each version seen is spelled in binary, with `./` and `/`.
fn loader_name(path: &Path) -> Result<String, ModuleError> {
    static SEEN: Mutex<Vec<FileVersion>> = Mutex::new(Vec::new());

    let path = path.canonicalize()?;
    let Some((dir, file)) = path.to_str().and_then(|path| path.rsplit_once('/')) else {
        return Err(std::io::Error::other("TVM needs a path that is valid UTF-8").into());
    };
    let metadata = path.metadata()?;
    let version = FileVersion {
        filesystem: metadata.dev(),
        inode: metadata.ino(),
        len: metadata.len(),
        modified: metadata.modified()?,
    };

    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let number = seen.iter().position(|&other| other == version).unwrap_or(seen.len());
    let digits = (0..usize::BITS - number.leading_zeros()).map(|bit| number >> bit & 1);
    let padding: String = digits.map(|digit| if digit == 1 { "./" } else { "/" }).collect();
    let name = format!("{dir}/{padding}{file}");
    if number == seen.len() {
        // The loader also recognises the inode, and no spelling gets around that.
        let is_same_file = |other: &FileVersion| {
            (other.filesystem, other.inode) == (version.filesystem, version.inode)
        };
        if seen.iter().any(is_same_file) && library::loaded(&name).is_some() {
            return Err(ModuleError::Overwritten);
        }
        seen.push(version);
    }
    Ok(name)
}
