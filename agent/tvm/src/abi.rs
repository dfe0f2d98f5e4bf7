//! What the two ABIs have in common, and the operations in which they differ.

pub(crate) mod classic;
pub(crate) mod ffi;

use std::ffi::{CString, c_void};
use std::sync::OnceLock;

use libloading::os::unix::Library;

use crate::callback::Callback;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::generation::Abi;
use crate::raw::Any;
use crate::reference::{Function, Module, Object, Tensor, TensorView};
use crate::value::Value;

/// The operations of a loaded runtime, other than calling a function.
pub(crate) trait Backend: Sync {
    fn abi(&self) -> Abi;
    /// What the library itself tells: tvm-ffi its version, classic TVM at best its commit.
    fn version(&self) -> Option<String>;

    fn global(&self, name: &str) -> Result<Option<Function>>;
    fn global_names(&self) -> Result<Vec<String>>;
    fn set_global(&self, name: &str, function: &Function) -> Result<()>;
    fn remove_global(&self, name: &str) -> Result<()>;
    fn wrap(&self, callback: Callback) -> Result<Function>;

    fn load_module(&self, path: &str) -> Result<Module>;
    fn module_function(&self, module: &Module, name: &str, imports: bool) -> Result<Value>;

    fn native_dtype(&self, dtype: DType) -> Result<DType>;
    fn common_dtype(&self, native: DType) -> DType;
    fn byte_len(&self, elements: usize, native: DType) -> usize;
    fn allocate(&self, shape: &[i64], native: DType, device: Device) -> Result<Tensor>;
    /// The runtime checks the length of `bytes`, here and in `read`.
    fn write(&self, tensor: &TensorView, bytes: &[u8]) -> Result<()>;
    fn read(&self, tensor: &TensorView, bytes: &mut [u8]) -> Result<()>;
    fn synchronize(&self, device: Device) -> Result<()>;

    fn retain(&self, object: &Object);

    /// # Safety
    ///
    /// The object is not used again.
    unsafe fn release(&self, object: &Object);

    /// A value of its own from a borrowed one.
    ///
    /// # Safety
    ///
    /// `borrowed` is a live value of this runtime.
    unsafe fn own(&self, borrowed: Any) -> Result<Value>;

    /// The tensor in a borrowed value, or null.
    ///
    /// # Safety
    ///
    /// `borrowed` is a live value of this runtime.
    unsafe fn view(&self, borrowed: Any) -> *const TensorView;
}

static BACKEND: OnceLock<&dyn Backend> = OnceLock::new();

/// Detects the ABI of a runtime library and makes it this process's backend, for good.
///
/// An error names a symbol that is missing.
pub(crate) fn install(library: Library) -> Result<(), String> {
    // SAFETY: the symbol is looked up, not used.
    let backend: &dyn Backend = match unsafe { library.get::<*const c_void>("TVMFuncCall") } {
        Ok(_) => classic::install(&library)?,
        Err(_) => ffi::install(&library)?,
    };
    // Objects and threads of the runtime may live until the process ends.
    std::mem::forget(library);
    BACKEND.get_or_init(|| backend);
    Ok(())
}

pub(crate) fn backend() -> &'static dyn Backend {
    *BACKEND.get().expect("everything that needs the backend is made from a loaded Runtime")
}

pub(crate) fn global(name: &str) -> Result<Function> {
    backend().global(name)?.ok_or_else(|| Error::NoFunction(name.to_owned()))
}

/// A container function, which tvm-ffi moved to its own namespace.
pub(crate) fn builtin(name: &str) -> Result<Function> {
    match backend().abi() {
        Abi::Classic => global(&format!("runtime.{name}")),
        Abi::Ffi => global(&format!("ffi.{name}")),
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| {
        Error::Invalid(format!("classic TVM cannot take {text:?}, which holds a NUL character"))
    })
}

/// TVM's strings are any bytes. Those that are not UTF-8 arrive unharmed, as bytes.
fn text_value(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Str)
}

#[inline]
fn arg_count<T>(args: &[T]) -> i32 {
    // Claiming fewer arguments than were passed is harmless.
    args.len().try_into().unwrap_or(i32::MAX)
}

fn unknown_code(code: i32) -> Error {
    Error::Invalid(format!("the runtime passed a value of unknown type code {code}"))
}

/// Declares a table of C functions, and `resolve`, which fills it from a library.
macro_rules! symbols {
    ($($field:ident = $symbol:literal: fn($($arg:ty),*) $(-> $result:ty)?;)*) => {
        pub(crate) struct Api {
            $($field: unsafe extern "C" fn($($arg),*) $(-> $result)?,)*
        }

        impl Api {
            fn resolve(library: &libloading::os::unix::Library) -> Result<Self, String> {
                Ok(Self {$(
                    // SAFETY: the signature is that of TVM's header, and the library is never closed.
                    $field: *unsafe { library.get($symbol) }
                        .map_err(|_| concat!("it lacks the symbol ", $symbol))?,
                )*})
            }
        }
    };
}
use symbols;
