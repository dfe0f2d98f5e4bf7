//! What the firmware programs share: the board, and a made-up load to report on.
#![no_std]

pub mod board;
#[cfg(feature = "logs")]
pub mod logs;
#[cfg(feature = "measure")]
pub mod measure;
pub mod workload;
