//! The Rust side of a closure that TVM calls: its thread, its errors and its panics.

use std::any::Any as PanicPayload;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, ThreadId};

use crate::error::{Error, Result};
use crate::raw::RawParams;
use crate::value::Value;

/// What a closure may fail with. Its caller gets the text as an [`Error::Raised`].
pub type CallbackError = Box<dyn std::error::Error>;

type Closure = dyn Fn(RawParams<'_>) -> Result<Value, CallbackError>;

/// A closure that the runtime owns.
pub(crate) struct Callback {
    closure: Box<Closure>,
    /// The only thread that may call or drop the closure, unless that is `Send` and `Sync`.
    owner: Option<ThreadId>,
}

impl Callback {
    pub(crate) fn shared<R: Into<Value>>(
        closure: impl Fn(RawParams<'_>) -> Result<R, CallbackError> + Send + Sync + 'static,
    ) -> Self {
        Self { owner: None, ..Self::local(closure) }
    }

    pub(crate) fn local<R: Into<Value>>(
        closure: impl Fn(RawParams<'_>) -> Result<R, CallbackError> + 'static,
    ) -> Self {
        let closure = Box::new(move |params: RawParams<'_>| closure(params).map(Into::into));
        Self { closure, owner: Some(thread::current().id()) }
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
            if !self.is_on_owning_thread() {
                return Err("this closure can only be called on the thread that made it".into());
            }
            Ok(deliver(&(self.closure)(params)?)?)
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
        if !this.is_on_owning_thread() {
            // This thread may not drop what the closure captured, so the closure is leaked.
            Box::leak(this);
        } else if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(this))) {
            text_of(payload);
        }
    }

    fn is_on_owning_thread(&self) -> bool {
        self.owner.is_none_or(|owner| owner == thread::current().id())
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
