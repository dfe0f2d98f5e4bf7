//! The open sessions of each box, and which of them is its newest.

use std::collections::HashMap;
use std::sync::Arc;

use emberwire_core::{SessionId, SpoolId};

/// One session of a box.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub id: SessionId,
    pub spool: Option<SpoolId>,
}

impl Run {
    /// The newer of this session and one that appeared after it. A backlog introduces sessions that
    /// are older than the live one.
    fn or_successor(self, next: Self) -> Self {
        let is_backlog = |(next, own): (SpoolId, SpoolId)| {
            next.generation == own.generation && next.boot < own.boot
        };
        if next.spool.zip(self.spool).is_some_and(is_backlog) { self } else { next }
    }
}

struct Node {
    /// In order of their appearance.
    open: Vec<Run>,
    newest: Run,
    /// Records that the box has reported as dropped from its spool. They also show as gaps, and are
    /// subtracted from those so that they count once.
    reported_by_sender: u64,
}

/// The boxes that have open sessions, by the name under which their records appear.
#[derive(Default)]
pub(super) struct Nodes(HashMap<Arc<str>, Node>);

impl Nodes {
    pub fn add(&mut self, name: &Arc<str>, run: Run) {
        let new = || Node { open: Vec::with_capacity(1), newest: run, reported_by_sender: 0 };
        let node = self.0.entry(name.clone()).or_insert_with(new);
        node.open.push(run);
        node.newest = node.newest.or_successor(run);
    }

    /// Takes out a session that has ended. It still supersedes those before it.
    pub fn remove(&mut self, name: &str, id: SessionId) -> Option<Run> {
        let node = self.0.get_mut(name)?;
        let run = node.open.remove(node.open.iter().position(|run| run.id == id)?);
        if node.open.is_empty() {
            self.0.remove(name);
        }
        Some(run)
    }

    /// Moves a session that has turned out to be from another box, if it is open.
    pub fn transfer(&mut self, id: SessionId, from: &str, to: &Arc<str>) {
        let Some(run) = self.remove(from, id) else { return };
        if let Some(node) = self.0.get_mut(from).filter(|node| node.newest.id == id) {
            node.newest = node.open.iter().copied().reduce(Run::or_successor).unwrap_or(run);
        }
        self.add(to, run);
    }

    /// Whether the box has started another session since this one.
    pub fn is_superseded(&self, name: &str, id: SessionId) -> bool {
        self.0.get(name).is_some_and(|node| node.newest.id != id)
    }

    /// Notes records that the box itself has reported as dropped from its spool.
    pub fn note_reported(&mut self, name: &str, records: u64) {
        if let Some(node) = self.0.get_mut(name) {
            node.reported_by_sender = node.reported_by_sender.saturating_add(records);
        }
    }

    /// How many records of a gap the box has not reported itself.
    pub fn unreported(&mut self, name: &str, records: u64) -> u64 {
        let Some(node) = self.0.get_mut(name) else { return records };
        let counted_already = node.reported_by_sender.min(records);
        node.reported_by_sender -= counted_already;
        records - counted_already
    }
}
