//! Boxes and collectors, each on a disk of its own, and the network between them.

use emberwire_collector::Collector;
use emberwire_core::{Clock, Millis};
use emberwire_host::{Now, ReadEvent};
use emberwire_netsim::Net;
use emberwire_node::uplink::Uplink;
use emberwire_schema::{Body, UnixMillis};
use fastrand::Rng;

use crate::disk::{Faults, SimDisk};
use crate::edge::{Address, Agent, Edge};
use crate::setup::{GENESIS, HOUR, SECOND, Setup};
use crate::workload;

/// A record that an agent was given.
pub struct Written {
    pub body: Body,
    pub at: i64,
    /// Which start of an agent it belongs to.
    pub run: u32,
    /// Whether a crash came too soon after it, so that it may be lost.
    pub at_risk: bool,
    pub clock: Clock,
    /// When a collector first handed it out, if collectors are asked to.
    pub arrived: Option<i64>,
}

pub struct Host {
    pub store: SimDisk,
    pub running: Option<RunningHost>,
}

pub struct RunningHost {
    pub collector: Collector<SimDisk, Address>,
    disk: SimDisk,
    started: i64,
}

pub struct World {
    pub now: i64,
    pub setup: Setup,
    pub rng: Rng,
    pub edges: Vec<Edge>,
    pub hosts: Vec<Host>,
    /// The box and the collector that the methods act on.
    pub edge: usize,
    pub host: usize,
    pub up: Net<Address>,
    pub down: Net<Address>,
    /// The milliseconds by which the collectors' wall clock is wrong.
    pub host_skew: i64,
    pub written: Vec<Written>,
    /// What the agents and the collectors have said.
    pub warnings: Vec<String>,
    /// The last acknowledgement that reached an agent.
    pub last_ack: Option<(Address, Vec<u8>)>,
    /// A capture of what went to links that do not acknowledge.
    pub tap: Vec<u8>,
    runs: u32,
}

impl World {
    /// Nothing is running yet.
    pub fn new(seed: u64, setup: Setup) -> Self {
        let mut rng = Rng::with_seed(seed);
        let host = |_| Host { store: SimDisk::new(rng.fork()), running: None };
        Self {
            now: 0,
            hosts: (0..setup.collectors).map(host).collect(),
            edges: vec![Edge::new(SimDisk::new(rng.fork()))],
            edge: 0,
            host: 0,
            up: Net::new(setup.weather, rng.fork()),
            down: Net::new(setup.weather, rng.fork()),
            host_skew: 0,
            written: Vec::new(),
            warnings: Vec::new(),
            last_ack: None,
            tap: Vec::new(),
            runs: 0,
            setup,
            rng,
        }
    }

    /// Both sides are running, with true clocks.
    pub fn running(setup: Setup) -> Self {
        let mut world = Self::new(0, setup);
        world.start_host();
        world.start_agent(0);
        world
    }

    pub fn spool(&self) -> &SimDisk {
        &self.edges[self.edge].spool
    }

    pub fn store(&self) -> &SimDisk {
        &self.hosts[self.host].store
    }

    pub fn agent(&mut self) -> Option<&mut Agent> {
        self.edges[self.edge].agent.as_mut()
    }

    pub fn uplink(&mut self) -> &mut Uplink<SimDisk> {
        &mut self.agent().expect("no agent is running").uplink
    }

    pub fn collector(&self) -> Option<&Collector<SimDisk, Address>> {
        self.hosts[self.host].running.as_ref().map(|host| &host.collector)
    }

    pub fn has_said(&self, words: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(words))
    }

    /// Starts the agent, on a box whose clock is wrong by `skew`.
    pub fn start_agent(&mut self, skew: i64) {
        let edge = &mut self.edges[self.edge];
        edge.agent = Agent::start(&edge.spool, &self.setup, self.now, skew);
        if edge.agent.is_none() && edge.spool.faults().syncs == 0 {
            return self.expose(self.edge);
        }
        self.runs += 1;
        (edge.run, edge.port) = (self.runs, edge.port + 1);
        let is_synced = edge.spool.faults().syncs == 0;
        edge.unsynced.drain(..).for_each(|number| self.written[number].at_risk |= !is_synced);
    }

    pub fn start_host(&mut self) {
        let (disk, started) = (self.store().mount(), self.now);
        match Collector::open(disk.clone(), self.setup.collector.clone(), self.host_time(started)) {
            _ if disk.is_dead() => {}
            Err(_) if disk.faults() != Faults::default() => {}
            opened => {
                self.hosts[self.host].running =
                    Some(RunningHost { collector: opened.unwrap(), disk, started });
            }
        }
    }

    /// Ends the agent as SIGTERM does when nobody answers.
    pub fn stop_agent(&mut self) {
        let edge = &mut self.edges[self.edge];
        let Some(agent) = &mut edge.agent else { return };
        let is_compacted = agent.stop(self.now);
        assert!(is_compacted || agent.disk.is_dead() || agent.disk.faults() != Faults::default());
        if is_compacted && !agent.disk.is_dead() {
            self.end_agent(self.edge);
        } else if !agent.disk.is_dead() {
            edge.spool.kill(false);
        }
        self.bury();
    }

    pub fn stop_host(&mut self) {
        if let Some(mut host) = self.hosts[self.host].running.take() {
            host.collector.close(self.host_time(host.started));
        }
    }

    pub fn set_spool_faults(&mut self, faults: Faults) {
        self.edges[self.edge].set_faults(faults, self.now);
    }

    /// Gives the agent the record that `make` makes of the next number.
    pub fn write(&mut self, make: impl FnOnce(usize, &mut Rng) -> Body) {
        self.write_with(make, |agent, now, body| agent.uplink.write(agent.node, now, now, body));
    }

    /// Like [`write`](Self::write), but `give` hands the record over.
    pub fn write_with(
        &mut self,
        make: impl FnOnce(usize, &mut Rng) -> Body,
        give: impl FnOnce(&mut Agent, Millis, &Body),
    ) {
        self.bury();
        let edge = &mut self.edges[self.edge];
        let Some(agent) = &mut edge.agent else { return };
        let body = make(self.written.len(), &mut self.rng);
        give(agent, agent.time(self.now), &body);
        agent.wake = Some(self.now);
        let (at, run, clock) = (self.now, edge.run, agent.clock);
        self.written.push(Written { body, at, run, at_risk: false, clock, arrived: None });
        self.bury();
    }

    /// Writes a sample each second.
    pub fn sample_for(&mut self, seconds: i64) {
        for _ in 0..seconds {
            self.write(workload::sample);
            self.run_for(SECOND);
        }
    }

    /// Takes both directions down for a while.
    pub fn cut_link(&mut self, duration: i64) {
        (self.up.down_until, self.down.down_until) = (self.now + duration, self.now + duration);
    }

    pub fn run_for(&mut self, duration: i64) {
        let end = self.now + duration;
        self.bury();
        while let Some(next) = self.next_event().filter(|&next| next <= end) {
            self.now = self.now.max(next);
            self.turn_of_hosts();
            self.turn_of_agents();
            self.bury();
        }
        self.now = end;
    }

    /// Closes the agent's session, and runs until its spool is empty.
    pub fn drain(&mut self) {
        let now = self.now;
        let agent = self.agent().expect("no agent is running");
        agent.uplink.close(agent.time(now));
        agent.wake = Some(now);
        let give_up = now.max(self.up.down_until).max(self.down.down_until) + 4 * HOUR;
        while !self.uplink().is_acknowledged() {
            assert!(self.now < give_up, "the spool never empties: {:?}", self.warnings.last());
            self.run_for(SECOND);
        }
        self.stop_agent();
    }

    fn next_event(&self) -> Option<i64> {
        let agents = self.edges.iter().filter_map(|edge| edge.agent.as_ref()?.next_event());
        let hosts = self.hosts.iter().filter_map(|host| host.running.as_ref());
        let hosts = hosts.map(|host| host.started + host.collector.deadline().0);
        agents.chain(hosts).chain(self.up.next_event()).chain(self.down.next_event()).min()
    }

    fn host_time(&self, started: i64) -> Now {
        let wall = UnixMillis(GENESIS + self.now + self.host_skew);
        Now { elapsed: Millis(self.now - started), wall }
    }

    fn turn_of_hosts(&mut self) {
        let origin = self.host_time(0);
        let time =
            |host: &RunningHost| Now { elapsed: Millis(origin.elapsed.0 - host.started), ..origin };
        while let Some((from, frame)) = self.up.receive(self.now) {
            let index = from.link % self.hosts.len();
            if let Some(host) = &mut self.hosts[index].running {
                host.collector.handle_frame(Some(from), &frame, time(host));
            }
        }
        for host in self.hosts.iter_mut().filter_map(|host| host.running.as_mut()) {
            host.collector.handle_timeout(time(host));
            while let Some((to, ack)) = host.collector.poll_ack().filter(|_| !host.disk.is_dead()) {
                self.down.send(self.now, to, &ack);
            }
            while let Some(event) = host.collector.pop_event() {
                match event {
                    ReadEvent::Notice(notice) => self.warnings.push(notice.to_string()),
                    ReadEvent::Record(record) if !matches!(record.body, Body::Loss { .. }) => {
                        self.written[workload::number(&record.body)]
                            .arrived
                            .get_or_insert(self.now);
                    }
                    _ => {}
                }
            }
        }
    }

    fn turn_of_agents(&mut self) {
        while let Some((to, ack)) = self.down.receive(self.now) {
            let edge = &mut self.edges[to.edge];
            if let Some(agent) = edge.agent.as_mut().filter(|_| to.port == edge.port) {
                agent.uplink.handle_reply(to.link, &ack, agent.time(self.now));
                agent.wake = Some(self.now);
                self.last_ack = Some((to, ack));
            }
        }
        for (index, edge) in self.edges.iter_mut().enumerate() {
            let Some(agent) = &mut edge.agent else { continue };
            let from = Address { edge: index, link: 0, port: edge.port };
            agent.take_turn(from, &self.setup, self.now, &mut self.up, &mut self.tap);
            self.warnings.extend(agent.uplink.take_warnings());
        }
    }

    /// Drops the processes that were killed, and notes what the manual lets that cost.
    fn bury(&mut self) {
        self.hosts.iter_mut().for_each(|host| _ = host.running.take_if(|it| it.disk.is_dead()));
        for index in 0..self.edges.len() {
            if !self.edges[index].agent.as_ref().is_some_and(|agent| agent.disk.is_dead()) {
                continue;
            }
            self.end_agent(index);
            let edge = &mut self.edges[index];
            // A frame can wait for the job that is running, and then for its own.
            let in_memory = i64::from(self.setup.encode.max_delay.unwrap())
                + 3 * self.setup.disk_delay.unwrap_or(0);
            let unsynced = in_memory + i64::from(self.setup.spool.sync_every);
            let failing = edge.unwritable.as_ref().filter(|span| span.end > self.now);
            let since = failing.map_or(self.now - in_memory, |span| span.start - unsynced);
            for (number, it) in
                self.written.iter_mut().enumerate().filter(|(_, it)| it.run == edge.run)
            {
                it.at_risk |= it.at >= since;
                edge.unsynced.extend((it.at >= self.now - unsynced).then_some(number));
            }
            self.expose(index);
        }
    }

    fn end_agent(&mut self, index: usize) {
        let Some(mut agent) = self.edges[index].agent.take() else { return };
        self.warnings.extend(agent.uplink.take_warnings());
        agent.empty_into_tap(&self.setup, self.now, &mut self.tap);
    }

    fn expose(&mut self, index: usize) {
        let edge = &mut self.edges[index];
        if edge.spool.lost_power() {
            edge.unsynced.drain(..).for_each(|number| self.written[number].at_risk = true);
        }
    }
}
