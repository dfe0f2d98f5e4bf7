//! One node on an uplink: its encoder, its spool, and the path of a new frame.

use std::cell::LazyCell;
use std::sync::Arc;

use emberwire_core::{
    Anchor, Clock, Error as CoreError, Frame, Millis, Origin, Role, SessionId, Sink,
};
use emberwire_host::{Disk, EncodeOptions, Encoder, Error, random_u64};
use emberwire_schema::pb::v1::{self, loss::Cause};
use emberwire_schema::{Body, UnixMillis};

use super::backlog::Backlog;
use super::queue::{Priority, Waiting};
use super::{Links, SpoolOptions};
use crate::spool::{Entry, Need, Spool};

/// Least milliseconds between floors.
const FLOOR_GAP: u32 = 2_000;

pub(super) struct Node<D> {
    pub name: String,
    index: usize,
    options: EncodeOptions,
    pub encoder: Encoder,
    anchor: Option<Anchor>,
    /// Whether the clock has just been synchronised.
    newly_synced: bool,
    pub spooling: Option<Spooling<D>>,
    closed: bool,
}

pub(super) struct Spooling<D> {
    pub spool: Spool<D>,
    /// One for each link.
    pub backlogs: Vec<Backlog>,
    sync_every: u32,
    sync_at: Option<Millis>,
    floor_at: Millis,
}

fn start(
    name: &str,
    options: &EncodeOptions,
    spool: Option<&Spool<impl Disk>>,
) -> Result<Encoder, Error> {
    let origin = Origin::new(name, SessionId(random_u64()?));
    Encoder::new(spool.map_or(origin, |spool| origin.spooled(spool.id())), options)
}

impl<D: Disk> Node<D> {
    pub fn new(
        (index, name): (usize, &str),
        options: &EncodeOptions,
        spool: Option<(D, SpoolOptions)>,
        links: usize,
        wall: UnixMillis,
    ) -> Result<Self, Error> {
        // A name or key that is refused must not leave its mark on the spool.
        start(name, options, None::<&Spool<D>>)?;
        let open = |(disk, options): (D, SpoolOptions)| {
            Ok::<_, Error>(Spooling {
                spool: Spool::open(disk, name, options.limit, wall.0 / 1000)?,
                backlogs: (0..links).map(|_| Backlog::default()).collect(),
                sync_every: options.sync_every,
                sync_at: None,
                floor_at: Millis(i64::MIN),
            })
        };
        let spooling = spool.map(open).transpose()?;
        let encoder = start(name, options, spooling.as_ref().map(|spooling| &spooling.spool))?;
        Ok(Self {
            name: name.into(),
            index,
            options: options.clone(),
            encoder,
            anchor: None,
            newly_synced: false,
            spooling,
            closed: false,
        })
    }

    pub fn set_anchor(&mut self, anchor: Anchor) {
        let was_wrong = self.anchor.replace(anchor).is_some_and(|old| old.clock != Clock::Synced);
        self.newly_synced |= was_wrong && anchor.clock == Clock::Synced;
        self.encoder.set_anchor(anchor);
    }

    pub fn write(&mut self, links: &mut Links, now: Millis, at: Millis, body: &Body) {
        // It dates the whole session, so it does not wait for a batch to fill.
        if std::mem::take(&mut self.newly_synced) {
            self.run(links, now, |encoder, sink| encoder.sender().announce(now, sink));
        }
        let write =
            |encoder: &mut Encoder, sink: &mut dyn Sink| encoder.write(now, Some(at), body, sink);
        let mut result = self.encode(links, now, 0, write);
        if let Err(CoreError::TooManyDevices | CoreError::Exhausted) = result {
            self.renew(links, now);
            result = self.encode(links, now, 0, write);
        }
        match result {
            Ok(())
                if body.with_control(UnixMillis(0), |record| record.is_alert()) == Some(true) =>
            {
                self.run(links, now, |encoder, sink| encoder.flush_samples(now, sink));
            }
            Ok(()) => {}
            // The record has its index, so the receiver counts it.
            Err(error @ CoreError::TooLarge) => {
                links.warn(format!("a record was dropped: {error}"))
            }
            Err(error) => {
                links.warn(format!("a record was dropped: {error}"));
                let loss = v1::Loss {
                    cause: Cause::Rejected.into(),
                    records: 1,
                    since: None,
                    detail: error.to_string(),
                };
                self.report(links, now, loss);
            }
        }
        self.tend(links, now);
    }

    pub fn deadline(&self) -> Option<Millis> {
        let sync = self.spooling.as_ref().and_then(|spooling| spooling.sync_at);
        self.encoder.deadline().into_iter().chain(sync).min()
    }

    pub fn handle_timeout(&mut self, links: &mut Links, now: Millis) {
        self.run(links, now, |encoder, sink| encoder.handle_timeout(now, sink));
        if let Some(spooling) = &mut self.spooling
            && spooling.sync_at.take_if(|due| *due <= now).is_some()
        {
            links.check(spooling.spool.sync());
        }
        self.tend(links, now);
    }

    /// Gives a listener that has just connected a catalog, and soon a new compile segment.
    pub fn greet(&mut self, links: &mut Links, now: Millis) {
        if !self.closed {
            self.run(links, now, |encoder, sink| {
                encoder.sender().announce(now, sink)?;
                encoder.end_segment(now, sink)
            });
        }
    }

    pub fn close(&mut self, links: &mut Links, now: Millis) {
        if !self.closed {
            self.spooling.iter_mut().for_each(|spooling| spooling.spool.stop_evicting());
            self.tend(links, now);
            self.closed = true;
            self.run(links, now, |encoder, sink| encoder.close(now, sink));
        }
        if let Some(spooling) = &mut self.spooling {
            links.check(spooling.spool.sync());
        }
    }

    /// Tells the collector on one link not to wait for what will never come.
    pub fn announce_floor(&mut self, links: &mut Links, link: usize, now: Millis) {
        let Some(spooling) = self.spooling.as_mut().filter(|spooling| now >= spooling.floor_at)
        else {
            return;
        };
        spooling.floor_at = now.after(FLOOR_GAP);
        let floor = spooling.spool.settled_floor();
        links.floor_link = link;
        self.run(links, now, |encoder, sink| encoder.sender().floor(now, floor, sink));
    }

    /// Gets the spool's oldest frames out of the way, since all the others wait behind them.
    pub fn handle_refusal(&mut self, links: &mut Links, link: usize, now: Millis) {
        let Some(Spooling { spool, backlogs, .. }) = &mut self.spooling else { return };
        let refusal =
            format!("the collector answers, but refuses the oldest frames of {:?}", self.name);
        if spool.floor() >= spool.id().number(0) {
            return links
                .warn(format!("{refusal}; if the link drops large datagrams, lower frame-size"));
        }
        let (file, records) = match spool.set_aside() {
            Ok(saved) => saved,
            Err(error) => return links.warn(format!("{refusal}, and {error}")),
        };
        backlogs[link].resume();
        links.warn(format!(
            "{refusal}; are they unsealed, or under a key that it has dropped? They are now in the spool's {file}"
        ));
        let detail = format!("refused by the collector, and kept on the node in {file}");
        self.report(
            links,
            now,
            v1::Loss { cause: Cause::Rejected.into(), records, since: None, detail },
        );
        self.tend(links, now);
    }

    /// Reports what the spool has dropped, and sees that it is synced in time.
    pub fn tend(&mut self, links: &mut Links, now: Millis) {
        let beheaded = self.spooling.as_ref().is_some_and(|spooling| spooling.spool.is_beheaded());
        if !self.closed && (beheaded || std::mem::take(&mut links.broke_segment)) {
            self.run(links, now, |encoder, sink| encoder.end_segment(now, sink));
        }
        let Some(spooling) = &mut self.spooling else { return };
        let Spooling { spool, backlogs, .. } = spooling;
        let queued = LazyCell::new(|| links.queued_numbers(self.index));
        let losses = spool.take_losses(|number| {
            backlogs.iter().any(|backlog| backlog.window.is_in_flight(number))
                || queued.contains(&number)
        });
        drop(queued);
        for loss in losses {
            links.warn(loss.detail.clone());
            self.report(links, now, loss);
        }
        let Some(spooling) = &mut self.spooling else { return };
        if spooling.spool.is_overdue() || spooling.sync_every == 0 && spooling.spool.is_at_risk() {
            links.check(spooling.spool.sync());
        } else if spooling.spool.is_at_risk() {
            spooling.sync_at.get_or_insert(now.after(spooling.sync_every));
        }
    }

    /// A closed session takes no more records. The receiver finds the gap by the catalogs' counts.
    fn report(&mut self, links: &mut Links, now: Millis, loss: v1::Loss) {
        if self.closed {
            return;
        }
        let (carried, body) = (loss.records, Body::Loss { device: String::new(), loss });
        let result = self.encode(links, now, carried, |encoder, sink| {
            encoder.write(now, Some(now), &body, sink)
        });
        links.check(result.map_err(Error::from));
    }

    /// Closes the session and starts another.
    fn renew(&mut self, links: &mut Links, now: Millis) {
        // A session that has run out of numbers cannot even close.
        let _ = self.encode(links, now, 0, |encoder, sink| encoder.close(now, sink));
        let wall = self.anchor.map_or(0, |anchor| anchor.unix_millis(now));
        let spool = self.spooling.as_mut().map(|spooling| &mut spooling.spool);
        let spool =
            spool.map(|spool| spool.start_session(wall / 1000).map(|()| &*spool)).transpose();
        links.check(
            spool
                .and_then(|spool| start(&self.name, &self.options, spool))
                .map(|encoder| self.encoder = encoder),
        );
        if let Some(anchor) = self.anchor {
            self.encoder.set_anchor(anchor);
        }
    }

    fn run(
        &mut self,
        links: &mut Links,
        now: Millis,
        call: impl FnOnce(&mut Encoder, &mut dyn Sink) -> Result<(), CoreError>,
    ) {
        let result = self.encode(links, now, 0, call);
        links.check(result.map_err(Error::from));
    }

    /// Calls the encoder. Each frame goes to the spool first, and then to every link.
    /// `carried` counts the records whose loss this call reports.
    fn encode(
        &mut self,
        links: &mut Links,
        now: Millis,
        carried: u64,
        call: impl FnOnce(&mut Encoder, &mut dyn Sink) -> Result<(), CoreError>,
    ) -> Result<(), CoreError> {
        let time = self.anchor.map_or(0, |anchor| anchor.unix_millis(now) / 1000);
        let mut sink = |frame: Frame<'_>| {
            let need = Need::from(frame.role);
            let priority = match need {
                // An alert is of no use before its session's first catalog.
                _ if frame.urgent || frame.counter == 0 => Priority::Alert,
                _ if need.is_bulk() => Priority::Bulk,
                _ => Priority::Live,
            };
            let waiting = Waiting { bytes: Arc::from(frame.bytes), ticket: None };
            let Some(Spooling { spool, backlogs, .. }) = &mut self.spooling else {
                return (0..links.queues.len())
                    .for_each(|link| links.push(link, priority, waiting.clone()));
            };
            if let Role::Floor(_) = frame.role {
                spool.skip(frame.counter);
                return links.push(links.floor_link, priority, waiting);
            }
            let records = if frame.records > 0 {
                u64::from(frame.records).saturating_add(carried)
            } else {
                0
            };
            let entry = Entry {
                boot: spool.id().boot,
                counter: frame.counter,
                need,
                records,
                time,
                bytes: frame.bytes.into(),
            };
            let number = entry.number();
            backlogs.iter_mut().for_each(|backlog| backlog.note(&entry));
            let spooled = links.check(spool.push(entry));
            for link in 0..links.queues.len() {
                if !spooled || !links.queues[link].acknowledged {
                    links.push(link, priority, waiting.clone());
                } else if !need.is_bulk() || spool.head.may_send(number) {
                    links.push(
                        link,
                        priority,
                        Waiting { ticket: Some((self.index, number)), ..waiting.clone() },
                    );
                }
            }
        };
        call(&mut self.encoder, &mut sink)
    }
}
