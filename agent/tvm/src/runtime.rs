//! The loaded runtime, from which functions, modules and tensors are made.

mod devices;
mod module_file;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{fmt, mem};

use libloading::os::unix::Library;

use crate::callback::Callback;
use crate::callback::CallbackError;
use crate::device::Device;
use crate::dtype::{DType, Element};
use crate::error::{Error, Result};
use crate::generation::Abi;
use crate::params::Params;
use crate::reference::{Function, Module, Tensor};
use crate::value::Value;
use crate::{abi, library, search};

/// This process's TVM runtime. There is at most one, and it is never unloaded.
#[derive(Clone, Copy, Debug)]
pub struct Runtime {
    path: &'static Path,
}

static LOADED: OnceLock<PathBuf> = OnceLock::new();
static LOADING: Mutex<()> = Mutex::new(());

impl Runtime {
    /// The runtime that is loaded, or else the first one in `TVM_LIBRARY_PATH`, on the loader's
    /// path, or in an installed wheel.
    pub fn load() -> Result<Self> {
        let _only_one = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = LOADED.get() {
            return Ok(Self { path });
        }
        if let Some(path) = search::from_environment() {
            return Self::open(&path);
        }
        let failure = match library::open(search::RUNTIME) {
            Ok(library) => return Self::install(library, Path::new(search::RUNTIME)),
            Err(reason) => reason,
        };
        match search::installed_wheel() {
            Some(path) => Self::open(&path),
            None if failure.starts_with(&format!("{}: cannot open", search::RUNTIME)) => {
                let searched = "TVM_LIBRARY_PATH, the loader's path or an installed wheel".into();
                Err(Error::NotFound { searched })
            }
            None => Err(Error::Runtime { path: search::RUNTIME.into(), reason: failure }),
        }
    }

    /// The runtime at `path`, and no other: `libtvm_runtime.so`, its directory, a TVM build, or a
    /// Python environment with the wheel.
    pub fn load_from(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let found = search::runtime_in(path)
            .ok_or_else(|| Error::NotFound { searched: path.display().to_string() })?;
        let _only_one = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
        match LOADED.get() {
            None => Self::open(&found),
            Some(path) if found.canonicalize().is_ok_and(|found| found == *path) => {
                Ok(Self { path })
            }
            Some(path) => Err(Error::AlreadyLoaded(path.clone())),
        }
    }

    fn open(path: &Path) -> Result<Self> {
        let failed = |reason: String| Error::Runtime { path: path.to_owned(), reason };
        let path = path.canonicalize().map_err(|error| failed(error.to_string()))?;
        let abi = library::inspect(&path).map_err(|error| failed(error.to_string()))?;
        let mut ffi = None;
        if abi == Some(Abi::Ffi) {
            // A second copy of libtvm_ffi aborts, so one that the process already has is used.
            let own = search::ffi_for(&path).filter(|_| library::loaded(search::FFI).is_none());
            let name = own.unwrap_or_else(|| search::FFI.into());
            mem::forget(library::open(&name).map_err(failed)?);
            ffi = Some(name);
        }
        let library = library::open(&path).map_err(|reason| match ffi {
            Some(ffi) if reason.contains("undefined symbol") => failed(format!(
                "it was built for another version of tvm-ffi than {}; install the \
                 apache-tvm-ffi release that this TVM requires ({reason})",
                ffi.display()
            )),
            _ => failed(reason),
        })?;
        Self::install(library, &path)
    }

    fn install(library: Library, path: &Path) -> Result<Self> {
        abi::install(library).map_err(|reason| Error::Runtime { path: path.into(), reason })?;
        let runtime = Self { path: LOADED.get_or_init(|| path.to_owned()) };
        // This library is optional. A model that needs it fails with the missing function's name.
        let _ = runtime.open_extension("extra");
        Ok(runtime)
    }

    /// Loads one of the libraries into which newer builds split their back ends, if it is there.
    fn open_extension(self, name: &str) -> Result<(), String> {
        let path = self.path.with_file_name(format!("libtvm_runtime_{name}.so"));
        match library::open(&path) {
            Ok(library) => mem::forget(library),
            Err(reason) if path.is_absolute() && path.exists() => return Err(reason),
            Err(_) => {}
        }
        Ok(())
    }

    /// The runtime's library: a bare name if it was found on the loader's path.
    pub fn path(self) -> &'static Path {
        self.path
    }

    /// Which ABI the runtime has.
    pub fn abi(self) -> Abi {
        abi::backend().abi()
    }

    /// TVM's version, if it comes from a wheel. Another classic build may tell its commit.
    pub fn version(self) -> Option<String> {
        search::wheel_version(self.path).or_else(|| match self.abi() {
            Abi::Classic => abi::backend().version(),
            Abi::Ffi => None,
        })
    }

    /// The version of tvm-ffi, on that ABI.
    pub fn ffi_version(self) -> Option<String> {
        (self.abi() == Abi::Ffi).then(|| abi::backend().version()).flatten()
    }

    /// The names of all global functions, sorted.
    pub fn global_names(self) -> Result<Vec<String>> {
        let mut names = abi::backend().global_names()?;
        names.sort_unstable();
        Ok(names)
    }

    /// A global function, or [`Error::NoFunction`].
    pub fn global(self, name: &str) -> Result<Function> {
        abi::global(name)
    }

    /// Turns a closure into a function for this thread. On another, calling it is an error.
    ///
    /// An error or a panic in the closure reaches the function's caller as an error.
    pub fn function<R: Into<Value>>(
        self,
        closure: impl Fn(Params<'_>) -> Result<R, CallbackError> + 'static,
    ) -> Result<Function> {
        abi::backend().wrap(Callback::local(move |raw| closure(Params(raw))))
    }

    /// Makes a closure a global function, for any thread and for compiled code to call.
    ///
    /// A name that is taken is an error.
    pub fn register<R: Into<Value>>(
        self,
        name: &str,
        closure: impl Fn(Params<'_>) -> Result<R, CallbackError> + Send + Sync + 'static,
    ) -> Result<()> {
        abi::backend().set_global(
            name,
            &abi::backend().wrap(Callback::shared(move |raw| closure(Params(raw))))?,
        )
    }

    /// Frees a global function's name, if it is taken.
    pub fn unregister(self, name: &str) -> Result<()> {
        abi::backend().remove_global(name)
    }

    /// Loads a shared library written by `export_library`, as it is now, whatever its extension.
    ///
    /// A file that is truncated, or built for another processor or ABI, is refused unopened.
    /// The code of one that loads stays in memory until the process ends.
    pub fn load_module(self, path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        module_file::load(self, path)
            .map_err(|problem| Error::Module { path: path.into(), problem })
    }

    /// A tensor with a copy of `elements`, in row-major order.
    pub fn tensor<T: Element>(self, shape: &[i64], elements: &[T], on: Device) -> Result<Tensor> {
        self.check_device(on)?;
        let tensor = Tensor::uninit(shape, T::DTYPE, on)?;
        tensor.copy_from(elements)?;
        Ok(tensor)
    }

    /// A tensor of any dtype, with every bit clear.
    pub fn zeros(self, shape: &[i64], dtype: DType, on: Device) -> Result<Tensor> {
        self.check_device(on)?;
        let tensor = Tensor::uninit(shape, dtype, on)?;
        tensor.copy_from_bytes(&vec![0; tensor.byte_len()])?;
        Ok(tensor)
    }
}

/// Writes the versions: `TVM 0.27.0 (tvm-ffi 0.1.14)`.
impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spaced = |version: Option<String>| version.map(|v| format!(" {v}")).unwrap_or_default();
        write!(f, "TVM{} ({}{})", spaced(self.version()), self.abi(), spaced(self.ffi_version()))
    }
}
