//! The classic C ABI: its symbols, and each operation of the backend.

mod marshal;

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::os::unix::Library;
pub(crate) use marshal::*;

use super::{Backend, builtin, c_string, global, symbols};
use crate::callback::Callback;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::generation::Abi;
use crate::raw::{Any, Payload, slice};
use crate::reference::{Function, Module, Object, Tensor, TensorView};
use crate::type_code::classic::{FUNCTION, MODULE, MOVED_OBJECT, OBJECT, TENSOR, TENSOR_VIEW};
use crate::value::{FromValue, Value};

type Raw = *mut c_void;
type Out = *mut Raw;
type Text = *const c_char;
type CFunc = unsafe extern "C" fn(*const Payload, *const i32, i32, Raw, Raw) -> i32;
type Finalizer = unsafe extern "C" fn(Raw);

symbols! {
    last_error = "TVMGetLastError": fn() -> Text;
    set_last_error = "TVMAPISetLastError": fn(Text);
    call = "TVMFuncCall": fn(Raw, *mut Payload, *mut i32, i32, *mut Payload, *mut i32) -> i32;
    new_function = "TVMFuncCreateFromCFunc": fn(CFunc, Raw, Finalizer, Out) -> i32;
    set_return = "TVMCFuncSetReturn": fn(Raw, *mut Payload, *mut i32, i32) -> i32;
    keep = "TVMCbArgToReturn": fn(*mut Payload, *mut i32) -> i32;
    get_global = "TVMFuncGetGlobal": fn(Text, Out) -> i32;
    set_global = "TVMFuncRegisterGlobal": fn(Text, Raw, i32) -> i32;
    remove_global = "TVMFuncRemoveGlobal": fn(Text) -> i32;
    global_names = "TVMFuncListGlobalNames": fn(*mut i32, *mut *const Text) -> i32;
    load_module = "TVMModLoadFromFile": fn(Text, Text, Out) -> i32;
    module_function = "TVMModGetFunction": fn(Raw, Text, i32, Out) -> i32;
    allocate = "TVMArrayAlloc": fn(*const i64, i32, i32, i32, i32, i32, i32, Out) -> i32;
    write = "TVMArrayCopyFromBytes": fn(*const TensorView, *const u8, usize) -> i32;
    read = "TVMArrayCopyToBytes": fn(*const TensorView, *mut u8, usize) -> i32;
    synchronize = "TVMSynchronize": fn(i32, i32, Raw) -> i32;
    type_index = "TVMObjectGetTypeIndex": fn(Raw, *mut u32) -> i32;
    free_array = "TVMArrayFree": fn(Raw) -> i32;
    free_function = "TVMFuncFree": fn(Raw) -> i32;
    free_object = "TVMObjectFree": fn(Raw) -> i32;
}

/// The dtypes that classic TVM numbers in its own way: DLPack's code and bits, then its own.
const RENUMBERED: [((u8, u8), (u8, u8)); 3] =
    [((6, 8), (1, 1)), ((10, 8), (6, 8)), ((12, 8), (7, 8))];

static API: OnceLock<Api> = OnceLock::new();

pub(super) fn install(library: &Library) -> Result<&'static Api, String> {
    let api = Api::resolve(library)?;
    Ok(API.get_or_init(|| api))
}

#[inline]
fn api() -> &'static Api {
    API.get().expect("classic values only come from a loaded classic runtime")
}

#[inline]
fn check(status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(raised()) }
}

#[cold]
fn raised() -> Error {
    // SAFETY: the text is this thread's, and lives until its next call of the runtime.
    let text = unsafe { (api().last_error)().as_ref().map(|text| CStr::from_ptr(text)) };
    parse_error(&text.unwrap_or_default().to_string_lossy())
}

/// Finds the kind and the message in an error's text, which may start with a backtrace.
fn parse_error(text: &str) -> Error {
    let in_backtrace = |line: &&str| line.starts_with("Traceback") || line.starts_with(' ');
    let lines = text.lines().skip_while(in_backtrace).take_while(|line| *line != "Stack trace:");
    let lines: Vec<_> = lines.map(str::trim).filter(|line| !is_boilerplate(line)).collect();
    let text = lines.join(" ");
    let (kind, message) = match text.split_once(':') {
        Some((kind, message)) if kind.ends_with("Error") && !kind.contains(' ') => (kind, message),
        _ => ("RuntimeError", &*text),
    };
    Error::Raised { kind: kind.to_owned(), message: message.trim().to_owned() }
}

fn is_boilerplate(line: &str) -> bool {
    ["-----", "An error occurred during the execution", "For more information, please see"]
        .iter()
        .any(|start| line.starts_with(start))
}

/// Calls a C function that hands over one reference, or null, through its last parameter.
///
/// # Safety
///
/// That reference is to a value of type `code`.
unsafe fn receive<T: FromValue>(code: i32, call: impl FnOnce(Out) -> i32) -> Result<T> {
    let mut pointer = null_mut();
    check(call(&mut pointer))?;
    // SAFETY: the caller's promise.
    T::from_value(unsafe { decode(code, Payload::pointer(pointer)) }?)
}

impl Backend for Api {
    fn abi(&self) -> Abi {
        Abi::Classic
    }

    fn version(&self) -> Option<String> {
        let info: Value = global("support.GetLibInfo").ok()?.call(()).ok()?;
        let commit: String = builtin("MapGetItem").ok()?.call((&info, "GIT_COMMIT_HASH")).ok()?;
        (commit != "NOT-FOUND").then(|| format!("git-{commit:.9}"))
    }

    fn global(&self, name: &str) -> Result<Option<Function>> {
        let name = c_string(name)?;
        // SAFETY: the name outlives the call, which gives a function or null.
        unsafe { receive(FUNCTION, |out| (self.get_global)(name.as_ptr(), out)) }
    }

    fn global_names(&self) -> Result<Vec<String>> {
        let (mut count, mut names) = (0, null());
        // SAFETY: the names are this thread's, and are copied before its next call of the runtime.
        unsafe {
            check((self.global_names)(&mut count, &mut names))?;
            let names = slice(names, count.max(0) as usize).iter();
            Ok(names.map(|&name| CStr::from_ptr(name).to_string_lossy().into_owned()).collect())
        }
    }

    fn set_global(&self, name: &str, function: &Function) -> Result<()> {
        // SAFETY: both are borrowed for the call; the registry takes its own reference.
        check(unsafe { (self.set_global)(c_string(name)?.as_ptr(), function.object.as_ptr(), 0) })
    }

    fn remove_global(&self, name: &str) -> Result<()> {
        // SAFETY: the name outlives the call.
        check(unsafe { (self.remove_global)(c_string(name)?.as_ptr()) })
    }

    fn wrap(&self, callback: Callback) -> Result<Function> {
        let callback = callback.into_raw();
        // SAFETY: the function owns the callback from here, and passes it to these two alone.
        unsafe {
            receive(FUNCTION, |out| {
                (self.new_function)(trampoline, callback, Callback::finalize, out)
            })
        }
    }

    fn load_module(&self, path: &str) -> Result<Module> {
        let path = c_string(path)?;
        // SAFETY: the texts outlive the call, which gives a module.
        unsafe { receive(MODULE, |out| (self.load_module)(path.as_ptr(), c"so".as_ptr(), out)) }
    }

    fn module_function(&self, module: &Module, name: &str, imports: bool) -> Result<Value> {
        let (module, name) = (module.object.as_ptr(), c_string(name)?);
        // SAFETY: both outlive the call, which gives a function or null.
        unsafe {
            receive(FUNCTION, |out| {
                (self.module_function)(module, name.as_ptr(), imports.into(), out)
            })
        }
    }

    fn native_dtype(&self, dtype: DType) -> Result<DType> {
        match RENUMBERED.iter().find(|(common, _)| *common == (dtype.code, dtype.bits)) {
            Some(&(_, (code, bits))) => Ok(DType { code, bits, ..dtype }),
            // Codes from 129 up are for custom types.
            None if (5..129).contains(&dtype.code) => {
                Err(Error::Invalid(format!("classic TVM has no dtype {dtype}")))
            }
            None => Ok(dtype),
        }
    }

    fn common_dtype(&self, native: DType) -> DType {
        match RENUMBERED.iter().find(|(_, own)| *own == (native.code, native.bits)) {
            Some(&((code, bits), _)) => DType { code, bits, ..native },
            None => native,
        }
    }

    fn byte_len(&self, elements: usize, native: DType) -> usize {
        elements * (usize::from(native.bits) * usize::from(native.lanes)).div_ceil(8)
    }

    fn allocate(&self, shape: &[i64], native: DType, device: Device) -> Result<Tensor> {
        let ndim = shape.len().try_into().unwrap_or(i32::MAX);
        let (code, bits, lanes) = (native.code.into(), native.bits.into(), native.lanes.into());
        let (kind, index) = (device.kind.0, device.index);
        // SAFETY: the shape outlives the call, which gives a tensor.
        unsafe {
            receive(TENSOR, |out| {
                (self.allocate)(shape.as_ptr(), ndim, code, bits, lanes, kind, index, out)
            })
        }
    }

    fn write(&self, tensor: &TensorView, bytes: &[u8]) -> Result<()> {
        // SAFETY: both are alive, and the runtime checks the length.
        check(unsafe { (self.write)(tensor, bytes.as_ptr(), bytes.len()) })
    }

    fn read(&self, tensor: &TensorView, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: both are alive, and the runtime checks the length.
        check(unsafe { (self.read)(tensor, bytes.as_mut_ptr(), bytes.len()) })
    }

    fn synchronize(&self, device: Device) -> Result<()> {
        // SAFETY: null is the default stream.
        check(unsafe { (self.synchronize)(device.kind.0, device.index, null_mut()) })
    }

    fn retain(&self, object: &Object) {
        let Any { mut code, mut payload, .. } = object.to_any();
        // SAFETY: the object is alive. Unlike TVMObjectRetain, this also knows where a tensor's
        // count is.
        unsafe { (self.keep)(&mut payload, &mut code) };
    }

    unsafe fn release(&self, object: &Object) {
        let free = match object.code() {
            TENSOR => self.free_array,
            FUNCTION => self.free_function,
            _ => self.free_object,
        };
        // SAFETY: the caller gives up its reference.
        unsafe { free(object.as_ptr()) };
    }

    unsafe fn own(&self, Any { mut code, mut payload, .. }: Any) -> Result<Value> {
        // SAFETY: the caller's promise. Objects get a reference for `decode` to take over, and it
        // copies the rest.
        unsafe {
            if matches!(code, OBJECT | MODULE | FUNCTION | TENSOR | MOVED_OBJECT) {
                check((self.keep)(&mut payload, &mut code))?;
            }
            decode(code, payload)
        }
    }

    unsafe fn view(&self, borrowed: Any) -> *const TensorView {
        match borrowed.code {
            // SAFETY: under both codes the payload points to a DLTensor.
            TENSOR | TENSOR_VIEW => unsafe { borrowed.payload.pointer.cast() },
            _ => null(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_lose_their_backtrace_and_keep_their_kind() {
        let traced = "Traceback (most recent call last):\n  1: TVMFuncCall\n  \
                      File \"vm.cc\", line 7\nValueError: rank: 2\n";
        assert_eq!(parse_error(traced).to_string(), "ValueError: rank: 2");
        let bare = "Assert fail: num_args == 2";
        assert_eq!(parse_error(bare).to_string(), "RuntimeError: Assert fail: num_args == 2");
    }
}
