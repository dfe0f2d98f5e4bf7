//! The arguments of a closure that TVM calls.

use crate::abi;
use crate::error::{Error, Result};
use crate::raw::{Any, RawParams};
use crate::reference::TensorView;
use crate::type_code::TypeCode;
use crate::value::{FromValue, Value};

/// The arguments that TVM passed to a closure. Each is converted only when asked for.
#[derive(Clone, Copy)]
pub struct Params<'a>(pub(crate) RawParams<'a>);

impl<'a> Params<'a> {
    /// How many arguments there are.
    pub fn len(&self) -> usize {
        match self.0 {
            RawParams::Classic(values, _) => values.len(),
            RawParams::Ffi(values) => values.len(),
        }
    }

    /// Whether there are no arguments.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One argument, as a [`Value`] or as any type that one converts into. It may outlive the call.
    ///
    /// A tensor that is only lent, as kernels lend theirs, is copied. To write to one, use
    /// [`tensor`](Self::tensor).
    pub fn get<T: FromValue>(&self, index: usize) -> Result<T> {
        // SAFETY: the runtime passed this argument, and it is valid during the call.
        T::from_value(unsafe { abi::backend().own(self.raw(index)?) }?)
    }

    /// A tensor argument in place, whether it is counted or lent.
    pub fn tensor(&self, index: usize) -> Result<&'a TensorView> {
        // SAFETY: the runtime passed this argument, and keeps its tensor alive during the call.
        match unsafe { abi::backend().view(self.raw(index)?).as_ref() } {
            Some(view) => Ok(view),
            None => {
                let found = self.get::<Value>(index)?.type_code();
                Err(Error::Type { expected: TypeCode::Tensor, found })
            }
        }
    }

    /// All arguments.
    pub fn to_vec(&self) -> Result<Vec<Value>> {
        (0..self.len()).map(|index| self.get(index)).collect()
    }

    fn raw(&self, index: usize) -> Result<Any> {
        let raw = match self.0 {
            RawParams::Classic(values, codes) => {
                values.get(index).map(|&value| Any::new(codes[index], value))
            }
            RawParams::Ffi(values) => values.get(index).copied(),
        };
        raw.ok_or_else(|| {
            Error::Invalid(format!("argument {index} is missing: {} were passed", self.len()))
        })
    }
}
