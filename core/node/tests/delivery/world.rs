//! An agent and a collector, each on a disk of its own, and the network between them.

use emberwire_collector::{Collector, collector};
use emberwire_core::{Anchor, Clock, Millis};
use emberwire_host::{EncodeOptions, Link, Now};
use emberwire_node::uplink::{NodeId, SpoolOptions, Transmit, Uplink};
use emberwire_schema::{Body, UnixMillis};
use fastrand::Rng;

use crate::disk::SimDisk;
use crate::net::{Address, Net, Weather};

pub const NODE: &str = "box-7";
/// The true time at the world's time 0, in 2026.
pub const GENESIS: i64 = 1_790_000_000_000;
pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

#[derive(Clone, Debug)]
pub struct Setup {
    pub links: Vec<Link>,
    pub encode: EncodeOptions,
    pub spool: SpoolOptions,
    pub collector: collector::Options,
    pub weather: Weather,
}

impl Default for Setup {
    fn default() -> Self {
        let mut encode = EncodeOptions::default();
        (encode.batch, encode.max_delay) = (10, Some(10_000));
        Self {
            links: vec!["udp://collector:7355".parse().unwrap()],
            encode,
            spool: SpoolOptions::default(),
            collector: collector::Options::default(),
            weather: Weather::default(),
        }
    }
}

/// A record that the agent was given.
pub struct Written {
    pub body: Body,
    pub at: i64,
    /// Counts the agent's starts.
    pub boot: u32,
    /// Whether a crash came too soon after it, so that it may be lost.
    pub at_risk: bool,
    pub clock: Clock,
}

pub struct Agent {
    pub uplink: Uplink<SimDisk>,
    node: NodeId,
    disk: SimDisk,
    started: i64,
    clock: Clock,
    /// When a link wants to be asked again.
    wake: Option<i64>,
}

pub struct Host {
    pub collector: Collector<SimDisk, Address>,
    disk: SimDisk,
    started: i64,
}

pub struct World {
    pub now: i64,
    pub setup: Setup,
    pub rng: Rng,
    pub agent: Option<Agent>,
    pub host: Option<Host>,
    pub spool: SimDisk,
    pub store: SimDisk,
    pub up: Net,
    pub down: Net,
    /// The NAT's port for the agent. Replies to an earlier one go nowhere.
    pub port: u32,
    /// Milliseconds by which the collector's wall clock is wrong.
    pub host_skew: i64,
    pub written: Vec<Written>,
    pub warnings: Vec<String>,
    boots: u32,
    /// Records that a killed agent left unsynced. The next one syncs them as it starts.
    unsynced: Vec<usize>,
}

impl World {
    /// Nothing is running yet.
    pub fn new(seed: u64, setup: Setup) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            now: 0,
            agent: None,
            host: None,
            spool: SimDisk::new(rng.fork()),
            store: SimDisk::new(rng.fork()),
            up: Net::new(setup.weather, rng.fork()),
            down: Net::new(setup.weather, rng.fork()),
            port: 0,
            host_skew: 0,
            written: Vec::new(),
            warnings: Vec::new(),
            boots: 0,
            unsynced: Vec::new(),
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

    /// Starts the agent, on a box whose clock is wrong by `skew`.
    pub fn start_agent(&mut self, skew: i64) {
        let (disk, mut uplink) = (self.spool.mount(), Uplink::new(&self.setup.links));
        let (spool, wall) = ((disk.clone(), self.setup.spool), GENESIS + self.now + skew);
        match uplink.add_node(NODE, &self.setup.encode, Some(spool), UnixMillis(wall)) {
            _ if disk.is_dead() => self.expose(),
            Ok(node) => {
                self.unsynced.clear();
                (self.boots, self.port) = (self.boots + 1, self.port + 1);
                let (started, clock) = (self.now, Clock::Unsynced);
                self.agent =
                    Some(Agent { uplink, node, disk, started, clock, wake: Some(started) });
                self.set_clock(skew);
            }
            Err(error) => panic!("the agent does not start: {error}"),
        }
    }

    /// Steps the agent's clock. Only a true one is taken as synced.
    pub fn set_clock(&mut self, skew: i64) {
        let Some(agent) = &mut self.agent else { return };
        agent.clock = if skew == 0 { Clock::Synced } else { Clock::Unsynced };
        let anchor = Anchor { unix_at_zero: GENESIS + agent.started + skew, clock: agent.clock };
        agent.uplink.set_anchor(agent.node, anchor);
    }

    pub fn start_host(&mut self) {
        let (disk, started) = (self.store.mount(), self.now);
        let now = self.host_time(started);
        match Collector::open(disk.clone(), self.setup.collector.clone(), now) {
            _ if disk.is_dead() => {}
            opened => self.host = Some(Host { collector: opened.unwrap(), disk, started }),
        }
    }

    /// Ends the agent as SIGTERM does when nobody answers.
    pub fn stop_agent(&mut self) {
        let Some(agent) = &mut self.agent else { return };
        agent.uplink.close(Millis(self.now - agent.started));
        let put_away = agent.uplink.put_away();
        self.warnings.extend(agent.uplink.take_warnings());
        if !agent.disk.is_dead() {
            put_away.unwrap();
            self.agent = None;
        }
        self.bury();
    }

    pub fn stop_host(&mut self) {
        if let Some(mut host) = self.host.take() {
            host.collector.close(self.host_time(host.started));
        }
    }

    /// Gives the agent the record that `make` makes of the next number.
    pub fn write(&mut self, make: impl FnOnce(usize, &mut Rng) -> Body) {
        self.bury();
        let Some(agent) = &mut self.agent else { return };
        let (body, now) =
            (make(self.written.len(), &mut self.rng), Millis(self.now - agent.started));
        agent.uplink.write(agent.node, now, now, &body);
        agent.wake = Some(self.now);
        let (at, boot, clock) = (self.now, self.boots, agent.clock);
        self.written.push(Written { body, at, boot, at_risk: false, clock });
        self.bury();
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
            self.turn_of_host();
            self.turn_of_agent();
            self.bury();
        }
        self.now = end;
    }

    /// Closes the agent's session, and runs until its spool is empty.
    pub fn drain(&mut self) {
        let agent = self.agent.as_mut().unwrap();
        agent.uplink.close(Millis(self.now - agent.started));
        agent.wake = Some(self.now);
        let give_up = self.now.max(self.up.down_until).max(self.down.down_until) + 4 * HOUR;
        while !self.agent.as_ref().unwrap().uplink.is_acknowledged() {
            assert!(self.now < give_up, "the spool never empties: {:?}", self.warnings);
            self.run_for(SECOND);
        }
        self.stop_agent();
    }

    fn next_event(&self) -> Option<i64> {
        let agent = self.agent.iter().flat_map(|agent| {
            agent.uplink.deadline().map(|due| agent.started + due.0).into_iter().chain(agent.wake)
        });
        let host = self.host.iter().map(|host| host.started + host.collector.deadline().0);
        agent.chain(host).chain(self.up.next_arrival()).chain(self.down.next_arrival()).min()
    }

    fn host_time(&self, started: i64) -> Now {
        let wall = UnixMillis(GENESIS + self.now + self.host_skew);
        Now { elapsed: Millis(self.now - started), wall }
    }

    fn turn_of_host(&mut self) {
        let now = self.host_time(self.host.as_ref().map_or(0, |host| host.started));
        while let Some((from, frame)) = self.up.receive(self.now) {
            self.host
                .iter_mut()
                .for_each(|it| _ = it.collector.handle_frame(Some(from), &frame, now));
        }
        let Some(Host { collector, disk, .. }) = &mut self.host else { return };
        collector.handle_timeout(now);
        while let Some((to, ack)) = collector.poll_ack().filter(|_| !disk.is_dead()) {
            self.down.send(self.now, to, &ack);
        }
        while collector.pop().is_some() {}
    }

    fn turn_of_agent(&mut self) {
        while let Some((to, ack)) = self.down.receive(self.now) {
            if let Some(agent) = self.agent.as_mut().filter(|_| to.port == self.port) {
                agent.uplink.handle_reply(to.link, &ack, Millis(self.now - agent.started));
                agent.wake = Some(self.now);
            }
        }
        let Some(Agent { uplink, disk, started, wake, .. }) = &mut self.agent else { return };
        let now = Millis(self.now - *started);
        if uplink.deadline().is_some_and(|due| due <= now) {
            uplink.handle_timeout(now);
        } else if wake.is_none_or(|wake| wake > self.now) {
            return;
        }
        *wake = None;
        for link in 0..self.setup.links.len() {
            while !disk.is_dead() {
                match uplink.poll_transmit(link, now) {
                    Transmit::Frame(frame) => {
                        self.up.send(self.now, Address { link, port: self.port }, &frame);
                    }
                    Transmit::Wait(until) => {
                        assert!(until.is_none_or(|until| until > now), "a link would spin");
                        *wake =
                            until.map(|until| *started + until.0).into_iter().chain(*wake).min();
                        break;
                    }
                }
            }
        }
        self.warnings.extend(uplink.take_warnings());
    }

    /// Drops the processes that were killed, and notes what the manual lets that cost.
    fn bury(&mut self) {
        self.host.take_if(|host| host.disk.is_dead());
        if self.agent.take_if(|agent| agent.disk.is_dead()).is_some() {
            let since = self.now - i64::from(self.setup.encode.max_delay.unwrap());
            let unsynced_since = since - i64::from(self.setup.spool.sync_every);
            let recent = self.written.iter_mut().enumerate().rev();
            for (number, it) in
                recent.take_while(|(_, it)| it.boot == self.boots && it.at >= unsynced_since)
            {
                it.at_risk |= it.at >= since;
                self.unsynced.push(number);
            }
            self.expose();
        }
    }

    fn expose(&mut self) {
        if self.spool.lost_power() {
            self.unsynced.drain(..).for_each(|number| self.written[number].at_risk = true);
        }
    }
}
