//! Reading records from a link.

mod input;

use std::time::{Duration, Instant, SystemTime};

use emberwire_core::{Deframer, Millis};
use emberwire_schema::Record;
use input::{Chunk, Input};

use crate::{Error, Item, Keys, Link, Now, Receiver, ReceiverOptions, Stats};

/// How often a live receiver is told that time has passed, and how long one wait for input lasts.
const TICK: Duration = Duration::from_millis(200);

/// How a [`Source`] reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SourceOptions {
    /// Accept only frames that these keys open.
    pub keys: Option<Keys>,
    /// Yield an [`Item::Frame`] for each frame that passes its check.
    pub frames: bool,
}

/// The records on a link or in a file. On a link it is a passive listener, and acknowledges nothing.
///
/// As an iterator it blocks, and passes over text and notices. [`poll`](Self::poll) does neither.
pub struct Source {
    name: String,
    input: Input,
    deframer: Box<Deframer>,
    receiver: Receiver,
    /// Bytes of a stream that were read, and how many of them the deframer has had.
    buffer: Vec<u8>,
    fed: usize,
    consumed: u64,
    /// The receiver's clock: the time spent waiting for input. A slow caller stops it, so that
    /// frames that are already in a buffer are not taken for lost.
    waited: Duration,
    ticked: Duration,
    now: Now,
    ended: bool,
}

impl Source {
    /// Opens a link. A regular file is first read once for its clock anchors.
    pub fn open(link: &Link, options: &SourceOptions) -> Result<Self, Error> {
        let mut input = Input::open(link)?;
        let complete = !input.is_live();
        let mut receiver = Receiver::new(ReceiverOptions {
            keys: options.keys.clone(),
            complete,
            frames: options.frames,
            ..Default::default()
        });
        let now = input.preview(&mut receiver)?.unwrap_or_else(|| Now::at(SystemTime::now()));
        let (name, deframer, buffer) = (input.name(link), Box::default(), Vec::new());
        Ok(Self {
            name,
            input,
            deframer,
            receiver,
            buffer,
            fed: 0,
            consumed: 0,
            waited: Duration::ZERO,
            ticked: Duration::ZERO,
            now,
            ended: false,
        })
    }

    /// The next item, or [`Item::Idle`] if none comes within about `timeout`.
    pub fn poll(&mut self, timeout: Duration) -> Result<Item, Error> {
        let mut deadline = None;
        loop {
            if let Some(item) = self.receiver.pop() {
                return Ok(item);
            } else if self.ended {
                return Ok(Item::End);
            } else if self.fed < self.buffer.len() {
                let rest = self.deframer.feed(&self.buffer[self.fed..], |scan| {
                    self.receiver.handle_scan(scan, self.now)
                });
                self.fed = self.buffer.len() - rest.len();
                continue;
            }
            let left = match deadline {
                None => timeout,
                Some(start) if Instant::now().duration_since(start) >= timeout => {
                    return Ok(Item::Idle);
                }
                Some(start) => timeout.saturating_sub(Instant::now().duration_since(start)),
            };
            deadline.get_or_insert_with(Instant::now);
            if let Some(notice) = self.refill(left.min(TICK))? {
                return Ok(Item::Notice(notice));
            }
        }
    }

    /// Stops reading. What is missing is reported in the items that [`poll`](Self::poll) still has.
    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.ended, true) {
            self.deframer.idle(|scan| self.receiver.handle_scan(scan, self.now));
            self.receiver.finish(self.now);
        }
    }

    /// Whether this is a port or a socket, which has no end.
    pub fn is_live(&self) -> bool {
        self.input.is_live()
    }

    /// What has been counted so far.
    pub fn stats(&self) -> Stats {
        *self.receiver.stats()
    }

    /// Bytes read and bytes in all, where the size is known.
    pub fn progress(&self) -> Option<(u64, u64)> {
        self.input.size().map(|size| (self.consumed.min(size), size))
    }

    fn refill(&mut self, timeout: Duration) -> Result<Option<String>, Error> {
        let start = Instant::now();
        let chunk = self.input.read(&mut self.buffer, timeout);
        self.fed = self.buffer.len();
        if self.input.size().is_none() {
            self.waited += start.elapsed();
            let elapsed = Millis(self.waited.as_millis() as i64);
            self.now = Now { elapsed, ..Now::at(SystemTime::now()) };
            if self.waited >= self.ticked + TICK {
                self.ticked = self.waited;
                self.receiver.handle_timeout(self.now);
            }
        }
        match chunk.inspect_err(|_| self.stop())? {
            Chunk::Stream => {
                (self.fed, self.consumed) = (0, self.consumed + self.buffer.len() as u64)
            }
            Chunk::Datagram => _ = self.receiver.handle_frame(&self.buffer, self.now),
            Chunk::Nothing => self.deframer.idle(|scan| self.receiver.handle_scan(scan, self.now)),
            Chunk::Lost(error) => return Ok(Some(error.to_string())),
            Chunk::End => self.finish()?,
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.deframer.finish(|scan| self.receiver.handle_scan(scan, self.now));
        self.stop();
        if self.consumed == 0 || self.receiver.stats().verified > 0 {
            return Ok(());
        }
        while self.receiver.pop().is_some() {}
        let no_frames =
            || format!("no emberwire frames in its {} bytes; is it a capture?", self.consumed);
        let cause = self.receiver.obstacle().map_or_else(no_frames, |cause| cause.to_string());
        Err(Error::Unreadable { input: self.name.clone(), cause })
    }
}

impl Iterator for Source {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.poll(Duration::MAX) {
                Ok(Item::Record(record)) => return Some(Ok(record)),
                Ok(Item::End) => return None,
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
