//! What both ends of an emberwire link need on an operating system: links, captures and key files,
//! in terms of owned records.
//!
//! ```
//! # use emberwire_schema::{Body, Record, UnixMillis, pb::v1};
//! use emberwire_host::{CaptureWriter, EncodeOptions, Link, LinkReader, SourceOptions};
//!
//! # let body = Body::Event { device: String::new(), event: v1::Event::default() };
//! # let record = Record { node: "box-7".into(), time: UnixMillis(0), clock: v1::Clock::Synced, body };
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("box-7.ew");
//! let mut capture = CaptureWriter::new(std::fs::File::create(&path)?, EncodeOptions::default());
//! capture.write(&record)?;
//! capture.finish()?;
//!
//! for decoded in LinkReader::open(&Link::from(path), &SourceOptions::default())? {
//!     assert_eq!(decoded?, record);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod capture;
pub mod checksum;
mod clock;
mod disk;
mod encoder;
mod error;
mod event;
mod framing;
mod heap;
mod keys;
mod link;
pub mod note;
mod note_reader;
mod notice;
mod random;
mod reader;
mod receiver;
pub mod serial;
mod service;
pub mod udp;

pub use capture::CaptureWriter;
pub use clock::{EARLIEST_PLAUSIBLE_TIME, Now};
pub use disk::{Directory, Disk};
pub use encoder::{EncodeOptions, Encoder};
pub use error::Error;
pub use event::{FrameInfo, Item, ReadEvent, next_record};
pub use framing::append_frame;
pub use heap::Heap;
pub use keys::Keys;
pub use link::{Endpoint, Link, LinkError};
pub use note::STORE_VERSION;
pub use note_reader::NoteReader;
pub use notice::{ClashCause, Notice, OsError};
pub use random::random_u64;
pub use reader::{Chunk, LinkInput, LinkReader, SourceOptions};
pub use receiver::{COUNTED_AS_GAPS, Receiver, ReceiverOptions, Stats};
pub use service::Service;

/// Another name for [`LinkReader`].
pub type Stream = LinkReader;
