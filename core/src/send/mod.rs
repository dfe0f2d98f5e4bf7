//! The sending end of a session.

#[cfg(feature = "compile")]
mod compile_log;
mod config;
mod device;
#[cfg(feature = "compile")]
mod fragments;
#[cfg(feature = "parity")]
mod parity_group;
mod pieces;
#[cfg(feature = "seal")]
mod sealed_session;
mod session;
mod transmitter;

#[cfg(feature = "compile")]
pub use compile_log::CompileLog;
pub use config::Config;
pub use device::Device;
use pieces::{Content, PieceWriter};
#[cfg(feature = "seal")]
pub use sealed_session::{BootCounter, BootCounterError, SealedSession};
use session::SendSession;
use transmitter::Transmitter;

use crate::error::Error;
use crate::frame::FrameSink;
use crate::record::{self, MAX_RECORD, Record};
use crate::sample::description::Describe;
use crate::time::{Anchor, Millis};
use crate::value::Value;
use crate::wire::identity::Origin;
#[cfg(feature = "seal")]
use crate::wire::seal::NodeKey;

/// Turns one session's records into frames of at most `FRAME` bytes.
///
/// It does no I/O and reads no clock: each call takes the time and a [`FrameSink`]. The state of
/// each [`Device`] and of the compile log stays with the caller, who pays only for what is used.
pub struct Sender<const FRAME: usize = 256> {
    session: SendSession,
}

impl<const FRAME: usize> Sender<FRAME> {
    /// Starts a session. Nothing is sent before the first record.
    pub fn new(config: &Config<'_>) -> Result<Self, Error> {
        Ok(Self { session: SendSession::new(config, FRAME)? })
    }

    /// Starts a session whose frames are sealed with the node's key. Its id is that of `session`,
    /// whichever id `config` has.
    #[cfg(feature = "seal")]
    pub fn sealed(
        config: &Config<'_>,
        key: &NodeKey,
        session: SealedSession,
    ) -> Result<Self, Error> {
        let mut config = *config;
        (config.origin.session, config.key) = (session.id, Some(key));
        Self::new(&config)
    }

    /// The node and the session that these frames come from.
    pub fn origin(&self) -> Origin<'_> {
        self.session.origin()
    }

    /// Sets the wall clock. If it changed, a catalog says so before the next frame.
    pub fn set_anchor(&mut self, anchor: Anchor) {
        self.session.set_anchor(anchor);
    }

    /// Checks a device's description and gives the device its number. Without this call, its first
    /// sample does both.
    pub fn attach<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
    ) -> Result<(), Error> {
        let left = device.leave_other_session(&self.session);
        device.attach(&mut self.session).and(left)
    }

    /// Adds a sample taken now, with one value per metric. A full batch is sent at once.
    pub fn sample<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
        now: Millis,
        values: &[Value],
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        self.sample_at(device, now, now, values, sink)
    }

    /// Adds a sample that was taken at another time than `now`.
    pub fn sample_at<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
        now: Millis,
        at: Millis,
        values: &[Value],
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let left = device.leave_other_session(&self.session);
        device.attach(&mut self.session)?;
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        device.push(&mut transmitter, at, values)?;
        transmitter.finish().and(left)
    }

    /// Sends a device's unfinished batch. Call it at [`Device::deadline`].
    pub fn flush<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
        now: Millis,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let left = device.leave_other_session(&self.session);
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        device.flush(&mut transmitter);
        transmitter.finish().and(left)
    }

    /// Sends a device's unfinished batch and the closing copy of its keyframe. Call it for each
    /// device before [`close`](Self::close). A later sample starts a new keyframe.
    pub fn retire<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
        now: Millis,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let left = device.leave_other_session(&self.session);
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        device.end_epoch(&mut transmitter);
        transmitter.finish().and(left)
    }

    /// Sends a control record about time `at`, in as many frames as it needs.
    pub fn record(
        &mut self,
        now: Millis,
        at: Millis,
        record: &Record<'_>,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let index = self.session.allocate_record_index()?;
        let timed = (at.0, record);
        if record::size(&timed) > MAX_RECORD {
            return Err(Error::TooLarge);
        }
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        let mut buffer = [0; FRAME];
        transmitter.urgent = record.is_alert();
        let pieces = PieceWriter::new(&mut transmitter, &mut buffer, Content::Record { index });
        postcard::serialize_with_flavor(&timed, pieces).map_err(|_| Error::TooLarge)?;
        transmitter.finish()
    }

    /// Sends the catalog now. Otherwise it goes out by itself whenever it is due.
    pub fn announce(&mut self, now: Millis, sink: &mut dyn FrameSink) -> Result<(), Error> {
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        transmitter.send_catalog();
        transmitter.finish()
    }

    /// Ends the session with its final counts, so that a receiver can report a missing tail
    /// exactly. Afterwards, send nothing but floors.
    pub fn close(&mut self, now: Millis, sink: &mut dyn FrameSink) -> Result<(), Error> {
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        transmitter.send_closing_catalog();
        transmitter.finish()
    }
}

#[cfg(feature = "ack")]
impl<const FRAME: usize> Sender<FRAME> {
    /// Tells the collector that no spooled frame below `floor` will be sent any more.
    pub fn floor(
        &mut self,
        now: Millis,
        floor: u64,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        let mut buffer = [0; crate::wire::MIN_FRAME];
        let mut writer = transmitter.packet_writer(&mut buffer, 0);
        crate::wire::packet::write_floor(floor, &mut writer);
        let len = writer.len();
        transmitter.send(&mut buffer, len, crate::frame::Role::Floor(floor), 0);
        transmitter.finish()
    }

    /// Reads a frame from the collector, if it is an authentic acknowledgement for this session.
    pub fn read_ack<'a>(&self, frame: &'a [u8]) -> Option<crate::delivery::Ack<'a>> {
        crate::delivery::Ack::open(&self.session.protector, frame)
    }
}
