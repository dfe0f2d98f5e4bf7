//! One module for each command, with its arguments and its `run` function.

pub(crate) mod collect;
pub(crate) mod compile;
pub(crate) mod decode;
pub(crate) mod encode;
pub(crate) mod inspect;
pub(crate) mod keygen;
pub(crate) mod top;
pub(crate) mod trace;
