//! Finding the functions of a compiled module.

use crate::abi;
use crate::error::{Error, Result};
use crate::generation::Abi;
use crate::reference::{Function, Module};
use crate::value::FromValue;

impl Module {
    /// A function of this module or of one that it imports.
    pub fn function(&self, name: &str) -> Result<Function> {
        self.find(name, true)?.ok_or_else(|| Error::NoFunction(name.to_owned()))
    }

    /// A function of this module, if it has one of that name; with `imports`, also of those that it
    /// imports.
    pub fn find(&self, name: &str, imports: bool) -> Result<Option<Function>> {
        FromValue::from_value(abi::backend().module_function(self, name, imports)?)
    }

    /// The function that a module of one kernel was built from, whatever its name.
    pub fn entry(&self) -> Result<Function> {
        self.function(match abi::backend().abi() {
            Abi::Classic => "__tvm_main__",
            Abi::Ffi => "main",
        })
    }
}
