//! What goes into a function and what comes out, with the conversions from and to Rust types.

use std::ffi::c_void;

use crate::device::Device;
use crate::dtype::DType;
use crate::error::Error;
use crate::reference::{Function, Module, Object, Tensor, TensorView};
use crate::type_code::TypeCode;

/// An opaque pointer that passes through TVM untouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub(crate) *mut c_void);

impl Handle {
    /// Wraps a pointer.
    ///
    /// # Safety
    ///
    /// The pointer must be valid for whatever the functions that receive it do with it.
    pub const unsafe fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    /// The pointer.
    pub const fn as_ptr(self) -> *mut c_void {
        self.0
    }
}

/// An owned value: the result of a function.
///
/// `try_into` gives the Rust type, or [`Error::Type`]. Where the kind is known, it is quicker to
/// have [`Function::call`] return that type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is documented at its `TypeCode`")]
pub enum Value {
    Null,
    Int(i64),
    Float(f64),
    Bool(bool),
    Str(String),
    Bytes(Vec<u8>),
    Handle(Handle),
    DType(DType),
    Device(Device),
    Function(Function),
    Module(Module),
    Tensor(Tensor),
    Object(Object),
}

/// A borrowed value: an argument of a function.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is documented at its `TypeCode`")]
pub enum Arg<'a> {
    Null,
    Int(i64),
    Float(f64),
    Bool(bool),
    Str(&'a str),
    Bytes(&'a [u8]),
    Handle(Handle),
    DType(DType),
    Device(Device),
    Function(&'a Function),
    Module(&'a Module),
    Tensor(&'a Tensor),
    TensorView(&'a TensorView),
    Object(&'a Object),
}

impl Value {
    /// Which kind of value this is.
    pub fn type_code(&self) -> TypeCode {
        match self {
            Self::Null => TypeCode::Null,
            Self::Int(_) => TypeCode::Int,
            Self::Float(_) => TypeCode::Float,
            Self::Bool(_) => TypeCode::Bool,
            Self::Str(_) => TypeCode::Str,
            Self::Bytes(_) => TypeCode::Bytes,
            Self::Handle(_) => TypeCode::Handle,
            Self::DType(_) => TypeCode::DType,
            Self::Device(_) => TypeCode::Device,
            Self::Function(_) => TypeCode::Function,
            Self::Module(_) => TypeCode::Module,
            Self::Tensor(_) => TypeCode::Tensor,
            Self::Object(_) => TypeCode::Object,
        }
    }

    #[cold]
    fn mismatch(self, expected: TypeCode) -> Error {
        Error::Type { expected, found: self.type_code() }
    }
}

impl<'a> From<&'a Value> for Arg<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(x) => Self::Int(*x),
            Value::Float(x) => Self::Float(*x),
            Value::Bool(x) => Self::Bool(*x),
            Value::Str(x) => Self::Str(x),
            Value::Bytes(x) => Self::Bytes(x),
            Value::Handle(x) => Self::Handle(*x),
            Value::DType(x) => Self::DType(*x),
            Value::Device(x) => Self::Device(*x),
            Value::Function(x) => Self::Function(x),
            Value::Module(x) => Self::Module(x),
            Value::Tensor(x) => Self::Tensor(x),
            Value::Object(x) => Self::Object(x),
        }
    }
}

impl From<()> for Arg<'_> {
    #[inline]
    fn from((): ()) -> Self {
        Self::Null
    }
}

impl From<()> for Value {
    #[inline]
    fn from((): ()) -> Self {
        Self::Null
    }
}

macro_rules! into {
    ($target:ty { $($variant:ident: $($type:ty),+;)* }) => {$($(
        impl<'a> From<$type> for $target {
            #[inline]
            fn from(x: $type) -> Self {
                Self::$variant(x.into())
            }
        }
    )+)*};
}

into!(Arg<'a> {
    Int: i8, i16, i32, i64, u8, u16, u32;
    Float: f32, f64;
    Bool: bool;
    Str: &'a str;
    Bytes: &'a [u8];
    Handle: Handle;
    DType: DType;
    Device: Device;
    Function: &'a Function;
    Module: &'a Module;
    Tensor: &'a Tensor;
    TensorView: &'a TensorView;
    Object: &'a Object;
});

into!(Value {
    Int: i8, i16, i32, i64, u8, u16, u32;
    Float: f32, f64;
    Bool: bool;
    Str: &'a str, String;
    Bytes: &'a [u8], Vec<u8>;
    Handle: Handle;
    DType: DType;
    Device: Device;
    Function: Function;
    Module: Module;
    Tensor: Tensor;
    Object: Object;
});

/// A type that a result or a closure's argument can be taken as.
pub trait FromValue: Sized {
    /// Converts a value, or fails with [`Error::Type`].
    fn from_value(value: Value) -> Result<Self, Error>;
}

impl FromValue for Value {
    #[inline(always)]
    fn from_value(value: Value) -> Result<Self, Error> {
        Ok(value)
    }
}

/// Ignores any value.
impl FromValue for () {
    #[inline(always)]
    fn from_value(_: Value) -> Result<Self, Error> {
        Ok(())
    }
}

/// Takes null as `None`.
impl<T: FromValue> FromValue for Option<T> {
    #[inline]
    fn from_value(value: Value) -> Result<Self, Error> {
        match value {
            Value::Null => Ok(None),
            value => T::from_value(value).map(Some),
        }
    }
}

macro_rules! try_from {
    ($($variant:ident: $type:ty $(, $also:pat => $then:expr)?;)*) => {$(
        impl TryFrom<Value> for $type {
            type Error = Error;

            #[inline]
            fn try_from(value: Value) -> Result<Self, Error> {
                Self::from_value(value)
            }
        }

        impl FromValue for $type {
            #[inline(always)]
            fn from_value(value: Value) -> Result<Self, Error> {
                match value {
                    Value::$variant(x) => Ok(x),
                    $($also => $then,)?
                    other => Err(other.mismatch(TypeCode::$variant)),
                }
            }
        }
    )*};
}

// The second patterns are TVM's own implicit conversions. Classic TVM relies on them: it returns
// a dtype as its name, and before 0.18 a bool as an integer.
try_from! {
    Int: i64, Value::Bool(x) => Ok(x.into());
    Float: f64, Value::Int(x) => Ok(x as f64);
    Bool: bool, Value::Int(x) => Ok(x != 0);
    Str: String;
    Bytes: Vec<u8>;
    Handle: Handle;
    DType: DType, Value::Str(name) => name.parse();
    Device: Device;
    Function: Function;
    Module: Module;
    Tensor: Tensor;
    Object: Object;
}
