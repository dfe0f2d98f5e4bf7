//! Compact, loss-tolerant telemetry frames, with no allocator, no unsafe code, no I/O and no clock.
//!
//! A [`Sender`] turns samples, control records and compile logs into frames, and a [`Decoder`]
//! turns frames back. Whatever is lost, damaged, repeated or reordered between them, the decoder
//! yields only records that were sent, each once, and reports every gap.
//!
//! # Sending a temperature
//!
//! ```
//! use emberwire_core::{Config, Device, Metric, Millis, Origin, Schema, Sender, SessionId, StreamWriter};
//!
//! fn report(uart: impl embedded_io::Write, boots: u64) -> Result<(), emberwire_core::Error> {
//!     let mut link = StreamWriter::new(uart);
//!     let mut sender = Sender::<256>::new(&Config::new(Origin::new("oven-3", SessionId(boots))))?;
//!     let schema = Schema { address: "board", metrics: &[Metric::TEMPERATURE_GLOBAL] };
//!     let mut board = Device::<_, 1>::new(schema);
//!     sender.sample(&mut board, Millis(1_000), &[41_250.into()], &mut link) // 41.25 °C
//! }
//! # let mut wire = [0; 128];
//! # report(&mut wire[..], 7).unwrap();
//! # assert_eq!(wire.split(|&byte| byte == 0).filter(|frame| !frame.is_empty()).count(), 3);
//! ```
//!
//! With an async writer, frames wait in a [`FrameQueue`]:
//!
//! ```
//! # #[cfg(feature = "async")] {
//! use emberwire_core::{Config, Device, Error, Metric, Millis, Origin, FrameQueue, Schema, Sender, SessionId};
//!
//! async fn report(mut uart: impl embedded_io_async::Write, boots: u64) -> Result<(), Error> {
//!     let mut queue = FrameQueue::<512>::new();
//!     let mut sender = Sender::<256>::new(&Config::new(Origin::new("oven-3", SessionId(boots))))?;
//!     let schema = Schema { address: "board", metrics: &[Metric::TEMPERATURE_GLOBAL] };
//!     let mut board = Device::<_, 1>::new(schema);
//!     sender.sample(&mut board, Millis(1_000), &[41_250.into()], &mut queue)?;
//!     queue.drain(&mut uart).await.map_err(Error::Link)
//! }
//! # let mut wire = [0; 128];
//! # let mut context = core::task::Context::from_waker(core::task::Waker::noop());
//! # assert_eq!(core::pin::pin!(report(&mut wire[..], 7)).poll(&mut context), Ok(()).into());
//! # assert_eq!(wire.split(|&byte| byte == 0).filter(|frame| !frame.is_empty()).count(), 3);
//! # }
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `compile` | Compile logs |
//! | `parity` | Erasure parity for compile logs on one-way links |
//! | `ack` | Acknowledgements and retransmission |
//! | `seal` | Encrypted and authenticated frames, with `Sender::sealed` |
//! | `small-crc` | A CRC without a table: 1 KiB less flash, and more time |
//! | `async` | Writing to `embedded-io-async` |
//! | `defmt` | `defmt::Format` on the public types |
#![no_std]
#![forbid(unsafe_code)]
// The wire module names every kind of packet, whichever features handle them.
#![cfg_attr(not(all(feature = "parity", feature = "ack", feature = "seal")), allow(dead_code))]

#[cfg(test)]
extern crate std;

mod coder;
#[cfg(feature = "compile")]
mod compile;
#[cfg(feature = "ack")]
pub mod delivery;
mod error;
mod frame;
pub mod memory;
mod metric;
pub mod pacing;
mod ranges;
pub mod receive;
pub mod record;
mod sample;
mod send;
#[cfg(test)]
mod testing;
mod time;
mod value;
mod wire;
mod zigzag;

#[cfg(feature = "compile")]
pub use compile::{Entry, MAX_ENTRY};
pub use error::Error;
pub use frame::{Frame, FrameSink, Role};
pub use metric::{MAX_METRICS, Metric};
#[doc(inline)]
pub use receive::Decoder;
#[doc(inline)]
pub use record::Record;
pub use sample::{Describe, Description, MAX_BATCH, MAX_DEVICES, Metrics, Schema};
#[cfg(feature = "compile")]
pub use send::CompileLog;
#[cfg(feature = "seal")]
pub use send::{BootCounter, BootCounterError, SealedSession};
pub use send::{Config, Device, Sender};
pub use time::{Anchor, Clock, Millis};
pub use value::{Absence, Value};
pub use wire::catalog::{Catalog, Counts};
pub use wire::deframe::{Deframer, Scan};
pub use wire::envelope::{Form, MAX_COUNTER, peek_catalog, peek_form, peek_tag};
pub use wire::identity::{MAX_NAME, Origin, SessionId, SessionTag, SpoolId};
#[cfg(feature = "seal")]
pub use wire::seal::{FleetKey, NodeKey};
pub use wire::stream::{FrameQueue, StreamWriter};
pub use wire::{FORMAT_VERSION, MAX_FRAME, MIN_FRAME, MIN_SEALED_FRAME};

// Shorter names for the same items. They are part of the stable API.
pub use self::{FrameQueue as Queue, FrameSink as Sink, SessionTag as Tag, StreamWriter as Stream};
