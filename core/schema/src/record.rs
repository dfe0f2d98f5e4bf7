//! The owned record: what sources produce and what decoding returns.

use std::sync::Arc;

use crate::pb::v1;
use crate::sample::Sample;

/// Milliseconds since 1970-01-01 UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixMillis(pub i64);

impl From<UnixMillis> for prost_types::Timestamp {
    fn from(UnixMillis(millis): UnixMillis) -> Self {
        Self { seconds: millis.div_euclid(1000), nanos: millis.rem_euclid(1000) as i32 * 1_000_000 }
    }
}

impl From<prost_types::Timestamp> for UnixMillis {
    fn from(time: prost_types::Timestamp) -> Self {
        Self(time.seconds.saturating_mul(1000).saturating_add(i64::from(time.nanos) / 1_000_000))
    }
}

/// One thing that one node reported.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The sender's name.
    pub node: Arc<str>,
    /// When it happened.
    pub time: UnixMillis,
    /// How far `time` can be trusted.
    pub clock: v1::Clock,
    /// What was reported.
    pub body: Body,
}

/// What a record reports.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Body {
    /// One device's readings.
    Sample(Sample),
    /// The node's software and devices.
    Inventory(v1::Inventory),
    /// An encoded `xla.CompilationLogEntry`. It stays in bytes, because prost drops unknown fields.
    Compilation(Vec<u8>),
    /// One round of runs of a model.
    Inference {
        /// The TVM device that ran it, such as `cpu:0`.
        device: String,
        /// Timings and verdict.
        result: v1::Inference,
    },
    /// Something that happened.
    Event {
        /// The device concerned, or empty.
        device: String,
        /// What happened.
        event: v1::Event,
    },
    /// Records that are missing.
    Loss {
        /// The device whose samples are missing, or empty.
        device: String,
        /// How many, since when, and why.
        loss: v1::Loss,
    },
}

/// The kinds of [`Body`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is documented at its `Body` variant")]
pub enum Kind {
    Sample,
    Inventory,
    Compilation,
    Inference,
    Event,
    Loss,
}

impl Body {
    /// Which kind of record this is.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Sample(_) => Kind::Sample,
            Self::Inventory(_) => Kind::Inventory,
            Self::Compilation(_) => Kind::Compilation,
            Self::Inference { .. } => Kind::Inference,
            Self::Event { .. } => Kind::Event,
            Self::Loss { .. } => Kind::Loss,
        }
    }

    /// The device that the record is about: empty for the whole node.
    pub fn device(&self) -> &str {
        match self {
            Self::Sample(sample) => &sample.layout.device,
            Self::Inventory(_) | Self::Compilation(_) => "",
            Self::Inference { device, .. }
            | Self::Event { device, .. }
            | Self::Loss { device, .. } => device,
        }
    }
}
