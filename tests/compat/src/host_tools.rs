//! What the first release offers in `emberwire`.

use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;

use emberwire::{Error, Records, pb};
use emberwire_io::LinkError;
use emberwire_schema::pb::v1::Record;

constants! {
    &[u8]: pb::DESCRIPTORS;
}

same_type! {
    pb::DeviceHealth = emberwire_schema::pb::DeviceHealth;
    pb::DeviceId = emberwire_schema::pb::DeviceId;
    pb::DeviceIndices = emberwire_schema::pb::DeviceIndices;
    pb::DeviceMemoryAmount = emberwire_schema::pb::DeviceMemoryAmount;
    pb::DeviceTemperature = emberwire_schema::pb::DeviceTemperature;
    pb::Error = emberwire_schema::pb::Error;
    pb::GetIntelIndicesMessage = emberwire_schema::pb::GetIntelIndicesMessage;
    pb::v1::Absence = emberwire_schema::pb::v1::Absence;
    pb::v1::Clock = emberwire_schema::pb::v1::Clock;
    pb::v1::Device = emberwire_schema::pb::v1::Device;
    pb::v1::Event = emberwire_schema::pb::v1::Event;
    pb::v1::Inference = emberwire_schema::pb::v1::Inference;
    pb::v1::Inventory = emberwire_schema::pb::v1::Inventory;
    pb::v1::Latency = emberwire_schema::pb::v1::Latency;
    pb::v1::Loss = emberwire_schema::pb::v1::Loss;
    pb::v1::OperatorTime = emberwire_schema::pb::v1::OperatorTime;
    pb::v1::Reading = emberwire_schema::pb::v1::Reading;
    pb::v1::Record = emberwire_schema::pb::v1::Record;
    pb::v1::Sample = emberwire_schema::pb::v1::Sample;
    pb::v1::Version = emberwire_schema::pb::v1::Version;
    pb::v1::event::Kind = emberwire_schema::pb::v1::event::Kind;
    pb::v1::inference::Verdict = emberwire_schema::pb::v1::inference::Verdict;
    pb::v1::loss::Cause = emberwire_schema::pb::v1::loss::Cause;
    pb::v1::reading::Result = emberwire_schema::pb::v1::reading::Result;
    pb::v1::record::Body = emberwire_schema::pb::v1::record::Body;
    pb::xla::CompilationLogEntry = emberwire_schema::pb::xla::CompilationLogEntry;
    pb::xla::CompilerBuildInfo = emberwire_schema::pb::xla::CompilerBuildInfo;
    pb::xla::JobInfo = emberwire_schema::pb::xla::JobInfo;
    pb::xla::KeyValueMetric = emberwire_schema::pb::xla::KeyValueMetric;
    pb::xla::PassMetrics = emberwire_schema::pb::xla::PassMetrics;
    pb::xla::TagMetric = emberwire_schema::pb::xla::TagMetric;
    pb::xla::compilation_log_entry::CompilationStage
        = emberwire_schema::pb::xla::compilation_log_entry::CompilationStage;
    pb::xla::compiler_build_info::ClientStatus
        = emberwire_schema::pb::xla::compiler_build_info::ClientStatus;
}

enums! {
    Error { Link(LinkError), Source(emberwire_io::Error), Entry(prost::DecodeError), .. };
}

implements! {
    impl Error: [Debug + Display + From<emberwire_io::Error> + From<LinkError>
        + From<prost::DecodeError> + Send + Sync + Unpin + std::error::Error];
    impl Records: [Iterator<Item = Result<Record, Error>> + RefUnwindSafe + Send + Unpin
        + UnwindSafe];
}

methods! {
    impl Records {
        fn open(source: impl AsRef<Path>) -> Result<Self, Error>;
        fn open_sealed(source: impl AsRef<Path>, key_file: impl AsRef<Path>) -> Result<Self, Error>;
    }
}
