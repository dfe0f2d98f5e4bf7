//! Makes sense of compile entries, for the commands and exporters that show them.

pub(crate) mod group;
pub(crate) mod outline;
pub(crate) mod passes;
