//! What a sender keeps about its session: its identity, its settings and its counters.

use super::config::Config;
use crate::error::Error;
use crate::time::{Anchor, Millis};
use crate::wire::catalog::{Catalog, Counts};
use crate::wire::envelope::Form;
use crate::wire::identity::{Epoch, MAX_NAME, Origin, SessionId, SpoolId};
use crate::wire::protect::FrameProtector;
use crate::wire::{MAX_FRAME, MIN_FRAME, MIN_SEALED_FRAME};

pub(super) struct SendSession {
    node: heapless::String<MAX_NAME, u8>,
    id: SessionId,
    spool: Option<SpoolId>,
    pub anchor: Option<Anchor>,
    pub protector: FrameProtector,
    /// The most bytes that a packet may have, so that its frame keeps to the frame size.
    pub max_packet: usize,
    /// The most samples in a frame.
    pub batch: u16,
    /// The most milliseconds for which a record should wait for its frame to fill.
    pub max_delay: u32,
    /// Whether catalogs and keyframes are repeated by time, as well as by the number of frames.
    pub live: bool,
    pub sparse_learning: bool,
    /// How many records were sent.
    pub counts: Counts,
    pub next_counter: u32,
    last_epoch: Epoch,
    device_count: u8,
    /// The number of the compile log's next fragment. It is kept here, so that no number repeats
    /// when one log takes over from another.
    #[cfg(feature = "compile")]
    pub next_fragment: u32,
    /// How many more frames may be sent before the catalog has to be repeated.
    pub frames_until_catalog: u8,
    /// When the catalog has to be repeated at the latest.
    pub catalog_due: Millis,
}

impl SendSession {
    /// Starts a session whose frames are built in buffers of `buffer_size` bytes.
    pub fn new(config: &Config<'_>, buffer_size: usize) -> Result<Self, Error> {
        let (origin, protector) = (config.origin, config.protector());
        let form = protector.form;
        let frame_size = config.frame_size.unwrap_or(buffer_size);
        let least = if form == Form::Sealed { MIN_SEALED_FRAME } else { MIN_FRAME };
        if frame_size < least || frame_size > buffer_size.min(MAX_FRAME) {
            return Err(Error::FrameSize);
        }
        // COBS adds one byte, and one more for each full run of 254. The delimiter follows.
        let stream_overhead = 2 + (frame_size - 2) / 255;
        let max_packet = frame_size - stream_overhead - form.header_len() - form.check_len();
        let node = origin.node.try_into().map_err(|_| Error::NameTooLong)?;
        if Catalog::max_len(&origin) > max_packet {
            return Err(Error::NodeNameTooLong);
        }
        Ok(Self {
            node,
            id: origin.session,
            spool: origin.spool,
            anchor: None,
            protector,
            max_packet,
            batch: config.batch,
            max_delay: config.max_delay,
            live: config.live,
            sparse_learning: config.sparse_learning,
            counts: Counts::default(),
            next_counter: 0,
            last_epoch: Epoch::NONE,
            device_count: 0,
            #[cfg(feature = "compile")]
            next_fragment: 0,
            frames_until_catalog: 0,
            catalog_due: Millis(0),
        })
    }

    pub fn origin(&self) -> Origin<'_> {
        Origin { node: &self.node, session: self.id, spool: self.spool }
    }

    pub fn set_anchor(&mut self, anchor: Anchor) {
        if self.anchor.replace(anchor) != Some(anchor) {
            self.frames_until_catalog = 0;
        }
    }

    pub fn allocate_epoch(&mut self) -> Result<Epoch, Error> {
        self.last_epoch = Epoch(self.last_epoch.0.checked_add(1).ok_or(Error::Exhausted)?);
        Ok(self.last_epoch)
    }

    pub fn allocate_record_index(&mut self) -> Result<u32, Error> {
        let index = self.counts.records;
        self.counts.records = index.checked_add(1).ok_or(Error::Exhausted)?;
        Ok(index)
    }

    pub fn allocate_device_number(&mut self) -> Result<u8, Error> {
        const { assert!(crate::sample::MAX_DEVICES == u8::MAX as usize) };
        let number = self.device_count;
        self.device_count = number.checked_add(1).ok_or(Error::TooManyDevices)?;
        Ok(number)
    }
}
