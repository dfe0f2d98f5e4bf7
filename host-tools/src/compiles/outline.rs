//! A compile entry without its passes, which is much cheaper to decode.

use emberwire_schema::pb::xla::TagMetric;
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage;
use emberwire_schema::xla::tag;
use prost::Message;

/// The fields of `xla.CompilationLogEntry` that are cheap to decode.
#[derive(Message)]
pub(crate) struct Outline {
    #[prost(enumeration = "CompilationStage", tag = "2")]
    pub stage: i32,
    #[prost(message, optional, tag = "3")]
    duration: Option<prost_types::Duration>,
    #[prost(string, tag = "8")]
    pub module: String,
    #[prost(message, repeated, tag = "9")]
    tags: Vec<TagMetric>,
}

impl Outline {
    pub fn of(entry: &[u8]) -> Option<Self> {
        Self::decode(entry).ok()
    }

    pub fn nanos(&self) -> f64 {
        super::passes::nanos(self.duration) as f64
    }

    /// An entry with nothing but this one's stage and duration.
    pub fn encode_stage_only(self) -> Vec<u8> {
        Self { stage: self.stage, duration: self.duration, ..Self::default() }.encode_to_vec()
    }

    pub fn failed(&self) -> bool {
        self.tags.iter().any(|tag| tag.key == tag::ERROR)
    }
}
