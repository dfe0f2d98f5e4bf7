//! The sending side of any number of links: priorities, pacing, spooling and retransmission.
//!
//! An [`Uplink`] touches no socket and reads no clock. Its caller gives it records and replies, and
//! asks it for each link's next frame. Every link carries the same frames, so a frame is sealed
//! once, and a collector that hears two links sees plain duplicates.
//!
//! A spool's disk is used within the calls that need it, unless the caller
//! [takes that work over](Uplink::use_disk_thread).

mod links;
mod loss;
mod node;
mod queue;
mod spooling;

use std::sync::Arc;

use emberwire_core::delivery::Extensions;
use emberwire_core::{Anchor, Millis};
use emberwire_delivery::Lane;
pub use emberwire_delivery::Release;
use emberwire_host::{Disk, EncodeOptions, Encoder, Error, Link};
use emberwire_schema::{Body, UnixMillis};
use links::Links;
use node::Node;
pub use queue::NodeId;
use spooling::Spooling;

pub use crate::notice::{SpoolNotice, UplinkNotice};
use crate::spool::{Job, NotLoaded};
pub use crate::spool::{Spool, SpoolError, SpoolOptions, spooled_node};

/// What a link should do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transmit {
    /// Send this frame.
    Frame(Arc<[u8]>),
    /// Ask again at this time, or after the uplink was given anything.
    Wait(Option<Millis>),
}

/// Reading and writing that a spool needs done. It holds the spool's disk until it is
/// [handed back](Uplink::finish_disk_job).
#[derive(Debug)]
#[must_use]
pub struct DiskJob<D> {
    node: NodeId,
    job: Job<D>,
}

impl<D: Disk> DiskJob<D> {
    /// Does the work, which may take as long as the disk likes.
    pub fn run(&mut self) {
        self.job.run();
    }
}

/// Encodes the records of one or more nodes, and decides what each link sends when.
///
/// A link is named by its index in the list given to [`new`](Self::new).
pub struct Uplink<D> {
    links: Links,
    nodes: Vec<Node<D>>,
    /// The node whose turn it is to send, when several have frames in one lane.
    turn: usize,
    /// The latest time that any call has given.
    now: Millis,
}

impl<D: Disk> Uplink<D> {
    /// An uplink without nodes.
    pub fn new(links: &[Link]) -> Self {
        Self { links: Links::new(links), nodes: Vec::new(), turn: 0, now: Millis(i64::MIN) }
    }

    /// Starts a session for a node. What its spool still holds will be sent again.
    pub fn add_node(
        &mut self,
        name: &str,
        options: &EncodeOptions,
        spool: Option<(D, SpoolOptions)>,
        wall: UnixMillis,
    ) -> Result<NodeId, Error> {
        let Some((disk, spool_options)) = spool else { return self.push_node(name, options, None) };
        Self::check_node(name, options)?;
        self.add_spooled_node(Spool::open(disk, name, spool_options, wall)?, options)
    }

    /// Checks that a node of this name could send with these options. Do so before opening its
    /// [`Spool`], so that a name or key that is refused leaves no mark there.
    pub fn check_node(name: &str, options: &EncodeOptions) -> Result<(), Error> {
        Encoder::start(name, None, options).map(drop)
    }

    /// Like [`add_node`](Self::add_node), for the node of a spool that is open already.
    pub fn add_spooled_node(
        &mut self,
        spool: Spool<D>,
        options: &EncodeOptions,
    ) -> Result<NodeId, Error> {
        let name = spool.node().to_owned();
        self.push_node(&name, options, Some(Spooling::new(spool, self.links.channels())))
    }

    /// Treats what a spooled node writes from now on as backlog, and not as live data. This is for
    /// records that are read from a file as fast as [`is_crowded`](Self::is_crowded) allows.
    pub fn send_as_backlog(&mut self, node: NodeId) {
        self.nodes[node.0].spooling.iter_mut().for_each(|spooling| spooling.is_backlog = true);
    }

    /// Sets a node's wall clock.
    pub fn set_anchor(&mut self, node: NodeId, anchor: Anchor) {
        self.nodes[node.0].set_anchor(anchor);
    }

    /// Encodes a record about time `at`. An alert also sends the node's unfinished batches.
    pub fn write(&mut self, node: NodeId, now: Millis, at: Millis, body: &Body) {
        self.write_needing(node, now, at, body, Extensions::NONE);
    }

    /// The extensions that a node may use: those that the collector of every link offers now.
    pub fn offer(&self, node: NodeId) -> Extensions {
        let all_answer = self.links.channels() == self.links.queues.len();
        let spooling = self.nodes[node.0].spooling.as_ref().filter(|_| all_answer);
        spooling.map_or(Extensions::NONE, |spooling| spooling.engine.offer())
    }

    /// Like [`write`](Self::write), for a control record that only a collector with these extensions
    /// can read. It stays in the spool until such a collector has acknowledged it.
    ///
    /// Returns `false` and writes nothing if the extensions are not [offered](Self::offer), or if
    /// the record is an alert: every collector must be able to read those.
    #[must_use]
    pub fn write_extended(
        &mut self,
        node: NodeId,
        now: Millis,
        at: Millis,
        body: &Body,
        needs: Extensions,
    ) -> bool {
        let is_allowed = self.offer(node).contains(needs) && !node::is_alert(body);
        if is_allowed {
            self.write_needing(node, now, at, body, needs);
        }
        is_allowed
    }

    /// Writes a spooled node's records together with the state of their source, as one step.
    ///
    /// `write` writes the records. No frame of them is sent before they and `checkpoint` are on the
    /// disk, and after a crash the spool has either both or neither. So a source that resumes from
    /// [`Spool::checkpoint`] neither skips nor repeats a record. From the first call on, write all
    /// of the node's records in this way.
    pub fn commit(
        &mut self,
        node: NodeId,
        now: Millis,
        checkpoint: Vec<u8>,
        write: impl FnOnce(&mut Self),
    ) {
        if let Some(spooling) = &mut self.nodes[node.0].spooling {
            spooling.spool.require_commits(spooling.end);
        }
        // A job that ran in between would commit some of the records with the old checkpoint.
        let had_disk_thread = std::mem::replace(&mut self.links.has_disk_thread, true);
        write(self);
        self.links.has_disk_thread = had_disk_thread;
        self.nodes[node.0].flush(&mut self.links, now);
        self.set_checkpoint(node, now, checkpoint);
    }

    /// Saves the state of a node's source with the spool's next sync, and holds back no frame for it.
    pub fn set_checkpoint(&mut self, node: NodeId, now: Millis, checkpoint: Vec<u8>) {
        if let Some(spooling) = &mut self.nodes[node.0].spooling {
            spooling.spool.set_checkpoint(checkpoint);
        }
        self.upkeep(node, now);
    }

    /// Has a node's spool synced by its next job, with its checkpoint.
    pub fn sync_soon(&mut self, node: NodeId, now: Millis) {
        if let Some(spooling) = &mut self.nodes[node.0].spooling {
            spooling.spool.sync_soon(now);
        }
        self.upkeep(node, now);
    }

    /// Encodes a node's unfinished batches, whatever their deadlines.
    pub fn flush(&mut self, node: NodeId, now: Millis) {
        self.nodes[node.0].flush(&mut self.links, now);
        self.upkeep_if_changed(node, now);
    }

    /// The newest checkpoint of a node that has reached the disk, or nothing.
    pub fn checkpoint(&self, node: NodeId) -> &[u8] {
        self.nodes[node.0].spooling.as_ref().map_or(&[], |spooling| spooling.spool.checkpoint())
    }

    /// When [`handle_timeout`](Self::handle_timeout) is due.
    pub fn deadline(&self) -> Option<Millis> {
        self.nodes.iter().filter_map(Node::deadline).min()
    }

    /// Encodes what has waited long enough, and syncs the spools that are due.
    pub fn handle_timeout(&mut self, now: Millis) {
        for index in 0..self.nodes.len() {
            if self.nodes[index].deadline().is_some_and(|due| due <= now) {
                self.nodes[index].handle_timeout(&mut self.links, now);
                self.upkeep(NodeId(index), now);
            }
        }
    }

    /// Notes that a link has opened or come back, so that its listener can join at once.
    pub fn handle_connect(&mut self, now: Millis) {
        for index in 0..self.nodes.len() {
            self.nodes[index].handle_connect(&mut self.links, now);
            self.upkeep(NodeId(index), now);
        }
    }

    /// Takes a frame that came back on a link. Returns whether it was an acknowledgement.
    pub fn handle_reply(&mut self, link: usize, frame: &[u8], now: Millis) -> bool {
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if let (Some(ack), Some(spooling)) =
                (node.encoder.sender().read_ack(frame), &mut node.spooling)
            {
                spooling.handle_ack(&mut self.links.queues[link], &ack, now);
                self.upkeep(NodeId(index), now);
                return true;
            }
        }
        false
    }

    /// A link's next frame: alerts, then live data, then compile logs, then the backlog.
    pub fn poll_transmit(&mut self, link: usize, now: Millis) -> Transmit {
        if let Some(ready) = self.links.queues[link].blocked_until(now) {
            return Transmit::Wait(Some(ready));
        }
        for index in 0..self.nodes.len() {
            self.nodes[index].handle_signals(&mut self.links, link, now);
            self.upkeep_if_changed(NodeId(index), now);
        }
        for lane in Lane::ALL {
            if let Some(frame) = self.next_frame(link, lane, now) {
                return Transmit::Frame(frame);
            }
        }
        let queue = &self.links.queues[link];
        let deadlines =
            self.spoolings().filter_map(|it| it.engine.deadline(queue.channel?, &queue.path, now));
        Transmit::Wait(deadlines.min())
    }

    /// How many frames wait for a link, apart from spooled compile logs and backlog.
    pub fn queued(&self, link: usize) -> usize {
        let queue = &self.links.queues[link];
        let spooled = self.spoolings().filter_map(|it| Some(it.engine.waiting(queue.channel?)));
        queue.frames() + spooled.sum::<usize>()
    }

    /// Whether so much waits for a link that a source which can wait should.
    pub fn is_crowded(&self, link: usize) -> bool {
        let queue = &self.links.queues[link];
        let is_behind = |channel| self.spoolings().any(|it| it.is_crowded(channel, self.now));
        queue.is_crowded() || queue.channel.is_some_and(is_behind)
    }

    /// How many frames a link's queue had no room for, since this was last asked.
    pub fn take_dropped(&mut self, link: usize) -> u64 {
        std::mem::take(&mut self.links.queues[link].dropped)
    }

    /// Whether a link's acknowledgements have stopped.
    pub fn is_backed_off(&self, link: usize) -> bool {
        let channel = self.links.queues[link].channel;
        channel.is_some_and(|channel| self.spoolings().any(|it| it.engine.is_down(channel)))
    }

    /// Whether every spooled frame was acknowledged, and every loss of the spools reported.
    pub fn is_acknowledged(&self) -> bool {
        self.spoolings().all(Spooling::is_acknowledged)
    }

    /// What the operator should hear of, since this was last asked.
    pub fn take_notices(&mut self) -> Vec<UplinkNotice> {
        std::mem::take(&mut self.links.notices)
    }

    /// Like [`take_notices`](Self::take_notices), but in words.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.take_notices().iter().map(UplinkNotice::to_string).collect()
    }

    /// Leaves the spools' reading and writing to the caller, so that no other call waits for a disk.
    ///
    /// After each call to the uplink, take every job with [`poll_disk_job`](Self::poll_disk_job),
    /// run it on a thread of its own, and hand it back.
    pub fn use_disk_thread(&mut self) {
        self.links.has_disk_thread = true;
    }

    /// The next job for a disk. A spool has at most one job out at a time.
    pub fn poll_disk_job(&mut self, now: Millis) -> Option<DiskJob<D>> {
        self.nodes.iter_mut().enumerate().find_map(|(index, node)| {
            Some(DiskJob { node: NodeId(index), job: node.spooling.as_mut()?.spool.take_job(now)? })
        })
    }

    /// Takes a job back, and first runs it if the caller has not. Poll the links afterwards.
    pub fn finish_disk_job(&mut self, mut done: DiskJob<D>, now: Millis) {
        done.run();
        if let Some(spooling) = &mut self.nodes[done.node.0].spooling {
            spooling.spool.finish_job(done.job, now);
        }
        self.upkeep(done.node, now);
    }

    /// Whether any job has been taken and not handed back.
    pub fn is_disk_busy(&self) -> bool {
        self.spoolings().any(|spooling| spooling.spool.is_job_running())
    }

    /// Ends every session, and syncs the spools. Go on polling the links afterwards.
    pub fn close(&mut self, now: Millis) {
        for index in 0..self.nodes.len() {
            self.nodes[index].close(&mut self.links, now);
            self.upkeep(NodeId(index), now);
        }
    }

    /// Leaves each spool with only what was not acknowledged, synced. This always waits for the
    /// disks, and fails for a spool whose [job is out](Self::is_disk_busy).
    pub fn compact(&mut self) -> Result<(), Error> {
        let results = self.nodes.iter_mut().map(|node| node.compact(&mut self.links, self.now));
        results.fold(Ok(()), Result::and)
    }

    /// Another name for [`compact`](Self::compact).
    pub fn put_away(&mut self) -> Result<(), Error> {
        self.compact()
    }

    fn push_node(
        &mut self,
        name: &str,
        options: &EncodeOptions,
        spooling: Option<Spooling<D>>,
    ) -> Result<NodeId, Error> {
        let id = NodeId(self.nodes.len());
        self.nodes.push(Node::new(id, name, options, spooling)?);
        Ok(id)
    }

    fn write_needing(
        &mut self,
        node: NodeId,
        now: Millis,
        at: Millis,
        body: &Body,
        needs: Extensions,
    ) {
        self.nodes[node.0].write(&mut self.links, now, at, body, needs);
        self.upkeep_if_changed(node, now);
    }

    /// A lane's next frame. Nodes take turns, so that one's backlog does not hold up another's.
    fn next_frame(&mut self, link: usize, lane: Lane, now: Millis) -> Option<Arc<[u8]>> {
        if let Some(frame) = self.links.queues[link].pop(lane, now) {
            return Some(frame);
        }
        let count = self.nodes.len();
        let index = (self.turn..self.turn + count)
            .map(|at| at % count)
            .find(|&at| self.feed(NodeId(at), link, lane, now))?;
        self.turn = index + 1;
        self.links.queues[link].pop(lane, now)
    }

    /// Has a node put a lane's next frame into a link's queue. Returns whether it did.
    fn feed(&mut self, node: NodeId, link: usize, lane: Lane, now: Millis) -> bool {
        while let Some(spooling) = &mut self.nodes[node.0].spooling {
            match spooling.feed(&mut self.links.queues[link], node, lane, now) {
                Ok(has_fed) => return has_fed,
                Err(NotLoaded) if self.links.has_disk_thread || !spooling.spool.can_read(now) => {
                    break;
                }
                Err(NotLoaded) => self.upkeep(node, now),
            }
        }
        false
    }

    fn upkeep(&mut self, node: NodeId, now: Millis) {
        self.now = self.now.max(now);
        self.nodes[node.0].upkeep(&mut self.links, now);
    }

    /// Most records make no frame, and so nothing for a spool to do.
    fn upkeep_if_changed(&mut self, node: NodeId, now: Millis) {
        if self.nodes[node.0].spooling.as_ref().is_some_and(|spooling| spooling.has_changed) {
            self.upkeep(node, now);
        }
    }

    fn spoolings(&self) -> impl Iterator<Item = &Spooling<D>> {
        self.nodes.iter().filter_map(|node| node.spooling.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use emberwire_host::{Directory, Now, ReadEvent, Receiver, ReceiverOptions};
    use emberwire_schema::Record;

    use super::queue::Queued;
    use super::*;

    #[test]
    fn the_node_whose_compile_log_a_link_has_broken_is_the_one_that_starts_a_new_segment() {
        let mut uplink = Uplink::<Directory>::new(&["-".parse().unwrap()]);
        let (mut options, now) = (EncodeOptions::default(), Millis(0));
        options.tagged = true;
        let [mcu, other] = ["mcu", "other"]
            .map(|name| uplink.add_node(name, &options, None, UnixMillis(0)).unwrap());
        let compile = |uplink: &mut Uplink<_>, node, stage: u8| {
            uplink.write(node, now, now, &Body::Compilation([0x10, stage][..].into()));
            uplink.flush(node, now);
        };
        compile(&mut uplink, mcu, 1);
        // The other node fills the lane, which pushes out the start of the first node's segment.
        let flood = Queued { bytes: vec![0; 4 << 20].into(), node: other, is_controlled: false };
        uplink.links.queues[0].push(Lane::Compile, flood);
        assert!(uplink.links.queues[0].pop(Lane::Compile, now).is_some());
        compile(&mut uplink, other, 2);
        compile(&mut uplink, mcu, 3);

        let mut receiver = Receiver::new(ReceiverOptions::default());
        while let Transmit::Frame(frame) = uplink.poll_transmit(0, now) {
            receiver.handle_frame(&frame, Now::default());
        }
        let entries = std::iter::from_fn(|| receiver.pop_event()).filter_map(|event| match event {
            ReadEvent::Record(Record { node, body: Body::Compilation(entry), .. }) => {
                Some(format!("{node} {}", entry[1]))
            }
            _ => None,
        });
        assert_eq!(entries.collect::<Vec<_>>(), ["other 2", "mcu 3"]);
    }
}
