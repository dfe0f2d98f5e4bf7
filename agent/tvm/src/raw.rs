//! Values as they are laid out in C, in both ABIs.

use std::ffi::c_void;

use crate::device::Device;
use crate::dtype::DType;
use crate::type_code::ffi;

/// `TVMFFISafeCallType`.
pub(crate) type SafeCall = unsafe extern "C" fn(*mut c_void, *const Any, i32, *mut Any) -> i32;

/// The eight bytes of a value: `TVMValue`, and the union in `TVMFFIAny`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) union Payload {
    pub(crate) int: i64,
    pub(crate) float: f64,
    pub(crate) pointer: *mut c_void,
    pub(crate) dtype: DType,
    pub(crate) device: Device,
    pub(crate) small: [u8; 8],
}

impl Payload {
    pub(crate) const ZERO: Self = Self { int: 0 };

    /// tvm-ffi compares and hashes all eight bytes, so those not in use are zeroed.
    #[inline]
    pub(crate) fn dtype(dtype: DType) -> Self {
        let mut payload = Self::ZERO;
        payload.dtype = dtype;
        payload
    }

    #[inline]
    pub(crate) fn pointer<T>(pointer: *const T) -> Self {
        let mut payload = Self::ZERO;
        payload.pointer = pointer.cast_mut().cast();
        payload
    }
}

/// A payload with its type code: `TVMFFIAny`. The classic ABI passes the two in separate arrays.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Any {
    pub(crate) code: i32,
    pub(crate) small_len: u32,
    pub(crate) payload: Payload,
}

impl Any {
    pub(crate) const NULL: Self = Self::new(ffi::NULL, Payload::ZERO);

    #[inline]
    pub(crate) const fn new(code: i32, payload: Payload) -> Self {
        Self { code, small_len: 0, payload }
    }
}

/// `TVMByteArray` and `TVMFFIByteArray`.
#[repr(C)]
pub(crate) struct ByteArray {
    data: *const u8,
    len: usize,
}

impl ByteArray {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), len: bytes.len() }
    }

    /// # Safety
    ///
    /// The bytes are still alive.
    pub(crate) unsafe fn to_vec(&self) -> Vec<u8> {
        // SAFETY: the caller's promise.
        unsafe { slice(self.data, self.len) }.to_vec()
    }
}

/// Arguments as the runtime laid them out. All are valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) enum RawParams<'a> {
    Classic(&'a [Payload], &'a [i32]),
    Ffi(&'a [Any]),
}

/// A slice from C, where an empty one may be null.
///
/// # Safety
///
/// Unless `len` is 0, `data` points to that many items, which live for `'a`.
pub(crate) unsafe fn slice<'a, T>(data: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } }
}
