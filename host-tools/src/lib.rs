//! Decode, collect and explore emberwire telemetry.
//!
//! [`Records`] gives a program the protobuf records that `emberwire decode` prints:
//!
//! ```no_run
//! use emberwire::pb::current::record::Body;
//!
//! for record in emberwire::Records::open("capture.ew")?.current() {
//!     if let Some(Body::Sample(sample)) = record?.body {
//!         println!("{:?}", sample.temperature);
//!     }
//! }
//! # Ok::<(), emberwire::Error>(())
//! ```
//!
//! Without [`current`](Records::current) it yields the frozen types of [`pb::v1`].
//! For time-outs, counters and the records' own types, use [`emberwire_collector::Source`].

mod cli;
mod commands;
mod compiles;
mod console;
mod export;
mod format;
mod import;
mod input;
mod lock;
mod loopback;
mod output;
mod records;
mod status;
mod stop;
mod table;
#[cfg(test)]
mod testing;
mod units;
mod usage;
mod wording;

#[doc(hidden)]
pub use cli::run;
pub use emberwire_schema::pb;
pub use records::{CurrentRecords, Error, Records};
