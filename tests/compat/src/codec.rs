//! What the first release offers in `emberwire_core`.

#[cfg(feature = "ack")]
mod delivery;
mod memory;
mod receive;
mod record;

use std::fmt::{Debug, Display};
use std::hash::Hash;

use emberwire_core::memory::Inline;
use emberwire_core::{
    Absence, Anchor, Catalog, Clock, Config, Counts, Decoder, Deframer, Describe, Description,
    Device, Error, FORMAT_VERSION, Form, Frame, MAX_BATCH, MAX_COUNTER, MAX_DEVICES, MAX_FRAME,
    MAX_METRICS, MAX_NAME, MIN_FRAME, MIN_SEALED_FRAME, Metric, Metrics, Millis, Origin, Queue,
    Record, Role, Scan, Schema, Sender, SessionId, Sink, SpoolId, Stream, Tag, Value, peek_catalog,
    peek_tag,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Auto, Minimal, any};

constants! {
    u8: FORMAT_VERSION, Metric::MAX_DECIMALS;
    u16: MAX_BATCH;
    u32: MAX_COUNTER;
    usize: MAX_DEVICES, MAX_FRAME, MAX_METRICS, MAX_NAME, MIN_FRAME, MIN_SEALED_FRAME;
    Metric<'static>: Metric::TEMPERATURE_GLOBAL, Metric::TEMPERATURE_GPU,
        Metric::TEMPERATURE_MEMORY, Metric::POWER, Metric::UTILIZATION, Metric::FREQUENCY,
        Metric::MEMORY_USED, Metric::MEMORY_SIZE, Metric::MEMORY_OK, Metric::BUS_OK,
        Metric::SOC_OK, Metric::HEALTH_ERROR, Metric::TEMPERATURE_ERROR, Metric::MEMORY_ERROR,
        Metric::THROTTLE_REASONS, Metric::ERRORS_CORRECTABLE, Metric::ERRORS_UNCORRECTABLE,
        Metric::TEMPERATURE_PACKAGE, Metric::PCIE_GENERATION, Metric::PCIE_WIDTH;
    &'static [Metric<'static>]: Metric::STANDARD;
}

same_type! {
    Decoder<Inline<8, 256, 256>> = emberwire_core::receive::Decoder<Inline<8, 256, 256>>;
    Device<Schema<'static>, 256> = Device<Schema<'static>, 256, 256>;
    Record<'static> = emberwire_core::record::Record<'static>;
    Sender = Sender<256>;
}

structs! {
    Anchor { unix_at_zero: i64, clock: Clock };
    Catalog['a] { origin: Origin<'a>, now: Millis, anchor: Option<Anchor>, counts: Counts,
        closed: bool, .. };
    Counts { samples: u32, records: u32, compilations: u32, .. };
    Frame['a] { bytes: &'a [u8], counter: u32, role: Role, records: u16, urgent: bool, .. };
    Millis(i64);
    Origin['a] { node: &'a str, session: SessionId, spool: Option<SpoolId>, .. };
    Schema['a] { address: &'a str, metrics: &'a [Metric<'a>] };
    SessionId(u64);
    SpoolId { generation: u64, boot: u32 };
    Tag(u32);
}

enums! {
    Absence { Unknown = 0, Unsupported = 1, NoPermission = 2, DriverError = 3 };
    Clock { Estimated = 0, Unsynced = 1, Synced = 2 };
    Error { Link(embedded_io::ErrorKind), FrameSize, NodeNameTooLong, NameTooLong, TooManyMetrics,
        TooManyDecimals, TooManyDevices, ValueCount, TooLarge, Parity, Exhausted, .. };
    Form { Bare = 0, Tagged = 1, Sealed = 2, .. };
    Role { Catalog, Keyframe { epoch: u32, part: u16 }, Samples { epoch: u32 },
        Record { index: u32, part: u16, last: bool },
        Fragment { number: u32, starts_segment: bool }, Parity, Floor(u64), Unknown, .. };
    Scan['a] { Frame(&'a [u8]), Probe(&'a [u8]), Text(&'a str), Junk(usize), .. };
    Value { Absent(Absence), Scaled(i64), Float(u64) };
}

implements! {
    impl Absence: [Auto + Copy + Debug + DeserializeOwned + Eq + Hash + Serialize];
    impl Anchor: [Auto + Copy + Debug + Eq];
    for['a] impl Catalog<'a>: [Auto + Copy + Debug + Eq];
    impl Clock: [Auto + Copy + Debug + Hash + Ord];
    for['a] impl Config<'a>: [Auto + Copy + Debug];
    impl Counts: [Auto + Copy + Debug + Default + Eq];
    impl Deframer: [Auto + Debug + Default];
    for['a] impl Description<'a>: [Auto + Copy + Debug + Eq];
    for[D; METRICS, FRAME] impl Device<D, METRICS, FRAME> where [D: Auto]: [Auto];
    impl Error: [Auto + Copy + Debug + Display + Eq + std::error::Error];
    impl Form: [Auto + Copy + Debug + Eq];
    for['a] impl Frame<'a>: [Auto + Copy + Debug + Eq];
    for['a] impl Metric<'a>: [Auto + Copy + Debug + Eq];
    for['a] impl Metrics<'a>: [Auto + Clone + Debug + Iterator<Item = Metric<'a>>];
    impl Millis: [Auto + Copy + Debug + Default + Hash + Ord];
    for['a] impl Origin<'a>: [Auto + Copy + Debug + Eq + Hash];
    for[; N] impl Queue<N>: [Auto + Debug + Default + Sink];
    impl Role: [Auto + Copy + Debug + Eq];
    for['a] impl Scan<'a>: [Auto + Copy + Debug + Eq];
    for['a] impl Schema<'a>: [Auto + Copy + Debug + Describe];
    for[; FRAME] impl Sender<FRAME>: [Auto];
    impl SessionId: [Auto + Copy + Debug + Hash + Ord];
    for[F] impl F where [F: FnMut(Frame<'_>)]: [Sink];
    impl SpoolId: [Auto + Copy + Debug + Eq + Hash];
    for[W] impl Stream<W> where [W: embedded_io::Write]: [Sink];
    for[W] impl Stream<W> where [W: Auto]: [Auto];
    for[W] impl Stream<W> where [W: Debug]: [Debug];
    impl Tag: [Auto + Copy + Debug + Hash + Ord];
    impl Value: [Auto + Copy + Debug + DeserializeOwned + Eq + From<i32> + Hash + Serialize];
}

functions! {
    fn peek_catalog(frame: &[u8]) -> bool;
    fn peek_tag(frame: &[u8]) -> Option<Tag>;
}

methods! {
    impl Anchor {
        const fn unix_millis(self, time: Millis) -> i64;
    }
    for['a] impl Config<'a> {
        const fn new(origin: Origin<'a>) -> Self;
        const fn frame_size(self, bytes: usize) -> Self;
        fn batch(self, samples: u16) -> Self;
        const fn max_delay(self, millis: u32) -> Self;
        const fn offline(self) -> Self;
        const fn tagged(self) -> Self;
    }
    impl Deframer {
        const fn new() -> Self;
        fn feed['a](&mut self, input: &'a [u8], found: impl FnMut(Scan<'_>) -> bool) -> &'a [u8];
        fn idle(&mut self, found: impl FnMut(Scan<'_>) -> bool);
        fn finish(&mut self, found: impl FnMut(Scan<'_>) -> bool);
    }
    for['a] impl Description<'a> {
        fn as_bytes(&self) -> &'a [u8];
        fn address(&self) -> heapless::String<MAX_NAME>;
        fn metrics(&self) -> Metrics<'a>;
    }
    for[D; METRICS, FRAME] impl Device<D, METRICS, FRAME> where [D: Describe] {
        const fn new(description: D) -> Self;
        fn description(&self) -> &D;
        fn deadline(&self) -> Option<Millis>;
    }
    impl Form {
        const fn header_len(self) -> usize;
        const fn check_len(self) -> usize;
    }
    for['a] impl Metric<'a> {
        const fn custom(name: &'a str, unit: &'a str, decimals: u8) -> Self;
        fn standard(name: &str) -> Option<Metric<'static>>;
        const fn id(&self) -> u8;
        const fn name(&self) -> &'a str;
        const fn unit(&self) -> &'a str;
        const fn decimals(&self) -> u8;
    }
    impl Millis {
        const fn after(self, delay: u32) -> Self;
    }
    for['a] impl Origin<'a> {
        const fn new(node: &'a str, session: SessionId) -> Self;
        const fn spooled(self, spool: SpoolId) -> Self;
        fn tag(&self) -> Tag;
    }
    for[; N] impl Queue<N> {
        const fn new() -> Self;
        fn front(&self) -> &[u8];
        fn consume(&mut self, count: usize);
    }
    for[; FRAME] impl Sender<FRAME> {
        fn new(config: &Config<'_>) -> Result<Self, Error>;
        fn origin(&self) -> Origin<'_>;
        fn set_anchor(&mut self, anchor: Anchor);
        fn attach[D; METRICS](&mut self, device: &mut Device<D, METRICS, FRAME>)
            -> Result<(), Error> where [D: Describe];
        fn sample[D; METRICS](&mut self, device: &mut Device<D, METRICS, FRAME>, now: Millis,
            values: &[Value], sink: &mut dyn Sink) -> Result<(), Error> where [D: Describe];
        fn sample_at[D; METRICS](&mut self, device: &mut Device<D, METRICS, FRAME>, now: Millis,
            at: Millis, values: &[Value], sink: &mut dyn Sink) -> Result<(), Error>
            where [D: Describe];
        fn flush[D; METRICS](&mut self, device: &mut Device<D, METRICS, FRAME>, now: Millis,
            sink: &mut dyn Sink) -> Result<(), Error> where [D: Describe];
        fn retire[D; METRICS](&mut self, device: &mut Device<D, METRICS, FRAME>, now: Millis,
            sink: &mut dyn Sink) -> Result<(), Error> where [D: Describe];
        fn record(&mut self, now: Millis, at: Millis, record: &emberwire_core::record::Record<'_>,
            sink: &mut dyn Sink) -> Result<(), Error>;
        fn announce(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), Error>;
        fn close(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), Error>;
    }
    impl SpoolId {
        const fn number(self, counter: u32) -> u64;
    }
    for[W] impl Stream<W> where [W: embedded_io::Write] {
        const fn new(writer: W) -> Self;
        fn get_mut(&mut self) -> &mut W;
        fn into_inner(self) -> W;
        fn write_frame(&mut self, frame: &[u8]) -> Result<(), embedded_io::ErrorKind>;
    }
    impl Value {
        fn from_f64(x: f64, decimals: u8) -> Self;
        fn to_f64(self, decimals: u8) -> Option<f64>;
    }
}

impl Describe for Minimal {
    fn address(&self) -> &str {
        any()
    }
    fn metric(&self, _: usize) -> Option<Metric<'_>> {
        any()
    }
}

const _: Option<&dyn Describe> = None;

impl Sink for Minimal {
    fn send(&mut self, _: Frame<'_>) -> Result<(), embedded_io::ErrorKind> {
        any()
    }
}

const _: Option<&dyn Sink> = None;

#[cfg(feature = "ack")]
mod with_ack {
    use emberwire_core::delivery::Ack;
    use emberwire_core::{Error, Millis, Sender, Sink};

    methods! {
        for[; FRAME] impl Sender<FRAME> {
            fn floor(&mut self, now: Millis, floor: u64, sink: &mut dyn Sink) -> Result<(), Error>;
            fn read_ack['a](&self, frame: &'a [u8]) -> Option<Ack<'a>>;
        }
    }
}

#[cfg(feature = "async")]
mod with_async {
    use emberwire_core::Queue;

    methods! {
        for[; N] impl Queue<N> {
            async fn drain[W](&mut self, writer: &mut W) -> Result<(), embedded_io::ErrorKind>
                where [W: embedded_io_async::Write];
        }
    }
}

#[cfg(feature = "compile")]
mod with_compile {
    use emberwire_core::{CompileLog, Entry, Error, MAX_ENTRY, Millis, Sender, Sink};

    use crate::Auto;

    constants! {
        usize: MAX_ENTRY;
    }

    same_type! {
        CompileLog = CompileLog<256, 0>;
    }

    implements! {
        for[; FRAME, ROWS] impl CompileLog<FRAME, ROWS>: [Auto + Default];
        for['a, 'c] impl Entry<'a, 'c>: [Unpin];
    }

    methods! {
        for[; FRAME, ROWS] impl CompileLog<FRAME, ROWS> {
            const fn new() -> Self;
            fn end_segment(&mut self);
            fn deadline(&self) -> Option<Millis>;
        }
        impl Entry<'_, '_> {
            fn fields(&mut self, bytes: &[u8]);
            fn stage(&mut self, stage: u8);
            fn duration(&mut self, nanos: u64);
            fn pass(&mut self, module_id: u64, name: &str, nanos: u64);
        }
        for[; FRAME] impl Sender<FRAME> {
            fn compilation[; ROWS](&mut self, log: &mut CompileLog<FRAME, ROWS>, now: Millis,
                at: Option<Millis>, sink: &mut dyn Sink, write: impl FnOnce(&mut Entry<'_, '_>))
                -> Result<(), Error>;
            fn flush_log[; ROWS](&mut self, log: &mut CompileLog<FRAME, ROWS>, now: Millis,
                sink: &mut dyn Sink) -> Result<(), Error>;
        }
    }
}

#[cfg(feature = "defmt")]
mod with_defmt {
    use defmt::Format;
    use emberwire_core::{
        Absence, Anchor, Catalog, Clock, Counts, Error, Form, Frame, Metric, Millis, Origin, Role,
        Scan, Schema, SessionId, SpoolId, Tag, Value,
    };

    implements! {
        impl Absence: [Format];
        impl Anchor: [Format];
        for['a] impl Catalog<'a>: [Format];
        impl Clock: [Format];
        impl Counts: [Format];
        impl Error: [Format];
        impl Form: [Format];
        for['a] impl Frame<'a>: [Format];
        for['a] impl Metric<'a>: [Format];
        impl Millis: [Format];
        for['a] impl Origin<'a>: [Format];
        impl Role: [Format];
        for['a] impl Scan<'a>: [Format];
        for['a] impl Schema<'a>: [Format];
        impl SessionId: [Format];
        impl SpoolId: [Format];
        impl Tag: [Format];
        impl Value: [Format];
    }
}

#[cfg(feature = "parity")]
mod with_parity {
    use emberwire_core::{CompileLog, Error};

    methods! {
        for[; FRAME, ROWS] impl CompileLog<FRAME, ROWS> {
            fn set_parity(&mut self, percent: u8) -> Result<(), Error>;
        }
    }
}

#[cfg(feature = "seal")]
mod with_seal {
    use std::fmt::Debug;

    use emberwire_core::receive::Keyring;
    use emberwire_core::{Config, FleetKey, NodeKey};

    use crate::Auto;

    implements! {
        impl FleetKey: [Auto + Clone + Debug + Keyring];
        impl NodeKey: [Auto + Clone + Debug];
    }

    methods! {
        for['a] impl Config<'a> {
            const fn sealed(self, key: &'a NodeKey) -> Self;
        }
        impl FleetKey {
            fn from_bytes(bytes: [u8; 32]) -> Self;
            fn as_bytes(&self) -> &[u8; 32];
            fn for_node(&self, node: &str) -> NodeKey;
        }
        impl NodeKey {
            fn from_bytes(bytes: [u8; 32]) -> Self;
            fn as_bytes(&self) -> &[u8; 32];
        }
    }
}
