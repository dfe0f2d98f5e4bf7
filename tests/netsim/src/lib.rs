//! A simulated network with a bottleneck, loss, repeats, reordering and a competing flow.
//!
//! The delivery tests run a [`Net`] in virtual time. The benchmarks put the same model between the
//! real programs, as a [`Proxy`]. All times are in milliseconds.

mod bottleneck;
mod net;
mod proxy;
mod rival;

pub use bottleneck::Bottleneck;
pub use net::{Net, Weather};
pub use proxy::{Directions, Proxy};
pub use rival::Rival;
