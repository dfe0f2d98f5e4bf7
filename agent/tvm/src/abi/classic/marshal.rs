//! Classic values: into a call, out of a call, and into a callback.

use std::ffi::{CStr, CString, c_void};
use std::ptr::NonNull;

use super::{api, check};
use crate::abi::{Backend, arg_count, builtin, c_string, text_value, unknown_code};
use crate::callback::Callback;
use crate::error::Result;
use crate::raw::{Any, ByteArray, Payload, RawParams, slice};
use crate::reference::{Function, Module, Object, Tensor, TensorView};
use crate::type_code::classic::*;
use crate::value::{Arg, Handle, Value};

/// The static type index of `runtime.String`.
const STRING_OBJECT: u32 = 3;

/// The C forms of a call's strings and bytes. Each keeps its address when its list grows.
#[derive(Default)]
struct ArgStorage {
    strings: Vec<CString>,
    #[allow(clippy::vec_box, reason = "the runtime is given their addresses")]
    bytes: Vec<Box<ByteArray>>,
}

/// Calls a function. `payloads` and `codes` are room for as many values as there are arguments.
#[inline(always)]
pub(crate) fn call(
    function: &Function,
    args: &[Arg<'_>],
    payloads: &mut [Payload],
    codes: &mut [i32],
) -> Result<Value> {
    assert!(args.len() == payloads.len() && args.len() == codes.len());
    let mut storage = ArgStorage::default();
    for (index, &arg) in args.iter().enumerate() {
        Any { code: codes[index], payload: payloads[index], .. } = encode(arg, &mut storage)?;
    }
    let (function, count) = (function.object.as_ptr(), arg_count(args));
    let (payloads, codes) = (payloads.as_mut_ptr(), codes.as_mut_ptr());
    let (mut result, mut code) = (Payload::ZERO, NULL);
    // SAFETY: `args` and `storage` keep alive all that the payloads point to. The result is ours.
    unsafe {
        check((api().call)(function, payloads, codes, count, &mut result, &mut code))?;
        decode(code, result)
    }
}

/// A borrowed value, valid while `arg` and `storage` are.
#[inline(always)]
fn encode(arg: Arg<'_>, storage: &mut ArgStorage) -> Result<Any> {
    Ok(match arg {
        Arg::Null => Any::new(NULL, Payload::ZERO),
        Arg::Int(int) => Any::new(INT, Payload { int }),
        Arg::Float(float) => Any::new(FLOAT, Payload { float }),
        Arg::Bool(flag) => Any::new(BOOL, Payload { int: flag.into() }),
        Arg::Str(text) => {
            storage.strings.push(c_string(text)?);
            Any::new(STR, Payload::pointer(storage.strings[storage.strings.len() - 1].as_ptr()))
        }
        Arg::Bytes(bytes) => {
            storage.bytes.push(Box::new(ByteArray::new(bytes)));
            Any::new(BYTES, Payload::pointer(&raw const *storage.bytes[storage.bytes.len() - 1]))
        }
        Arg::Handle(handle) => Any::new(HANDLE, Payload::pointer(handle.0)),
        Arg::DType(dtype) => Any::new(DTYPE, Payload::dtype(api().native_dtype(dtype)?)),
        Arg::Device(device) => Any::new(DEVICE, Payload { device }),
        Arg::Function(function) => function.object.to_any(),
        Arg::Module(module) => module.object.to_any(),
        Arg::Tensor(tensor) => tensor.object.to_any(),
        Arg::TensorView(view) => Any::new(TENSOR_VIEW, Payload::pointer(view)),
        Arg::Object(object) => object.to_any(),
    })
}

/// Takes over an object, and copies anything else: the next call overwrites a returned string.
///
/// # Safety
///
/// The two make a live value of the runtime, with a reference for the taking if it is counted.
pub(super) unsafe fn decode(code: i32, payload: Payload) -> Result<Value> {
    // SAFETY: the code says which field is set, and what a pointer points to.
    unsafe {
        let object = match code {
            NULL => return Ok(Value::Null),
            INT | UINT => return Ok(Value::Int(payload.int)),
            FLOAT => return Ok(Value::Float(payload.float)),
            // TVM 0.18 sets the first byte alone.
            BOOL => return Ok(Value::Bool(payload.small[0] != 0)),
            HANDLE => return Ok(Value::Handle(Handle(payload.pointer))),
            DTYPE => return Ok(Value::DType(api().common_dtype(payload.dtype))),
            DEVICE => return Ok(Value::Device(payload.device)),
            STR => return Ok(text_value(CStr::from_ptr(payload.pointer.cast()).to_bytes().into())),
            BYTES => return Ok(Value::Bytes((*payload.pointer.cast::<ByteArray>()).to_vec())),
            TENSOR_VIEW => return TensorView::copy_of(payload.pointer.cast()),
            OBJECT | MODULE | FUNCTION | TENSOR => Object::adopt(payload.pointer, code),
            _ => return Err(unknown_code(code)),
        };
        let Some(object) = object else { return Ok(Value::Null) };
        Ok(match code {
            FUNCTION => Value::Function(Function { object, entry: None }),
            MODULE => Value::Module(Module { object }),
            TENSOR => {
                let view = NonNull::new_unchecked(object.as_ptr().cast());
                Value::Tensor(Tensor { object, view })
            }
            _ if is_string(&object) => builtin("GetFFIString")?.call((&object,))?,
            _ => Value::Object(object),
        })
    }
}

fn is_string(object: &Object) -> bool {
    let mut index = 0;
    // SAFETY: the object is alive.
    unsafe { (api().type_index)(object.as_ptr(), &mut index) == 0 && index == STRING_OBJECT }
}

/// The entry point of every function made from a closure.
pub(super) unsafe extern "C" fn trampoline(
    payloads: *const Payload,
    codes: *const i32,
    count: i32,
    result: *mut c_void,
    callback: *mut c_void,
) -> i32 {
    let count = count.max(0) as usize;
    // SAFETY: the runtime passes the pointer that `wrap` gave it, and `count` arguments.
    let (callback, payloads, codes) =
        unsafe { (&*callback.cast::<Callback>(), slice(payloads, count), slice(codes, count)) };
    let outcome = callback.invoke(RawParams::Classic(payloads, codes), |value| {
        let mut storage = ArgStorage::default();
        let Any { mut code, mut payload, .. } = encode(value.into(), &mut storage)?;
        // SAFETY: the value is alive, and the runtime copies it into the caller's slot.
        check(unsafe { (api().set_return)(result, &mut payload, &mut code, 1) })
    });
    let Err((kind, message)) = outcome else { return 0 };
    let text = CString::new(format!("{kind}: {message}").replace('\0', "\\0")).unwrap_or_default();
    // SAFETY: the runtime copies the text.
    unsafe { (api().set_last_error)(text.as_ptr()) };
    -1
}
