//! What the first release offers in `emberwire_schema`.

mod csv;
mod pb;
mod text;
mod time;
mod xla;

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::sync::Arc;

use emberwire_core::{Describe, Description};
use emberwire_schema::pb::v1::{Clock, Event, Inference, Inventory, Loss};
use emberwire_schema::pb::{DeviceHealth, DeviceMemoryAmount, DeviceTemperature};
use emberwire_schema::{
    Absence, Body, Kind, Layout, MessageEncoder, Metric, MetricInfo, Record, Sample, SampleParts,
    SharedLayout, UnixMillis, Value, length_delimited,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Auto;

same_type! {
    Absence = emberwire_core::Absence;
    Metric<'static> = emberwire_core::Metric<'static>;
    Value = emberwire_core::Value;
}

structs! {
    Layout { device: String, metrics: Vec<MetricInfo> };
    MetricInfo { name: String, unit: String, decimals: u8 };
    Record { node: Arc<str>, time: UnixMillis, clock: Clock, body: Body };
    Sample { layout: Arc<Layout>, values: Vec<emberwire_core::Value> };
    SampleParts['a] { health: Option<DeviceHealth>, temperature: Option<DeviceTemperature>,
        memory_amount: Option<DeviceMemoryAmount>, .. };
    SharedLayout(Arc<Layout>);
    UnixMillis(i64);
}

enums! {
    Body { Sample(Sample), Inventory(Inventory), Compilation(Vec<u8>),
        Inference { device: String, result: Inference }, Event { device: String, event: Event },
        Loss { device: String, loss: Loss }, .. };
    Kind { Sample = 0, Inventory = 1, Compilation = 2, Inference = 3, Event = 4, Loss = 5, .. };
}

implements! {
    impl Body: [Auto + Clone + Debug + PartialEq];
    impl Kind: [Auto + Copy + Debug + Hash + Ord];
    impl Layout: [Auto + Clone + Debug + Eq + Hash];
    for['b] impl Layout: [From<Description<'b>>];
    impl MessageEncoder: [Auto + Debug + Default];
    impl MetricInfo: [Auto + Clone + Debug + DeserializeOwned + Eq + Hash + Serialize];
    for['b] impl MetricInfo: [From<emberwire_core::Metric<'b>>];
    impl Record: [Auto + Clone + Debug + PartialEq];
    impl Sample: [Auto + Clone + Debug + Eq];
    for['a] impl SampleParts<'a>: [Auto + Clone + Debug];
    impl SharedLayout: [Auto + Clone + Debug + Describe];
    impl UnixMillis: [Auto + Copy + Debug + Default + Display + From<prost_types::Timestamp> + Hash
        + Ord];
    impl prost_types::Timestamp: [From<UnixMillis>];
}

functions! {
    fn length_delimited(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>));
}

methods! {
    impl Body {
        fn kind(&self) -> Kind;
        fn device(&self) -> &str;
        fn with_control[T](&self, time: UnixMillis,
            take: impl FnOnce(&emberwire_core::record::Record<'_>) -> T) -> Option<T>;
        fn from_control(record: &emberwire_core::record::Record<'_>, time: UnixMillis)
            -> Option<Self>;
    }
    impl MessageEncoder {
        fn encode(&mut self, record: &Record, out: &mut Vec<u8>);
    }
    impl MetricInfo {
        fn stated_unit(&self) -> &str;
        fn as_metric(&self) -> emberwire_core::Metric<'_>;
    }
    impl Record {
        fn encode_message(&self, out: &mut Vec<u8>);
        fn to_message(&self) -> Result<emberwire_schema::pb::v1::Record, prost::DecodeError>;
    }
    impl Sample {
        fn parts(&self) -> SampleParts<'_>;
        fn readings(&self) -> impl Iterator<Item = (&MetricInfo, emberwire_core::Value)>;
        fn get(&self, metric: emberwire_core::Metric<'_>) -> Option<f64>;
    }
}

/// The iterator does not borrow the parts.
fn readings<'a>(
    parts: &SampleParts<'a>,
) -> impl Iterator<Item = (&'a MetricInfo, Value)> + use<'a> {
    SampleParts::readings(parts)
}
