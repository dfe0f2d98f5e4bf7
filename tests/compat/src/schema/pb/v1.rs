//! What the first release offers in `emberwire_schema::pb::v1`.

use std::fmt::Debug;
use std::hash::Hash;

use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::pb::v1::inference::Verdict;
use emberwire_schema::pb::v1::loss::Cause;
use emberwire_schema::pb::v1::reading::Result;
use emberwire_schema::pb::v1::record::Body;
use emberwire_schema::pb::v1::{
    Absence, Clock, Device, Event, Inference, Inventory, Latency, Loss, OperatorTime, Reading,
    Record, Sample, Version,
};
use emberwire_schema::pb::{DeviceHealth, DeviceIndices, DeviceMemoryAmount, DeviceTemperature};
use prost::Message;

use crate::Auto;

structs! {
    Device { address: String, name: String, index: Option<u32>,
        memory_amount: Option<DeviceMemoryAmount> };
    Event { kind: i32, name: String, message: String, defmt: Vec<u8> };
    Inference { model: String, runs: u32, latency: Option<Latency>, operators: Vec<OperatorTime>,
        verdict: i32, max_error: f64 };
    Inventory { versions: Vec<Version>, devices: Vec<Device>, indices: Option<DeviceIndices> };
    Latency { min_ns: u64, p50_ns: u64, p90_ns: u64, p99_ns: u64, max_ns: u64 };
    Loss { cause: i32, records: u64, since: Option<prost_types::Timestamp>, detail: String };
    OperatorTime { name: String, calls: u32, total_ns: u64 };
    Reading { name: String, unit: String, result: Option<Result> };
    Record { node: String, time: Option<prost_types::Timestamp>, device: String, clock: i32,
        body: Option<Body> };
    Sample { health: Option<DeviceHealth>, temperature: Option<DeviceTemperature>,
        memory_amount: Option<DeviceMemoryAmount>, readings: Vec<Reading> };
    Version { component: String, version: String };
}

enums! {
    Absence { Unknown = 0, Unsupported = 1, NoPermission = 2, DriverError = 3 };
    Clock { Synced = 0, Unsynced = 1, Estimated = 2 };
}

implements! {
    impl Absence: [Auto + Copy + Debug + Default + From<emberwire_core::Absence> + Hash + Ord
        + TryFrom<i32, Error = prost::UnknownEnumValue>];
    impl i32: [From<Absence> + From<Clock>];
    impl Clock: [Auto + Copy + Debug + Default + From<emberwire_core::Clock> + Hash + Ord
        + TryFrom<i32, Error = prost::UnknownEnumValue>];
    impl emberwire_core::Clock: [From<Clock>];
    impl Device: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl Event: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl Inference: [Auto + Clone + Debug + Default + Message + PartialEq];
    impl Inventory: [Auto + Clone + Debug + Default + Message + PartialEq];
    impl Latency: [Auto + Copy + Debug + Default + Eq + Hash + Message];
    impl Loss: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl OperatorTime: [Auto + Clone + Debug + Default + Eq + Hash + Message];
    impl Reading: [Auto + Clone + Debug + Default + Message + PartialEq];
    impl Record: [Auto + Clone + Debug + Default + Message + PartialEq];
    impl Sample: [Auto + Clone + Debug + Default + Message + PartialEq];
    impl Version: [Auto + Clone + Debug + Default + Eq + Hash + Message];
}

methods! {
    impl Absence {
        const fn is_valid(value: i32) -> bool;
        fn from_i32(value: i32) -> Option<Absence>;
        fn as_str_name(&self) -> &'static str;
        fn from_str_name(value: &str) -> Option<Self>;
    }
    impl Clock {
        const fn is_valid(value: i32) -> bool;
        fn from_i32(value: i32) -> Option<Clock>;
        fn as_str_name(&self) -> &'static str;
        fn from_str_name(value: &str) -> Option<Self>;
    }
    impl Device {
        fn index(&self) -> u32;
    }
    impl Event {
        fn kind(&self) -> Kind;
        fn set_kind(&mut self, value: Kind);
    }
    impl Inference {
        fn verdict(&self) -> Verdict;
        fn set_verdict(&mut self, value: Verdict);
    }
    impl Loss {
        fn cause(&self) -> Cause;
        fn set_cause(&mut self, value: Cause);
    }
    impl Record {
        fn clock(&self) -> Clock;
        fn set_clock(&mut self, value: Clock);
    }
}

mod event {
    use std::fmt::Debug;
    use std::hash::Hash;

    use emberwire_schema::pb::v1::event::Kind;

    use crate::Auto;

    enums! {
        Kind { Notice = 0, AlertRaised = 1, AlertCleared = 2, WorkerFailed = 3, DeviceAttached = 4,
            DeviceLost = 5, Log = 6 };
    }

    implements! {
        impl Kind: [Auto + Copy + Debug + Default + Hash + Ord
            + TryFrom<i32, Error = prost::UnknownEnumValue>];
        impl i32: [From<Kind>];
    }

    methods! {
        impl Kind {
            const fn is_valid(value: i32) -> bool;
            fn from_i32(value: i32) -> Option<Kind>;
            fn as_str_name(&self) -> &'static str;
            fn from_str_name(value: &str) -> Option<Self>;
        }
    }
}

mod inference {
    use std::fmt::Debug;
    use std::hash::Hash;

    use emberwire_schema::pb::v1::inference::Verdict;

    use crate::Auto;

    enums! {
        Verdict { Unchecked = 0, Match = 1, Mismatch = 2 };
    }

    implements! {
        impl Verdict: [Auto + Copy + Debug + Default + Hash + Ord
            + TryFrom<i32, Error = prost::UnknownEnumValue>];
        impl i32: [From<Verdict>];
    }

    methods! {
        impl Verdict {
            const fn is_valid(value: i32) -> bool;
            fn from_i32(value: i32) -> Option<Verdict>;
            fn as_str_name(&self) -> &'static str;
            fn from_str_name(value: &str) -> Option<Self>;
        }
    }
}

mod loss {
    use std::fmt::Debug;
    use std::hash::Hash;

    use emberwire_schema::pb::v1::loss::Cause;

    use crate::Auto;

    enums! {
        Cause { Link = 0, QueueFull = 1, SpoolFull = 2, Damaged = 3, Unclosed = 4, Rejected = 5 };
    }

    implements! {
        impl Cause: [Auto + Copy + Debug + Default + Hash + Ord
            + TryFrom<i32, Error = prost::UnknownEnumValue>];
        impl i32: [From<Cause>];
    }

    methods! {
        impl Cause {
            const fn is_valid(value: i32) -> bool;
            fn from_i32(value: i32) -> Option<Cause>;
            fn as_str_name(&self) -> &'static str;
            fn from_str_name(value: &str) -> Option<Self>;
        }
    }
}

mod reading {
    use std::fmt::Debug;

    use emberwire_schema::pb::v1::reading::Result;

    use crate::Auto;

    enums! {
        Result { Value(f64), Absent(i32) };
    }

    implements! {
        impl Result: [Auto + Copy + Debug + PartialEq];
    }

    methods! {
        impl Result {
            fn encode(&self, buf: &mut impl prost::bytes::BufMut);
            fn merge(field: &mut Option<Result>, tag: u32, wire_type: prost::encoding::WireType,
                buf: &mut impl prost::bytes::Buf, ctx: prost::encoding::DecodeContext)
                -> std::result::Result<(), prost::DecodeError>;
            fn encoded_len(&self) -> usize;
        }
    }
}

mod record {
    use std::fmt::Debug;

    use emberwire_schema::pb::v1::record::Body;
    use emberwire_schema::pb::v1::{Event, Inference, Inventory, Loss, Sample};
    use emberwire_schema::pb::xla::CompilationLogEntry;

    use crate::Auto;

    enums! {
        Body { Sample(Sample), Inventory(Inventory), Compilation(CompilationLogEntry),
            Inference(Inference), Event(Event), Loss(Loss) };
    }

    implements! {
        impl Body: [Auto + Clone + Debug + PartialEq];
    }

    methods! {
        impl Body {
            fn encode(&self, buf: &mut impl prost::bytes::BufMut);
            fn merge(field: &mut Option<Body>, tag: u32, wire_type: prost::encoding::WireType,
                buf: &mut impl prost::bytes::Buf, ctx: prost::encoding::DecodeContext)
                -> Result<(), prost::DecodeError>;
            fn encoded_len(&self) -> usize;
        }
    }
}
