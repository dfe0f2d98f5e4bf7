//! What a model declares about an input, and holding tensors to it.

use std::fmt;

use super::Target;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::reference::Tensor;

/// One input. Whatever the model leaves open is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Spec {
    pub name: String,
    pub dtype: Option<DType>,
    pub shape: Option<Vec<Option<i64>>>,
}

impl Spec {
    pub fn of(name: String, tensor: &Tensor) -> Self {
        let shape = tensor.shape().iter().copied().map(Some).collect();
        Self { name, dtype: Some(tensor.dtype()), shape: Some(shape) }
    }

    fn admits(&self, tensor: &Tensor) -> bool {
        let fits = |shape: &Vec<Option<i64>>| {
            shape.len() == tensor.ndim()
                && shape.iter().zip(tensor.shape()).all(|(size, n)| size.is_none_or(|s| s == *n))
        };
        self.dtype.is_none_or(|dtype| dtype == tensor.dtype())
            && self.shape.as_ref().is_none_or(fits)
    }

    fn zeros(&self, target: Target) -> Result<Tensor> {
        let (Some(dtype), Some(shape)) = (self.dtype, &self.shape) else {
            let name = &self.name;
            return Err(Error::Invalid(format!(
                "the model does not declare the shape and dtype of `{name}`, so it needs an input"
            )));
        };
        let shape: Vec<_> = shape.iter().map(|size| size.unwrap_or(1)).collect();
        target.runtime.zeros(&shape, dtype, target.device)
    }
}

/// The tensors given, if they are what the model takes, or else zeros if none are given.
pub(super) fn resolve(
    specs: &[Spec],
    inputs: Option<Vec<Tensor>>,
    target: Target,
) -> Result<Vec<Tensor>> {
    let Some(inputs) = inputs else {
        return specs.iter().map(|spec| spec.zeros(target)).collect();
    };
    if inputs.len() != specs.len() {
        let all: Vec<_> = specs.iter().map(|spec| format!("{}: {spec}", spec.name)).collect();
        let (all, wanted, given) = (all.join(", "), specs.len(), inputs.len());
        let plural = if wanted == 1 { "" } else { "s" };
        let text = format!("the model takes {wanted} input{plural} ({all}), not {given}");
        return Err(Error::Invalid(text));
    }
    match specs.iter().zip(&inputs).find(|(spec, input)| !spec.admits(input)) {
        Some((spec, input)) => {
            Err(Error::Invalid(format!("input `{}` must be {spec}, not {}", spec.name, **input)))
        }
        None => Ok(inputs),
    }
}

/// Writes the dtype and shape: `float32[?, 4]`.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            Some(dtype) => write!(f, "{dtype}")?,
            None => f.write_str("tensor")?,
        }
        let Some(shape) = &self.shape else { return Ok(()) };
        let size = |size: &Option<i64>| size.map_or_else(|| "?".into(), |n| n.to_string());
        write!(f, "[{}]", shape.iter().map(size).collect::<Vec<_>>().join(", "))
    }
}
