//! The command line, and which module serves each command.

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::Config;
use crate::run;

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
}

/// Parses the process's arguments and runs the command.
pub fn dispatch() -> Result<()> {
    let matches = Cli::command().get_matches();
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    match Cli::from_arg_matches(&matches)?.command {
        Command::Run(config) => run::run(&config.over_file(flags)?),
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
