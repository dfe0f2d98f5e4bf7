//! A safe binding to the [TVM](https://tvm.apache.org) runtime, loaded at run time.
//!
//! One API serves the classic C ABI (up to TVM 0.20) and tvm-ffi. [`Runtime::load`] finds the
//! libraries and detects which ABI they have. Nothing is linked, so a program starts without TVM.
//!
//! ```no_run
//! use emberwire_tvm::{Device, Model, Runtime};
//!
//! let tvm = Runtime::load()?;
//!
//! tvm.register("demo.add", |args| Ok(args.get::<i64>(0)? + args.get::<i64>(1)?))?;
//! let sum: i64 = tvm.global("demo.add")?.call((40, 2))?;
//! assert_eq!(sum, 42);
//!
//! let mut model = Model::load(tvm, "model.so", Device::cpu(0), None)?;
//! model.set_inputs(&[tvm.tensor(&[1, 4], &[0.5f32; 4], Device::cpu(0))?])?;
//! model.run()?;
//! println!("{:?}", model.outputs()?[0].to_vec::<f32>()?);
//! # Ok::<(), emberwire_tvm::Error>(())
//! ```
//!
//! # What is safe
//!
//! The crate owns every reference count, checks every dtype, shape and length, lends no Rust
//! memory to a kernel, and lets no panic into TVM. The runtime and the modules that it loads are
//! native code, trusted like any library that a program links, and some of their functions believe
//! whatever address or index they are given. Run a module that may crash in a process of its own.
//!
//! TVM's executors are not thread-safe, so a [`Function`], [`Module`], [`Tensor`] or [`Model`]
//! stays on the thread that got it. A [`Runtime`] may go anywhere.

#![allow(unsafe_code, reason = "this crate is the boundary to TVM's C ABIs")]

mod abi;
mod callback;
mod device;
mod dtype;
mod error;
mod function;
mod generation;
mod library;
mod model;
mod module;
mod object;
mod opencl;
mod params;
mod parse;
mod raw;
mod reference;
mod runtime;
mod search;
mod tensor;
mod type_code;
mod value;

pub use callback::CallbackError;
pub use device::{Device, DeviceType};
pub use dtype::{DType, Element};
pub use error::{Error, ModuleError};
pub use function::Args;
pub use generation::Abi;
pub use model::{Model, ModelKind, OperatorTime};
pub use params::Params;
pub use reference::{Function, Module, Object, Tensor, TensorView};
pub use runtime::Runtime;
pub use type_code::TypeCode;
pub use value::{Arg, FromValue, Handle, Value};

/// The DLPack version, major and minor, whose tensor layout and codes this crate uses.
pub const DLPACK_VERSION: (u32, u32) = (1, 3);

/// Environment variables for a process that shares its machine.
///
/// Without them TVM's threads spin while idle, and are pinned to the first cores whatever affinity
/// the process was given. Set them before the process starts.
pub const POLITE_ENV: [(&str, &str); 2] =
    [("TVM_THREAD_POOL_SPIN_COUNT", "0"), ("TVM_BIND_THREADS", "0")];
