//! A session's keyframes and devices, and decoding its sample frames.

use super::handler::{Gap, Handler, Missing, Rejection};
use super::tally::{OnGap, RecordRun, Tally};
use super::timeout::{Instant, Timeout};
use crate::memory::{self, List, Memory};
use crate::metric::MAX_METRICS;
use crate::sample::description::Description;
use crate::sample::keyframe::{ChannelKey, Keyframe};
use crate::sample::model::read_frame;
use crate::time::Millis;
use crate::wire::cursor::Reader;
use crate::wire::identity::{Epoch, Origin};
use crate::wire::packet::SampleHead;

/// How many keyframes are kept for each device: enough for live data, a backlog, and
/// retransmissions of both.
const KEYFRAMES: usize = 8;

struct StoredKeyframe<M: Memory> {
    epoch: Epoch,
    device: u8,
    bytes: M::Frame,
}

struct KnownDevice<M: Memory> {
    number: u8,
    description: M::Frame,
    tally: Tally<M>,
}

struct ParsedKeyframe<'a> {
    device: u8,
    description: Description<'a>,
    key: Keyframe,
    channels: heapless::Vec<ChannelKey, MAX_METRICS>,
}

fn parse_keyframe(bytes: &[u8]) -> Option<ParsedKeyframe<'_>> {
    let reader = &mut Reader(bytes);
    let device = reader.byte()?;
    let (description, metrics) = Description::read(reader)?;
    let key = Keyframe::read(reader)?;
    let mut channels = heapless::Vec::new();
    for _ in 0..metrics {
        channels.push(ChannelKey::read(&key, reader)?).ok()?;
    }
    Some(ParsedKeyframe { device, description, key, channels })
}

fn gap_reporter<'a>(
    origin: &'a Origin<'_>,
    description: &'a [u8],
    handler: &'a mut impl Handler,
) -> impl OnGap + 'a {
    let missing = Missing::Samples(Some(Description(description)));
    move |records, after, before| handler.gap(origin, &Gap { missing, records, after, before })
}

pub(super) struct SampleDecoder<M: Memory> {
    /// The keyframes of all devices, from the least to the most recently used.
    keyframes: M::Many<StoredKeyframe<M>>,
    devices: M::Many<KnownDevice<M>>,
    /// Whether every sample that has not arrived was reported.
    finished: bool,
}

impl<M: Memory> SampleDecoder<M> {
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
        let ParsedKeyframe { device, description, key, .. } = parse_keyframe(bytes)?;
        if !self.devices.iter().any(|known| known.number == device) {
            let mut tally = Tally::new();
            if self.finished {
                tally.finish(|_, _, _| {});
            }
            let new =
                KnownDevice { number: device, description: memory::copy(description.0)?, tally };
            self.devices.insert(0, new).ok()?;
        }
        let known = self.devices.iter_mut().find(|known| known.number == device)?;
        known.tally.note_sent(key.first_index.into(), key.at);
        let stale = self.epochs(device).nth(KEYFRAMES - 1);
        self.keyframes.retain(|stored| Some(stored.epoch) != stale);
        let stored = StoredKeyframe { epoch, device, bytes: memory::copy(bytes)? };
        memory::push_evicting(&mut self.keyframes, usize::MAX, stored);
        Some(())
    }

    /// Decodes a frame, and returns the time of its last sample.
    pub fn add_frame(
        &mut self,
        origin: &Origin<'_>,
        epoch: Epoch,
        head: SampleHead,
        payload: &[u8],
        handler: &mut impl Handler,
    ) -> Result<Millis, Rejection<'static>> {
        self.touch(epoch);
        let parsed = self.keyframes.last().and_then(|stored| parse_keyframe(&stored.bytes));
        let device = self.devices.iter_mut().find(|known| known.number == head.device);
        let (
            Some(ParsedKeyframe { description, key, channels, .. }),
            Some(KnownDevice { tally, .. }),
        ) = (parsed, device)
        else {
            return Err(Rejection::Malformed);
        };
        let (mut from, mut to) = (None, key.at);
        let is_new = |index| !tally.contains(index);
        let frame = read_frame(&key, &channels, head.slot, payload, is_new, |at, values| {
            from.get_or_insert(at);
            to = at;
            handler.sample(origin, description, at, values);
        })
        .ok_or(Rejection::Duplicate)?;
        let run = RecordRun {
            first: frame.first_index,
            count: frame.count.into(),
            from: from.unwrap_or(to),
            to,
        };
        let late = tally.insert(run, gap_reporter(origin, description.0, handler));
        if late > 0 {
            handler.recovered(origin, late);
        }
        Ok(to)
    }

    pub fn expire(&mut self, origin: &Origin<'_>, now: Instant, handler: &mut impl Handler) {
        for KnownDevice { description, tally, .. } in self.devices.iter_mut() {
            tally.expire(now, Timeout::REORDERING, gap_reporter(origin, description, handler));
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
        let mut unattributed = u64::from(sent);
        for KnownDevice { description, tally, .. } in self.devices.iter_mut() {
            tally.finish(gap_reporter(origin, description, handler));
            unattributed = unattributed.saturating_sub(tally.sent());
        }
        // The catalog counts all devices together, so the device of any remaining samples is
        // unknown.
        if unattributed > 0 {
            let gap = Gap {
                missing: Missing::Samples(None),
                records: unattributed as u32,
                after: None,
                before: at,
            };
            handler.gap(origin, &gap);
        }
    }
}
