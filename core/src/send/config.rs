//! How a session is set up.

use crate::sample::MAX_BATCH;
use crate::wire::envelope::Form;
use crate::wire::identity::Origin;
use crate::wire::protect::FrameProtector;
#[cfg(feature = "seal")]
use crate::wire::seal::NodeKey;

/// How a [`Sender`](crate::Sender) is set up.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Config<'a> {
    pub(super) origin: Origin<'a>,
    pub(super) frame_size: Option<usize>,
    pub(super) batch: u16,
    pub(super) max_delay: u32,
    pub(super) live: bool,
    pub(super) sparse_learning: bool,
    tagged: bool,
    #[cfg(feature = "seal")]
    pub(super) key: Option<&'a NodeKey>,
}

impl<'a> Config<'a> {
    /// A live sender on a byte stream, with one sample per frame.
    pub const fn new(origin: Origin<'a>) -> Self {
        Self {
            origin,
            frame_size: None,
            batch: 1,
            max_delay: 10_000,
            live: true,
            sparse_learning: false,
            tagged: origin.spool.is_some(),
            #[cfg(feature = "seal")]
            key: None,
        }
    }

    /// Limits frames to this many bytes, COBS and delimiter included. The default is the size of
    /// the sender's buffers.
    pub const fn frame_size(self, bytes: usize) -> Self {
        Self { frame_size: Some(bytes), ..self }
    }

    /// Puts up to this many samples in a frame, from 1 to [`MAX_BATCH`].
    pub fn batch(self, samples: u16) -> Self {
        Self { batch: samples.clamp(1, MAX_BATCH), ..self }
    }

    /// Sets deadlines this many milliseconds after the oldest unsent record. The default is 10 s.
    pub const fn max_delay(self, millis: u32) -> Self {
        Self { max_delay: millis, ..self }
    }

    /// Repeats catalogs and keyframes after a number of frames, but not after a time. Use it to
    /// write files.
    pub const fn offline(self) -> Self {
        Self { live: false, ..self }
    }

    /// Learns from only every tenth sample, which saves processor time and costs a few percent in
    /// bytes. It applies only while each frame holds one sample. Any receiver reads the result.
    pub const fn sparse_learning(self) -> Self {
        Self { sparse_learning: true, ..self }
    }

    /// Puts a tag and a counter on each frame, as datagrams need. A spool or a key implies it.
    pub const fn tagged(self) -> Self {
        Self { tagged: true, ..self }
    }

    /// Seals each frame with the node's key. No session id may ever be used with it twice.
    #[cfg(feature = "seal")]
    #[deprecated(note = "two senders from this `Config` would repeat nonces; use `Sender::sealed`")]
    pub const fn sealed(self, key: &'a NodeKey) -> Self {
        Self { key: Some(key), ..self }
    }

    pub(super) fn protector(&self) -> FrameProtector {
        #[cfg(feature = "seal")]
        if let Some(key) = self.key {
            return FrameProtector::sealed(&self.origin, key);
        }
        FrameProtector::new(&self.origin, if self.tagged { Form::Tagged } else { Form::Bare })
    }
}
