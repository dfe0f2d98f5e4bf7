//! Both ends of an emberwire link under one name. This crate only re-exports others.
//!
//! A program that needs one end compiles less if it depends on [`emberwire_host`] and on either
//! [`emberwire_node`] or [`emberwire_collector`].
//!
//! ```
//! # use emberwire_schema::{Body, Record, UnixMillis, pb::v1};
//! use emberwire_io::{CaptureWriter, EncodeOptions, Link, Source, SourceOptions};
//!
//! # let body = Body::Event { device: String::new(), event: v1::Event::default() };
//! # let record = Record { node: "box-7".into(), time: UnixMillis(0), clock: v1::Clock::Synced, body };
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("box-7.ew");
//! let mut capture = CaptureWriter::new(std::fs::File::create(&path)?, EncodeOptions::default());
//! capture.write(&record)?;
//! capture.finish()?;
//!
//! for decoded in Source::open(&Link::from(path), &SourceOptions::default())? {
//!     assert_eq!(decoded?, record);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use emberwire_collector::{Collector, Source, collector, store};
pub use emberwire_host::{
    CaptureWriter, Directory, Disk, EncodeOptions, Encoder, Endpoint, Error, FrameInfo, Heap, Item,
    Keys, Link, LinkError, Now, Receiver, ReceiverOptions, Service, SourceOptions, Stats, Stream,
    append_frame, random_u64, serial, udp,
};
pub use emberwire_node::uplink;
