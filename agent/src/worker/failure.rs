//! The ways in which a call to a worker fails.

use std::time::Duration;

/// Why a call has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The process died, or could not start. The text says how, and what it printed last.
    #[error("{0}")]
    Crashed(String),
    /// The process did not answer within this time, and was killed.
    #[error("gave no answer within {0:?}, and was killed")]
    Hung(Duration),
    /// The pause after an earlier failure is not over.
    #[error("is waiting to restart")]
    Resting,
}

impl Failure {
    /// The worker's reply does not fit the request.
    pub fn wrong_reply() -> Self {
        Self::Crashed("answered another question".into())
    }
}
