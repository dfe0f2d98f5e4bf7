//! The sample coder.
//!
//! Each metric of a device is coded by a *channel*, which predicts its next value. A prediction
//! that is right is a *hit*, and the difference from one that is wrong is a *miss*.
//!
//! A keyframe holds a base value and the learnt probabilities of each channel. Every sample frame
//! of the keyframe's *epoch* starts from that state and adapts as it goes, so a lost frame costs
//! only its own samples. The encoder codes each sample at once, and stores none.

mod bit_model;
pub(crate) mod channel;
pub(crate) mod description;
pub(crate) mod keyframe;
pub(crate) mod learn;
pub(crate) mod model;
mod predictor;
pub(crate) mod rate;
mod residual;
mod size;
mod step;
pub(crate) mod timing;
mod value_code;

pub use description::{Describe, Description, Metrics, Schema};

/// Most samples in one frame.
pub const MAX_BATCH: u16 = 1024;
/// Most devices in one session.
pub const MAX_DEVICES: usize = 255;
