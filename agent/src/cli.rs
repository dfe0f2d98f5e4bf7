//! The command line, and which module serves each command.

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::Config;
use crate::{model, run};

/// The command was given wrongly, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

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
    Tvm(model::Command),
    #[command(hide = true)]
    TvmWorker { tvm_lib: Option<PathBuf> },
}

/// Parses the process's arguments and runs the command.
pub fn dispatch() -> Result<()> {
    let matches = Cli::command().get_matches();
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    match Cli::from_arg_matches(&matches)?.command {
        Command::Run(config) => run::run(&config.over_file(flags)?),
        Command::Tvm(command) => command.run(),
        Command::TvmWorker { tvm_lib } => model::serve(tvm_lib.as_deref()),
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
