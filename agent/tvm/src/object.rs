//! Counting the references to an object, and reading the items of a list.

use crate::abi;
use crate::error::Result;
use crate::reference::Object;
use crate::value::Value;

impl Object {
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
