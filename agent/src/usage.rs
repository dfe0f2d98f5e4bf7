//! The error for wrong usage, which `main` tells apart from a failure.

/// The command was given wrongly, and the agent exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
