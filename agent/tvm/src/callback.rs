//! The Rust side of a closure that TVM calls: its arguments, its thread and its panics.

use std::any::Any as PanicPayload;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, ThreadId};

use crate::abi::{self, Any, Payload};
use crate::{Error, FromValue, Result, TensorView, TypeCode, Value};

/// What a closure may fail with. Its caller gets the text as an [`Error::Raised`].
pub type CallbackError = Box<dyn std::error::Error>;

/// The arguments that TVM passed to a closure. Each is converted only when asked for.
#[derive(Clone, Copy)]
pub struct Params<'a>(pub(crate) RawParams<'a>);

/// Arguments as the runtime laid them out. All are valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) enum RawParams<'a> {
    Classic(&'a [Payload], &'a [i32]),
    Ffi(&'a [Any]),
}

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

type Closure = dyn Fn(Params<'_>) -> Result<Value, CallbackError>;

/// A closure that the runtime owns.
pub(crate) struct Callback {
    closure: Box<Closure>,
    /// The only thread that may call or drop the closure, unless that is `Send` and `Sync`.
    home: Option<ThreadId>,
}

impl Callback {
    pub(crate) fn shared<R: Into<Value>>(
        closure: impl Fn(Params<'_>) -> Result<R, CallbackError> + Send + Sync + 'static,
    ) -> Self {
        Self { home: None, ..Self::local(closure) }
    }

    pub(crate) fn local<R: Into<Value>>(
        closure: impl Fn(Params<'_>) -> Result<R, CallbackError> + 'static,
    ) -> Self {
        let closure = Box::new(move |params: Params<'_>| closure(params).map(Into::into));
        Self { closure, home: Some(thread::current().id()) }
    }

    pub(crate) fn into_raw(self) -> *mut c_void {
        Box::into_raw(Box::new(self)).cast()
    }

    /// Runs the closure and hands its result to `deliver`. Never unwinds.
    ///
    /// An error is the kind and the message to raise.
    pub(crate) fn invoke(
        &self,
        params: RawParams<'_>,
        deliver: impl FnOnce(&Value) -> Result<()>,
    ) -> Result<(), (String, String)> {
        let run = || -> Result<(), CallbackError> {
            if !self.is_home() {
                return Err("this closure can only be called on the thread that made it".into());
            }
            Ok(deliver(&(self.closure)(Params(params))?)?)
        };
        // Formatting and dropping the error also run the user's code.
        let run = || {
            run().map_err(|error| match error.downcast_ref() {
                Some(Error::Raised { kind, message }) => (kind.clone(), message.clone()),
                Some(Error::Type { .. }) => ("TypeError".into(), error.to_string()),
                _ => ("RuntimeError".into(), error.to_string()),
            })
        };
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| {
            Err(("RuntimeError".into(), format!("a Rust callback panicked: {}", text_of(payload))))
        })
    }

    /// The finalizer that both ABIs call when the last reference goes.
    ///
    /// # Safety
    ///
    /// `this` comes from [`into_raw`](Self::into_raw), and is not used again.
    pub(crate) unsafe extern "C" fn finalize(this: *mut c_void) {
        // SAFETY: the caller's promise.
        let this = unsafe { Box::from_raw(this.cast::<Self>()) };
        if !this.is_home() {
            // What the closure captured may not be touched from here.
            Box::leak(this);
        } else if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(this))) {
            text_of(payload);
        }
    }

    fn is_home(&self) -> bool {
        self.home.is_none_or(|home| home == thread::current().id())
    }
}

/// Consumes a panic's payload, even one that panics again when dropped.
fn text_of(payload: Box<dyn PanicPayload + Send>) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref().copied()).unwrap_or("no message").to_owned();
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(second);
    }
    text
}
