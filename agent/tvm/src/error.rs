//! What can go wrong.

use std::io;
use std::path::PathBuf;

use crate::device::{Device, DeviceType};
use crate::dtype::DType;
use crate::generation::Abi;
use crate::type_code::TypeCode;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the binding, of the runtime or of a function that it called.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No runtime is installed where one was looked for.
    #[error("no TVM runtime (libtvm_runtime.so) in {searched}")]
    NotFound {
        /// The places, in words.
        searched: String,
    },
    /// A runtime is installed, but cannot be used.
    #[error("cannot load the TVM runtime {}: {reason}", path.display())]
    Runtime {
        /// The library.
        path: PathBuf,
        /// Why not.
        reason: String,
    },
    /// This process holds another runtime. A second one would abort it.
    #[error("the TVM runtime {} is loaded, and a process can hold only one", .0.display())]
    AlreadyLoaded(PathBuf),
    /// A module file cannot be loaded.
    #[error("cannot load {}: {problem}", path.display())]
    Module {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: ModuleError,
    },
    /// There is no function of that name.
    #[error("no function is named `{0}`")]
    NoFunction(String),
    /// The runtime lacks the device's back end, or the machine lacks the device.
    #[error("cannot use {device}: {reason}")]
    NoDevice {
        /// The device asked for.
        device: Device,
        /// What is missing.
        reason: String,
    },
    /// A function raised an error.
    #[error("{kind}: {message}")]
    Raised {
        /// Its class, such as `TypeError`.
        kind: String,
        /// Its text, without the backtrace.
        message: String,
    },
    /// A value is of another kind than was asked for.
    #[error("expected a value of type {expected:?}, not {found:?}")]
    Type {
        /// What was asked for.
        expected: TypeCode,
        /// What the value is.
        found: TypeCode,
    },
    /// A tensor was copied to or from elements of another type.
    #[error("the tensor holds {tensor}, not {elements}")]
    DType {
        /// The tensor's dtype.
        tensor: DType,
        /// The dtype of the Rust elements.
        elements: DType,
    },
    /// A tensor was copied to or from a slice of another length.
    #[error("the tensor needs a slice of length {expected}, not {found}")]
    Length {
        /// The length that fits.
        expected: usize,
        /// The length given.
        found: usize,
    },
    /// A name, shape, argument or model input is not acceptable. The text says which, and why.
    #[error("{0}")]
    Invalid(String),
}

/// Why a module file cannot be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModuleError {
    /// The file cannot be read.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The file is not a shared library.
    #[error("it is not a shared library; write one with `export_library`")]
    NotALibrary,
    /// The file ends early. Loading it would raise SIGBUS.
    #[error("it is truncated after {length} bytes")]
    Truncated {
        /// The file's length.
        length: u64,
    },
    /// The file holds code for another processor.
    #[error("it was built for another processor than {}", std::env::consts::ARCH)]
    OtherProcessor,
    /// The module was compiled for the other ABI, so none of its functions would be found.
    #[error(
        "it was compiled for the {module} ABI, but the runtime has the {runtime} ABI; \
         recompile it, or use the runtime of the TVM that compiled it"
    )]
    OtherAbi {
        /// The module's ABI.
        module: Abi,
        /// The runtime's ABI.
        runtime: Abi,
    },
    /// The file was rewritten while this process has it mapped.
    #[error("it was overwritten while loaded; replace a module by renaming a new file over it")]
    Overwritten,
    /// The module holds CUDA source, which only TVM's Python package can compile.
    #[error(
        "it holds CUDA source instead of compiled kernels, because the TVM that built it found no \
         CUDA; build it again on a machine that has NVIDIA's driver and NVRTC or nvcc, where \
         `tvm.cuda().exist` is true"
    )]
    CudaSource,
    /// The module holds kernels for a kind of device whose back end is not loaded. A back end is
    /// loaded by [`Runtime::check_device`](crate::Runtime::check_device).
    #[error(
        "it holds {0} kernels, so it needs a device such as {0}:0 and a TVM with that back end"
    )]
    OtherDevice(DeviceType),
    /// The runtime refused the module.
    #[error(
        "{runtime} refused it, so it may come from another TVM version or need a back end that \
         this build lacks: {reason}"
    )]
    Refused {
        /// The runtime and its version.
        runtime: String,
        /// What the runtime said.
        reason: String,
    },
    /// The module loads, but holds nothing that [`Model`](crate::Model) can run.
    #[error("it holds no Relax VM model, graph-executor model or entry kernel; name a function")]
    NoModel,
}
