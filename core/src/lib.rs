//! Compact, loss-tolerant telemetry frames.
#![no_std]
#![forbid(unsafe_code)]

mod metric;
mod value;

pub use metric::{MAX_METRICS, Metric};
pub use value::{Absence, Value};
