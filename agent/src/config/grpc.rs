//! The settings of the gRPC service inside `run`.

use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;

/// Where Intel's Levelzero service is offered.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct GrpcSettings {
    /// Also serve Intel's Levelzero gRPC service on this unix socket
    #[arg(long, value_name = "PATH")]
    pub grpc_socket: Option<PathBuf>,
}
