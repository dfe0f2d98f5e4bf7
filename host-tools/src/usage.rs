//! The error for a wrong command line.

/// The command was given wrongly, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(pub String);
