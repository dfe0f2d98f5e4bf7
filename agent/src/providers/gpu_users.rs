//! The processes that use a GPU, as the providers of drivers without DRM's statistics know them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

/// One process's use of one GPU.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct GpuUser {
    /// Its id on the host, also if it or the agent is in a container.
    pub pid: u32,
    pub percent: Option<f64>,
    pub bytes: Option<u64>,
}

/// The latest list of each source for each GPU, by the GPU's address and the source's name.
type Lists = BTreeMap<(String, &'static str), Vec<GpuUser>>;

#[derive(Default)]
pub struct GpuUsers(Mutex<Lists>);

impl GpuUsers {
    /// Replaces what `source` has said about the GPU at `address`.
    pub fn publish(&self, source: &'static str, address: &str, users: Vec<GpuUser>) {
        self.lock().insert((address.into(), source), users);
    }

    /// Each GPU's address with each of its users. Where several sources know a GPU's users, the
    /// first counts, or their memory would be counted twice.
    pub fn all(&self) -> Vec<(String, GpuUser)> {
        let mut all: Vec<(String, GpuUser)> = Vec::new();
        for ((address, _), users) in self.lock().iter() {
            if all.last().is_none_or(|(last, _)| last != address) {
                all.extend(users.iter().map(|user| (address.clone(), *user)));
            }
        }
        all
    }

    fn lock(&self) -> MutexGuard<'_, Lists> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
