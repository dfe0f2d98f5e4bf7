//! The types that refer to something which the runtime owns.
//!
//! Only their data is here, because values and both ABIs are built from it. What they can do needs
//! the loaded runtime, and is in `object`, `function`, `module` and `tensor`.

use std::ffi::c_void;
use std::ptr::NonNull;

use crate::device::Device;
use crate::dtype::DType;
use crate::raw::{Any, Payload, SafeCall};

/// A TVM object of a kind that has no Rust type of its own, such as a list or a map.
///
/// It can be passed to functions. A clone is another reference, and equality is identity.
#[derive(Debug, PartialEq, Eq)]
pub struct Object {
    pub(crate) pointer: NonNull<c_void>,
    /// The type code under which the ABI passes it.
    pub(crate) code: i32,
}

impl Object {
    /// Takes over a reference, unless the pointer is null.
    ///
    /// # Safety
    ///
    /// The caller gives up one reference to an object of the loaded runtime with that type code.
    pub(crate) unsafe fn adopt(pointer: *mut c_void, code: i32) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self { pointer, code })
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut c_void {
        self.pointer.as_ptr()
    }

    #[inline]
    pub(crate) fn code(&self) -> i32 {
        self.code
    }

    /// The object as an argument, which borrows this reference.
    #[inline]
    pub(crate) fn to_any(&self) -> Any {
        Any::new(self.code, Payload::pointer(self.as_ptr()))
    }
}

/// A function of the runtime, of a module, or made from a Rust closure.
///
/// A clone is another reference, and equality is identity.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) object: Object,
    /// tvm-ffi functions are entered directly. Classic ones go through `TVMFuncCall`.
    pub(crate) entry: Option<SafeCall>,
}

/// A collection of functions. A clone is another reference, and equality is identity.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub(crate) object: Object,
}

/// An n-dimensional array in the runtime's memory: classic TVM's `NDArray`.
///
/// Make one with [`Runtime::tensor`](crate::Runtime::tensor) or
/// [`Runtime::zeros`](crate::Runtime::zeros). A clone shares the data, and equality is identity.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    pub(crate) object: Object,
    /// Points into `object`.
    pub(crate) view: NonNull<TensorView>,
}

/// A tensor, whoever owns it: DLPack's `DLTensor`.
///
/// Its data is only ever copied. Kernels assume 64-byte alignment and write through any reference,
/// so Rust memory is never lent to them, nor theirs to Rust.
#[repr(C)]
pub struct TensorView {
    data: *mut c_void,
    pub(crate) device: Device,
    pub(crate) ndim: i32,
    pub(crate) dtype: DType,
    pub(crate) shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}
