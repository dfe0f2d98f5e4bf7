//! Support for the end-to-end tests, the benchmarks and xtask.
//!
//! A function here panics when it cannot do its job, with a message that says why: that is how a
//! test fails.

mod build;
mod net;
mod process;
mod pty;
pub mod released;
mod sim_box;
mod toolchain;
pub mod tools;
mod tvm_models;
mod wait;

use std::path::Path;

pub use build::{agent, agent_path, cargo_build, emberwire, emberwire_path, firmware, sim_driver};
pub use net::{free_tcp_addr, free_udp_addr, wait_for_udp_listener};
pub use process::{Finished, Process, Run};
pub use pty::{NullModem, Pty};
pub use rustix::process::Signal;
pub use sim_box::{SimBox, children_of};
pub use toolchain::{cargo, cargo_of};
pub use wait::{DEADLINE, wait_for, wait_until};

/// The top folder of the checkout.
pub fn root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).expect("this package lies in tests/e2e")
}
