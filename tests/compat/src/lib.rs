//! A program written against the first release. It names every public item of every published crate,
//! and nothing in it runs: the check is that it compiles.
//!
//! Each module mirrors one of the release's, in the notation that `notation.rs` explains. If a line
//! stops compiling, a user's program does too. So mend the library, and never change the line.

#![allow(dead_code, unused_imports, reason = "naming an item is all that this crate does with it")]
#![allow(deprecated, reason = "a deprecated item must keep working")]
#![allow(
    clippy::extra_unused_lifetimes,
    clippy::too_many_arguments,
    reason = "the signatures are given"
)]

#[macro_use]
mod notation;

mod codec;
#[cfg(feature = "std")]
mod host_tools;
#[cfg(feature = "std")]
mod io;
#[cfg(feature = "std")]
mod levelzero;
#[cfg(feature = "std")]
mod schema;
#[cfg(feature = "std")]
mod tvm;

use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// All the auto traits.
trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Auto for T {}

/// A user's type that implements only a trait's required items. It has no other trait, not even `Send`.
struct Minimal(*mut ());

/// A user's type that also replaces each provided method.
struct Complete;

/// Stands for a value of any type.
const fn any<T>() -> T {
    panic!("this crate is only compiled")
}

/// The exact type of a value, which no coercion can then change.
const fn type_of<T>(_: &T) -> PhantomData<T> {
    PhantomData
}
