//! Acknowledgements: composed right after a commit, and written at the moment when they leave.

use std::sync::Arc;

use emberwire_core::delivery::{AckDelay, Extensions, Feedback, Ledger};
use emberwire_core::{MAX_FRAME, Millis};
use emberwire_host::{Heap, Receiver};

use super::ledger;
use super::node::Node;
use super::route::{Delivered, NewestFrame, Route};
use super::schedule::RouteId;
use super::session::SessionKey;

/// What one acknowledgement is to say. Frames that arrive before it is written do not change it.
pub(super) struct Answer {
    pub node: Arc<str>,
    route: RouteId,
    addressee: SessionKey,
    /// The numbers to acknowledge, all of which are on disk or given up.
    numbers: Ledger<Heap>,
    newest: Option<NewestFrame>,
}

impl Answer {
    /// The answers that a route is owed. Every ledger must be committed.
    pub fn compose<P: Clone + PartialEq>(
        node: &mut Node<P>,
        id: RouteId,
        now: Millis,
    ) -> Vec<Self> {
        let Some(route) = node.route(id) else { return Vec::new() };
        let answer = |running: &Delivered| Self {
            node: node.name.clone(),
            route: id,
            addressee: running.key,
            numbers: numbers_for(node, route, running),
            newest: route.newest,
        };
        let answers: Vec<_> = route.running().map(answer).collect();
        node.route_mut(id).into_iter().for_each(Route::answered);
        // A session that only drains a backlog must stay open, or it could not be answered.
        answers.iter().for_each(|answer| node.hear(answer.addressee, now));
        answers
    }

    /// Writes the acknowledgement, as far as the route's allowance goes, and returns it with its
    /// peer. Ranges that do not fit are cut from the top.
    ///
    /// After one that was cut, the route saves up for a whole one. A sender that only probes would
    /// otherwise hear the same lowest ranges for ever, and never learn that its probes arrive.
    pub fn write<P: Clone + PartialEq>(
        &self,
        node: &mut Node<P>,
        receiver: &Receiver,
        offer: Extensions,
        now: Millis,
    ) -> Option<(P, Vec<u8>)> {
        let route = node.route_mut(self.route)?;
        let delay = self.newest.and_then(|newest| {
            let waited = now.0.saturating_sub(newest.arrived.0).max(0);
            AckDelay::new(newest.number, waited.try_into().ok()?)
        });
        let (origin, feedback) = (self.addressee.origin(&self.node), Feedback::new(offer, delay));
        let (decoder, mut buffer) = (receiver.decoder(&origin)?, [0; MAX_FRAME]);
        let mut write = |room: usize| {
            let ack = decoder.write_ack_with(&origin, &self.numbers, feedback, &mut buffer[..room]);
            ack.map(<[u8]>::to_vec)
        };
        let whole = write(MAX_FRAME)?;
        let is_cut = whole.len() > route.allowance;
        let ack = match is_cut {
            false => whole,
            true if route.was_cut => return None,
            true => write(route.allowance)?,
        };
        (route.allowance, route.was_cut) = (route.allowance - ack.len(), is_cut);
        Some((route.peer.clone(), ack))
    }
}

/// The floor that a running session has announced, the ledgers of the earlier sessions that it has
/// delivered on this route, and its own ledger.
fn numbers_for<P: Clone + PartialEq>(
    node: &Node<P>,
    route: &Route<P>,
    running: &Delivered,
) -> Ledger<Heap> {
    let mut numbers = Ledger::new();
    numbers.raise_floor(node.session(running.key).map_or(0, |session| session.announced_floor));
    let keys = route.backlog_of(running).into_iter().chain([running.key]);
    for (session, spool) in keys.filter_map(|key| node.session(key).zip(key.spool())) {
        for counters in ledger::covered(&session.ledger) {
            if !numbers.enter_range(ledger::numbers(counters, spool)) {
                return numbers;
            }
        }
    }
    numbers
}
