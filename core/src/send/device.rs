//! One device's encoder: its open frame, and when to start a new keyframe.

use super::session::{self, Outlet, REPEAT_FRAMES};
use crate::coder::Coder;
use crate::coder::encode::{RangeEncoder, RangeState};
use crate::error::Error;
use crate::frame::Role;
use crate::sample::cell::Cell;
use crate::sample::channel::{Channel, Neighbour};
use crate::sample::description::{Describe, check_description, write_description};
use crate::sample::keyframe::{ChannelKey, Keyframe};
use crate::sample::learn::Learner;
use crate::sample::model::{FrameModel, MAX_CLOSING};
use crate::sample::odds::FROZEN;
use crate::sample::timing::PeriodLearner;
use crate::time::Millis;
use crate::value::Value;
use crate::wire::cursor::{Put, Writer};
use crate::wire::kind::KEYFRAME;
use crate::wire::packet::{Piece, SampleHead};

/// A keyframe is replaced early once the encoder has seen this many times more samples than when
/// it was made, because by then it knows much more.
const EXPERIENCE_GAIN: u32 = 12;
/// The first keyframe knows nothing, and is replaced after this many samples.
const FIRST_LESSON: u32 = 10;
/// After that, a microcontroller that sends single samples learns from one in so many, at this rate.
const LESSON_EVERY: u32 = 10;
const LESSON_RATE: u32 = 2;

/// Aligned as a device is, so that firmware links one routine to clear both.
#[repr(align(8))]
struct Track {
    key: ChannelKey,
    channel: Channel,
    learner: Learner,
}

impl Track {
    const UNUSED: Self =
        Self { key: ChannelKey::UNUSED, channel: Channel::UNUSED, learner: Learner::UNUSED };
}

/// The encoder state of one device with at most `METRICS` metrics. Use it with one sender only.
// In this order, a new one is a single run of zeros, and firmware links no code to copy it.
#[repr(C)]
pub struct Device<D, const METRICS: usize, const FRAME: usize = 256> {
    buffer: [u8; FRAME],
    key: Keyframe,
    frame: FrameModel,
    period: PeriodLearner,
    coder: RangeState,
    deadline: Millis,
    /// When a live sender has to repeat the keyframe.
    key_due: Millis,
    /// 0 while there is no keyframe.
    epoch: u32,
    /// Samples so far, the open frame's included.
    samples: u32,
    /// Bytes of the open frame's packet.
    len: u16,
    /// 0 until it is attached to a sender.
    batch: u16,
    /// The most samples in any frame of this epoch, which the next takes as usual.
    fullest: u16,
    number: u8,
    slot: u8,
    /// Whether a frame was sent since the keyframe's last copy.
    exposed: bool,
    metrics: u8,
    tracks: [Track; METRICS],
    description: D,
}

impl<D: Describe, const METRICS: usize, const FRAME: usize> Device<D, METRICS, FRAME> {
    /// A device that has sent nothing. Its description is checked with its first sample.
    #[inline(always)]
    pub const fn new(description: D) -> Self {
        Self {
            description,
            metrics: 0,
            tracks: [Track::UNUSED; METRICS],
            buffer: [0; FRAME],
            key: Keyframe::UNUSED,
            frame: FrameModel::NEW,
            period: PeriodLearner::NEW,
            coder: RangeState::UNUSED,
            deadline: Millis(0),
            key_due: Millis(0),
            epoch: 0,
            samples: 0,
            len: 0,
            batch: 0,
            fullest: 0,
            number: 0,
            slot: 0,
            exposed: false,
        }
    }

    /// What the device was created from.
    pub fn description(&self) -> &D {
        &self.description
    }

    /// When [`Sender::flush`](crate::Sender::flush) is due, if samples are waiting.
    pub fn deadline(&self) -> Option<Millis> {
        (self.frame.count > 0).then_some(self.deadline)
    }

    pub(super) fn attach(&mut self, devices: &mut u8, batch: u16) -> Result<(), Error> {
        if self.batch == 0 {
            let metrics = check_description(&self.description, METRICS)?;
            (self.number, *devices) =
                (*devices, devices.checked_add(1).ok_or(Error::TooManyDevices)?);
            (self.batch, self.fullest) = (batch, batch);
            self.frame.timing.residual.begin();
            self.metrics = metrics as u8;
            for track in self.tracks.iter_mut().take(metrics) {
                track.channel.begin();
                track.learner.begin();
            }
        }
        Ok(())
    }

    pub(super) fn push(
        &mut self,
        outlet: &mut Outlet<'_>,
        deadline: Millis,
        at: Millis,
        values: &[Value],
    ) -> Result<(), Error> {
        if values.len() != usize::from(self.metrics) {
            return Err(Error::ValueCount);
        } else if outlet.session.counts.samples == u32::MAX {
            return Err(Error::Exhausted);
        }
        if self.samples > 0 {
            self.period.observe(at.0.wrapping_sub(self.frame.timing.last.0));
            if self.rate() != FROZEN {
                self.study(values);
            }
        }
        // A sample that does not fit the open frame tries a new one. If it does not fit that either,
        // it becomes the base of a keyframe, which can be cut into pieces.
        let mut cramped = false;
        loop {
            if self.frame.count == 0 {
                if cramped || self.is_key_stale() {
                    self.start_epoch(outlet, at, values)?;
                }
                self.open(outlet, deadline);
            }
            if self.add(outlet, at, values) {
                break;
            }
            cramped = self.frame.count == 0;
            self.flush(outlet);
        }
        self.samples += 1;
        outlet.session.counts.samples += 1;
        if self.frame.count >= self.batch {
            self.flush(outlet);
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, outlet: &mut Outlet<'_>) {
        let count = self.frame.count;
        if count == 0 {
            return;
        }
        let len = self.close(outlet);
        outlet.send(&mut self.buffer, len, Role::Samples { epoch: self.epoch }, count);
        self.frame.count = 0;
        self.fullest = self.fullest.max(count);
        self.slot += 1;
        self.exposed = true;
        if outlet.now >= self.key_due {
            self.send_keyframe(outlet);
            // This late in the epoch the copy serves as the closing one, which saves sending another.
            if self.slot >= REPEAT_FRAMES / 4 * 3 {
                self.epoch = 0;
            }
        }
    }

    pub(super) fn retire(&mut self, outlet: &mut Outlet<'_>) {
        self.flush(outlet);
        if self.exposed {
            self.send_keyframe(outlet);
        }
        self.epoch = 0;
    }

    /// A frame of one sample gains nothing from a lesson before the next keyframe. Skipping most of
    /// them saves a third of a microcontroller's work, and costs a few percent in bytes.
    fn rate(&self) -> u32 {
        match self.batch {
            _ if cfg!(not(target_os = "none")) => self.key.rate(),
            2.. => self.key.rate(),
            _ if self.samples < FIRST_LESSON || self.samples.is_multiple_of(LESSON_EVERY) => {
                LESSON_RATE
            }
            _ => FROZEN,
        }
    }

    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    fn study(&mut self, values: &[Value]) {
        let mut neighbour = Neighbour::NONE;
        for (track, &value) in self.tracks.iter_mut().zip(values) {
            track.learner.observe(&track.channel, &mut neighbour, Cell::new(value));
        }
    }

    fn is_key_stale(&self) -> bool {
        let outgrown =
            self.samples / EXPERIENCE_GAIN >= self.key.first && self.samples >= FIRST_LESSON;
        self.epoch == 0 || self.slot >= REPEAT_FRAMES || outgrown
    }

    fn start_epoch(
        &mut self,
        outlet: &mut Outlet<'_>,
        at: Millis,
        values: &[Value],
    ) -> Result<(), Error> {
        outlet.expect_listeners();
        self.retire(outlet);
        self.epoch = session::take(&mut outlet.session.epoch)? + 1;
        self.make_keyframe(at, values);
        self.send_keyframe(outlet);
        Ok(())
    }

    #[inline(never)]
    fn make_keyframe(&mut self, at: Millis, values: &[Value]) {
        let stride = core::mem::take(&mut self.fullest).max(1);
        let timing = self.frame.timing.residual.key(stride);
        self.key =
            Keyframe { first: self.samples, at, period: self.period.period(), stride, timing };
        for (track, &value) in self.tracks.iter_mut().zip(values) {
            track.key = track.learner.key(&track.channel, Cell::new(value), stride).rounded();
        }
        self.slot = 0;
    }

    /// Uses the frame buffer, so no frame may be open.
    #[inline(always)]
    fn send_keyframe(&mut self, outlet: &mut Outlet<'_>) {
        // No catalog falls due between the pieces, so its stack never comes on top of theirs.
        outlet.introduce();
        self.send_pieces(outlet);
    }

    #[inline(never)]
    fn send_pieces(&mut self, outlet: &mut Outlet<'_>) {
        self.exposed = false;
        self.key_due = outlet.repeat_at();
        let (mut piece, mut sent) = (Piece { id: self.epoch, part: 0, last: false, bytes: &[] }, 0);
        while !piece.last {
            let (head, body) = self.write_piece(outlet, &mut piece, sent);
            let role = Role::Keyframe { epoch: piece.id, part: piece.part };
            outlet.hand_over(&mut self.buffer, head + body, role, 0);
            piece.part += 1;
            sent += body;
        }
    }

    /// Writes as much of the keyframe as fits, after the bytes that were `sent`. Returns the
    /// lengths of the piece's head and of its bytes.
    #[inline(never)]
    fn write_piece(
        &mut self,
        outlet: &Outlet<'_>,
        piece: &mut Piece<'_>,
        sent: usize,
    ) -> (usize, usize) {
        let mut out = outlet.writer(&mut self.buffer, 0);
        piece.write_head(KEYFRAME, &mut out);
        let (head, room) = (out.len(), outlet.room() - out.len());
        let body = &mut Writer::skipping(out.rest(), sent);
        body.put(self.number);
        write_description(&self.description, self.metrics.into(), body);
        self.key.write(body);
        for track in self.tracks.iter().take(self.metrics.into()) {
            track.key.write(&self.key, body);
        }
        let left = body.len();
        piece.last = left <= room;
        out.rewind();
        piece.write_head(KEYFRAME, &mut out);
        (head, left.min(room))
    }

    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    fn open(&mut self, outlet: &Outlet<'_>, deadline: Millis) {
        let mut writer = outlet.writer(&mut self.buffer, 0);
        SampleHead { device: self.number, slot: self.slot }.write(&mut writer);
        let mut coder = RangeEncoder::resume(RangeState::START, &mut writer);
        let offset = self.samples - self.key.first;
        self.frame.start(&mut coder, &self.key, self.slot, offset);
        self.coder = coder.state;
        self.len = writer.len() as u16;
        self.deadline = deadline;
        let tracks = self.tracks.get_mut(..self.metrics.into()).unwrap_or_default();
        for Track { key, channel, .. } in &mut *tracks {
            channel.reset(key, offset.max(1));
        }
        if self.batch > 1 {
            for Track { key, channel, .. } in tracks {
                channel.residual.reset_later(&key.residual);
            }
            self.frame.timing.residual.reset_later(&self.key.timing);
        }
    }

    /// Ends the open frame, and returns the length of its packet.
    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    fn close(&mut self, outlet: &Outlet<'_>) -> usize {
        let mut writer = outlet.writer(&mut self.buffer, self.len.into());
        let mut coder = RangeEncoder::resume(self.coder, &mut writer);
        self.frame.code_more(&mut coder, &self.key, false);
        coder.finish();
        writer.len()
    }

    /// Codes a sample into the open frame. If it does not fit, the frame's bytes are as before,
    /// and the models are of no use until they are reset.
    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    fn add(&mut self, outlet: &Outlet<'_>, at: Millis, values: &[Value]) -> bool {
        if self.samples != self.key.first {
            let rate = self.rate();
            let mut writer = outlet.writer(&mut self.buffer, self.len.into());
            let mut coder = RangeEncoder::resume(self.coder, &mut writer);
            if self.frame.count > 0 {
                self.frame.code_more(&mut coder, &self.key, true);
            }
            self.frame.timing.code(&mut coder, (&self.key, rate), at);
            code_values(&mut coder, rate, &mut self.tracks, values);
            let state = coder.state;
            if writer.len() + state.held() + MAX_CLOSING > outlet.room() {
                return false;
            }
            (self.coder, self.len) = (state, writer.len() as u16);
        }
        self.frame.count += 1;
        true
    }
}

#[inline]
fn code_values(coder: &mut impl Coder, rate: u32, tracks: &mut [Track], values: &[Value]) {
    let mut neighbour = Neighbour::NONE;
    for (Track { key, channel, learner }, &value) in tracks.iter_mut().zip(values) {
        channel.code(coder, (key, rate), &mut neighbour, learner.step, Cell::new(value));
    }
}
