//! What the engine knows of a frame, and the lanes by which it ranks frames.

use emberwire_core::delivery::Extensions;
use emberwire_core::{Frame, Role};

/// What a frame carries, as far as that decides which other frames it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameKind {
    /// A catalog. Every other frame needs a catalog of its session.
    Catalog,
    /// One part of a keyframe.
    Keyframe {
        /// The keyframe's number within its session.
        epoch: u32,
    },
    /// Samples.
    Samples {
        /// The keyframe that they need.
        epoch: u32,
    },
    /// One part of a control record, which needs the other parts.
    Record {
        /// Whether no part follows.
        last: bool,
    },
    /// A stretch of the compile log, which needs all those before it in its segment.
    Fragment {
        /// Whether it is the first of a segment.
        starts_segment: bool,
    },
    /// Parity over the fragments before it.
    Parity,
}

impl FrameKind {
    /// Whether the frame belongs to the compile log.
    pub fn is_compile_log(self) -> bool {
        matches!(self, Self::Fragment { .. } | Self::Parity)
    }

    /// Whether the frame can be read only together with its neighbours of the same kind.
    pub(crate) fn is_part(self) -> bool {
        self.is_compile_log() || matches!(self, Self::Record { .. })
    }
}

impl From<Role> for FrameKind {
    fn from(role: Role) -> Self {
        match role {
            Role::Catalog => Self::Catalog,
            Role::Keyframe { epoch, .. } => Self::Keyframe { epoch },
            Role::Samples { epoch } => Self::Samples { epoch },
            Role::Record { last, .. } => Self::Record { last },
            Role::Fragment { starts_segment, .. } => Self::Fragment { starts_segment },
            Role::Parity => Self::Parity,
            _ => Self::Record { last: true },
        }
    }
}

/// A spooled frame, without its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameMeta {
    /// Its [number](emberwire_core::SpoolId::number) in the spool.
    pub number: u64,
    /// What it carries.
    pub kind: FrameKind,
    /// Whether it is part of an alert.
    pub is_alert: bool,
    /// The extensions that a collector must offer before its acknowledgement releases the frame.
    pub needs: Extensions,
}

impl FrameMeta {
    /// A frame that is no alert, and that every collector can read.
    pub const fn new(number: u64, kind: FrameKind) -> Self {
        Self { number, kind, is_alert: false, needs: Extensions::NONE }
    }

    /// Describes a frame that a sender has just made, and that has this number in the spool.
    pub fn of(number: u64, frame: &Frame<'_>) -> Self {
        Self { is_alert: frame.urgent, ..Self::new(number, frame.role.into()) }
    }
}

/// The boot that a frame's number belongs to.
pub(crate) const fn boot_of(number: u64) -> u32 {
    (number >> 32) as u32
}

/// A class of frames. A link sends from a lane only when those that compare less have nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Alerts, however old they are.
    Alert,
    /// Samples and other records of the last seconds.
    Live,
    /// The newest part of the compile log.
    Compile,
    /// Everything else, oldest first.
    Backlog,
}

impl Lane {
    /// Every lane, the most urgent first.
    pub const ALL: [Self; 4] = [Self::Alert, Self::Live, Self::Compile, Self::Backlog];

    /// Whether the lane takes only what other traffic leaves of a link.
    pub(crate) fn yields(self) -> bool {
        self >= Self::Compile
    }
}
