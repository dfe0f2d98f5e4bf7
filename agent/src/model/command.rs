//! `emberwire-agent tvm`: list the runtime's functions, or run a model once by hand.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use emberwire_tvm::Device;

use super::client::TvmClient;
use super::report::ModelReport;
use super::{DEFAULT_TIMEOUT, npy};
use crate::config::model::ModelSettings;
use crate::log::say;
use crate::worker::Failure;

/// The `tvm` command.
#[derive(Args)]
pub struct TvmCommand {
    #[command(subcommand)]
    action: Action,

    /// Where TVM is: the folder of libtvm_runtime.so, a build, or a Python environment
    #[arg(long, value_name = "DIR", global = true)]
    tvm_lib: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Print the names of the runtime's global functions
    List {
        /// Include the functions of this device's back end
        #[arg(long, default_value = "cpu")]
        device: Device,
    },
    /// Run a model, and print its latency and slowest operators
    Run(Box<RunOptions>),
    /// Like `run`, with more runs, and every operator timed ten times
    Profile(Box<RunOptions>),
}

#[derive(Args)]
struct RunOptions {
    #[command(flatten)]
    model: ModelSettings,

    /// Write an output to this file, in the model's order
    #[arg(long, short, value_name = "FILE.npy")]
    output: Vec<PathBuf>,

    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// How thoroughly a command measures, unless flags say otherwise.
struct Defaults {
    runs: u32,
    /// Further runs, in which the operators are timed.
    passes: u32,
    operators: u16,
    /// Whether the command fails if the operators cannot be timed.
    needs_operators: bool,
}

const QUICK: Defaults = Defaults { runs: 10, passes: 3, operators: 10, needs_operators: false };
const THOROUGH: Defaults =
    Defaults { runs: 100, passes: 10, operators: u16::MAX, needs_operators: true };

impl TvmCommand {
    /// Carries the command out.
    pub fn run(&self) -> Result<()> {
        let client = |timeout| TvmClient::new("TVM", self.tvm_lib.as_deref(), timeout);
        let (options, defaults) = match &self.action {
            Action::List { device } => {
                let names = client(DEFAULT_TIMEOUT).functions(*device).map_err(name_the_worker)?;
                return Ok(writeln!(io::stdout(), "{}", names.join("\n"))?);
            }
            Action::Run(options) => (options, QUICK),
            Action::Profile(options) => (options, THOROUGH),
        };
        options.run(
            &mut client(options.model.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0)),
            &defaults,
        )
    }
}

impl RunOptions {
    fn run(&self, client: &mut TvmClient, defaults: &Defaults) -> Result<()> {
        let model = &self.model;
        let failed = |error| name_the_worker(error).context(model.path.display().to_string());
        let description = client.load(model).map_err(|error| match error.is::<Failure>() {
            true => failed(error),
            false => error,
        })?;
        if model.input.is_empty() {
            say!("no --input is given, so the inputs are zeros");
        }
        let runs = model.runs.map_or(defaults.runs, |runs| runs.0);
        let mut round = client.measure(model, runs, Duration::MAX).map_err(failed)?;
        if let Some(caveat) = round.coverage.caveat() {
            say!("{caveat}; repeat --expected to check the others too");
        }
        self.write_outputs(client)?;

        let limit = model.operators.unwrap_or(defaults.operators).into();
        match client.operators(defaults.passes.min(runs), limit) {
            Ok(operators) => round.result.operators = operators,
            // Some builds of TVM lack the profiler, and can still run a model.
            Err(error) if client.is_running() && !defaults.needs_operators => say!("{error:#}"),
            Err(error) => return Err(failed(error)),
        }

        let report = ModelReport {
            device: model.device(),
            description,
            result: round.result,
            coverage: round.coverage,
        };
        match self.format {
            Format::Text => write!(io::stdout(), "{report}")?,
            Format::Json => writeln!(io::stdout(), "{}", report.to_json())?,
        }
        match round.mismatch {
            Some(how) => bail!("{}: {how}", model.path.display()),
            None => Ok(()),
        }
    }

    fn write_outputs(&self, client: &mut TvmClient) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let outputs =
            client.outputs().map_err(name_the_worker).context("cannot get the outputs")?;
        let (asked, count) = (self.output.len(), outputs.len());
        ensure!(asked <= count, "--output is given {asked} times, but the model has only {count}");
        if asked < count {
            say!("the model has {count} outputs; repeat --output to write the others too");
        }
        self.output.iter().zip(&outputs).try_for_each(|(path, array)| npy::write(path, array))
    }
}

/// Puts "the TVM worker" before a worker's failure, whose text starts with a verb.
fn name_the_worker(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Failure>() {
        Some(failure) => anyhow::anyhow!("the TVM worker {failure}"),
        None => error,
    }
}
