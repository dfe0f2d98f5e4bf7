//! tvm-ffi's type codes: `TVMFFITypeIndex`.

pub(crate) const NULL: i32 = 0;
pub(crate) const INT: i32 = 1;
pub(crate) const BOOL: i32 = 2;
pub(crate) const FLOAT: i32 = 3;
pub(crate) const HANDLE: i32 = 4;
pub(crate) const DTYPE: i32 = 5;
pub(crate) const DEVICE: i32 = 6;
pub(crate) const TENSOR_VIEW: i32 = 7;
pub(crate) const SMALL_STR: i32 = 11;
pub(crate) const SMALL_BYTES: i32 = 12;
/// This code and all above it are reference-counted.
pub(crate) const OBJECT: i32 = 64;
pub(crate) const STR: i32 = 65;
pub(crate) const BYTES: i32 = 66;
pub(crate) const ERROR: i32 = 67;
pub(crate) const FUNCTION: i32 = 68;
pub(crate) const TENSOR: i32 = 70;
pub(crate) const MODULE: i32 = 73;
