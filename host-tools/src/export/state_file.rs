//! Small JSON files beside the store's segments, which outlive a restart.

use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::console::{say, say_once};
use crate::output;

/// A missing file is the default state. So is a damaged one, which must not stop the collector.
pub(super) fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    let state = std::fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    state.unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            say!("cannot read {}, so starting afresh: {error}", path.display());
        }
        T::default()
    })
}

/// On a full disk the state before stays, and the next save tries again.
pub(super) fn save(path: &Path, state: &impl Serialize) {
    if let Err(error) = output::replace(path, |out| Ok(serde_json::to_writer(out, state)?)) {
        say_once(&format!("cannot save {}: {}", path.display(), error.root_cause()));
    }
}
