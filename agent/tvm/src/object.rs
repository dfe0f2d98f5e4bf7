//! A counted reference to something that the runtime owns.

use std::ffi::c_void;
use std::ptr::NonNull;

use crate::{Result, Value, abi};

/// A TVM object of a kind that has no Rust type of its own, such as a list or a map.
///
/// It can be passed to functions. A clone is another reference, and equality is identity.
#[derive(Debug, PartialEq, Eq)]
pub struct Object {
    pointer: NonNull<c_void>,
    /// The type code under which the ABI passes it.
    code: i32,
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

    /// The items, if this is a list or a tuple (TVM's `Array`).
    pub fn items(&self) -> Result<Vec<Value>> {
        let len: i64 = abi::builtin("ArraySize")?.call((self,))?;
        let item = abi::builtin("ArrayGetItem")?;
        (0..len).map(|index| item.call((self, index))).collect()
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        abi::backend().retain(self);
        Self { pointer: self.pointer, code: self.code }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `self` holds one reference, and is not used again.
        unsafe { abi::backend().release(self) }
    }
}
