//! The sending side of any number of links: priorities, pacing, spooling and retransmission.
//!
//! An [`Uplink`] touches no socket and reads no clock. Its caller gives it records and replies, and
//! asks it for each link's next frame. Every link carries the same frames, so a frame is sealed
//! once, and a collector that hears two links sees plain duplicates.

mod backlog;
mod node;
mod queue;

use std::collections::HashSet;
use std::sync::Arc;

use emberwire_core::{Anchor, Millis};
use emberwire_host::{Disk, EncodeOptions, Error, Link};
use emberwire_schema::{Body, UnixMillis};
use node::Node;
use queue::{Priority, Queue, Waiting};

pub use crate::spool::spooled_node;

/// Most warnings that wait to be taken.
const MAX_WARNINGS: usize = 16;

/// How a node's spool is kept.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SpoolOptions {
    /// Most bytes on disk. Beyond that the oldest frames go, and a loss record says so.
    pub limit: u64,
    /// Most milliseconds for which an unacknowledged frame stays unsynced.
    pub sync_every: u32,
}

impl Default for SpoolOptions {
    fn default() -> Self {
        Self { limit: 64 << 20, sync_every: 10_000 }
    }
}

/// One of an [`Uplink`]'s nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(usize);

/// What a link should do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transmit {
    /// Send this frame.
    Frame(Arc<[u8]>),
    /// Ask again at this time, or after the uplink was given anything.
    Wait(Option<Millis>),
}

/// What all nodes share.
struct Links {
    queues: Vec<Queue>,
    warnings: Vec<String>,
    /// The link on which the floor that is being encoded goes out.
    floor_link: usize,
    /// Whether a queue dropped part of a compile log.
    broke_segment: bool,
}

impl Links {
    fn push(&mut self, link: usize, priority: Priority, frame: Waiting) {
        let unspooled = frame.ticket.is_none();
        self.broke_segment |=
            self.queues[link].push(priority, frame) && priority == Priority::Bulk && unspooled;
    }

    /// The spool numbers of a node's frames that wait for any link.
    fn queued_numbers(&self, node: usize) -> HashSet<u64> {
        let tickets = self.queues.iter().flat_map(Queue::tickets);
        tickets.filter(|&(owner, _)| owner == node).map(|(_, number)| number).collect()
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Turns a failure into a warning, since nothing may stop the stream.
    fn check(&mut self, result: Result<(), Error>) -> bool {
        result.map_err(|error| self.warn(error.to_string())).is_ok()
    }
}

/// Encodes the records of one or more nodes, and decides what each link sends when.
///
/// A link is named by its index in the list given to [`new`](Self::new).
pub struct Uplink<D> {
    links: Links,
    nodes: Vec<Node<D>>,
}

impl<D: Disk> Uplink<D> {
    /// An uplink without nodes.
    pub fn new(links: &[Link]) -> Self {
        let queues = links.iter().map(Queue::new).collect();
        Self {
            links: Links { queues, warnings: Vec::new(), floor_link: 0, broke_segment: false },
            nodes: Vec::new(),
        }
    }

    /// Starts a session for a node. What its spool still holds will be sent again.
    pub fn add_node(
        &mut self,
        name: &str,
        options: &EncodeOptions,
        spool: Option<(D, SpoolOptions)>,
        wall: UnixMillis,
    ) -> Result<NodeId, Error> {
        let index = self.nodes.len();
        self.nodes.push(Node::new((index, name), options, spool, self.links.queues.len(), wall)?);
        Ok(NodeId(index))
    }

    /// Sets a node's wall clock.
    pub fn set_anchor(&mut self, node: NodeId, anchor: Anchor) {
        self.nodes[node.0].set_anchor(anchor);
    }

    /// Encodes a record about time `at`. An alert also sends the node's unfinished batches.
    pub fn write(&mut self, node: NodeId, now: Millis, at: Millis, body: &Body) {
        self.nodes[node.0].write(&mut self.links, now, at, body);
    }

    /// When [`handle_timeout`](Self::handle_timeout) is due.
    pub fn deadline(&self) -> Option<Millis> {
        self.nodes.iter().filter_map(Node::deadline).min()
    }

    /// Encodes what has waited long enough, and syncs the spools that are due.
    pub fn handle_timeout(&mut self, now: Millis) {
        self.nodes.iter_mut().for_each(|node| node.handle_timeout(&mut self.links, now));
    }

    /// Notes that a link has opened or come back, so that its listener can join at once.
    pub fn handle_connect(&mut self, now: Millis) {
        self.nodes.iter_mut().for_each(|node| node.greet(&mut self.links, now));
    }

    /// Takes a frame that came back on a link. Returns whether it was an acknowledgement.
    pub fn handle_reply(&mut self, link: usize, frame: &[u8], now: Millis) -> bool {
        self.nodes.iter_mut().any(|node| {
            let (Some(ack), Some(spooling)) =
                (node.encoder.sender().read_ack(frame), &mut node.spooling)
            else {
                return false;
            };
            spooling.spool.handle_ack(&ack);
            spooling.backlogs[link].window.handle_ack(&ack, now);
            if ack.floor() < spooling.spool.settled_floor() {
                node.announce_floor(&mut self.links, link, now);
            }
            // The next file may have been read, and found damaged.
            node.tend(&mut self.links, now);
            true
        })
    }

    /// A link's next frame: alerts, then live data, then compile logs, then the backlog.
    pub fn poll_transmit(&mut self, link: usize, now: Millis) -> Transmit {
        if let Some(free) = self.links.queues[link].blocked_until(now) {
            return Transmit::Wait(Some(free));
        }
        if self.links.queues[link].frames() == 0 && self.links.queues[link].acknowledged {
            (0..self.nodes.len()).for_each(|node| self.resend(node, link, now));
        }
        let queue = &mut self.links.queues[link];
        let Some(Waiting { bytes, ticket }) = queue.pop() else {
            let spooling = self.nodes.iter().filter_map(|node| node.spooling.as_ref());
            return Transmit::Wait(
                spooling.filter_map(|spooling| spooling.backlogs[link].deadline()).min(),
            );
        };
        queue.spend(bytes.len(), now);
        if let Some((node, number)) = ticket
            && let Some(spooling) = &mut self.nodes[node].spooling
        {
            spooling.backlogs[link].window.sent(number, now);
        }
        Transmit::Frame(bytes)
    }

    /// Frames that wait for a link.
    pub fn queued(&self, link: usize) -> usize {
        self.links.queues[link].frames()
    }

    /// Whether so much waits for a link that a source which can wait should.
    pub fn is_crowded(&self, link: usize) -> bool {
        self.links.queues[link].is_crowded()
    }

    /// Frames that a link's queue had no room for, since this was last asked.
    pub fn take_dropped(&mut self, link: usize) -> u64 {
        std::mem::take(&mut self.links.queues[link].dropped)
    }

    /// Whether a link's acknowledgements have stopped.
    pub fn is_backed_off(&self, link: usize) -> bool {
        self.spoolings().any(|spooling| spooling.backlogs[link].window.is_backed_off())
    }

    /// Whether every spooled frame was acknowledged.
    pub fn is_acknowledged(&self) -> bool {
        self.spoolings().all(|spooling| spooling.spool.is_empty())
    }

    /// What went wrong since this was last asked, for a person to read.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.links.warnings)
    }

    /// Ends every session, and syncs the spools. Go on polling the links afterwards.
    pub fn close(&mut self, now: Millis) {
        self.nodes.iter_mut().for_each(|node| node.close(&mut self.links, now));
    }

    /// Leaves each spool with only what was not acknowledged, synced.
    pub fn put_away(&mut self) -> Result<(), Error> {
        let mut spoolings = self.nodes.iter_mut().filter_map(|node| node.spooling.as_mut());
        spoolings.try_for_each(|spooling| spooling.spool.close())
    }

    fn spoolings(&self) -> impl Iterator<Item = &node::Spooling<D>> {
        self.nodes.iter().filter_map(|node| node.spooling.as_ref())
    }

    fn resend(&mut self, index: usize, link: usize, now: Millis) {
        let node = &mut self.nodes[index];
        let Some(node::Spooling { spool, backlogs, .. }) = &mut node.spooling else { return };
        let mut backlog = std::mem::take(&mut backlogs[link]);
        let is_carried = |number| {
            backlogs
                .iter()
                .any(|other| !other.window.is_backed_off() && other.window.is_in_flight(number))
        };
        let resend = backlog.next(spool, is_carried, now);
        backlogs[link] = backlog;
        for (bytes, number) in resend.frames {
            self.links.push(
                link,
                Priority::Live,
                Waiting { bytes: bytes.into(), ticket: Some((index, number)) },
            );
        }
        if resend.refused {
            node.handle_refusal(&mut self.links, link, now);
        }
        if resend.probe {
            node.announce_floor(&mut self.links, link, now);
        }
    }
}
