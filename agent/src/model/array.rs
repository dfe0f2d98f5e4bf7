//! A tensor in the agent's own memory, as it travels between files and a worker.

use std::fmt;

use emberwire_tvm::{DType, Device, Error, Runtime, Tensor};
use serde::{Deserialize, Serialize};

/// Elements in row-major order and this machine's byte order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    #[serde(with = "DTypeFields")]
    pub dtype: DType,
    pub shape: Vec<i64>,
    pub data: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DType")]
struct DTypeFields {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl Array {
    pub fn from_tensor(tensor: &Tensor) -> Result<Self, Error> {
        Ok(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), data: tensor.to_bytes()? })
    }

    pub fn to_tensor(&self, runtime: Runtime, device: Device) -> Result<Tensor, Error> {
        let tensor = runtime.zeros(&self.shape, self.dtype, device)?;
        tensor.copy_from_bytes(&self.data)?;
        Ok(tensor)
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
