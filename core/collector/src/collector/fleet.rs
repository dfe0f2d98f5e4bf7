//! The table of nodes, and its limits.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use emberwire_core::Millis;
use emberwire_host::Now;

use super::answer::Answer;
use super::context::SessionContext;
use super::journal::Journal;
use super::node::{self, Node};
use super::route::Unanswered;
use super::schedule::{AT_TICK, Schedule};
use super::session::SessionKey;

/// Most nodes, and most open sessions. A newcomer never takes the place of one that is sending.
const MAX_NODES: usize = 65_536;
const MAX_SESSIONS: usize = 65_536;
/// From this many nodes or open sessions, a table counts as crowded.
const CROWDED_NODES: usize = MAX_NODES / 8 * 7;
const CROWDED_SESSIONS: usize = MAX_SESSIONS / 8 * 7;
/// Most open sessions under one name: enough for a fleet that was cloned from one image.
pub(super) const NODE_SESSIONS: usize = 1024;
/// The open sessions that a name keeps in a crowded table. It has more only while there is room to
/// spare, so that it cannot crowd out the others.
const ASSURED_SESSIONS: usize = 8;
/// Most ledgers in all. Beyond that, the nodes that have the most lose their oldest.
const MAX_LEDGERS: usize = 262_144;
/// Most bytes of keyframes and unfinished records, and of compile logs, kept for copying.
const MAX_CONTEXT: usize = 64 << 20;
const MAX_LOGS: usize = 32 << 20;

const MINUTE: u32 = 60_000;
/// Milliseconds of silence after which a session is ended and a route is dropped.
const SESSION_LIFE: u32 = 24 * 60 * MINUTE;
/// The same in a crowded table.
const CROWDED_LIFE: u32 = 5 * MINUTE;
/// Milliseconds after which a compile log that has not grown is dropped. A segment of a compile log
/// lasts an hour.
const LOG_LIFE: u32 = 120 * MINUTE;

/// Names one session among those of all nodes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SessionName {
    pub node: Arc<str>,
    pub key: SessionKey,
}

pub(super) struct Fleet<P> {
    pub nodes: HashMap<Arc<str>, Node<P>>,
    /// How many sessions are open.
    pub open_sessions: usize,
    pub journal: Journal,
    pub schedule: Schedule,
}

impl<P: Clone + PartialEq> Fleet<P> {
    pub fn new() -> Self {
        let (journal, schedule) = Default::default();
        Self { nodes: HashMap::new(), open_sessions: 0, journal, schedule }
    }

    /// Makes sure that a node is in the table and can open another session, if there is room.
    pub fn make_room_for(&mut self, node: &str, now: Millis) -> bool {
        let known = self.nodes.contains_key(node);
        let fits = self.open_sessions < MAX_SESSIONS && (known || self.nodes.len() < MAX_NODES);
        if fits && !known {
            let name = Arc::<str>::from(node);
            self.nodes.insert(name.clone(), Node::new(name, now));
        }
        fits
    }

    /// The context of an open session.
    pub fn context_mut(&mut self, name: &SessionName) -> Option<&mut SessionContext> {
        self.nodes.get_mut(&name.node)?.session_mut(name.key)?.context.as_deref_mut()
    }

    /// Composes the answers that are due by `due`. Every ledger must be committed.
    pub fn take_answers(&mut self, due: Millis, now: Millis) -> Vec<Answer> {
        let mut answers = Vec::new();
        while let Some((name, route)) = self.schedule.pop_due(due) {
            if let Some(node) = self.nodes.get_mut(&name) {
                answers.extend(Answer::compose(node, route, now));
            }
        }
        answers
    }

    /// Undoes what was entered since the last commit, and drops the answers to it.
    pub fn roll_back(&mut self) {
        self.journal.roll_back(&mut self.nodes);
        while let Some((name, id)) = self.schedule.pop_due(AT_TICK) {
            if let Some(route) = self.nodes.get_mut(&name).and_then(|node| node.route_mut(id)) {
                (route.unanswered, route.newest) = (Unanswered::default(), None);
            }
        }
    }

    /// Takes every session's context out, as a capture.
    pub fn take_contexts(&mut self, now: Now) -> Vec<u8> {
        let mut stream = Vec::new();
        self.save_contexts(&mut stream, now);
        let sessions = self.nodes.values_mut().flat_map(|node| &mut node.sessions);
        sessions.for_each(|session| session.context = None);
        self.open_sessions = 0;
        stream
    }

    /// Appends every session's context as a capture. Of each node, the latest session comes last.
    pub fn save_contexts(&self, stream: &mut Vec<u8>, now: Now) {
        for node in self.sorted() {
            let mut sessions: Vec<_> = node.open_sessions().collect();
            sessions.sort_by_key(|session| session.heard);
            for session in sessions {
                session.context.iter().for_each(|context| context.save(stream, session.heard, now));
            }
        }
    }

    /// The nodes by name, so that the same frames always give the same files.
    pub fn sorted(&self) -> Vec<&Node<P>> {
        let mut nodes: Vec<_> = self.nodes.values().collect();
        nodes.sort_unstable_by_key(|node| &node.name);
        nodes
    }

    /// Enforces the limits on time and memory. Returns the sessions that have to end for that.
    pub fn sweep(&mut self, now: Millis) -> Vec<SessionName> {
        let mut ending = self.sessions_without_room();
        let crowded = self.open_sessions.saturating_sub(ending.len()) > CROWDED_SESSIONS
            || self.nodes.len() > CROWDED_NODES;
        let life = if crowded { CROWDED_LIFE } else { SESSION_LIFE };
        let (mut context_bytes, mut log_bytes, mut ledgers) = (0, 0, 0);
        for node in self.nodes.values_mut() {
            ledgers += node.sessions.len() + node.generations.len();
            node.routes.retain(|it| it.heard.after(life) >= now || it.unanswered.due.is_some());
            for session in &mut node.sessions {
                let Some(context) = &mut session.context else { continue };
                if context.log_grew.after(LOG_LIFE) < now {
                    context.drop_log();
                }
                if session.heard.after(life) < now {
                    ending.push(SessionName { node: node.name.clone(), key: session.key });
                }
                context_bytes += context.cost();
                log_bytes += context.log_cost();
            }
        }
        for name in self.largest(SessionContext::log_cost, log_bytes, MAX_LOGS) {
            self.context_mut(&name).into_iter().for_each(SessionContext::drop_log);
        }
        ending.extend(self.largest(SessionContext::cost, context_bytes, MAX_CONTEXT));
        self.limit_ledgers(ledgers);
        self.limit_nodes();
        ending.sort_unstable();
        ending
    }

    /// The sessions that have to end so that names with many sessions do not crowd the table.
    fn sessions_without_room(&self) -> Vec<SessionName> {
        if self.open_sessions <= CROWDED_SESSIONS {
            return Vec::new();
        }
        let open: Vec<_> = self.nodes.values().map(|node| node.open_sessions().count()).collect();
        let total = |each: usize| open.iter().map(|&count| count.min(each)).sum::<usize>();
        let mut each = NODE_SESSIONS;
        while each > ASSURED_SESSIONS && total(each) > CROWDED_SESSIONS {
            each /= 2;
        }
        let surplus = self.nodes.values().flat_map(|node| {
            let keys = node.surplus_sessions(each).into_iter();
            keys.map(|key| SessionName { node: node.name.clone(), key })
        });
        surplus.collect()
    }

    /// The fewest sessions without which `total` is well within `limit`, if it is over it.
    fn largest(
        &self,
        cost: fn(&SessionContext) -> usize,
        mut total: usize,
        limit: usize,
    ) -> Vec<SessionName> {
        if total <= limit {
            return Vec::new();
        }
        let sessions = self.nodes.values().flat_map(|node| {
            node.sessions.iter().filter_map(|session| {
                let name = SessionName { node: node.name.clone(), key: session.key };
                Some((Reverse(cost(session.context.as_ref()?)), name))
            })
        });
        let mut sessions: Vec<_> = sessions.collect();
        sessions.sort_unstable();
        let mut surplus = Vec::new();
        for (Reverse(cost), name) in sessions {
            if total <= limit / 8 * 7 {
                break;
            }
            total -= cost;
            surplus.push(name);
        }
        surplus
    }

    fn limit_ledgers(&mut self, mut total: usize) {
        let mut each = node::MAX_LEDGERS;
        while total > MAX_LEDGERS && each > 0 {
            (each, total) = (each / 2, 0);
            for node in self.nodes.values_mut() {
                node.forget_ledgers(each);
                node.sessions.shrink_to_fit();
                node.generations.shrink_to_fit();
                total += node.sessions.len() + node.generations.len();
            }
        }
    }

    /// Forgets the nodes that have been without a session for longest, when the table is nearly full.
    fn limit_nodes(&mut self) {
        let surplus = self.nodes.len().saturating_sub(MAX_NODES / 16 * 15);
        if surplus > 0 {
            let idle = self.nodes.values().filter(|node| node.open_sessions().next().is_none());
            let mut idle: Vec<_> = idle.map(|node| (node.heard, node.name.clone())).collect();
            idle.sort_unstable();
            idle.iter().take(surplus).for_each(|(_, name)| _ = self.nodes.remove(name));
        }
    }
}
