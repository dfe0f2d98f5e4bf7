//! The layout of a sample frame's payload, and reading one.

use super::MAX_BATCH;
use super::cell::Cell;
use super::channel::{Channel, Neighbour};
use super::keyframe::{ChannelKey, Keyframe};
use super::size::code_size;
use super::step::Step;
use super::timing::Timing;
use crate::coder::decode::RangeDecoder;
use crate::coder::{Chance, Coder};
use crate::metric::MAX_METRICS;
use crate::time::Millis;
use crate::value::{Absence, Value};

/// Most bytes that ending a frame adds: its last flag, and the coder's ending.
pub(crate) const MAX_CLOSING: usize = 3;

/// The chance that a frame starts where frames of the usual size would put it.
const REGULAR: Chance = 3968;
/// The usual exponent of how far any other frame starts from there.
const SHIFT: u32 = 3;

/// What a frame codes besides its channels: where it starts, its times, and where it ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameModel {
    pub timing: Timing,
    /// Samples so far.
    pub count: u16,
}

impl FrameModel {
    pub const NEW: Self = Self { timing: Timing::NEW, count: 0 };

    /// Codes how many samples of the epoch came before this frame.
    ///
    /// At 0 the frame begins with the keyframe's own sample, which is not coded again.
    pub fn start(&mut self, coder: &mut impl Coder, key: &Keyframe, slot: u8, offset: u32) -> u32 {
        let usual = u32::from(slot) * u32::from(key.stride);
        let offset = if coder.fixed(REGULAR, offset == usual) {
            usual
        } else {
            let early = coder.fixed(3072, offset < usual);
            let distance = code_size(coder, SHIFT, offset.abs_diff(usual));
            if early { usual.wrapping_sub(distance) } else { usual.wrapping_add(distance) }
        };
        self.timing.reset(key, offset.max(1));
        self.count = 0;
        offset
    }

    /// Codes, after each sample, whether another follows.
    #[inline]
    pub fn code_more(&self, coder: &mut impl Coder, key: &Keyframe, more: bool) -> bool {
        coder.fixed(if self.count == key.stride { 64 } else { 4080 }, more)
    }
}

/// Decodes a frame, if `wanted` accepts the index of its first sample.
///
/// Returns that index and the number of samples.
pub(crate) fn read_frame(
    (key, keys): (&Keyframe, &[ChannelKey]),
    (slot, payload): (u8, &[u8]),
    wanted: impl FnOnce(u32) -> bool,
    mut each: impl FnMut(Millis, &[Value]),
) -> Option<(u32, u16)> {
    let coder = &mut RangeDecoder::new(payload);
    let mut frame = FrameModel::NEW;
    let offset = frame.start(coder, key, slot, 0);
    frame.timing.residual.reset_later(&key.timing);
    let index = key.first.wrapping_add(offset);
    if !wanted(index) {
        return None;
    }
    let mut channels = heapless::Vec::<Channel, MAX_METRICS>::new();
    let mut values = [Value::Absent(Absence::Unknown); MAX_METRICS];
    let values = values.get_mut(..keys.len())?;
    for (key, value) in keys.iter().zip(&mut *values) {
        let mut channel = Channel::UNUSED;
        channel.reset(key, offset.max(1));
        channel.residual.reset_later(&key.residual);
        channels.push(channel).ok()?;
        *value = key.base.value();
    }
    let rate = key.rate();
    loop {
        let mut at = key.at;
        if offset != 0 || frame.count != 0 {
            at = frame.timing.code(coder, (key, rate), at);
            let mut neighbour = Neighbour::NONE;
            for ((channel, key), value) in channels.iter_mut().zip(keys).zip(&mut *values) {
                channel.code(coder, (key, rate), &mut neighbour, Step::UNIT, Cell::UNKNOWN);
                *value = neighbour.value.value();
            }
        }
        each(at, values);
        frame.count += 1;
        if !frame.code_more(coder, key, false) || frame.count == MAX_BATCH || coder.is_dry() {
            return Some((index, frame.count));
        }
    }
}
