//! tvm-ffi values: into a call, out of a call, and into a callback.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

use super::{api, check};
use crate::abi::{arg_count, text_value, unknown_code};
use crate::callback::Callback;
use crate::error::Result;
use crate::raw::{Any, ByteArray, Payload, RawParams, SafeCall, slice};
use crate::reference::{Function, Module, Object, Tensor, TensorView};
use crate::type_code::ffi::*;
use crate::value::{Arg, FromValue, Handle, Value};

/// The size of `TVMFFIObject`.
const HEADER: usize = 24;

/// The C part of an object, which follows its header.
pub(super) fn cell<T>(object: *mut c_void) -> *const T {
    object.wrapping_byte_add(HEADER).cast()
}

/// # Safety
///
/// The object is a function.
pub(super) unsafe fn function(object: Object) -> Function {
    // SAFETY: a function's cell starts with its entry point.
    let entry = unsafe { *cell::<SafeCall>(object.as_ptr()) };
    Function { object, entry: Some(entry) }
}

/// Calls a function. `raw` is room for as many values as there are arguments.
pub(crate) fn call(
    function: &Function,
    entry: SafeCall,
    args: &[Arg<'_>],
    raw: &mut [Any],
) -> Result<Value> {
    assert_eq!(args.len(), raw.len());
    let mut copies = Vec::new();
    for (raw, &arg) in raw.iter_mut().zip(args) {
        *raw = encode(arg, &mut copies)?;
    }
    // SAFETY: `args` and `copies` keep alive all that `raw` points to.
    unsafe { enter(function, entry, raw) }
}

/// Calls a function with values that are already encoded.
///
/// # Safety
///
/// `entry` is the function's, and all that `raw` points to is alive.
#[inline(always)]
pub(crate) unsafe fn enter<T: FromValue>(
    function: &Function,
    entry: SafeCall,
    raw: &[Any],
) -> Result<T> {
    #[inline(never)]
    unsafe fn convert<T: FromValue>(status: i32, result: &Any) -> Result<T> {
        check(status)?;
        // SAFETY: after a success the result is an owned value.
        T::from_value(unsafe { decode(*result) }?)
    }

    let mut result = Any::NULL;
    // SAFETY: the caller's promise. The result starts out null, as the ABI demands, and its code
    // says which field is set.
    unsafe {
        let status = entry(function.object.as_ptr(), raw.as_ptr(), arg_count(raw), &mut result);
        match (status, result.code) {
            (0, INT) => T::from_value(Value::Int(result.payload.int)),
            (0, FLOAT) => T::from_value(Value::Float(result.payload.float)),
            (0, NULL) => T::from_value(Value::Null),
            _ => convert(status, &result),
        }
    }
}

/// A value that borrows from `arg`, unless it is one that must be copied.
#[inline(always)]
pub(crate) fn plain(arg: Arg<'_>) -> Option<Any> {
    Some(match arg {
        Arg::Str(_) | Arg::Bytes(_) => return None,
        Arg::Null => Any::NULL,
        Arg::Int(int) => Any::new(INT, Payload { int }),
        Arg::Float(float) => Any::new(FLOAT, Payload { float }),
        Arg::Bool(flag) => Any::new(BOOL, Payload { int: flag.into() }),
        Arg::Handle(handle) => Any::new(HANDLE, Payload::pointer(handle.0)),
        Arg::DType(dtype) => Any::new(DTYPE, Payload::dtype(dtype)),
        Arg::Device(device) => Any::new(DEVICE, Payload { device }),
        Arg::Function(function) => function.object.to_any(),
        Arg::Module(module) => module.object.to_any(),
        Arg::Tensor(tensor) => tensor.object.to_any(),
        Arg::TensorView(view) => Any::new(TENSOR_VIEW, Payload::pointer(view)),
        Arg::Object(object) => object.to_any(),
    })
}

/// A borrowed value, valid while `arg` and `copies` are.
fn encode(arg: Arg<'_>, copies: &mut Vec<Object>) -> Result<Any> {
    match arg {
        Arg::Str(text) => copy(api().new_string, text.as_bytes(), copies),
        Arg::Bytes(bytes) => copy(api().new_bytes, bytes, copies),
        other => Ok(plain(other).expect("only strings and bytes are copied")),
    }
}

fn copy(
    new: unsafe extern "C" fn(*const ByteArray, *mut Any) -> i32,
    bytes: &[u8],
    copies: &mut Vec<Object>,
) -> Result<Any> {
    let mut any = Any::NULL;
    // SAFETY: the runtime copies the bytes, either into `any` or into an object that it hands over.
    unsafe {
        check(new(&ByteArray::new(bytes), &mut any))?;
        if any.code >= OBJECT {
            copies.extend(Object::adopt(any.payload.pointer, any.code));
        }
    }
    Ok(any)
}

/// Takes over a value.
///
/// # Safety
///
/// `any` is an owned value of the runtime.
pub(super) unsafe fn decode(Any { code, small_len, payload }: Any) -> Result<Value> {
    // SAFETY: the code says which field is set, and which cell an object has.
    unsafe {
        let small = || payload.small.into_iter().take(small_len as usize).collect();
        let object = match code {
            NULL => return Ok(Value::Null),
            INT => return Ok(Value::Int(payload.int)),
            FLOAT => return Ok(Value::Float(payload.float)),
            BOOL => return Ok(Value::Bool(payload.int != 0)),
            HANDLE => return Ok(Value::Handle(Handle(payload.pointer))),
            DTYPE => return Ok(Value::DType(payload.dtype)),
            DEVICE => return Ok(Value::Device(payload.device)),
            SMALL_STR => return Ok(text_value(small())),
            SMALL_BYTES => return Ok(Value::Bytes(small())),
            TENSOR_VIEW => return TensorView::copy_of(payload.pointer.cast()),
            OBJECT.. => Object::adopt(payload.pointer, code),
            _ => return Err(unknown_code(code)),
        };
        let Some(object) = object else { return Ok(Value::Null) };
        let bytes = || (*cell::<ByteArray>(object.as_ptr())).to_vec();
        Ok(match code {
            STR => text_value(bytes()),
            BYTES => Value::Bytes(bytes()),
            FUNCTION => Value::Function(function(object)),
            MODULE => Value::Module(Module { object }),
            TENSOR => {
                let view = NonNull::new_unchecked(cell::<TensorView>(object.as_ptr()).cast_mut());
                Value::Tensor(Tensor { object, view })
            }
            _ => Value::Object(object),
        })
    }
}

/// The entry point of every function made from a closure.
pub(super) unsafe extern "C" fn trampoline(
    callback: *mut c_void,
    args: *const Any,
    count: i32,
    result: *mut Any,
) -> i32 {
    // SAFETY: the runtime passes the pointer that `wrap` gave it, and `count` arguments.
    let (callback, args) =
        unsafe { (&*callback.cast::<Callback>(), slice(args, count.max(0) as usize)) };
    let outcome = callback.invoke(RawParams::Ffi(args), |value| {
        let mut copies = Vec::new();
        let borrowed = encode(value.into(), &mut copies)?;
        // SAFETY: `borrowed` is alive, and `result` is the caller's slot for an owned value.
        check(unsafe { (api().to_owned)(&borrowed, result) })
    });
    let Err((kind, message)) = outcome else { return 0 };
    let [kind, message, backtrace] = [&kind, &message, ""].map(|s| ByteArray::new(s.as_bytes()));
    let mut error = null_mut();
    // SAFETY: the texts are copied. Raising takes a reference of its own, so ours is dropped.
    unsafe {
        (api().new_error)(&kind, &message, &backtrace, &mut error);
        if let Some(error) = Object::adopt(error, ERROR) {
            (api().raise)(error.as_ptr());
        }
    }
    -1
}
