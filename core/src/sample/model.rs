//! The layout of a sample frame's payload, and reading one.

use super::MAX_BATCH;
use super::channel::{MetricCoder, Neighbour};
use super::keyframe::{ChannelKey, Keyframe};
use super::size::code_size;
use super::step::Step;
use super::timing::Timing;
use crate::coder::decode::RangeDecoder;
use crate::coder::{Coder, Probability};
use crate::metric::MAX_METRICS;
use crate::time::Millis;
use crate::value::Value;

/// The most bytes that ending a frame adds: the flag that no sample follows, and the coder's
/// ending.
pub(crate) const MAX_CLOSING: usize = 3;

/// The probability that a frame starts where frames of the usual size would put it.
const REGULAR: Probability = 3968;
/// The usual exponent of how far any other frame starts from there.
const SHIFT: u32 = 3;
/// The probability that such a frame starts earlier rather than later.
const EARLY: Probability = 3072;
/// The probability that another sample follows once the frame has its usual number, and otherwise.
const MORE_THAN_USUAL: Probability = 64;
const MORE: Probability = 4080;

/// What a frame codes besides its channels: where it starts, its times, and where it ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameModel {
    pub timing: Timing,
    /// How many samples the frame holds so far.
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
            let early = coder.fixed(EARLY, offset < usual);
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
        coder.fixed(if self.count == key.stride { MORE_THAN_USUAL } else { MORE }, more)
    }
}

/// Which of its device's samples a frame held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DecodedFrame {
    pub first_index: u32,
    pub count: u16,
}

/// Decodes a frame and passes each sample to `each`, if `wanted` accepts the index of the first.
pub(crate) fn read_frame(
    key: &Keyframe,
    keys: &[ChannelKey],
    slot: u8,
    payload: &[u8],
    wanted: impl FnOnce(u32) -> bool,
    mut each: impl FnMut(Millis, &[Value]),
) -> Option<DecodedFrame> {
    let coder = &mut RangeDecoder::new(payload);
    let mut frame = FrameModel::NEW;
    let offset = frame.start(coder, key, slot, 0);
    frame.timing.residual.reset_later(&key.timing);
    let index = key.first_index.wrapping_add(offset);
    if !wanted(index) {
        return None;
    }
    let mut channels = heapless::Vec::<MetricCoder, MAX_METRICS>::new();
    let mut values = [Value::UNKNOWN; MAX_METRICS];
    let values = values.get_mut(..keys.len())?;
    for (key, value) in keys.iter().zip(&mut *values) {
        let mut channel = MetricCoder::NEW;
        channel.reset(key, offset.max(1));
        channel.residual.reset_later(&key.residual);
        channels.push(channel).ok()?;
        *value = key.base;
    }
    let rate = key.rate();
    loop {
        let mut at = key.at;
        if offset != 0 || frame.count != 0 {
            at = frame.timing.code(coder, key, rate, at);
            let mut neighbour = Neighbour::NONE;
            for ((channel, key), value) in channels.iter_mut().zip(keys).zip(&mut *values) {
                channel.code(coder, key, rate, &mut neighbour, Step::UNIT, Value::UNKNOWN);
                *value = neighbour.value;
            }
        }
        each(at, values);
        frame.count += 1;
        if !frame.code_more(coder, key, false) || frame.count == MAX_BATCH || coder.is_exhausted() {
            return Some(DecodedFrame { first_index: index, count: frame.count });
        }
    }
}
