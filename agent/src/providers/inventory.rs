//! Builds the inventory: the node's software and its devices.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use emberwire_schema::pb::{self, v1};

use super::provider::Runtime;

static KERNEL: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().release().to_string_lossy().into_owned());

/// The inventory of a node with these runtimes and devices.
pub fn build(runtimes: &[Runtime], devices: Vec<v1::Device>) -> v1::Inventory {
    let mut versions =
        BTreeSet::from([("emberwire-agent", env!("CARGO_PKG_VERSION")), ("linux", &**KERNEL)]);
    let components = runtimes.iter().flat_map(|runtime| &runtime.versions);
    versions.extend(components.map(|(component, version)| (*component, version.as_str())));
    let versions = versions.into_iter().filter(|(_, version)| !version.is_empty());
    let indices = runtimes.iter().find_map(|runtime| runtime.intel_indices.clone());
    v1::Inventory {
        versions: versions
            .map(|(part, version)| v1::Version { component: part.into(), version: version.into() })
            .collect(),
        devices,
        indices: indices
            .map(|indices| pb::DeviceIndices { indices, error: Some(pb::Error::default()) }),
    }
}
