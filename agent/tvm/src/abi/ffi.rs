//! The tvm-ffi ABI: its symbols, and each operation of the backend.

mod marshal;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::os::unix::Library;
pub(crate) use marshal::*;

use super::{Backend, global, symbols};
use crate::callback::Callback;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::generation::Abi;
use crate::raw::{Any, ByteArray, Payload, SafeCall};
use crate::reference::{Function, Module, Object, Tensor, TensorView};
use crate::type_code::ffi::{ERROR, FUNCTION, TENSOR, TENSOR_VIEW};
use crate::value::{Arg, Handle, Value};

type Deleter = unsafe extern "C" fn(*mut c_void);
type Bytes = *const ByteArray;
type Out = *mut *mut c_void;

symbols! {
    version = "TVMFFIGetVersion": fn(*mut [u32; 3]);
    inc_ref = "TVMFFIObjectIncRef": fn(*mut c_void) -> i32;
    dec_ref = "TVMFFIObjectDecRef": fn(*mut c_void) -> i32;
    to_owned = "TVMFFIAnyViewToOwnedAny": fn(*const Any, *mut Any) -> i32;
    new_string = "TVMFFIStringFromByteArray": fn(Bytes, *mut Any) -> i32;
    new_bytes = "TVMFFIBytesFromByteArray": fn(Bytes, *mut Any) -> i32;
    new_function = "TVMFFIFunctionCreate": fn(*mut c_void, SafeCall, Deleter, Out) -> i32;
    get_global = "TVMFFIFunctionGetGlobal": fn(Bytes, Out) -> i32;
    set_global = "TVMFFIFunctionSetGlobal": fn(Bytes, *mut c_void, i32) -> i32;
    new_error = "TVMFFIErrorCreate": fn(Bytes, Bytes, Bytes, Out) -> i32;
    raise = "TVMFFIErrorSetRaised": fn(*mut c_void);
    take_error = "TVMFFIErrorMoveFromRaised": fn(Out);
}

static API: OnceLock<Api> = OnceLock::new();

pub(super) fn install(library: &Library) -> Result<&'static Api, String> {
    let api = Api::resolve(library)?;
    Ok(API.get_or_init(|| api))
}

fn api() -> &'static Api {
    API.get().expect("tvm-ffi values only come from a loaded tvm-ffi runtime")
}

fn check(status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(raised()) }
}

/// Takes the error that the last call on this thread raised.
#[cold]
#[inline(never)]
fn raised() -> Error {
    let mut pointer = null_mut();
    // SAFETY: the runtime hands over one reference to the error, or null.
    let error = unsafe {
        (api().take_error)(&mut pointer);
        Object::adopt(pointer, ERROR)
    };
    let [kind, message] = match &error {
        // SAFETY: an error's cell starts with its kind and message, which `error` keeps alive.
        Some(error) => unsafe { &*cell::<[ByteArray; 2]>(error.as_ptr()) }
            .each_ref()
            .map(|text| String::from_utf8_lossy(&unsafe { text.to_vec() }).into_owned()),
        None => ["RuntimeError".into(), "the call failed without saying why".into()],
    };
    Error::Raised { kind, message }
}

impl Backend for Api {
    fn abi(&self) -> Abi {
        Abi::Ffi
    }

    fn version(&self) -> Option<String> {
        let mut version = [0; 3];
        // SAFETY: TVMFFIVersion is three u32.
        unsafe { (self.version)(&mut version) };
        let [major, minor, patch] = version;
        Some(format!("{major}.{minor}.{patch}"))
    }

    fn global(&self, name: &str) -> Result<Option<Function>> {
        let mut pointer = null_mut();
        // SAFETY: the name outlives the call, which hands over one reference, or null.
        unsafe {
            check((self.get_global)(&ByteArray::new(name.as_bytes()), &mut pointer))?;
            Ok(Object::adopt(pointer, FUNCTION).map(|object| function(object)))
        }
    }

    fn global_names(&self) -> Result<Vec<String>> {
        let names: Function = global("ffi.FunctionListGlobalNamesFunctor")?.call(())?;
        let count: i64 = names.call((-1,))?;
        (0..count).map(|index| names.call((index,))).collect()
    }

    fn set_global(&self, name: &str, function: &Function) -> Result<()> {
        let name = ByteArray::new(name.as_bytes());
        // SAFETY: both are borrowed for the call; the registry takes its own reference.
        check(unsafe { (self.set_global)(&name, function.object.as_ptr(), 0) })
    }

    fn remove_global(&self, name: &str) -> Result<()> {
        global("ffi.FunctionRemoveGlobal")?.call((name,))
    }

    fn wrap(&self, callback: Callback) -> Result<Function> {
        let mut pointer = null_mut();
        // SAFETY: the function owns the callback from here, and passes it to these two alone. The
        // call hands over one reference.
        unsafe {
            let callback = callback.into_raw();
            check((self.new_function)(callback, trampoline, Callback::finalize, &mut pointer))?;
            decode(Any::new(FUNCTION, Payload::pointer(pointer)))?.try_into()
        }
    }

    fn load_module(&self, path: &str) -> Result<Module> {
        // `ffi.ModuleLoadFromFile` would choose the loader by the file's extension.
        global("ffi.Module.load_from_file.so")?.call((path, "so"))
    }

    fn module_function(&self, module: &Module, name: &str, imports: bool) -> Result<Value> {
        global("ffi.ModuleGetFunction")?.call((module, name, imports))
    }

    fn native_dtype(&self, dtype: DType) -> Result<DType> {
        Ok(dtype)
    }

    fn common_dtype(&self, native: DType) -> DType {
        native
    }

    fn byte_len(&self, elements: usize, native: DType) -> usize {
        // The runtime still gives the classic bool, uint1, a byte per element.
        let bits = if native == DType::uint(1) { 8 } else { usize::from(native.bits) };
        (elements * bits * usize::from(native.lanes)).div_ceil(8)
    }

    fn allocate(&self, shape: &[i64], native: DType, device: Device) -> Result<Tensor> {
        let shape: Vec<_> = shape.iter().map(|&size| Arg::Int(size)).collect();
        let shape: Object = global("ffi.Shape")?.call(&shape[..])?;
        global("runtime.TVMTensorAllocWithScope")?.call((&shape, native, device, ()))
    }

    fn write(&self, tensor: &TensorView, bytes: &[u8]) -> Result<()> {
        let args = (tensor, Handle(bytes.as_ptr().cast_mut().cast()), bytes.len() as i64);
        global("runtime.TVMTensorCopyFromBytes")?.call(args)
    }

    fn read(&self, tensor: &TensorView, bytes: &mut [u8]) -> Result<()> {
        let len = bytes.len() as i64;
        let args = (tensor, Handle(bytes.as_mut_ptr().cast()), len);
        global("runtime.TVMTensorCopyToBytes")?.call(args)
    }

    fn synchronize(&self, device: Device) -> Result<()> {
        global("runtime.Device_StreamSync")?.call((device, 0))
    }

    fn retain(&self, object: &Object) {
        // SAFETY: the object is alive.
        unsafe { (self.inc_ref)(object.as_ptr()) };
    }

    unsafe fn release(&self, object: &Object) {
        // SAFETY: the caller gives up its reference.
        unsafe { (self.dec_ref)(object.as_ptr()) };
    }

    unsafe fn own(&self, borrowed: Any) -> Result<Value> {
        let mut owned = Any::NULL;
        // SAFETY: the caller's promise; the copy has its own reference.
        unsafe {
            check((self.to_owned)(&borrowed, &mut owned))?;
            decode(owned)
        }
    }

    unsafe fn view(&self, borrowed: Any) -> *const TensorView {
        // SAFETY: under both codes the payload is a pointer, and a tensor's cell is its DLTensor.
        unsafe {
            match borrowed.code {
                TENSOR => cell(borrowed.payload.pointer),
                TENSOR_VIEW => borrowed.payload.pointer.cast(),
                _ => std::ptr::null(),
            }
        }
    }
}
