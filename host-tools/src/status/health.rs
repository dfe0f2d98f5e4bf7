//! The verdict on a node.

use emberwire_schema::descriptor::alert::Alert;

/// How a node is doing. The worst comes first in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    /// A health flag is false, or a model's output is wrong.
    Failed,
    /// The node has seen trouble.
    Alert,
    /// The node cannot see something that it should.
    Blind,
    /// The node has fallen silent.
    Stale,
    /// The node has not yet said whether it is well.
    Unknown,
    Ok,
}

impl Health {
    /// What a standing `alert` makes of its node.
    pub fn of(alert: &Alert) -> Self {
        if alert.kind().is_blindness() { Self::Blind } else { Self::Alert }
    }

    /// The value of the `state` label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Alert => "alert",
            Self::Blind => "blind",
            Self::Stale => "stale",
            Self::Unknown => "unknown",
            Self::Ok => "ok",
        }
    }
}
