//! Compiled modules: loading one from a file, and finding its functions.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::{Abi, Error, FromValue, Function, ModuleError, Object, Result, Runtime, abi, library};

/// A collection of functions. A clone is another reference, and equality is identity.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub(crate) object: Object,
}

impl Module {
    /// A function of this module or of one that it imports.
    pub fn function(&self, name: &str) -> Result<Function> {
        self.find(name, true)?.ok_or_else(|| Error::NoFunction(name.to_owned()))
    }

    /// A function of this module, if it has one of that name; with `imports`, also of those that it
    /// imports.
    pub fn find(&self, name: &str, imports: bool) -> Result<Option<Function>> {
        FromValue::from_value(abi::backend().module_function(self, name, imports)?)
    }

    /// The function that a module of one kernel was built from, whatever its name.
    pub fn entry(&self) -> Result<Function> {
        self.function(match abi::backend().abi() {
            Abi::Classic => "__tvm_main__",
            Abi::Ffi => "main",
        })
    }

    pub(crate) fn load(runtime: Runtime, path: &Path) -> Result<Self, ModuleError> {
        if let Some(module) = library::inspect(path)?.filter(|&abi| abi != runtime.abi()) {
            return Err(ModuleError::OtherAbi { module, runtime: runtime.abi() });
        }
        let name = loader_name(path)?;
        let module = abi::backend().load_module(&name).map_err(|error| ModuleError::Refused {
            runtime: runtime.to_string(),
            reason: error.to_string(),
        })?;
        // It is never unloaded: functions that it registered and objects that it made need its code.
        std::mem::forget(library::loaded(&name));
        Ok(module)
    }
}

/// One version of one file.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: (u64, u64),
    content: (u64, i64, i64),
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
        inode: (metadata.dev(), metadata.ino()),
        content: (metadata.len(), metadata.mtime(), metadata.mtime_nsec()),
    };

    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let number = seen.iter().position(|&other| other == version).unwrap_or(seen.len());
    let digits = (0..usize::BITS - number.leading_zeros()).map(|bit| number >> bit & 1);
    let padding: String = digits.map(|digit| if digit == 1 { "./" } else { "/" }).collect();
    let name = format!("{dir}/{padding}{file}");
    if number == seen.len() {
        // The loader also recognises the inode, and no spelling gets around that.
        if seen.iter().any(|other| other.inode == version.inode) && library::loaded(&name).is_some()
        {
            return Err(ModuleError::Overwritten);
        }
        seen.push(version);
    }
    Ok(name)
}
