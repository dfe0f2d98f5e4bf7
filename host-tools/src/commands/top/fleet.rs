//! The nodes as they are at one time, and how bad each is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use emberwire_core::SessionId;
use emberwire_schema::{Body, Record, UnixMillis};

use super::node::Node;
use crate::console::say_once;
use crate::input::filter::Filter;
use crate::status::has_node;
use crate::status::health::Health;

const MAX_NODES: usize = 16_384;

#[derive(Debug)]
pub(super) struct Fleet {
    pub nodes: BTreeMap<Arc<str>, Node>,
    /// The wall clock for a live source, and else the time of the newest record. It stops at the
    /// end of the window.
    pub now: UnixMillis,
    pub live: bool,
    stale_after: Duration,
    /// The records that the plots, the lists and the counts show.
    window: Filter,
}

impl Fleet {
    pub fn new(live: bool, stale_after: Duration, window: Filter) -> Self {
        Self { nodes: BTreeMap::new(), now: UnixMillis(0), live, stale_after, window }
    }

    pub fn advance(&mut self, now: UnixMillis) {
        self.now = self.window.until.map_or(now, |until| until.min(now));
    }

    /// Adds a record of `session` that was heard at `heard`.
    pub fn add(&mut self, record: &Record, session: Option<SessionId>, heard: UnixMillis) {
        // The receiver makes up some losses itself, when a node has gone quiet.
        let is_heard = !matches!(record.body, Body::Loss { .. });
        if is_heard {
            self.advance(self.now.max(heard));
        }
        if !has_node(record) || self.window.until.is_some_and(|until| record.time >= until) {
            return;
        }
        if self.nodes.len() == MAX_NODES && !self.nodes.contains_key(&record.node) {
            return say_once("showing only the first 16,384 nodes: select others with --node");
        }
        let node = self.nodes.entry(record.node.clone());
        let node = node.or_insert_with(|| Node::new(self.stale_after));
        if is_heard {
            node.heard = node.heard.max(heard);
        }
        node.update(record, session);
        if self.window.admits(record) {
            node.add_history(record, self.live);
        }
    }

    pub fn silence(&self, node: &Node) -> Duration {
        Duration::from_millis(self.now.0.saturating_sub(node.heard.0).max(0) as u64)
    }

    pub fn is_stale(&self, node: &Node) -> bool {
        self.silence(node) > self.stale_after
    }

    pub fn state(&self, node: &Node) -> Health {
        let quiet = if self.is_stale(node) { Health::Stale } else { Health::Ok };
        node.problems().map(|(state, _)| state).fold(quiet, Health::min)
    }

    /// The nodes, worst first, and among equals the hottest.
    pub fn ranked(&self) -> Vec<(&Arc<str>, &Node)> {
        let mut nodes: Vec<_> = self.nodes.iter().collect();
        // Whole degrees, so that rows do not trade places with every sample.
        let heat = |node: &Node| std::cmp::Reverse(node.celsius().map(|celsius| celsius as i64));
        nodes.sort_by_cached_key(|(_, node)| (self.state(node), heat(node)));
        nodes
    }
}
