//! The emberwire agent: samples a box's GPUs, models and compiles, and streams them off the box.

mod cli;
mod compile;
mod config;
#[cfg(feature = "grpc")]
mod grpc;
mod links;
mod log;
mod model;
mod outbox;
mod probe;
mod providers;
mod replay;
mod run;
mod schedule;
mod socket;
mod source;
mod systemd;
mod usage;
mod worker;

use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    match cli::dispatch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            log::write(format_args!("{error:#}"));
            if error.is::<usage::Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

/// Whether the reader of our output has gone, as `head` does. That is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
}
