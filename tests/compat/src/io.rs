//! What the first release offers in `emberwire_io`.

mod collector;
mod serial;
mod store;
mod udp;
mod uplink;

use std::fmt::{Debug, Display};
use std::io;
use std::io::{ErrorKind, Write};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

use emberwire_core::memory::Memory;
use emberwire_core::receive::{Decoder, Fate, Handler, Keyring, Options};
use emberwire_core::{
    Anchor, FleetKey, Form, Millis, NodeKey, Origin, Role, Scan, Sender, SessionId, Sink,
};
use emberwire_io::{
    CaptureWriter, Collector, Directory, Disk, EncodeOptions, Encoder, Endpoint, Error, FrameInfo,
    Heap, Item, Keys, Link, LinkError, Now, Receiver, ReceiverOptions, Service, Source,
    SourceOptions, Stats, Stream, append_frame, random_u64,
};
use emberwire_schema::{Body, Record, UnixMillis};

use crate::{Auto, Minimal, any};

same_type! {
    Collector<Directory, u8> = emberwire_io::collector::Collector<Directory, u8>;
}

structs! {
    EncodeOptions { batch: u16, parity: u8, frame_size: usize, keys: Option<Keys>, tagged: bool,
        max_delay: Option<u32>, .. };
    FrameInfo { node: Box<str>, session: SessionId, form: Form, role: Role, counter: Option<u32>,
        len: u16, stream_len: u16, was_held: bool, .. };
    Heap;
    Link { endpoint: Endpoint, rate: Option<u32>, ack: bool, .. };
    Now { elapsed: Millis, wall: UnixMillis };
    ReceiverOptions { keys: Option<Keys>, allow_unsealed: bool, complete: bool, frames: bool,
        decoder: Options, .. };
    SourceOptions { keys: Option<Keys>, allow_unsealed: bool, frames: bool, follow: bool, .. };
    Stats { frames: u64, bytes: u64, verified: u64, records: u64, damaged: u64, duplicates: u64,
        unknown: u64, unsealed: u64, wrong_key: u64, lost: u64, recovered: u64, unclosed: u64, .. };
}

enums! {
    Endpoint { Udp(String), Serial { path: PathBuf, baud: u32 }, File(PathBuf), Stdio, .. };
    Error { Io { action: String, cause: io::Error, hint: &'static str },
        Encode(emberwire_core::Error), KeyFile { path: PathBuf, line: usize,
        problem: &'static str }, NoKeyFor(String), NodeName(String), Spool(String),
        NewerStore { file: String, version: u8 }, Unreadable { input: String, cause: String }, .. };
    Item { Record(Record), Text(String), Notice(String), Frame(FrameInfo), Idle, End, .. };
}

implements! {
    for[W] impl CaptureWriter<W> where [W: Auto]: [Auto];
    impl Directory: [Auto + Debug + Disk];
    impl EncodeOptions: [Auto + Clone + Debug + Default];
    impl Encoder: [Auto];
    impl Endpoint: [Auto + Clone + Debug + Eq];
    impl Error: [Debug + Display + From<emberwire_core::Error> + Send + Sync + Unpin
        + std::error::Error];
    impl FrameInfo: [Auto + Clone + Debug + Eq];
    impl Heap: [Auto + Debug + Memory];
    impl Item: [Auto + Clone + Debug + PartialEq];
    impl Keys: [Auto + Clone + Debug + Default + Display + From<FleetKey> + Keyring];
    impl Link: [Auto + Clone + Debug + Display + Eq + From<PathBuf> + FromStr<Err = LinkError>];
    impl LinkError: [Auto + Clone + Debug + Display + Eq + std::error::Error];
    impl Now: [Auto + Copy + Debug + Default + Eq];
    impl Receiver: [Auto];
    impl ReceiverOptions: [Auto + Clone + Debug + Default];
    impl Service: [Auto + Debug];
    impl Source: [Iterator<Item = Result<Record, Error>> + RefUnwindSafe + Send + Unpin
        + UnwindSafe];
    impl SourceOptions: [Auto + Clone + Debug + Default];
    impl Stats: [Auto + Copy + Debug + Default + Eq];
    impl Stream: [RefUnwindSafe + Send + Unpin + UnwindSafe];
}

functions! {
    fn append_frame(stream: &mut Vec<u8>, frame: &[u8]);
    fn random_u64() -> Result<u64, Error>;
}

methods! {
    for[W] impl CaptureWriter<W> where [W: Write] {
        fn new(writer: W, options: EncodeOptions) -> Self;
        fn write(&mut self, record: &Record) -> Result<(), Error>;
        fn finish(self) -> Result<W, Error>;
    }
    impl Directory {
        fn open(path: &Path) -> io::Result<Self>;
        fn claim(path: &Path) -> io::Result<Self>;
    }
    impl Encoder {
        fn new(origin: Origin<'_>, options: &EncodeOptions) -> Result<Self, Error>;
        fn sender(&mut self) -> &mut Sender<{ emberwire_core::MAX_FRAME }>;
        fn set_anchor(&mut self, anchor: Anchor);
        fn write(&mut self, now: Millis, at: Option<Millis>, body: &Body, sink: &mut dyn Sink)
            -> Result<(), emberwire_core::Error>;
        fn deadline(&self) -> Option<Millis>;
        fn handle_timeout(&mut self, now: Millis, sink: &mut dyn Sink)
            -> Result<(), emberwire_core::Error>;
        fn flush_samples(&mut self, now: Millis, sink: &mut dyn Sink)
            -> Result<(), emberwire_core::Error>;
        fn end_segment(&mut self, now: Millis, sink: &mut dyn Sink)
            -> Result<(), emberwire_core::Error>;
        fn close(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), emberwire_core::Error>;
    }
    impl Error {
        fn during(action: impl Display) -> impl FnOnce(io::Error) -> Self;
        fn io_kind(&self) -> Option<ErrorKind>;
    }
    impl Keys {
        fn generate() -> Result<Self, Error>;
        fn only_for(&self, node: &str) -> Result<Self, Error>;
        fn for_sending(&self, node: &str) -> Result<NodeKey, Error>;
        fn node(&self) -> Option<&str>;
        fn denies(&self, node: &str) -> bool;
        fn load(path: &Path) -> Result<Self, Error>;
        fn save(&self, path: &Path) -> Result<(), Error>;
    }
    impl Now {
        fn since(start: Instant) -> Self;
        fn at(time: SystemTime) -> Self;
    }
    impl Receiver {
        fn new(options: ReceiverOptions) -> Self;
        fn set_keys(&mut self, keys: Keys);
        fn preview(&mut self, frame: &[u8], now: Now);
        fn preview_scan(&mut self, scan: Scan<'_>, now: Now) -> bool;
        fn handle_frame(&mut self, frame: &[u8], now: Now) -> Fate;
        fn handle_frame_with(&mut self, frame: &[u8], now: Now, gate: &mut dyn Handler) -> Fate;
        fn verifies(&self, frame: &[u8]) -> bool;
        fn handle_scan(&mut self, scan: Scan<'_>, now: Now) -> bool;
        fn handle_timeout(&mut self, now: Now);
        fn finish(&mut self, now: Now);
        fn pop(&mut self) -> Option<Item>;
        fn stats(&self) -> &Stats;
        fn decoder(&self, origin: &Origin<'_>) -> Option<&Decoder<Heap>>;
    }
    impl Service {
        fn ready(warn: fn(&str)) -> Self;
        fn watchdog(&self) -> Option<Duration>;
        fn alive(&mut self);
    }
    impl Source {
        fn open(link: &Link, options: &SourceOptions) -> Result<Self, Error>;
        fn poll(&mut self, timeout: Duration) -> Result<Item, Error>;
        fn stop(&mut self);
        fn is_live(&self) -> bool;
        fn stats(&self) -> Stats;
        fn progress(&self) -> Option<(u64, u64)>;
    }
    impl Stats {
        fn is_clean(&self) -> bool;
    }
    impl Stream {
        fn open(link: &Link, options: &SourceOptions) -> Result<Self, Error>;
        fn poll(&mut self, timeout: Duration) -> Result<Item, Error>;
        fn stop(&mut self);
    }
}

impl Disk for Minimal {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        any()
    }
    fn read(&self, _: &str, _: u64, _: usize) -> io::Result<Vec<u8>> {
        any()
    }
    fn append(&mut self, _: &str, _: &[u8]) -> io::Result<()> {
        any()
    }
    fn sync(&mut self, _: &str) -> io::Result<()> {
        any()
    }
    fn replace(&mut self, _: &str, _: &[u8]) -> io::Result<()> {
        any()
    }
    fn remove(&mut self, _: &str) -> io::Result<()> {
        any()
    }
}

const _: Option<&dyn Disk> = None;
