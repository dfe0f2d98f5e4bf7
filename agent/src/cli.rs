//! The command line, and which module serves each command.

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::Config;
#[cfg(feature = "grpc")]
use crate::grpc::sidecar;
use crate::{model, probe, providers, run};

/// Telemetry agent for edge boxes that run models on a GPU.
#[derive(Parser)]
#[command(name = "emberwire-agent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sample this box and stream the records
    Run(Box<Config>),
    /// List TVM's functions, or run and time a compiled model
    Tvm(model::TvmCommand),
    #[command(hide = true)]
    TvmWorker { tvm_lib: Option<PathBuf> },
    /// Show what this box offers, and why anything is missing
    Probe(Box<probe::Options>),
    /// Serve Intel's Levelzero gRPC service alone, in place of Intel's sidecar
    #[cfg(feature = "grpc")]
    #[command(args_override_self = true)]
    Sidecar(sidecar::Options),
    #[command(hide = true)]
    LevelZeroWorker,
    #[command(hide = true)]
    NvmlWorker,
}

/// Parses the process's arguments and runs the command.
pub fn dispatch() -> Result<()> {
    let args = std::env::args_os();
    #[cfg(feature = "grpc")]
    let args = sidecar::accept_go_flags(args.collect());
    let matches = Cli::command().get_matches_from(args);
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    match Cli::from_arg_matches(&matches)?.command {
        Command::Run(config) => run::run(&config.over_file(flags)?),
        Command::Tvm(command) => command.run(),
        Command::TvmWorker { tvm_lib } => model::serve(tvm_lib.as_deref()),
        Command::Probe(options) => probe::run(&options),
        #[cfg(feature = "grpc")]
        Command::Sidecar(options) => sidecar::run(&options),
        Command::LevelZeroWorker => providers::levelzero::serve(),
        Command::NvmlWorker => providers::nvml::serve(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }
}
