//! The classic ABI's type codes: `TVMArgTypeCode`.

pub(crate) const INT: i32 = 0;
pub(crate) const UINT: i32 = 1;
pub(crate) const FLOAT: i32 = 2;
pub(crate) const HANDLE: i32 = 3;
pub(crate) const NULL: i32 = 4;
pub(crate) const DTYPE: i32 = 5;
pub(crate) const DEVICE: i32 = 6;
pub(crate) const TENSOR_VIEW: i32 = 7;
pub(crate) const OBJECT: i32 = 8;
pub(crate) const MODULE: i32 = 9;
pub(crate) const FUNCTION: i32 = 10;
pub(crate) const STR: i32 = 11;
pub(crate) const BYTES: i32 = 12;
pub(crate) const TENSOR: i32 = 13;
pub(crate) const MOVED_OBJECT: i32 = 14;
pub(crate) const BOOL: i32 = 15;
