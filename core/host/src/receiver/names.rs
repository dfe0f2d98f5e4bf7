//! Giving each box that sends under a shared name a name of its own: `box-7`, `box-7#2` and so on.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use emberwire_core::{Catalog, SessionId};

use super::evidence::{StreamOrder, Trace};
use crate::notice::ClashCause;

/// Most sessions of one name that are compared. Beyond that, the one silent longest is left out.
const MAX_SESSIONS: usize = 2048;
/// Milliseconds of silence after which a numbered name is the last choice for a new session.
const VACANT_AFTER: i64 = 3_600_000;

/// Tells the boxes under one name apart. The first box keeps the plain name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BoxIndex(usize);

impl BoxIndex {
    pub const FIRST: Self = Self(0);

    /// The name under which this box's records appear.
    pub fn name(self, node: &Arc<str>) -> Arc<str> {
        if self == Self::FIRST { node.clone() } else { format!("{node}#{}", self.0 + 1).into() }
    }
}

/// A session, and the box that it is taken to be from.
#[derive(Clone, Copy)]
pub(super) struct Assignment {
    pub session: SessionId,
    pub index: BoxIndex,
}

/// A session that has turned out to be from another box.
pub(super) struct Reassignment {
    pub session: SessionId,
    pub from: BoxIndex,
    pub to: BoxIndex,
}

struct Member {
    trace: Trace,
    index: BoxIndex,
    /// When the session got that index. Of two that clash, the one that got it later gives it up.
    assigned: StreamOrder,
}

/// The sessions that send under one name.
#[derive(Default)]
struct Namesakes {
    members: Vec<Member>,
    /// The evidence for the first clash, if there was one.
    cause: Option<ClashCause>,
}

/// How well a name suits a session that may be its holder's successor. The best sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// The holder has closed. A restart follows the latest close.
    Closed(Reverse<StreamOrder>),
    /// The holder may have crashed, which is likeliest for the one that is silent longest.
    Silent(StreamOrder),
    /// The holder left long ago, as it does when the clash is mended.
    Vacant,
}

impl Fit {
    fn of(holder: &Member, session: &Trace) -> Self {
        let times = session.latest_wall().zip(holder.trace.latest_wall());
        let left_long_ago =
            times.is_some_and(|(now, then)| now.saturating_sub(then) > VACANT_AFTER);
        match holder.trace.latest.order {
            _ if left_long_ago && holder.index != BoxIndex::FIRST => Self::Vacant,
            heard if holder.trace.closed => Self::Closed(Reverse(heard)),
            heard => Self::Silent(heard),
        }
    }
}

impl Namesakes {
    /// The best name for a session among those without a session that it clashes with, or a new one.
    fn choose(&mut self, session: &Trace) -> BoxIndex {
        let others = || self.members.iter().filter(|member| member.trace.id != session.id);
        let count = others().map(|member| member.index.0 + 1).max().unwrap_or(0);
        let (mut holders, mut is_taken) = (vec![None::<&Member>; count], vec![false; count]);
        for member in others() {
            let holder = &mut holders[member.index.0];
            if holder.is_none_or(|it| it.trace.latest.order < member.trace.latest.order) {
                *holder = Some(member);
            }
            if let Some(cause) = member.trace.clash(session) {
                is_taken[member.index.0] = true;
                self.cause.get_or_insert(cause);
            }
        }
        let free = holders.iter().flatten().filter(|holder| !is_taken[holder.index.0]);
        let best = free.min_by_key(|holder| {
            (!holder.trace.shares_generation(session), Fit::of(holder, session), holder.index)
        });
        let unused = BoxIndex(holders.iter().position(Option::is_none).unwrap_or(count));
        best.map_or(unused, |holder| holder.index)
    }

    fn find(&self, session: SessionId) -> Option<usize> {
        self.members.iter().rposition(|member| member.trace.id == session)
    }

    /// Of the member at `at` and one of its name that clashes with it, the one that has to move.
    fn intruder(&self, at: usize) -> Option<usize> {
        let member = &self.members[at];
        let (rival_at, rival) = self.members.iter().enumerate().find(|&(other_at, other)| {
            other_at != at
                && other.index == member.index
                && other.trace.clash(&member.trace).is_some()
        })?;
        Some(if rival.assigned > member.assigned { rival_at } else { at })
    }
}

/// Which box each session is from.
#[derive(Default)]
pub(super) struct Names {
    nodes: HashMap<Arc<str>, Namesakes>,
    order: StreamOrder,
}

impl Names {
    /// A node's name, in the allocation that all its sessions share.
    pub fn intern(&self, node: &str) -> Arc<str> {
        self.nodes.get_key_value(node).map_or_else(|| node.into(), |(name, _)| name.clone())
    }

    pub fn index_of(&self, node: &str, session: SessionId) -> Option<BoxIndex> {
        let namesakes = self.nodes.get(node)?;
        Some(namesakes.members[namesakes.find(session)?].index)
    }

    /// Why there is more than one box under this name, if there is.
    pub fn cause(&self, node: &str) -> Option<ClashCause> {
        self.nodes.get(node)?.cause
    }

    /// Takes the first catalog of a session. Returns the session that was left out to make room.
    pub fn add(&mut self, node: &Arc<str>, catalog: &Catalog<'_>) -> Option<Assignment> {
        self.order.0 += 1;
        let namesakes = self.nodes.entry(node.clone()).or_default();
        let trace = Trace::new(catalog, self.order);
        let index = namesakes.choose(&trace);
        let members = &mut namesakes.members;
        if members.is_empty() {
            members.reserve_exact(1);
        }
        members.push(Member { trace, index, assigned: self.order });
        if members.len() <= MAX_SESSIONS {
            return None;
        }
        let oldest = (0..members.len()).min_by_key(|&at| members[at].trace.latest.order)?;
        let Member { trace, index, .. } = members.remove(oldest);
        Some(Assignment { session: trace.id, index })
    }

    /// Takes a later catalog, and returns the sessions that it shows to be from other boxes.
    pub fn advance(&mut self, catalog: &Catalog<'_>) -> Vec<Reassignment> {
        self.order.0 += 1;
        let mut moves = Vec::new();
        let Some(namesakes) = self.nodes.get_mut(catalog.origin.node) else { return moves };
        let Some(at) = namesakes.find(catalog.origin.session) else { return moves };
        let has_rivals = namesakes.members.len() > 1;
        if !namesakes.members[at].trace.advance(catalog, self.order, has_rivals) {
            return moves;
        }
        // Each move is to a name without a clash, so this ends.
        while let Some(intruder) = namesakes.intruder(at) {
            let mut member = namesakes.members.remove(intruder);
            let to = namesakes.choose(&member.trace);
            moves.push(Reassignment { session: member.trace.id, from: member.index, to });
            (member.index, member.assigned) = (to, self.order);
            namesakes.members.insert(intruder, member);
        }
        moves
    }

    /// Forgets a session that has ended.
    pub fn remove(&mut self, node: &str, session: SessionId) {
        let Some(namesakes) = self.nodes.get_mut(node) else { return };
        namesakes.members.retain(|member| member.trace.id != session);
        if namesakes.members.is_empty() {
            self.nodes.remove(node);
        }
    }
}
