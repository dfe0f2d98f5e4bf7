//! One device's encoder: its open frame, and when to start a new keyframe.

use super::pieces::{Content, PieceWriter};
use super::session::SendSession;
use super::transmitter::{REPEAT_FRAMES, Transmitter};
use crate::coder::encode::{RangeEncoder, RangeState};
use crate::error::Error;
use crate::frame::Role;
use crate::sample::channel::{MetricCoder, Neighbour};
use crate::sample::description::{Describe, check_description, write_description};
use crate::sample::keyframe::{ChannelKey, Keyframe};
use crate::sample::learn::Learner;
use crate::sample::model::{FrameModel, MAX_CLOSING};
use crate::sample::rate::{FROZEN, Rate};
use crate::sample::timing::PeriodLearner;
use crate::time::Millis;
use crate::value::Value;
use crate::wire::cursor::Put;
use crate::wire::identity::{Epoch, SessionDigest};
use crate::wire::packet::SampleHead;

/// A keyframe is replaced early once the encoder has seen this many times as many samples as when
/// the keyframe was made, because its statistics are much better by then.
const REPLACE_AT_GROWTH: u32 = 12;
/// The first keyframe rests on no statistics at all, and is replaced after this many samples.
const WARM_UP_SAMPLES: u32 = 10;
/// After the warm-up, sparse learning uses one sample in this many.
const SPARSE_INTERVAL: u32 = 10;
/// Sparse learning adapts fast, to make up for the samples that it skips.
const SPARSE_RATE: Rate = 2;

/// The encoder state of one device with at most `METRICS` metrics.
///
/// A device may outlive its sender. When it is used with a sender of another session, it starts
/// afresh there. Samples that were still waiting cannot follow it, and are reported as
/// [`Error::Abandoned`], so call [`Sender::retire`](crate::Sender::retire) on the old sender first.
pub struct Device<D, const METRICS: usize, const FRAME: usize = 256> {
    description: D,
    /// The session that the device is attached to.
    session: Option<SessionDigest>,
    /// The device's number within that session.
    number: u8,
    /// One state for each metric, once the device is attached.
    metrics: heapless::Vec<MetricState, METRICS>,
    state: DeviceState,
    /// Holds the open sample frame. While none is open, it serves for the pieces of keyframes.
    buffer: [u8; FRAME],
}

/// What the encoder keeps for one metric.
struct MetricState {
    /// The metric's part of the current keyframe.
    key: ChannelKey,
    channel: MetricCoder,
    learner: Learner,
}

impl MetricState {
    const NEW: Self =
        Self { key: ChannelKey::NEW, channel: MetricCoder::NEW, learner: Learner::NEW };
}

/// What the encoder keeps for the device as a whole.
struct DeviceState {
    /// How many samples the device has taken, including those in the open frame.
    samples: u32,
    period: PeriodLearner,

    /// The current epoch, or `None` if the next frame needs a new keyframe.
    epoch: Option<Epoch>,
    keyframe: Keyframe,
    /// When a live sender has to repeat the keyframe.
    keyframe_due: Millis,
    /// Whether a sample frame was sent since the keyframe was last sent. If so, the keyframe is
    /// sent once more when its epoch ends, for listeners that have missed it.
    needs_closing_copy: bool,
    /// How many sample frames the epoch has had.
    slot: u8,
    /// The most samples in any frame of this epoch. The next keyframe names it as the usual number.
    largest_batch: u16,

    /// The model of the open frame. A frame is open exactly if this has counted a sample.
    frame: FrameModel,
    coder: RangeState,
    /// The length of the open frame's packet.
    packet_len: usize,
    /// When the open frame should be sent.
    deadline: Millis,
}

impl DeviceState {
    const NEW: Self = Self {
        samples: 0,
        period: PeriodLearner::NEW,
        epoch: None,
        keyframe: Keyframe::NEW,
        keyframe_due: Millis(0),
        needs_closing_copy: false,
        slot: 0,
        largest_batch: 0,
        frame: FrameModel::NEW,
        coder: RangeState::START,
        packet_len: 0,
        deadline: Millis(0),
    };

    fn needs_keyframe(&self) -> bool {
        let outdated = self.samples >= WARM_UP_SAMPLES
            && self.samples / REPLACE_AT_GROWTH >= self.keyframe.first_index;
        self.epoch.is_none() || self.slot >= REPEAT_FRAMES || outdated
    }

    /// How fast the models adapt to the next sample.
    fn rate(&self, session: &SendSession) -> Rate {
        if !session.sparse_learning || session.batch > 1 {
            self.keyframe.rate()
        } else if self.samples < WARM_UP_SAMPLES || self.samples.is_multiple_of(SPARSE_INTERVAL) {
            SPARSE_RATE
        } else {
            FROZEN
        }
    }
}

// The larger steps are never inlined, so that their stack frames do not add up in the caller's.
impl<D: Describe, const METRICS: usize, const FRAME: usize> Device<D, METRICS, FRAME> {
    /// A device that has sent nothing. Its description is checked with its first sample.
    pub const fn new(description: D) -> Self {
        Self {
            description,
            session: None,
            number: 0,
            metrics: heapless::Vec::new(),
            state: DeviceState::NEW,
            buffer: [0; FRAME],
        }
    }

    /// What the device was created from.
    pub fn description(&self) -> &D {
        &self.description
    }

    /// When [`Sender::flush`](crate::Sender::flush) is due, if samples are waiting.
    pub fn deadline(&self) -> Option<Millis> {
        (self.state.frame.count > 0).then_some(self.state.deadline)
    }

    /// Makes the device as new if it is attached to any session but this one.
    pub(super) fn leave_other_session(&mut self, session: &SendSession) -> Result<(), Error> {
        if self.session.is_none_or(|attached| attached == session.protector.digest) {
            return Ok(());
        }
        let waiting = self.state.frame.count;
        self.session = None;
        self.metrics.clear();
        self.state = DeviceState::NEW;
        Error::check_abandoned(waiting)
    }

    /// Checks the description and takes a number from the session, unless that was done before.
    pub(super) fn attach(&mut self, session: &mut SendSession) -> Result<(), Error> {
        if self.session.is_none() {
            let count = check_description(&self.description, METRICS)?;
            self.number = session.allocate_device_number()?;
            self.session = Some(session.protector.digest);
            self.state.largest_batch = session.batch;
            for _ in 0..count {
                self.metrics.push(MetricState::NEW).map_err(|_| Error::TooManyMetrics)?;
            }
        }
        Ok(())
    }

    /// Adds a sample to the open frame, and sends the frame if it is full.
    pub(super) fn push(
        &mut self,
        transmitter: &mut Transmitter<'_>,
        at: Millis,
        values: &[Value],
    ) -> Result<(), Error> {
        if values.len() != self.metrics.len() {
            return Err(Error::ValueCount);
        } else if transmitter.session.counts.samples == u32::MAX {
            return Err(Error::Exhausted);
        }
        let rate = self.state.rate(transmitter.session);
        if self.state.samples > 0 {
            self.state.period.observe(at.0.wrapping_sub(self.state.frame.timing.last.0));
            if rate != FROZEN {
                self.learn(values);
            }
        }
        // A sample that does not fit the open frame is tried in a new one. If it does not fit that
        // either, it becomes the base of a new keyframe, which can be cut into pieces.
        let mut exceeds_a_frame = false;
        loop {
            if self.state.frame.count == 0 {
                if exceeds_a_frame || self.state.needs_keyframe() {
                    self.start_epoch(transmitter, at, values)?;
                }
                self.open_frame(transmitter);
            }
            if self.try_code_sample(transmitter, at, values) {
                break;
            }
            exceeds_a_frame = self.state.frame.count == 0;
            self.flush(transmitter);
        }
        self.state.samples += 1;
        transmitter.session.counts.samples += 1;
        if self.state.frame.count >= transmitter.session.batch {
            self.flush(transmitter);
        }
        Ok(())
    }

    /// Sends the open frame, if there is one, and then repeats the keyframe if that is due.
    pub(super) fn flush(&mut self, transmitter: &mut Transmitter<'_>) {
        let state = &mut self.state;
        let (count @ 1.., Some(epoch)) = (state.frame.count, state.epoch) else { return };
        let mut writer = transmitter.packet_writer(&mut self.buffer, state.packet_len);
        let mut coder = RangeEncoder::resume(state.coder, &mut writer);
        state.frame.code_more(&mut coder, &state.keyframe, false);
        coder.finish();
        let len = writer.len();
        transmitter.send(&mut self.buffer, len, Role::Samples { epoch: epoch.0 }, count);

        state.frame.count = 0;
        state.largest_batch = state.largest_batch.max(count);
        state.slot += 1;
        state.needs_closing_copy = true;
        if transmitter.now >= state.keyframe_due {
            self.send_keyframe(transmitter);
            // Late in the epoch, this copy can serve as the closing one, which saves sending
            // another.
            if self.state.slot >= REPEAT_FRAMES / 4 * 3 {
                self.state.epoch = None;
            }
        }
    }

    /// Sends the open frame and the keyframe's closing copy.
    pub(super) fn end_epoch(&mut self, transmitter: &mut Transmitter<'_>) {
        self.flush(transmitter);
        if self.state.needs_closing_copy {
            self.send_keyframe(transmitter);
        }
        self.state.epoch = None;
    }

    #[inline(never)]
    fn learn(&mut self, values: &[Value]) {
        let mut neighbour = Neighbour::NONE;
        for (metric, &value) in self.metrics.iter_mut().zip(values) {
            metric.learner.observe(&metric.channel, &mut neighbour, value);
        }
    }

    /// Ends the current epoch, and sends a keyframe whose base is this sample.
    #[inline(never)]
    fn start_epoch(
        &mut self,
        transmitter: &mut Transmitter<'_>,
        at: Millis,
        values: &[Value],
    ) -> Result<(), Error> {
        // A listener can join at a keyframe only if it also has a catalog.
        transmitter.request_catalog();
        self.end_epoch(transmitter);

        let state = &mut self.state;
        state.epoch = Some(transmitter.session.allocate_epoch()?);
        state.slot = 0;
        let stride = core::mem::take(&mut state.largest_batch).max(1);
        state.keyframe = Keyframe {
            first_index: state.samples,
            at,
            period: state.period.period(),
            stride,
            timing: state.frame.timing.residual.key(stride),
        };
        for (metric, &value) in self.metrics.iter_mut().zip(values) {
            metric.key = metric.learner.key(&metric.channel, value, stride).rounded();
        }
        self.send_keyframe(transmitter);
        Ok(())
    }

    /// Sends the current keyframe. This uses the frame buffer, so no frame may be open.
    fn send_keyframe(&mut self, transmitter: &mut Transmitter<'_>) {
        let state = &mut self.state;
        let Some(epoch) = state.epoch else { return };
        state.needs_closing_copy = false;
        state.keyframe_due = transmitter.repeat_deadline();
        transmitter.send_catalog_if_due();

        let mut out = PieceWriter::new(transmitter, &mut self.buffer, Content::Keyframe(epoch));
        out.put(self.number);
        write_description(&self.description, self.metrics.len(), &mut out);
        state.keyframe.write(&mut out);
        for metric in &self.metrics {
            metric.key.write(&state.keyframe, &mut out);
        }
        out.finish();
    }

    /// Writes the head of a sample packet, and resets the models to the keyframe's state.
    fn open_frame(&mut self, transmitter: &Transmitter<'_>) {
        let state = &mut self.state;
        let mut writer = transmitter.packet_writer(&mut self.buffer, 0);
        SampleHead { device: self.number, slot: state.slot }.write(&mut writer);
        let mut coder = RangeEncoder::resume(RangeState::START, &mut writer);
        let offset = state.samples - state.keyframe.first_index;
        state.frame.start(&mut coder, &state.keyframe, state.slot, offset);
        state.coder = coder.state;
        state.packet_len = writer.len();
        state.deadline = transmitter.flush_deadline();

        let has_later_samples = transmitter.session.batch > 1;
        for MetricState { key, channel, .. } in &mut self.metrics {
            channel.reset(key, offset.max(1));
            if has_later_samples {
                channel.residual.reset_later(&key.residual);
            }
        }
        if has_later_samples {
            state.frame.timing.residual.reset_later(&state.keyframe.timing);
        }
    }

    /// Codes a sample into the open frame, and returns whether it fits.
    ///
    /// If it does not, the frame's bytes are as before, but the models must be reset before their
    /// next use.
    #[inline(never)]
    fn try_code_sample(
        &mut self,
        transmitter: &Transmitter<'_>,
        at: Millis,
        values: &[Value],
    ) -> bool {
        let state = &mut self.state;
        // The keyframe already holds the first sample of its epoch.
        if state.samples != state.keyframe.first_index {
            let rate = state.rate(transmitter.session);
            let mut writer = transmitter.packet_writer(&mut self.buffer, state.packet_len);
            let mut coder = RangeEncoder::resume(state.coder, &mut writer);
            if state.frame.count > 0 {
                state.frame.code_more(&mut coder, &state.keyframe, true);
            }
            state.frame.timing.code(&mut coder, &state.keyframe, rate, at);
            let mut neighbour = Neighbour::NONE;
            for (MetricState { key, channel, learner }, &value) in
                self.metrics.iter_mut().zip(values)
            {
                channel.code(&mut coder, key, rate, &mut neighbour, learner.step, value);
            }
            let coder = coder.state;
            if writer.len() + coder.held() + MAX_CLOSING > transmitter.session.max_packet {
                return false;
            }
            (state.coder, state.packet_len) = (coder, writer.len());
        }
        state.frame.count += 1;
        true
    }
}
