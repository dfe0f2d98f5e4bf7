//! Makes sense of compile entries, for the commands and exporters that show them.

pub(crate) mod group;
pub(crate) mod head;
pub(crate) mod passes;
