//! Project automation: `cargo xtask`.

mod bench;
mod check_install;
mod circles;
mod compat;
mod demo;
mod dist;
mod fuzz;
mod install;
mod shell;
mod test;
mod tools;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Each task installs the outside tools that it needs under target/tools, and changes no system
/// package.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compile a model, stream telemetry over UDP, and decode it
    Demo,
    /// Run every check and every test, as CI does
    Test {
        /// Only these steps
        #[arg(value_name = "STEP", value_parser = test::names())]
        steps: Vec<String>,
    },
    /// Run benchmarks, or list them
    #[command(disable_help_flag = true)]
    Bench {
        /// NAME..., or one NAME with its options, or --corpus DIR
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run the fuzz targets, one after the other
    Fuzz {
        /// Only these targets
        #[arg(value_name = "TARGET", value_parser = fuzz::TARGETS)]
        targets: Vec<String>,
        /// How long each one runs
        #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Run the whole system under faults, and check that nothing is lost and memory is flat
    Soak {
        /// How long
        #[arg(long, default_value_t = 30)]
        minutes: u32,
    },
    /// Install the outside tools of the tests
    Install {
        /// Only these tools
        #[arg(value_name = "TOOL", value_parser = tools::names())]
        tools: Vec<String>,
    },
    /// Build and test the archives for x86-64 and aarch64 Linux, and the Python wheel
    Dist,
    /// Install from git and from packages with the oldest supported Rust, and run the demo with each
    CheckInstall,
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Dist => dist::run(),
        Task::CheckInstall => check_install::run(),
        Task::Test { steps } => test::run(&steps),
        Task::Fuzz { targets, seconds } => fuzz::run(&targets, seconds),
        Task::Soak { minutes } => bench::run(&["soak".into(), format!("--minutes={minutes}")]),
        Task::Bench { args } => bench::run(&args),
        Task::Install { tools } if tools.is_empty() => install::all(tools::FOR_TESTS),
        Task::Install { tools: names } => {
            let named = tools::all().filter(|tool| names.iter().any(|name| name == tool.name));
            install::all(&named.collect::<Vec<_>>())
        }
    }
}
