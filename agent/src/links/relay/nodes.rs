//! The table of relayed nodes, each with a session and a spool of its own in the uplink.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use emberwire_core::{Anchor, Clock};
use emberwire_host::{Directory, Keys};
use emberwire_node::uplink::spooled_node;

use super::history::History;
use super::node::RelayedNode;
use super::state_file::StateFile;
use crate::links::clock::WallClock;
use crate::links::settings::Settings;
use crate::links::shared::Shared;
use crate::log::say;

/// Most nodes that are relayed. Each has its own encoder, and its own spool up to the limit.
const MAX_NODES: usize = 16;
const SPOOL_PREFIX: &str = "relay-";

pub struct Nodes {
    pub all: Vec<RelayedNode>,
    settings: Settings,
    shared: Arc<Shared>,
    clock: WallClock,
}

impl Nodes {
    pub fn new(settings: Settings, shared: Arc<Shared>, clock: WallClock) -> Self {
        Self { all: Vec::new(), settings, shared, clock }
    }

    pub fn keys(&self) -> Option<&Keys> {
        self.settings.encode.keys.as_ref()
    }

    pub fn has_spool(&self) -> bool {
        self.settings.spool.is_some()
    }

    /// A node's place in [`all`](Self::all), which never changes.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|node| *node.name == *name)
    }

    /// Starts a session for a node, reads its history from its spool, and returns its place.
    pub fn add(&mut self, name: &str) -> Result<usize> {
        ensure!(name != self.settings.node, "it claims this box's own name, {name:?}");
        ensure!(
            self.all.len() < MAX_NODES,
            "node {name:?} is beyond the {MAX_NODES} that can be relayed"
        );
        if let Some(keys) = self.keys() {
            keys.for_sending(name)?;
        }
        let anchor = Anchor { clock: Clock::Estimated, ..self.clock.anchor() };
        let spool = self.settings.spool.as_ref().map(|spool| spool.join(directory_of(name)));
        let id = self.settings.add_node(&self.shared, name, spool, anchor)?;
        let warn = |error: anyhow::Error| {
            say!(
                "relay: after a restart, old frames of node {name:?} may be stored again: {error:#}"
            )
        };
        // Under the shipped unit, systemd's state directory outlasts a restart even without a spool.
        let state_dir = std::env::var_os("STATE_DIRECTORY").filter(|_| !self.has_spool());
        let state_file = state_dir.and_then(|state_dir| {
            StateFile::open(&Path::new(&state_dir).join(directory_of(name))).map_err(warn).ok()
        });
        let checkpoint = match &state_file {
            Some(file) => file.load(),
            None => Ok(self.shared.lock().uplink.checkpoint(id).into()),
        };
        let history = checkpoint.and_then(|checkpoint| History::from_checkpoint(&checkpoint));
        let (shared, clock) = (self.shared.clone(), self.clock.clone());
        let mut node = RelayedNode::new(name.into(), id, state_file, &self.settings, shared, clock);
        node.history = history.map_err(warn).unwrap_or_default();
        self.all.push(node);
        Ok(self.all.len() - 1)
    }

    /// The nodes whose spools may have something to send. The others take no place until they are
    /// heard.
    pub fn with_backlog(&self) -> Vec<String> {
        let has_backlog = |directory: &fs::DirEntry| {
            let mut files = fs::read_dir(directory.path()).into_iter().flatten().flatten();
            files.any(|file| file.file_name() != "state" && file.file_name() != "index")
        };
        let entries = self.settings.spool.iter().flat_map(fs::read_dir).flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(SPOOL_PREFIX))
            .filter(has_backlog)
            .filter_map(|entry| spooled_node(&Directory::open(&entry.path()).ok()?).ok()?)
            .collect()
    }
}

/// In hex, because a name from the wire must not become a path.
fn directory_of(name: &str) -> String {
    let hex: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!("{SPOOL_PREFIX}{hex}")
}
