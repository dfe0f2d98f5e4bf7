//! One session's sender with all its devices and its compile log, over owned records.

use std::sync::Arc;

use emberwire_core::{
    Anchor, CompileLog, Config, Device, Error as CoreError, MAX_FRAME, MAX_METRICS, Millis,
    NodeKey, Origin, SealedSession, Sender, Sink, SpoolId,
};
use emberwire_schema::{Body, Layout, SharedLayout, UnixMillis};

use crate::error::Error;
use crate::keys::Keys;
use crate::random::fill_random;

/// Enough rows for a group of 32 fragments at any parity share.
const PARITY_ROWS: usize = 32;

/// How records become frames.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EncodeOptions {
    /// Most samples in a frame.
    pub batch: u16,
    /// Parity frames per hundred frames of compile log.
    pub parity: u8,
    /// Most bytes in a frame.
    pub frame_size: usize,
    /// Seal the frames.
    pub keys: Option<Keys>,
    /// Put a tag on each frame, as datagrams need.
    pub tagged: bool,
    /// For a live sender: the most milliseconds that a record waits. Catalogs then repeat by time too.
    pub max_delay: Option<u32>,
}

impl Default for EncodeOptions {
    fn default() -> Self {
        Self { batch: 60, parity: 0, frame_size: 256, keys: None, tagged: false, max_delay: None }
    }
}

impl EncodeOptions {
    fn config<'a>(&self, origin: Origin<'a>) -> Config<'a> {
        let config = Config::new(origin).batch(self.batch).frame_size(self.frame_size);
        let config = self.max_delay.map_or(config.offline(), |millis| config.max_delay(millis));
        if self.tagged { config.tagged() } else { config }
    }

    fn key_for(&self, node: &str) -> Result<Option<NodeKey>, Error> {
        self.keys.as_ref().map(|keys| keys.for_sending(node)).transpose()
    }
}

/// Encodes one session of one node. Like the core, it does no I/O and reads no clock.
///
/// After [`TooManyDevices`](CoreError::TooManyDevices) or [`Exhausted`](CoreError::Exhausted), close
/// it and go on with a new session.
pub struct Encoder {
    sender: Sender<MAX_FRAME>,
    /// A device that changes its layout counts as a new one.
    devices: Vec<Device<SharedLayout, MAX_METRICS, MAX_FRAME>>,
    log: Option<Box<CompileLog<MAX_FRAME, PARITY_ROWS>>>,
    parity: u8,
    unix_at_zero: i64,
}

impl Encoder {
    /// Starts a session with a new random id.
    pub fn start(
        node: &str,
        spool: Option<SpoolId>,
        options: &EncodeOptions,
    ) -> Result<Self, Error> {
        let session = SealedSession::from_random(fill_random)?;
        let origin = session.origin(node);
        let config = options.config(spool.map_or(origin, |spool| origin.spooled(spool)));
        let sender = match options.key_for(node)? {
            Some(key) => Sender::sealed(&config, &key, session),
            None => Sender::new(&config),
        };
        Self::with_sender(sender?, options)
    }

    /// Starts a session with an id of the caller's. With keys, prefer [`start`](Self::start): an id
    /// that is used twice gives away the frames of both sessions.
    pub fn new(origin: Origin<'_>, options: &EncodeOptions) -> Result<Self, Error> {
        let (config, key) = (options.config(origin), options.key_for(origin.node)?);
        #[expect(deprecated, reason = "the caller has chosen the id, and answers for it")]
        let config = key.as_ref().map_or(config, |key| config.sealed(key));
        Self::with_sender(Sender::new(&config)?, options)
    }

    fn with_sender(sender: Sender<MAX_FRAME>, options: &EncodeOptions) -> Result<Self, Error> {
        if options.parity > 100 {
            return Err(CoreError::Parity.into());
        }
        Ok(Self { sender, devices: Vec::new(), log: None, parity: options.parity, unix_at_zero: 0 })
    }

    /// The core's sender, for catalogs, floors and acknowledgements.
    pub fn sender(&mut self) -> &mut Sender<MAX_FRAME> {
        &mut self.sender
    }

    /// Sets the wall clock.
    pub fn set_anchor(&mut self, anchor: Anchor) {
        self.unix_at_zero = anchor.unix_at_zero;
        self.sender.set_anchor(anchor);
    }

    /// Encodes a record about time `at`. A compile entry without one has only its own timestamp.
    pub fn write(
        &mut self,
        now: Millis,
        at: Option<Millis>,
        body: &Body,
        sink: &mut dyn Sink,
    ) -> Result<(), CoreError> {
        let time = at.unwrap_or(now);
        match body {
            Body::Sample(sample) => {
                let index = self.device(&sample.layout, now, sink)?;
                self.sender.sample_at(&mut self.devices[index], now, time, &sample.values, sink)
            }
            Body::Compilation(bytes) => {
                let log = match &mut self.log {
                    Some(log) => log,
                    none => {
                        let log = none.insert(Box::default());
                        log.set_parity(self.parity)?;
                        log
                    }
                };
                self.sender.compilation(log, now, at, sink, |entry| entry.fields(bytes))
            }
            _ => {
                let wall = UnixMillis(self.unix_at_zero.wrapping_add(time.0));
                body.with_control(wall, |record| self.sender.record(now, time, record, sink))
                    .unwrap_or(Ok(()))
            }
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) has something to send.
    pub fn deadline(&self) -> Option<Millis> {
        let log = self.log.as_ref().and_then(|log| log.deadline());
        self.devices.iter().filter_map(Device::deadline).chain(log).min()
    }

    /// Sends whatever has waited as long as it may.
    pub fn handle_timeout(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), CoreError> {
        let is_due = |deadline: Option<Millis>| deadline.is_some_and(|deadline| deadline <= now);
        for device in self.devices.iter_mut().filter(|device| is_due(device.deadline())) {
            self.sender.flush(device, now, sink)?;
        }
        match &mut self.log {
            Some(log) if is_due(log.deadline()) => self.sender.flush_log(log, now, sink),
            _ => Ok(()),
        }
    }

    /// Sends every unfinished batch of samples.
    pub fn flush_samples(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), CoreError> {
        self.devices.iter_mut().try_for_each(|device| self.sender.flush(device, now, sink))
    }

    /// Sends all that waits, whatever its deadline. The compile log's segment goes on.
    pub fn flush(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), CoreError> {
        self.flush_samples(now, sink)?;
        self.log.as_mut().map_or(Ok(()), |log| self.sender.flush_log(log, now, sink))
    }

    /// Sends what the compile log holds, and makes its next entry start a segment.
    pub fn end_segment(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), CoreError> {
        let Some(log) = &mut self.log else { return Ok(()) };
        log.end_segment();
        self.sender.flush_log(log, now, sink)
    }

    /// Sends all that waits, and ends the session.
    pub fn close(&mut self, now: Millis, sink: &mut dyn Sink) -> Result<(), CoreError> {
        self.devices.iter_mut().try_for_each(|device| self.sender.retire(device, now, sink))?;
        self.end_segment(now, sink)?;
        self.sender.close(now, sink)
    }

    fn device(
        &mut self,
        layout: &Arc<Layout>,
        now: Millis,
        sink: &mut dyn Sink,
    ) -> Result<usize, CoreError> {
        let find = |same: fn(&Arc<Layout>, &Arc<Layout>) -> bool| {
            self.devices.iter().position(|device| same(&device.description().0, layout))
        };
        if let Some(index) = find(Arc::ptr_eq).or_else(|| find(Arc::eq)) {
            return Ok(index);
        }
        let mut new = Device::new(SharedLayout(layout.clone()));
        self.sender.attach(&mut new)?;
        for old in self.devices.iter_mut().filter(|old| old.description().0.device == layout.device)
        {
            self.sender.retire(old, now, sink)?;
        }
        self.devices.reserve_exact(1);
        self.devices.push(new);
        Ok(self.devices.len() - 1)
    }
}
