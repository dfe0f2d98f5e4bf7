//! TVM models: the `tvm` commands, and the canaries of `run`. TVM itself runs only in workers.

mod array;
mod canary;
mod check;
mod client;
mod command;
mod loaded;
mod npy;
mod protocol;
mod report;
mod worker;

use std::path::Path;
use std::time::Duration;

pub use self::canary::start;
use self::client::TvmClient;
pub use self::command::TvmCommand;
pub use self::worker::serve;

/// How long loading a model or running it once may take, unless the user says otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The version, ABI and path of the TVM runtime, or why there is none.
pub fn probe(tvm_lib: Option<&Path>) -> Result<String, String> {
    TvmClient::new("TVM", tvm_lib, DEFAULT_TIMEOUT).describe().map_err(|error| error.to_string())
}
