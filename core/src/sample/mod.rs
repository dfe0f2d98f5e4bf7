//! The sample coder.
//!
//! A keyframe freezes each channel's base value and learnt odds. Every sample frame starts from
//! that state and adapts as it goes, so a lost frame costs only itself. The encoder buffers no rows.

pub(crate) mod cell;
pub(crate) mod channel;
pub(crate) mod description;
pub(crate) mod keyframe;
pub(crate) mod learn;
pub(crate) mod model;
pub(crate) mod odds;
pub(crate) mod residual;
pub(crate) mod size;
pub(crate) mod step;
pub(crate) mod timing;

pub use description::{Describe, Description, Metrics, Schema};

/// Most samples in one frame.
pub const MAX_BATCH: u16 = 1024;
/// Most devices in one session.
pub const MAX_DEVICES: usize = 255;
