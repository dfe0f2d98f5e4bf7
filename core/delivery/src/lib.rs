//! The sending end of acknowledged delivery, with no allocator, no I/O and no clock.
//!
//! An [`Engine`] decides which frame of a spool each link sends next, and when the spool may let
//! frames go. It holds only the [metadata](FrameMeta) of a bounded number of frames. The frames
//! stay with its driver, which keeps them in files, in flash or in RAM, and which the engine asks
//! with a [`Request`]. Each link has a [`Path`] that paces it, and that several engines can share.
//!
//! ```
//! use emberwire_core::{Millis, memory::Inline};
//! use emberwire_delivery::{Engine, FrameKind, FrameMeta, Lane, Options, Path, Request};
//!
//! let (link, now) = (0, Millis(0));
//! let mut path = Path::new(28, None);
//! let mut engine = Engine::<Inline<32, 0, 0>>::new(Options::new(1, 32));
//!
//! // The driver has spooled a frame, and tells the engine of it.
//! engine.push(&FrameMeta::new(0, FrameKind::Catalog), now);
//!
//! for lane in Lane::ALL {
//!     while let Some(request) = engine.poll(link, &path, lane, now) {
//!         match request {
//!             // The driver reads the frame and sends it. Here it has 60 bytes.
//!             Request::Send(send) => engine.handle_sent(link, &mut path, &send, 60, now),
//!             // The driver lists the spooled frames from a number on. Here there are none.
//!             Request::List { .. } => engine.handle_list(link, &path, lane, [], None),
//!         }
//!     }
//! }
//! // The frame stays in the spool until `Engine::handle_ack` has raised the floor above it.
//! assert_eq!(engine.floor(), 0);
//! assert!(engine.deadline(link, &path, now).is_some());
//! ```
#![no_std]
#![forbid(unsafe_code)]

mod channel;
mod context;
mod cursor;
mod engine;
mod frame;
mod liveness;
mod outstanding;
mod path;
mod request;
mod stored;

pub use channel::Progress;
pub use engine::{Engine, Options, Release};
pub use frame::{FrameKind, FrameMeta, Lane};
pub use path::Path;
pub use request::{Request, SendRequest, Signal};
