//! Keeping a node's engine, spool and encoder in step, after anything has happened to one of them.

use emberwire_core::Millis;
use emberwire_delivery::{Lane, Signal};
use emberwire_host::{Disk, Error};

use super::{Marking, Node, lane_of};
use crate::notice::{SpoolNotice, UplinkNotice};
use crate::spool::{Certainty, SpoolEvent, boot_of};
use crate::uplink::links::Links;
use crate::uplink::loss::loss_record;
use crate::uplink::queue::Queued;

impl<D: Disk> Node<D> {
    /// Releases, evicts and reports what is due. Without a disk thread it also runs the disk's jobs.
    pub fn upkeep(&mut self, links: &mut Links, now: Millis) {
        if self.spooling.as_ref().is_some_and(|it| it.engine.is_segment_in_the_way()) {
            self.end_segment(links, now);
        }
        loop {
            while self.handle_spool_event(links, now) || self.evict(links, now) {}
            let Some(spooling) = &mut self.spooling else { return };
            spooling.has_changed = false;
            spooling.limit_floors();
            spooling.spool.release(spooling.engine.floor());
            if links.has_disk_thread {
                return;
            }
            let Some(mut job) = spooling.spool.take_job(now) else { return };
            job.run();
            spooling.spool.finish_job(job, now);
        }
    }

    /// Does what the engine wants done on a link ahead of any lane.
    pub fn handle_signals(&mut self, links: &mut Links, link: usize, now: Millis) {
        while let Some(spooling) = &mut self.spooling
            && let queue = &mut links.queues[link]
            && let Some(channel) = queue.channel
            && let Some(signal) = spooling.engine.poll_signal(channel, &queue.path, now)
        {
            match signal {
                Signal::Catalog => {
                    match spooling.spool.catalog().map(|entry| entry.bytes.clone()) {
                        Some(bytes) => queue.push(
                            Lane::Alert,
                            Queued { bytes, node: self.id, is_controlled: true },
                        ),
                        None if !spooling.uncommitted.is_empty() => {}
                        None => self
                            .run(links, now, |encoder, sink| encoder.sender().announce(now, sink)),
                    }
                }
                // A floor's number would be above those of frames that the engine does not know yet.
                Signal::Floor(_) if !spooling.uncommitted.is_empty() => {
                    spooling.engine.solicit_ack(channel)
                }
                Signal::Floor(floor) => {
                    spooling.spool.note_announced(channel, floor);
                    let marking = Marking { floor_link: Some(link), ..Marking::default() };
                    let sent = self.encode(links, now, marking, |encoder, sink| {
                        encoder.sender().floor(now, floor, sink)
                    });
                    sent.unwrap_or_else(|error| links.notify(UplinkNotice::Encode(error)));
                }
                Signal::Refused(number) if boot_of(number) < spooling.spool.id().boot => {
                    spooling.spool.set_aside(number);
                    spooling.has_changed = true;
                }
                Signal::Refused(_) => self.notify(links, SpoolNotice::Refused),
                _ => {}
            }
        }
    }

    /// Leaves the spool with only what was not acknowledged, synced.
    pub fn compact(&mut self, links: &mut Links, now: Millis) -> Result<(), Error> {
        self.upkeep(links, now);
        loop {
            let Some(spooling) = &mut self.spooling else { return Ok(()) };
            let result = spooling.spool.compact(now);
            // A loss that was waiting for the disk makes new frames.
            while self.handle_spool_event(links, now) {}
            if !self.spooling.as_mut().is_some_and(|it| std::mem::take(&mut it.has_changed)) {
                return result;
            }
        }
    }

    /// Returns whether there was an event.
    fn handle_spool_event(&mut self, links: &mut Links, now: Millis) -> bool {
        let Some(spooling) = &mut self.spooling else { return false };
        match spooling.spool.poll_event() {
            None => return false,
            Some(SpoolEvent::Discarded(numbers)) => {
                spooling.limit_floors();
                spooling.uncommitted.retain(|entry| !numbers.contains(&entry.number));
                spooling.engine.discard(numbers);
            }
            Some(SpoolEvent::Lost(report)) => {
                let is_upper_bound = report.certainty == Certainty::UpperBound;
                self.report(links, now, loss_record(report), is_upper_bound);
            }
            Some(SpoolEvent::Notice(notice)) => self.notify(links, notice),
            Some(SpoolEvent::Committed(end)) => {
                while spooling.uncommitted.front().is_some_and(|entry| entry.number < end)
                    && let Some(entry) = spooling.uncommitted.pop_front()
                {
                    spooling.admit(&entry, now);
                    spooling.pass_on_segment_end();
                    let queued =
                        Queued { bytes: entry.bytes.clone(), node: self.id, is_controlled: false };
                    links.broadcast(lane_of(&entry), &queued, true);
                }
            }
        }
        true
    }

    /// Drops one file that the spool has no room for, and returns whether there was one.
    fn evict(&mut self, links: &mut Links, now: Millis) -> bool {
        let Some(spooling) = &mut self.spooling else { return false };
        let (spool, engine) = (&mut spooling.spool, &spooling.engine);
        spool.release(engine.floor());
        let Some(surplus) = spool.surplus(|numbers| engine.is_delivered(numbers), now) else {
            return false;
        };
        // Entries that are yet to come would be of no use without the part that is dropped.
        if surplus.has_compile_log
            && engine.open_segment().is_some_and(|it| it < surplus.numbers.end)
        {
            self.end_segment(links, now);
        }
        if let Some(spooling) = &mut self.spooling {
            spooling.spool.evict(surplus, |number| spooling.engine.is_stored(number), now);
        }
        true
    }

    fn notify(&self, links: &mut Links, notice: SpoolNotice) {
        links.notify(UplinkNotice::Spool { node: self.name.clone(), notice });
    }
}
