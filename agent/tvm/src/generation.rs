//! The two generations of TVM's C interface.

use std::fmt;

/// The two generations of TVM's C interface. A module runs only on the one that it was built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Abi {
    /// `c_runtime_api.h`, up to TVM 0.20.
    Classic,
    /// tvm-ffi.
    Ffi,
}

impl fmt::Display for Abi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Classic => "classic",
            Self::Ffi => "tvm-ffi",
        })
    }
}
