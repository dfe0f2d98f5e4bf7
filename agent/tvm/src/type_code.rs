//! The kinds of value, and their numbers in each ABI.

pub(crate) mod classic;
pub(crate) mod ffi;

use std::ops::RangeInclusive;

use crate::generation::Abi;

/// The kind of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TypeCode {
    /// No value.
    Null,
    /// An integer.
    Int,
    /// A float.
    Float,
    /// A truth value.
    Bool,
    /// Text.
    Str,
    /// Bytes.
    Bytes,
    /// An opaque pointer.
    Handle,
    /// An element type.
    DType,
    /// A device.
    Device,
    /// A function.
    Function,
    /// A module.
    Module,
    /// A reference-counted tensor.
    Tensor,
    /// A tensor lent for one call: a `DLTensor*`.
    TensorView,
    /// Any other reference-counted object.
    Object,
}

impl TypeCode {
    /// The classic ABI's numbers for other frameworks' types. A value with one is an error here.
    pub const CLASSIC_EXTENSIONS: RangeInclusive<i32> = 16..=128;
    /// Those of them that TVM reserved.
    pub const CLASSIC_RESERVED: RangeInclusive<i32> = 16..=64;
    /// Those of them that NNVM used.
    pub const CLASSIC_NNVM: RangeInclusive<i32> = 16..=20;

    /// The number that stands for this kind in an ABI.
    pub const fn number(self, abi: Abi) -> i32 {
        let (classic, ffi) = match self {
            Self::Null => (classic::NULL, ffi::NULL),
            Self::Int => (classic::INT, ffi::INT),
            Self::Float => (classic::FLOAT, ffi::FLOAT),
            Self::Bool => (classic::BOOL, ffi::BOOL),
            Self::Str => (classic::STR, ffi::STR),
            Self::Bytes => (classic::BYTES, ffi::BYTES),
            Self::Handle => (classic::HANDLE, ffi::HANDLE),
            Self::DType => (classic::DTYPE, ffi::DTYPE),
            Self::Device => (classic::DEVICE, ffi::DEVICE),
            Self::Function => (classic::FUNCTION, ffi::FUNCTION),
            Self::Module => (classic::MODULE, ffi::MODULE),
            Self::Tensor => (classic::TENSOR, ffi::TENSOR),
            Self::TensorView => (classic::TENSOR_VIEW, ffi::TENSOR_VIEW),
            Self::Object => (classic::OBJECT, ffi::OBJECT),
        };
        match abi {
            Abi::Classic => classic,
            Abi::Ffi => ffi,
        }
    }
}
