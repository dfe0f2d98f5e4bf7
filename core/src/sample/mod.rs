//! The sample coder.
//!
//! A keyframe freezes each channel's base value and learnt odds. Every sample frame starts from
//! that state and adapts as it goes, so a lost frame costs only itself. The encoder buffers no rows.

mod cell;
mod channel;
mod description;
mod keyframe;
mod learn;
mod model;
mod odds;
mod residual;
mod size;
mod step;
mod timing;

pub(crate) use cell::Cell;
pub(crate) use channel::{Channel, Neighbour};
pub use description::{Describe, Description, Metrics, Schema};
pub(crate) use description::{check as check_description, write as write_description};
pub(crate) use keyframe::{ChannelKey, Keyframe};
pub(crate) use learn::Learner;
pub(crate) use model::{FrameModel, MAX_CLOSING, read_frame};
pub(crate) use odds::FROZEN;
pub(crate) use timing::PeriodLearner;

/// Most samples in one frame.
pub const MAX_BATCH: u16 = 1024;
/// Most devices in one session.
pub const MAX_DEVICES: usize = 255;
