//! A box: its spool, and the agent that may be running on it.

use emberwire_core::{Anchor, Clock, Millis};
use emberwire_netsim::Net;
use emberwire_node::uplink::{DiskJob, NodeId, Transmit, Uplink};
use emberwire_schema::UnixMillis;

use crate::disk::{Faults, SimDisk};
use crate::setup::{GENESIS, MINUTE, NODE, Setup};

/// Where a datagram comes from or goes to: one link of one box, behind a NAT's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub edge: usize,
    pub link: usize,
    pub port: u32,
}

pub struct Agent {
    pub uplink: Uplink<SimDisk>,
    pub node: NodeId,
    pub disk: SimDisk,
    pub started: i64,
    pub clock: Clock,
    /// When a link wants to be asked again.
    pub wake: Option<i64>,
    /// The job that the disk is busy with, and until when.
    job: Option<(DiskJob<SimDisk>, i64)>,
}

impl Agent {
    /// Starts on a box whose clock is wrong by `skew`, unless its disk does not let it.
    pub fn start(spool: &SimDisk, setup: &Setup, now: i64, skew: i64) -> Option<Self> {
        let (disk, mut uplink) = (spool.mount(), Uplink::new(&setup.links));
        let wall = UnixMillis(GENESIS + now + skew);
        let node =
            match uplink.add_node(NODE, &setup.encode, Some((disk.clone(), setup.spool)), wall) {
                _ if disk.is_dead() => return None,
                Err(_) if disk.faults() != Faults::default() => return None,
                added => added.unwrap(),
            };
        if setup.disk_delay.is_some() {
            uplink.use_disk_thread();
        }
        let (clock, wake) = (Clock::Unsynced, Some(now));
        let mut agent = Self { uplink, node, disk, started: now, clock, wake, job: None };
        agent.set_clock(skew);
        Some(agent)
    }

    pub fn time(&self, now: i64) -> Millis {
        Millis(now - self.started)
    }

    /// Steps the clock. Only a true one is taken as synced.
    pub fn set_clock(&mut self, skew: i64) {
        self.clock = if skew == 0 { Clock::Synced } else { Clock::Unsynced };
        let anchor = Anchor { unix_at_zero: GENESIS + self.started + skew, clock: self.clock };
        self.uplink.set_anchor(self.node, anchor);
    }

    /// Closes the session and puts the spool away. Returns whether the disk allowed that.
    pub fn stop(&mut self, now: i64) -> bool {
        let now = self.time(now);
        self.uplink.close(now);
        if let Some((job, _)) = self.job.take() {
            self.uplink.finish_disk_job(job, now);
        }
        self.uplink.compact().is_ok()
    }

    pub fn next_event(&self) -> Option<i64> {
        let timeout = self.uplink.deadline().map(|due| self.started + due.0);
        [timeout, self.wake, self.job.as_ref().map(|&(_, done)| done)].into_iter().flatten().min()
    }

    /// Takes the frames that wait for links which do not acknowledge.
    pub fn empty_into_tap(&mut self, setup: &Setup, now: i64, tap: &mut Vec<u8>) {
        for (link, _) in setup.links.iter().enumerate().filter(|(_, link)| !link.ack) {
            while let Transmit::Frame(frame) = self.uplink.poll_transmit(link, self.time(now)) {
                emberwire_host::append_frame(tap, &frame);
            }
        }
    }

    /// Does all that is due. Frames for links that do not acknowledge go to `tap`.
    pub fn take_turn(
        &mut self,
        from: Address,
        setup: &Setup,
        now: i64,
        net: &mut Net<Address>,
        tap: &mut Vec<u8>,
    ) {
        let time = self.time(now);
        if self.next_event().is_none_or(|next| next > now) {
            return;
        }
        if let Some((job, _)) = self.job.take_if(|(_, done)| *done <= now) {
            self.uplink.finish_disk_job(job, time);
        }
        self.uplink.handle_timeout(time);
        self.wake = None;
        self.empty_into_tap(setup, now, tap);
        for (link, _) in setup.links.iter().enumerate().filter(|(_, link)| link.ack) {
            while !self.disk.is_dead() {
                match self.uplink.poll_transmit(link, time) {
                    Transmit::Frame(frame) => net.send(now, Address { link, ..from }, &frame),
                    Transmit::Wait(until) => {
                        assert!(until.is_none_or(|until| until > time), "a link would spin");
                        self.wake =
                            until.map(|it| self.started + it.0).into_iter().chain(self.wake).min();
                        break;
                    }
                }
            }
        }
        if let Some(delay) = setup.disk_delay.filter(|_| self.job.is_none()) {
            self.job = self.uplink.poll_disk_job(time).map(|job| (job, now + delay));
        }
        let is_settled = self.uplink.deadline().is_none_or(|due| due > time);
        assert!(is_settled || self.disk.is_dead(), "the agent would spin");
    }
}

pub struct Edge {
    pub spool: SimDisk,
    pub agent: Option<Agent>,
    /// The NAT's port for the agent. Replies to an earlier one go nowhere.
    pub port: u32,
    /// Counts the starts of all agents, and says which this one was.
    pub run: u32,
    /// Records that a killed agent left unsynced. The next one syncs them as it starts.
    pub unsynced: Vec<usize>,
    /// The span in which the disk could not be relied on to take frames.
    pub unwritable: Option<std::ops::Range<i64>>,
}

impl Edge {
    pub fn new(spool: SimDisk) -> Self {
        Self { spool, agent: None, port: 0, run: 0, unsynced: Vec::new(), unwritable: None }
    }

    pub fn set_faults(&mut self, faults: Faults, now: i64) {
        self.spool.set_faults(faults);
        let ongoing = self.unwritable.take().filter(|span| span.end > now);
        // The agent tries a disk that has failed again within half a minute.
        self.unwritable = match faults.is_full || faults.syncs > 0 {
            true => Some(ongoing.map_or(now, |span| span.start)..i64::MAX),
            false => ongoing.map(|span| span.start..span.end.min(now + 2 * MINUTE)),
        };
    }
}
