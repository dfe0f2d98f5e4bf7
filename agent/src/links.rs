//! Takes records from the outbox to the links.
//!
//! The logic is [`emberwire_node::uplink`]. Here it gets a clock, and a thread for each link, so that
//! a link which blocks holds up nothing else.

mod clock;
mod file;
mod handle;
mod relay;
mod serial;
mod settings;
mod shared;
mod timeline;
mod udp;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clock::WallClock;
use emberwire_core::{Anchor, Clock, Millis};
use emberwire_host::{Endpoint, Link};
use emberwire_node::uplink::NodeId;
use emberwire_schema::Body;
use handle::LinkHandle;
use settings::Settings;
use shared::{LinkStatus, Shared, State};

use crate::config::links::LinkSettings;
use crate::config::sampling::SamplingSettings;
use crate::log::say;
use crate::outbox::{Drain, Next, QueuedRecord};
use crate::schedule::Shutdown;
use crate::source::Sources;

/// How often the inventory is sent again, for listeners that joined late.
const INVENTORY_EVERY: Duration = Duration::from_secs(3600);
/// A link that takes nothing for this long is not waited for.
const STALLED: Duration = Duration::from_secs(5);
/// How long the links get after a signal. What is spooled waits for the next start.
const PARTING: Duration = Duration::from_secs(3);
/// Rows that are replayed faster than this stand for no live box. They are sent as a backlog, which
/// takes only what the link has to spare.
const FASTEST_LIVE_REPLAY: Duration = Duration::from_millis(10);
/// The longest sleep while waiting for something that a signal must interrupt.
const NAP: Duration = Duration::from_millis(100);

/// The open links, and this node's session.
pub struct Links {
    shared: Arc<Shared>,
    links: Vec<Link>,
    node: NodeId,
    spools: bool,
    clock: WallClock,
    /// A replay's times are its rows' own, so it keeps one anchor whatever the box's clock does.
    replay: Option<Anchor>,
    inventory: Option<(Body, Instant)>,
}

impl Links {
    /// Opens the links and the spool, and starts any relay as one of the sources.
    pub fn open(
        config: &LinkSettings,
        sampling: &SamplingSettings,
        sources: &Sources,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let settings = Settings::new(config, sampling.interval())?;
        let shared = Shared::start(&config.to, config.spool.is_some(), shutdown.clone())?;
        let mut clock = WallClock::new(shared.timeline.clone(), config.clock.unwrap_or_default());
        let anchor = clock.anchor();
        let replay = sampling.replay.is_some().then_some(Anchor { clock: Clock::Synced, ..anchor });
        let node = settings.add_node(
            &shared,
            &settings.node,
            settings.spool.clone(),
            replay.unwrap_or(anchor),
        )?;
        if replay.is_some() && sampling.interval() < FASTEST_LIVE_REPLAY {
            shared.change(|uplink, _| uplink.send_as_backlog(node));
        }
        for (index, link) in config.to.iter().enumerate() {
            let handle = LinkHandle::new(&shared, index, link);
            match &link.endpoint {
                Endpoint::Udp(target) => udp::start(handle, target)?,
                Endpoint::Serial { path, baud } => {
                    serial::start(handle, path, *baud, config.to.len() == 1)?
                }
                Endpoint::File(path) => file::start(handle, Some(path))?,
                Endpoint::Stdio => file::start(handle, None)?,
                _ => bail!("cannot send to {link}"),
            }
        }
        relay::start(config, settings, &shared, clock.clone(), sources)?;
        let (links, spools) = (config.to.clone(), config.spool.is_some());
        Ok(Self { shared, links, node, spools, clock, replay, inventory: None })
    }

    /// Sends all that comes, and after the last record whatever is still waiting.
    pub fn run(mut self, drain: &Drain) -> Result<()> {
        loop {
            let since_inventory =
                self.inventory.as_ref().map_or(Duration::ZERO, |(_, sent)| sent.elapsed());
            match drain.next(INVENTORY_EVERY.saturating_sub(since_inventory)) {
                Next::Record(record) => self.write(record),
                Next::Idle => {}
                Next::Closed => return self.finish(),
            }
            if let Some((body, _)) =
                self.inventory.take_if(|(_, sent)| sent.elapsed() >= INVENTORY_EVERY)
            {
                self.write(QueuedRecord { at: Instant::now(), recorded: None, body });
            }
        }
    }

    fn write(&mut self, QueuedRecord { at, recorded, body }: QueuedRecord) {
        let anchor = self.replay.unwrap_or_else(|| self.clock.anchor());
        let at = match recorded {
            Some(time) => Millis(time.0.wrapping_sub(anchor.unix_at_zero)),
            None => self.shared.timeline.millis(at),
        };
        if recorded.is_some() {
            self.wait_for_links(|state, link| state.uplink.is_crowded(link));
        }
        self.shared.change(|uplink, now| {
            uplink.set_anchor(self.node, anchor);
            uplink.write(self.node, now, at, &body);
        });
        if let Body::Inventory(_) = body {
            self.inventory = Some((body, Instant::now()));
        }
    }

    /// Waits while any link that still moves is `busy`.
    fn wait_for_links(&self, busy: impl Fn(&State, usize) -> bool) {
        self.shared.wait_while(NAP, |state| {
            let is_moving = |link: &LinkStatus| {
                !link.has_ended && link.busy_since.is_none_or(|since| since.elapsed() < STALLED)
            };
            let waits = (0..self.links.len())
                .any(|link| busy(state, link) && is_moving(&state.links[link]));
            waits && !self.is_out_of_time()
        });
    }

    fn is_out_of_time(&self) -> bool {
        self.shared.shutdown.signalled().is_some_and(|since| since.elapsed() >= PARTING)
    }

    fn finish(self) -> Result<()> {
        self.shared.change(|uplink, now| uplink.close(now));
        self.wait_for_links(|state, link| {
            state.uplink.queued(link) > 0 || state.links[link].is_writing
        });
        let (began, mut told) = (Instant::now(), false);
        self.shared.wait_while(NAP, |state| {
            let waits = !state.uplink.is_acknowledged() && !self.is_out_of_time();
            if waits && began.elapsed() >= STALLED && !std::mem::replace(&mut told, true) {
                say!("waiting for a collector to acknowledge the spool; a signal leaves it for the next start");
            }
            waits
        });

        self.shared.compact(STALLED).context("the spool may lose its newest frames")?;
        let mut state = self.shared.lock();
        let spooled = !state.uplink.is_acknowledged();
        if spooled {
            say!("unacknowledged frames stay in the spool");
        }
        for (index, link) in self.links.iter().enumerate() {
            let unsent = state.uplink.queued(index) as u64 + state.uplink.take_dropped(index);
            let status = &mut state.links[index];
            if let Some(failure) = status.failure.take().filter(|_| !(spooled && link.ack)) {
                return Err(failure);
            } else if unsent > 0 && !status.has_ended && !(self.spools && link.ack) {
                say!("{link}: {unsent} of its frames were not sent");
            }
        }
        Ok(())
    }
}
