//! The command line, which module serves each command, and the exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{collect, compile, decode, encode, inspect, keygen, top, trace};
use crate::console::say;
use crate::stop;
use crate::usage::Usage;

const EXAMPLES: &str = "\
Examples:
  emberwire decode udp://127.0.0.1:7355          show records as they arrive
  emberwire top store/                           see which box is hot
  emberwire compile diff old.pb new.pb           see which pass got slower

A SOURCE is udp://HOST:PORT, serial:///dev/ttyUSB0?baud=115200, a capture file, a store
directory, or - for standard input.";

/// Decode, collect and explore emberwire telemetry.
#[derive(Parser)]
#[command(name = "emberwire", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Decode(decode::Args),
    Encode(encode::Args),
    Collect(collect::Args),
    Top(top::Args),
    Inspect(inspect::Args),
    #[command(subcommand)]
    Compile(compile::Command),
    Trace(trace::Args),
    Keygen(keygen::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(emberwire completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let Err(error) = dispatch(Cli::parse().command) else { return ExitCode::SUCCESS };
    if error.chain().any(|cause| io_kind(cause) == Some(io::ErrorKind::BrokenPipe)) {
        return ExitCode::SUCCESS;
    }
    say!("{error:#}");
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}

fn io_kind(cause: &(dyn std::error::Error + 'static)) -> Option<io::ErrorKind> {
    let wrapped = || cause.downcast_ref::<emberwire_host::Error>()?.io_kind();
    cause.downcast_ref::<io::Error>().map(io::Error::kind).or_else(wrapped)
}

fn dispatch(command: Command) -> Result<()> {
    stop::install()?;
    match command {
        Command::Decode(args) => decode::run(&args),
        Command::Encode(args) => encode::run(&args),
        Command::Collect(args) => collect::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Compile(command) => compile::run(&command),
        Command::Trace(args) => trace::run(&args),
        Command::Keygen(args) => keygen::run(&args),
        Command::Completions { shell } => {
            // The generator panics on a closed pipe, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "emberwire", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        fn check(command: &clap::Command) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Example"), "{} has no example", command.get_name());
            for example in help.lines().filter(|line| line.starts_with("  emberwire ")) {
                let words = example.trim().split("  ").next().unwrap().split(' ');
                let words = words.take_while(|word| !["|", ">"].contains(word));
                assert!(Cli::try_parse_from(words).is_ok(), "{example}");
            }
            command.get_subcommands().for_each(check);
        }
        check(&Cli::command());
    }
}
