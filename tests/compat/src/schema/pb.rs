//! What the first release offers in `emberwire_schema::pb`.

mod v1;

use std::fmt::Debug;
use std::hash::Hash;

use emberwire_schema::pb::{
    DESCRIPTORS, DeviceHealth, DeviceId, DeviceIndices, DeviceMemoryAmount, DeviceTemperature,
    Error, GetIntelIndicesMessage,
};
use prost::Message;

use crate::Auto;

constants! {
    &[u8]: DESCRIPTORS;
}

structs! {
    DeviceHealth { memory_ok: bool, bus_ok: bool, soc_ok: bool, error: Option<Error> };
    DeviceId { bdf_address: String };
    DeviceIndices { indices: Vec<u32>, error: Option<Error> };
    DeviceMemoryAmount { memory_size: u64, error: Option<Error> };
    DeviceTemperature { global: f64, gpu: f64, memory: f64, error: Option<Error> };
    Error { description: String, errorcode: u32 };
    GetIntelIndicesMessage {  };
}

implements! {
    impl DeviceHealth: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl DeviceId: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl DeviceIndices: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl DeviceMemoryAmount: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl DeviceTemperature: [Auto + Clone + Debug + Default + Message + PartialEq];
    impl Error: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl GetIntelIndicesMessage: [Auto + Copy + Debug + Default + Eq + Hash + Message];
}

methods! {
    impl DeviceTemperature {
        fn encode_exact(&self, out: &mut Vec<u8>);
    }
    impl Error {
        fn from_code(errorcode: u32) -> Self;
    }
}

mod xla {
    use std::fmt::Debug;
    use std::hash::Hash;

    use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage;
    use emberwire_schema::pb::xla::compiler_build_info::ClientStatus;
    use emberwire_schema::pb::xla::{
        CompilationLogEntry, CompilerBuildInfo, JobInfo, KeyValueMetric, PassMetrics, TagMetric,
    };
    use prost::Message;

    use crate::Auto;

    structs! {
        CompilationLogEntry { timestamp: Option<prost_types::Timestamp>, stage: i32,
            duration: Option<prost_types::Duration>, task_index: i32,
            pass_metrics: Vec<PassMetrics>, module_ids: Vec<u64>, job_info: Option<JobInfo>,
            hlo_module_name: String, tag: Vec<TagMetric>,
            compiler_build_info: Option<CompilerBuildInfo> };
        CompilerBuildInfo { compiler_changelist: i64, compiler_build_label: String,
            baseline_changelist: i64, client_status: i32 };
        JobInfo { name: Option<String>, cell: Option<String>, user: Option<String>,
            uid: Option<i64>, task_id: Option<i64>, task_uid: Option<i64>, process_id: Option<i64>,
            thread_id: Option<i64> };
        KeyValueMetric { key: String, value: i64 };
        PassMetrics { module_id: u64, pass_name: String,
            pass_duration: Option<prost_types::Duration>, custom_metrics: Option<prost_types::Any>,
            kv_metrics: Vec<KeyValueMetric> };
        TagMetric { key: String, value: String };
    }

    implements! {
        impl CompilationLogEntry: [Auto + Clone + Debug + Default + Message + PartialEq];
        impl CompilerBuildInfo: [Auto + Clone + Debug + Default + Eq + Hash + Message];
        impl JobInfo: [Auto + Clone + Debug + Default + Eq + Hash + Message];
        impl KeyValueMetric: [Auto + Clone + Debug + Default + Eq + Hash + Message];
        impl PassMetrics: [Auto + Clone + Debug + Default + Message + PartialEq];
        impl TagMetric: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    }

    methods! {
        impl CompilationLogEntry {
            fn stage(&self) -> CompilationStage;
            fn set_stage(&mut self, value: CompilationStage);
        }
        impl CompilerBuildInfo {
            fn client_status(&self) -> ClientStatus;
            fn set_client_status(&mut self, value: ClientStatus);
        }
        impl JobInfo {
            fn name(&self) -> &str;
            fn cell(&self) -> &str;
            fn user(&self) -> &str;
            fn uid(&self) -> i64;
            fn task_id(&self) -> i64;
            fn task_uid(&self) -> i64;
            fn process_id(&self) -> i64;
            fn thread_id(&self) -> i64;
        }
    }

    mod compilation_log_entry {
        use std::fmt::Debug;
        use std::hash::Hash;

        use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage;

        use crate::Auto;

        enums! {
            CompilationStage { Unspecified = 0, EndToEnd = 1, HloPasses = 2, CodeGeneration = 3,
                BackendPasses = 4 };
        }

        implements! {
            impl CompilationStage: [Auto + Copy + Debug + Default + Hash + Ord
                + TryFrom<i32, Error = prost::UnknownEnumValue>];
            impl i32: [From<CompilationStage>];
        }

        methods! {
            impl CompilationStage {
                const fn is_valid(value: i32) -> bool;
                fn from_i32(value: i32) -> Option<CompilationStage>;
                fn as_str_name(&self) -> &'static str;
                fn from_str_name(value: &str) -> Option<Self>;
            }
        }
    }

    mod compiler_build_info {
        use std::fmt::Debug;
        use std::hash::Hash;

        use emberwire_schema::pb::xla::compiler_build_info::ClientStatus;

        use crate::Auto;

        enums! {
            ClientStatus { Unknown = 0, Mint = 1, Modified = 2 };
        }

        implements! {
            impl ClientStatus: [Auto + Copy + Debug + Default + Hash + Ord
                + TryFrom<i32, Error = prost::UnknownEnumValue>];
            impl i32: [From<ClientStatus>];
        }

        methods! {
            impl ClientStatus {
                const fn is_valid(value: i32) -> bool;
                fn from_i32(value: i32) -> Option<ClientStatus>;
                fn as_str_name(&self) -> &'static str;
                fn from_str_name(value: &str) -> Option<Self>;
            }
        }
    }
}
