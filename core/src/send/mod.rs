//! The sending end of a session.

#[cfg(feature = "compile")]
mod compile_log;
mod config;
mod device;
#[cfg(feature = "parity")]
mod parity_group;
mod pieces;
mod session;

#[cfg(feature = "compile")]
pub use compile_log::CompileLog;
pub use config::Config;
pub use device::Device;
use pieces::Pieces;
use session::Session;

use crate::error::Error;
use crate::frame::FrameSink;
use crate::record::{self, MAX_RECORD, Record};
use crate::sample::MAX_DEVICES;
use crate::sample::description::Describe;
use crate::time::{Anchor, Millis};
use crate::value::Value;
use crate::wire::identity::Origin;

/// Turns one session's records into frames of at most `FRAME` bytes.
///
/// It does no I/O and reads no clock: each call takes the time and a [`FrameSink`]. The state of each
/// [`Device`] and of the compile log stays with the caller, who pays only for what is used.
pub struct Sender<const FRAME: usize = 256> {
    session: Session,
    devices: u8,
    batch: u16,
    max_delay: u32,
}

impl<const FRAME: usize> Sender<FRAME> {
    /// Starts a session. Nothing is sent before the first record.
    #[inline(always)]
    pub fn new(config: &Config<'_>) -> Result<Self, Error> {
        let session = Session::new(config, FRAME)?;
        Ok(Self { session, devices: 0, batch: config.batch, max_delay: config.max_delay })
    }

    /// Whose frames these are.
    pub fn origin(&self) -> Origin<'_> {
        self.session.origin()
    }

    /// Sets the wall clock. If it changed, a catalog says so before the next frame.
    pub fn set_anchor(&mut self, anchor: Anchor) {
        self.session.set_anchor(anchor);
    }

    /// Checks a device's description and gives it its number. Its first sample does so otherwise.
    pub fn attach<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
    ) -> Result<(), Error> {
        const { assert!(MAX_DEVICES == u8::MAX as usize) };
        device.attach(&mut self.devices, self.batch)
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
        self.attach(device)?;
        let mut outlet = self.session.outlet(now, sink);
        device.push(&mut outlet, now.after(self.max_delay), at, values)?;
        outlet.finish()
    }

    /// Sends a device's unfinished batch. Call it at [`Device::deadline`].
    pub fn flush<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
        now: Millis,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let mut outlet = self.session.outlet(now, sink);
        device.flush(&mut outlet);
        outlet.finish()
    }

    /// Sends a device's unfinished batch and the closing copy of its keyframe. Call it for each
    /// device before [`close`](Self::close). A later sample starts a new keyframe.
    pub fn retire<D: Describe, const METRICS: usize>(
        &mut self,
        device: &mut Device<D, METRICS, FRAME>,
        now: Millis,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let mut outlet = self.session.outlet(now, sink);
        device.retire(&mut outlet);
        outlet.finish()
    }

    /// Sends a control record about time `at`, in as many frames as it needs.
    pub fn record(
        &mut self,
        now: Millis,
        at: Millis,
        record: &Record<'_>,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let index = session::take(&mut self.session.counts.records)?;
        let timed = (at.0, record);
        if record::size(&timed) > MAX_RECORD {
            return Err(Error::TooLarge);
        }
        let mut outlet = self.session.outlet(now, sink);
        let mut buffer = [0; FRAME];
        outlet.urgent = record.is_alert();
        let pieces = Pieces::new(&mut outlet, &mut buffer, index);
        postcard::serialize_with_flavor(&timed, pieces).map_err(|_| Error::TooLarge)?;
        outlet.finish()
    }

    /// Sends the catalog now. Otherwise it goes out by itself whenever it is due.
    pub fn announce(&mut self, now: Millis, sink: &mut dyn FrameSink) -> Result<(), Error> {
        let mut outlet = self.session.outlet(now, sink);
        outlet.catalog(false);
        outlet.finish()
    }

    /// Ends the session with its final counts, so that a missing tail is reported exactly.
    /// Send nothing afterwards but floors.
    pub fn close(&mut self, now: Millis, sink: &mut dyn FrameSink) -> Result<(), Error> {
        let mut outlet = self.session.outlet(now, sink);
        outlet.catalog(true);
        outlet.finish()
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
        use crate::wire::cursor::Put;
        use crate::wire::kind;
        let mut outlet = self.session.outlet(now, sink);
        let mut buffer = [0; 40];
        let mut writer = outlet.writer(&mut buffer, 0);
        writer.put(kind::FLOOR);
        writer.put_varint(floor);
        let len = writer.len();
        outlet.send(&mut buffer, len, crate::Role::Floor(floor), 0);
        outlet.finish()
    }

    /// Reads a frame from the collector, if it is an authentic acknowledgement for this session.
    pub fn read_ack<'a>(&self, frame: &'a [u8]) -> Option<crate::delivery::Ack<'a>> {
        crate::delivery::Ack::open(&self.session.protector, frame)
    }
}
