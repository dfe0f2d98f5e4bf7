//! The table of nodes, with their ledgers and sessions, and its limits.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use emberwire_core::{Origin, SessionId};
use emberwire_schema::UnixMillis;

use super::context::SessionContext;
use super::ledger::{Account, SavedLedger, Subject};

/// Most nodes, and most sessions. A newcomer never takes the place of one that is sending.
const MAX_NODES: usize = 65_536;
const MAX_SESSIONS: usize = 65_536;
/// Most sessions and ledgers of one node, so that it cannot crowd out the others.
const NODE_SESSIONS: usize = 8;
const NODE_ACCOUNTS: usize = 1024;
/// Most ledgers in all. Beyond that, the nodes that have the most lose their oldest.
const MAX_ACCOUNTS: usize = 262_144;
/// Most bytes of keyframes and unfinished records, and of compile logs, kept for copying.
const MAX_CONTEXT: usize = 64 << 20;
const MAX_LOGS: usize = 32 << 20;

const MINUTE: i64 = 60_000;
/// Milliseconds of silence after which a session is ended, and the same when a table is nearly full.
const SESSION_LIFE: i64 = 24 * 60 * MINUTE;
const CROWDED_LIFE: i64 = 5 * MINUTE;
/// A compile segment lasts an hour.
const LOG_LIFE: i64 = 120 * MINUTE;

/// Names one session.
pub(super) type SessionKey = (Arc<str>, SessionId);

pub(super) struct Node<P> {
    pub name: Arc<str>,
    pub heard: UnixMillis,
    /// In both, the one used longest ago comes first.
    pub accounts: Vec<Account<P>>,
    pub sessions: Vec<SessionContext>,
    /// Whether it is in [`Fleet::busy`].
    pub busy: bool,
}

/// Moves the item that `is_it` picks, or else a new one, to the end.
fn touch<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    match list.iter().rposition(is_it) {
        Some(at) => list[at..].rotate_left(1),
        None => {
            list.reserve_exact(1);
            list.push(new());
        }
    }
    let last = list.len() - 1;
    &mut list[last]
}

impl<P: Clone + PartialEq> Node<P> {
    pub fn new(name: Arc<str>, heard: UnixMillis) -> Self {
        Self { name, heard, accounts: Vec::new(), sessions: Vec::new(), busy: false }
    }

    pub fn account(&mut self, origin: &Origin<'_>) -> &mut Account<P> {
        if self.accounts.len() > NODE_ACCOUNTS {
            self.accounts.remove(0);
        }
        let subject = Subject::of(origin);
        let new = || Account::new(subject, &SavedLedger::default());
        touch(&mut self.accounts, |account| account.subject == subject, new)
    }

    pub fn session(&mut self, origin: &Origin<'_>, now: UnixMillis) -> &mut SessionContext {
        let is_it = |context: &SessionContext| context.session == origin.session;
        let context = touch(&mut self.sessions, is_it, || SessionContext::new(origin, now));
        context.heard = now;
        context
    }

    pub fn has_room_for_keyframe(&self, session: SessionId) -> bool {
        self.sessions.iter().any(|it| it.session == session && it.has_room_for_keyframe())
    }

    /// A session that has to end to make room. It is never the one that is acknowledged now.
    pub fn surplus_session(&self) -> Option<SessionId> {
        let newest = self.accounts.last();
        let mut sessions = self.sessions.iter().map(|context| context.session);
        let spare = |&session: &SessionId| newest.is_none_or(|account| !account.answers(session));
        (self.sessions.len() > NODE_SESSIONS).then(|| sessions.find(spare)).flatten()
    }
}

pub(super) struct Fleet<P> {
    pub nodes: HashMap<Arc<str>, Node<P>>,
    /// Nodes with frames that are not yet committed or acknowledged, in order of their first.
    pub busy: Vec<Arc<str>>,
    /// Sessions that a decoder has.
    pub sessions: usize,
}

impl<P: Clone + PartialEq> Fleet<P> {
    pub fn new() -> Self {
        Self { nodes: HashMap::new(), busy: Vec::new(), sessions: 0 }
    }

    /// Makes sure that a node is in the table and can have another session, if there is room.
    pub fn make_room_for(&mut self, node: &str, now: UnixMillis) -> bool {
        let known = self.nodes.contains_key(node);
        let fits = self.sessions < MAX_SESSIONS && (known || self.nodes.len() < MAX_NODES);
        if fits && !known {
            let name = Arc::<str>::from(node);
            self.nodes.insert(name.clone(), Node::new(name, now));
        }
        fits
    }

    /// Calls `visit` on each ledger of the busy nodes.
    pub fn each_busy(&mut self, mut visit: impl FnMut(&str, &mut Account<P>)) {
        for name in &self.busy {
            let accounts = self.nodes.get_mut(name).into_iter().flat_map(|it| &mut it.accounts);
            accounts.for_each(|account| visit(name, account));
        }
    }

    pub fn clear_busy(&mut self) {
        for name in self.busy.drain(..) {
            self.nodes.get_mut(&name).into_iter().for_each(|node| node.busy = false);
        }
    }

    /// Takes every session's context out, as a capture.
    pub fn take_contexts(&mut self) -> Vec<u8> {
        let mut stream = Vec::new();
        self.save_contexts(&mut stream);
        self.nodes.values_mut().for_each(|node| node.sessions = Vec::new());
        self.sessions = 0;
        stream
    }

    pub fn save_contexts(&self, stream: &mut Vec<u8>) {
        let contexts = self.sorted().into_iter().flat_map(|node| &node.sessions);
        contexts.for_each(|context| context.save(stream));
    }

    /// By name, so that the same frames always give the same files.
    pub fn sorted(&self) -> Vec<&Node<P>> {
        let mut nodes: Vec<_> = self.nodes.values().collect();
        nodes.sort_unstable_by_key(|node| &node.name);
        nodes
    }

    /// Enforces the limits on time and memory. Returns the sessions that have to end for that.
    pub fn sweep(&mut self, now: UnixMillis) -> Vec<SessionKey> {
        let silence = |since: UnixMillis| now.0.saturating_sub(since.0);
        let crowded = self.sessions > MAX_SESSIONS / 8 * 7 || self.nodes.len() > MAX_NODES / 8 * 7;
        let life = if crowded { CROWDED_LIFE } else { SESSION_LIFE };
        let (mut ending, mut context, mut logs, mut accounts) = (Vec::new(), 0, 0, 0);
        for node in self.nodes.values_mut() {
            accounts += node.accounts.len();
            for session in &mut node.sessions {
                if silence(session.log_grew) > LOG_LIFE {
                    session.drop_log();
                }
                if silence(session.heard) > life {
                    ending.push((node.name.clone(), session.session));
                }
                context += session.cost();
                logs += session.log_cost();
            }
        }
        for (name, session) in self.largest(SessionContext::log_cost, logs, MAX_LOGS) {
            let sessions = self.nodes.get_mut(&name).into_iter().flat_map(|it| &mut it.sessions);
            sessions.filter(|it| it.session == session).for_each(SessionContext::drop_log);
        }
        ending.extend(self.largest(SessionContext::cost, context, MAX_CONTEXT));
        self.limit_accounts(accounts);
        self.limit_nodes();
        ending.sort_unstable();
        ending
    }

    /// The fewest sessions without which `total` is well within `limit`, if it is over it.
    fn largest(
        &self,
        cost: fn(&SessionContext) -> usize,
        total: usize,
        limit: usize,
    ) -> Vec<SessionKey> {
        if total <= limit {
            return Vec::new();
        }
        let sessions = self.nodes.values().flat_map(|node| {
            node.sessions.iter().map(|it| (Reverse(cost(it)), &node.name, it.session))
        });
        let mut sessions: Vec<_> = sessions.collect();
        sessions.sort_unstable();
        let surplus = sessions.into_iter().scan(total, |left, (Reverse(cost), name, session)| {
            (std::mem::replace(left, *left - cost) > limit / 8 * 7).then(|| (name.clone(), session))
        });
        surplus.collect()
    }

    fn limit_accounts(&mut self, mut total: usize) {
        let mut each = NODE_ACCOUNTS;
        while total > MAX_ACCOUNTS {
            each /= 2;
            for node in self.nodes.values_mut() {
                total -= node.accounts.drain(..node.accounts.len().saturating_sub(each)).count();
                node.accounts.shrink_to_fit();
            }
        }
    }

    /// Forgets the nodes that have been without a session for longest, when the table is nearly full.
    fn limit_nodes(&mut self) {
        let surplus = self.nodes.len().saturating_sub(MAX_NODES / 16 * 15);
        if surplus > 0 {
            let idle = self.nodes.values().filter(|node| node.sessions.is_empty());
            let mut idle: Vec<_> = idle.map(|node| (node.heard, node.name.clone())).collect();
            idle.sort_unstable();
            idle.iter().take(surplus).for_each(|(_, name)| _ = self.nodes.remove(name));
        }
    }
}
