//! Protobuf schemas, and the owned records that the agent and the host tools pass around.

mod annotated;
pub mod csv;
pub mod descriptor;
mod message;
mod parts;
pub mod pb;
mod record;
mod result_code;
mod sample;
pub mod text;
pub mod time;
mod wire;
pub mod xla;

pub use annotated::Annotated;
pub use emberwire_core::{Absence, Metric, Value};
pub use message::{MessageEncoder, length_delimited};
pub use parts::SampleParts;
pub use record::{Body, Kind, Record, UnixMillis};
pub use sample::{Layout, MetricInfo, Sample};
pub use wire::SharedLayout;
