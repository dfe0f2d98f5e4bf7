//! Tensors, and checked copies in and out of them.

use std::ops::Deref;
use std::{fmt, slice};

use crate::device::Device;
use crate::dtype::{DType, Element};
use crate::error::{Error, Result};
use crate::reference::{Tensor, TensorView};
use crate::value::Value;
use crate::{abi, raw};

impl Tensor {
    /// Allocates a tensor that the caller must fill before anyone reads it.
    pub(crate) fn uninit(shape: &[i64], dtype: DType, device: Device) -> Result<Self> {
        let backend = abi::backend();
        // TVM multiplies without checking, and would allocate too little.
        let bits = i64::from(dtype.bits).max(8) * i64::from(dtype.lanes);
        let size = |total: i64, &n: &i64| total.checked_mul(n.max(1)).filter(|_| n >= 0);
        if dtype.bits == 0 || dtype.lanes == 0 || shape.iter().try_fold(bits, size).is_none() {
            return Err(Error::Invalid(format!("no tensor can be {dtype}{shape:?}")));
        }
        backend.allocate(shape, backend.native_dtype(dtype)?, device)
    }
}

impl Deref for Tensor {
    type Target = TensorView;

    fn deref(&self) -> &TensorView {
        // SAFETY: `object` keeps the header alive, and TVM never changes one.
        unsafe { self.view.as_ref() }
    }
}

impl TensorView {
    /// The size of each dimension.
    pub fn shape(&self) -> &[i64] {
        // SAFETY: a DLTensor has `ndim` sizes, which live as long as it does.
        unsafe { raw::slice(self.shape, self.ndim()) }
    }

    /// The number of dimensions.
    pub fn ndim(&self) -> usize {
        self.ndim.try_into().unwrap_or(0)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        abi::backend().common_dtype(self.dtype)
    }

    /// Where the data lives.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product::<i64>().try_into().unwrap_or(0)
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the data in bytes. tvm-ffi packs elements smaller than a byte; classic TVM pads.
    pub fn byte_len(&self) -> usize {
        abi::backend().byte_len(self.len(), self.dtype)
    }

    /// Overwrites the elements, in row-major order.
    pub fn copy_from<T: Element>(&self, elements: &[T]) -> Result<()> {
        self.check::<T>(elements.len())?;
        // SAFETY: an `Element` has no padding.
        let bytes =
            unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) };
        self.copy_from_bytes(bytes)
    }

    /// Reads the elements, in row-major order.
    pub fn copy_to<T: Element>(&self, elements: &mut [T]) -> Result<()> {
        self.check::<T>(elements.len())?;
        // SAFETY: an `Element` has no padding and is valid for any bits, except `bool`, which is
        // only ever given 0 or 1 below.
        let bytes: &mut [u8] = unsafe {
            slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements))
        };
        if T::DTYPE != DType::BOOL {
            return self.copy_to_bytes(bytes);
        }
        bytes.iter_mut().zip(self.to_bytes()?).for_each(|(to, from)| *to = u8::from(from != 0));
        Ok(())
    }

    /// The elements, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut elements = vec![T::default(); self.len()];
        self.copy_to(&mut elements)?;
        Ok(elements)
    }

    /// Overwrites the data of a tensor of any dtype.
    pub fn copy_from_bytes(&self, bytes: &[u8]) -> Result<()> {
        match same_length(self.byte_len(), bytes.len())? {
            0 => Ok(()),
            _ => abi::backend().write(self, bytes),
        }
    }

    /// The data of a tensor of any dtype.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.byte_len()];
        self.copy_to_bytes(&mut bytes)?;
        Ok(bytes)
    }

    /// A new tensor with the same elements, on any device.
    pub fn to_device(&self, device: Device) -> Result<Tensor> {
        let copy = Tensor::uninit(self.shape(), self.dtype(), device)?;
        copy.copy_from_bytes(&self.to_bytes()?)?;
        Ok(copy)
    }

    /// A lent tensor as a value that may outlive the loan.
    ///
    /// # Safety
    ///
    /// `view` is null or points to a live tensor.
    pub(crate) unsafe fn copy_of(view: *const Self) -> Result<Value> {
        // SAFETY: the caller's promise.
        match unsafe { view.as_ref() } {
            Some(view) => view.to_device(view.device).map(Value::Tensor),
            None => Ok(Value::Null),
        }
    }

    fn copy_to_bytes(&self, bytes: &mut [u8]) -> Result<()> {
        match same_length(self.byte_len(), bytes.len())? {
            0 => Ok(()),
            _ => abi::backend().read(self, bytes),
        }
    }

    fn check<T: Element>(&self, len: usize) -> Result<()> {
        if self.dtype() != T::DTYPE {
            return Err(Error::DType { tensor: self.dtype(), elements: T::DTYPE });
        }
        same_length(self.len(), len).map(drop)
    }
}

fn same_length(expected: usize, found: usize) -> Result<usize> {
    if expected == found { Ok(found) } else { Err(Error::Length { expected, found }) }
}

/// Writes the dtype and shape: `float32[1, 4]`.
impl fmt::Display for TensorView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}

impl fmt::Debug for TensorView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} on {}", self.device)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}
