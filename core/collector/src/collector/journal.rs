//! The ledgers as they were at the last commit, so that a failed write can be undone.

use std::collections::HashMap;
use std::sync::Arc;

use super::ledger::SavedLedger;
use super::node::Node;
use super::session::SessionKey;

/// One session before its first frame since the last commit.
struct Before {
    node: Arc<str>,
    key: SessionKey,
    ledger: SavedLedger,
    announced_floor: u64,
    /// The merged ledger of its generation, at the same moment.
    merged: Option<SavedLedger>,
}

/// Holds an entry for each session that has had a frame since the last commit, and no others.
#[derive(Default)]
pub(super) struct Journal {
    /// The number of the next commit.
    commit: u64,
    entries: Vec<Before>,
}

impl Journal {
    /// Saves a session's ledgers, unless they are saved already. Call it before they change.
    pub fn save<P: Clone + PartialEq>(&mut self, node: &mut Node<P>, key: SessionKey) {
        let Some(session) = node.session_mut(key) else { return };
        if session.journaled_for.replace(self.commit) != Some(self.commit) {
            let (ledger, announced_floor) =
                (SavedLedger::of(&session.ledger), session.announced_floor);
            let merged = node.generation(key).map(|generation| SavedLedger::of(&generation.merged));
            self.entries.push(Before {
                node: node.name.clone(),
                key,
                ledger,
                announced_floor,
                merged,
            });
        }
    }

    /// Notes that all that was entered is on disk.
    pub fn commit(&mut self) {
        self.commit += 1;
        self.entries.clear();
    }

    /// Takes out of the ledgers what was entered since the last commit.
    pub fn roll_back<P: Clone + PartialEq>(&mut self, nodes: &mut HashMap<Arc<str>, Node<P>>) {
        self.commit += 1;
        // Sessions share a merged ledger, and the earliest entry has its committed state.
        for before in self.entries.drain(..).rev() {
            let Some(node) = nodes.get_mut(&before.node) else { continue };
            if let Some(session) = node.session_mut(before.key) {
                session.ledger = before.ledger.restore();
                session.announced_floor = before.announced_floor;
            }
            if let Some((generation, merged)) = node.generation_mut(before.key).zip(before.merged) {
                generation.merged = merged.restore();
            }
        }
    }
}
