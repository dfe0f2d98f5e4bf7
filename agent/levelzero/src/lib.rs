//! A safe, read-only binding to Level Zero's Sysman API, loaded at run time.
//!
//! ```no_run
//! use emberwire_levelzero::Loader;
//!
//! let sysman = Loader::load()?.sysman()?;
//! for device in sysman.devices()? {
//!     println!("{}: {:?}", device.address()?, device.temperatures()?);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A driver can crash or hang in any call, and it remembers a failed start for the life of the
//! process. A program that must stay up should use this crate in a process that it can restart.
#![allow(unsafe_code, reason = "this is the binding")]

mod bdf;
mod call;
mod device;
mod error;
mod loader;
mod reading;
#[doc(hidden)]
pub mod sys;

pub use bdf::{Bdf, ParseBdfError};
pub use device::Device;
pub use error::{Code, StartError};
pub use loader::{LEGACY_VARIABLE, Loader, Sysman};
pub use reading::{
    Clock, Counter, ErrorKind, Kind, Memory, MemoryHealth, PciLink, Properties, Sensor, Temperature,
};
