//! The settings of the sources of compile entries.

use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;

/// Where compile entries come from.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct CompileSettings {
    /// Take length-delimited xla.CompilationLogEntry on this unix socket
    #[arg(long, value_name = "PATH")]
    pub ingest_socket: Option<PathBuf>,

    /// Send the passes of each module that XLA dumps into this directory
    #[arg(long, value_name = "DIR")]
    pub xla_dump_dir: Option<PathBuf>,
}
