//! emberwire with an operating system: links, captures, stores and key files, in terms of owned records.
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

mod capture;
pub mod collector;
mod disk;
mod encoder;
mod error;
mod heap;
mod keys;
mod link;
mod receiver;
pub mod serial;
mod service;
mod source;
mod spool;
pub mod store;
pub mod udp;
pub mod uplink;

pub use capture::{CaptureWriter, append_frame};
pub use collector::Collector;
pub use disk::{Directory, Disk};
pub use encoder::{EncodeOptions, Encoder, random_u64};
pub use error::Error;
pub use heap::Heap;
pub use keys::Keys;
pub use link::{Endpoint, Link, LinkError};
pub use receiver::{FrameInfo, Item, Now, Receiver, ReceiverOptions, Stats};
pub use service::Service;
pub use source::{Source, SourceOptions, Stream};
