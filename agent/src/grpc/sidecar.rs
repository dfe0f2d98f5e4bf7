//! The `sidecar` command: the Levelzero service alone, with the flags of Intel's sidecar.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};

use crate::log::say;
use crate::outbox::Outbox;
use crate::providers::levelzero::{Mode, Monitor};
use crate::providers::sysfs::Sysfs;
use crate::schedule::Shutdown;
use crate::source::Sources;
use crate::systemd;

/// How long Level Zero gets to start before the socket opens, so that the first call finds it up.
const STARTUP_WAIT: Duration = Duration::from_secs(5);

/// The flags of `sidecar`. Each may be written with one dash or two.
#[derive(Args)]
pub struct Options {
    /// The unix socket to listen on
    #[arg(long, value_name = "PATH", default_value = "/var/lib/levelzero/server.sock")]
    socket: PathBuf,

    /// Running under WSL: leave Sysman alone, and serve only the indices
    #[arg(
        long, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL",
        num_args = 0..=1, require_equals = true, default_value = "false",
        default_missing_value = "true", hide_default_value = true, hide_possible_values = true,
    )]
    wsl: bool,

    /// Where sysfs is mounted [default: /sys]
    #[arg(long, value_name = "DIR")]
    sysfs_root: Option<PathBuf>,

    /// Accepted and ignored, like klog's other flags
    #[arg(short = 'v', long = "v", value_name = "LEVEL", aliases = KLOG_VALUES)]
    klog_values: Vec<String>,

    #[arg(
        long = "logtostderr", aliases = KLOG_SWITCHES, hide = true,
        num_args = 0..=1, require_equals = true,
    )]
    klog_switches: Vec<String>,
}

const KLOG_VALUES: [&str; 6] =
    ["log_backtrace_at", "log_dir", "log_file", "log_file_max_size", "stderrthreshold", "vmodule"];
const KLOG_SWITCHES: [&str; 5] =
    ["add_dir_header", "alsologtostderr", "one_output", "skip_headers", "skip_log_headers"];

/// If these are the arguments of `sidecar`, gives Go's `-flag` the second dash that clap needs.
pub fn accept_go_flags(mut args: Vec<OsString>) -> Vec<OsString> {
    if args.get(1).is_none_or(|command| command != "sidecar") {
        return args;
    }
    for flag in &mut args[2..] {
        if matches!(flag.as_encoded_bytes(), [b'-', second, _, ..] if *second != b'-') {
            *flag = [OsString::from("-"), flag.clone()].into_iter().collect();
        }
    }
    args
}

/// Serves until SIGTERM or SIGINT.
pub fn run(options: &Options) -> Result<()> {
    let shutdown = Shutdown::on_signals().context("cannot handle signals")?;
    let sysfs = Sysfs::open(options.sysfs_root.as_deref())?;
    let mode = if options.wsl { Mode::Wsl } else { Mode::Sysman };
    let monitor = Monitor::start(mode, sysfs.clone(), Outbox::nowhere())?;
    monitor.snapshot(Duration::ZERO, STARTUP_WAIT);

    let sources = Sources::new(Outbox::nowhere(), shutdown.clone());
    super::start(&options.socket, monitor, sysfs, &sources)?;
    say!("listening on {}", options.socket.display());
    systemd::notify_until_shutdown(sources.outbox(), &shutdown);
    sources.finish()
}
