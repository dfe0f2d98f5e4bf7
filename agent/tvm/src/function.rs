//! Calling a packed function.

use crate::abi::{classic, ffi};
use crate::error::Result;
use crate::raw::{Any, Payload};
use crate::reference::Function;
use crate::value::{Arg, FromValue, Value};

impl Function {
    /// Calls the function with a tuple, or with a slice of [`Arg`] or [`Value`].
    ///
    /// The result is converted to `T`: [`Value`] takes any, and `()` ignores it. With a tuple, only
    /// strings and bytes allocate.
    #[inline(always)]
    pub fn call<T: FromValue>(&self, args: impl Args) -> Result<T> {
        args.pass_to(self)
    }

    #[inline(never)]
    fn call_array<T: FromValue, const N: usize>(&self, args: [Arg<'_>; N]) -> Result<T> {
        T::from_value(match self.entry {
            Some(entry) => ffi::call(self, entry, &args, &mut [Any::NULL; N]),
            None => classic::call(self, &args, &mut [Payload::ZERO; N], &mut [0; N]),
        }?)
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
    use super::{FromValue, Function, Result};

    pub trait Sealed {
        fn pass_to<T: FromValue>(self, function: &Function) -> Result<T>;
    }
}

impl sealed::Sealed for &[Arg<'_>] {
    fn pass_to<T: FromValue>(self, function: &Function) -> Result<T> {
        T::from_value(function.call_slice(self)?)
    }
}

impl sealed::Sealed for &[Value] {
    fn pass_to<T: FromValue>(self, function: &Function) -> Result<T> {
        function.call(&self.iter().map(Arg::from).collect::<Vec<_>>()[..])
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<'a, $($type: Into<Arg<'a>>),*> sealed::Sealed for ($($type,)*) {
            #[inline(always)]
            fn pass_to<T: FromValue>(self, function: &Function) -> Result<T> {
                let _args = ($(Into::<Arg<'a>>::into(self.$index),)*);
                // Each argument is converted on its own, so that its type code is a constant.
                match (function.entry, $(ffi::plain(_args.$index),)*) {
                    #[allow(non_snake_case, reason = "each value is named after its type")]
                    (Some(entry), $(Some($type),)*) => {
                        // SAFETY: the values borrow only from the arguments, which outlive the call.
                        unsafe { ffi::enter(function, entry, &[$($type),*]) }
                    }
                    _ => function.call_array([$(_args.$index),*]),
                }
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
