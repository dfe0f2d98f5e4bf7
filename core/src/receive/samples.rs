//! A session's keyframes and devices, and decoding its sample frames.

use super::handler::{Gap, Handler, Missing, Rejection};
use super::tally::{Report, Tally};
use super::{Moment, Patience};
use crate::memory::{self, List, Memory};
use crate::metric::MAX_METRICS;
use crate::sample::description::Description;
use crate::sample::keyframe::{ChannelKey, Keyframe};
use crate::sample::model::read_frame;
use crate::time::Millis;
use crate::wire::cursor::Reader;
use crate::wire::identity::{Epoch, Origin};
use crate::wire::packet::SampleHead;

/// Keyframes kept per device: enough for live data, a backlog, and retransmissions of both.
const KEYFRAMES: usize = 8;

struct Stored<M: Memory> {
    epoch: Epoch,
    device: u8,
    bytes: M::Frame,
}

struct Device<M: Memory> {
    number: u8,
    description: M::Frame,
    tally: Tally<M>,
}

struct Parsed<'a> {
    device: u8,
    description: Description<'a>,
    key: Keyframe,
    channels: heapless::Vec<ChannelKey, MAX_METRICS>,
}

fn parse(bytes: &[u8]) -> Option<Parsed<'_>> {
    let reader = &mut Reader(bytes);
    let device = reader.byte()?;
    let (description, metrics) = Description::read(reader)?;
    let key = Keyframe::read(reader)?;
    let mut channels = heapless::Vec::new();
    for _ in 0..metrics {
        channels.push(ChannelKey::read(&key, reader)?).ok()?;
    }
    Some(Parsed { device, description, key, channels })
}

fn reporter<'a>(
    origin: &'a Origin<'_>,
    description: &'a [u8],
    handler: &'a mut impl Handler,
) -> impl Report + 'a {
    let missing = Missing::Samples(Some(Description(description)));
    move |records, after, before| handler.gap(origin, &Gap { missing, records, after, before })
}

pub(super) struct Samples<M: Memory> {
    /// The one used longest ago comes first.
    keyframes: M::Many<Stored<M>>,
    devices: M::Many<Device<M>>,
    /// Whether every sample that has not arrived was reported.
    finished: bool,
}

impl<M: Memory> Samples<M> {
    pub fn new() -> Self {
        Self { keyframes: Default::default(), devices: Default::default(), finished: false }
    }

    /// The epochs that a device's frame may belong to, the likeliest first.
    pub fn epochs(&self, device: u8) -> impl Iterator<Item = Epoch> {
        self.keyframes
            .iter()
            .rev()
            .filter(move |stored| stored.device == device)
            .map(|stored| stored.epoch)
    }

    pub fn has_epoch(&self, epoch: Epoch) -> bool {
        self.keyframes.iter().any(|stored| stored.epoch == epoch)
    }

    /// Marks a keyframe as the latest used, and returns it.
    pub fn touch(&mut self, epoch: Epoch) -> Option<&[u8]> {
        let at = self.keyframes.iter().rposition(|stored| stored.epoch == epoch)?;
        self.keyframes[at..].rotate_left(1);
        self.keyframes.last().map(|stored| &*stored.bytes)
    }

    pub fn add_keyframe(&mut self, epoch: Epoch, bytes: &[u8]) -> Option<()> {
        let Parsed { device, description, key, .. } = parse(bytes)?;
        if !self.devices.iter().any(|known| known.number == device) {
            let mut tally = Tally::new();
            if self.finished {
                tally.finish(|_, _, _| {});
            }
            let new = Device { number: device, description: memory::copy(description.0)?, tally };
            self.devices.insert(0, new).ok()?;
        }
        let known = self.devices.iter_mut().find(|known| known.number == device)?;
        known.tally.announce(key.first.into(), key.at);
        let stale = self.epochs(device).nth(KEYFRAMES - 1);
        self.keyframes.retain(|stored| Some(stored.epoch) != stale);
        let stored = Stored { epoch, device, bytes: memory::copy(bytes)? };
        memory::push_evicting(&mut self.keyframes, usize::MAX, stored);
        Some(())
    }

    /// Decodes a frame, and returns the time of its last sample.
    pub fn add_frame(
        &mut self,
        origin: &Origin<'_>,
        epoch: Epoch,
        (head, payload): (SampleHead, &[u8]),
        handler: &mut impl Handler,
    ) -> Result<Millis, Rejection<'static>> {
        self.touch(epoch);
        let parsed = self.keyframes.last().and_then(|stored| parse(&stored.bytes));
        let device = self.devices.iter_mut().find(|known| known.number == head.device);
        let (Some(Parsed { description, key, channels, .. }), Some(Device { tally, .. })) =
            (parsed, device)
        else {
            return Err(Rejection::Malformed);
        };
        let (mut from, mut to) = (None, key.at);
        let is_new = |index| !tally.contains(index);
        let (first, count) =
            read_frame((&key, &channels), (head.slot, payload), is_new, |at, values| {
                from.get_or_insert(at);
                to = at;
                handler.sample(origin, description, at, values);
            })
            .ok_or(Rejection::Duplicate)?;
        let times = (from.unwrap_or(to), to);
        let late =
            tally.insert(first, count.into(), times, reporter(origin, description.0, handler));
        if late > 0 {
            handler.recovered(origin, late);
        }
        Ok(to)
    }

    pub fn settle(&mut self, origin: &Origin<'_>, now: Moment, handler: &mut impl Handler) {
        for Device { description, tally, .. } in self.devices.iter_mut() {
            tally.settle(now, Patience::REORDERING, reporter(origin, description, handler));
        }
    }

    /// Reports every gap, given that `sent` samples in all had been sent by time `at`.
    pub fn finish(
        &mut self,
        origin: &Origin<'_>,
        sent: u32,
        at: Millis,
        handler: &mut impl Handler,
    ) {
        if core::mem::replace(&mut self.finished, true) {
            return;
        }
        let mut unplaced = u64::from(sent);
        for Device { description, tally, .. } in self.devices.iter_mut() {
            tally.finish(reporter(origin, description, handler));
            unplaced = unplaced.saturating_sub(tally.sent());
        }
        if unplaced > 0 {
            let gap = Gap {
                missing: Missing::Samples(None),
                records: unplaced as u32,
                after: None,
                before: at,
            };
            handler.gap(origin, &gap);
        }
    }
}
