//! Calling a packed function.

use crate::abi::{Any, Payload, classic, ffi};
use crate::{Arg, Object, Result, Value};

/// A function of the runtime, of a module, or made from a Rust closure.
///
/// A clone is another reference, and equality is identity.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) object: Object,
    /// tvm-ffi functions are entered directly. Classic ones go through `TVMFuncCall`.
    pub(crate) entry: Option<ffi::SafeCall>,
}

impl Function {
    /// Calls the function with a tuple, or with a slice of [`Arg`] or [`Value`].
    ///
    /// With a tuple, only strings and bytes allocate.
    #[inline(always)]
    pub fn call(&self, args: impl Args) -> Result<Value> {
        args.pass_to(self)
    }

    #[inline(always)]
    fn call_array<const N: usize>(&self, args: [Arg<'_>; N]) -> Result<Value> {
        match self.entry {
            Some(entry) => ffi::call(self, entry, &args, &mut [Any::NULL; N]),
            None => classic::call(self, &args, &mut [Payload::ZERO; N], &mut [0; N]),
        }
    }

    fn call_slice(&self, args: &[Arg<'_>]) -> Result<Value> {
        let n = args.len();
        match self.entry {
            Some(entry) => ffi::call(self, entry, args, &mut vec![Any::NULL; n]),
            None => classic::call(self, args, &mut vec![Payload::ZERO; n], &mut vec![0; n]),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.object == other.object
    }
}

/// The arguments of a call: a tuple of up to eight things that convert into [`Arg`], or a slice of
/// [`Arg`] or [`Value`].
pub trait Args: sealed::Sealed {}

impl<T: sealed::Sealed> Args for T {}

mod sealed {
    pub trait Sealed {
        fn pass_to(self, function: &super::Function) -> crate::Result<crate::Value>;
    }
}

impl sealed::Sealed for &[Arg<'_>] {
    fn pass_to(self, function: &Function) -> Result<Value> {
        function.call_slice(self)
    }
}

impl sealed::Sealed for &[Value] {
    fn pass_to(self, function: &Function) -> Result<Value> {
        function.call_slice(&self.iter().map(Arg::from).collect::<Vec<_>>())
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<'a, $($type: Into<Arg<'a>>),*> sealed::Sealed for ($($type,)*) {
            #[inline(always)]
            fn pass_to(self, function: &Function) -> Result<Value> {
                function.call_array([$(self.$index.into()),*])
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
