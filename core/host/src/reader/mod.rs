//! Reading records from a socket, a port, a pipe or one file.

mod input;

use std::time::{Duration, Instant, SystemTime};

use emberwire_core::{Deframer, Millis, Scan};
use emberwire_schema::Record;
pub use input::{Chunk, LinkInput};

use crate::clock::Now;
use crate::error::Error;
use crate::event::{Item, ReadEvent};
use crate::keys::Keys;
use crate::link::Link;
use crate::note_reader::NoteReader;
use crate::notice::Notice;
use crate::receiver::{Receiver, ReceiverOptions, Stats};

/// How often a live receiver is told that time has passed, and how long one wait for input lasts.
const TICK: Duration = Duration::from_millis(200);

/// How a [`LinkReader`], or a reader of a store, reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SourceOptions {
    /// Accept only frames that these keys open. A store's unsealed frames are read all the same:
    /// they are from before the fleet had keys.
    pub keys: Option<Keys>,
    /// With keys, accept unsealed frames too.
    pub allow_unsealed: bool,
    /// Yield a [`ReadEvent::Frame`] for each frame that passes its check.
    pub frames: bool,
    /// Go on reading a store as it grows.
    pub follow: bool,
    /// Wait for a serial port that is not there yet. Otherwise that is an error.
    pub wait_for_port: bool,
}

/// The records on a link or in a capture file. It is a passive listener, and acknowledges nothing.
///
/// As an iterator it blocks, and passes over text and notices. [`poll_event`](Self::poll_event)
/// does neither.
pub struct LinkReader {
    name: String,
    input: LinkInput,
    deframer: Box<Deframer>,
    receiver: Receiver,
    /// A file or a pipe may hold segments of a store.
    notes: Option<NoteReader>,
    /// Bytes of a stream that were read, and how many of them the deframer has had.
    buffer: Vec<u8>,
    fed: usize,
    consumed: u64,
    /// The receiver's clock: the time spent waiting for input. A slow caller stops it, so that
    /// frames that are already in a buffer are not taken for lost.
    waited: Duration,
    /// The value of `waited` when the receiver was last told that time has passed.
    last_tick: Duration,
    now: Now,
    ended: bool,
}

impl LinkReader {
    /// Opens a link. A regular file is first read once for its clock anchors.
    pub fn open(link: &Link, options: &SourceOptions) -> Result<Self, Error> {
        let mut input = LinkInput::open(link, options.wait_for_port)?;
        let complete = !input.is_live();
        let mut receiver = Receiver::new(ReceiverOptions {
            keys: options.keys.clone(),
            allow_unsealed: options.allow_unsealed,
            complete,
            frames: options.frames,
            ..Default::default()
        });
        let mut notes = NoteReader::default();
        let written = input.preview(|scan, now| {
            matches!(scan, Scan::Frame(frame) if notes.take(frame, &mut receiver))
                || receiver.preview_scan(scan, notes.date(now))
        })?;
        let now = written.unwrap_or_else(|| Now::at(SystemTime::now()));
        let (name, deframer, buffer) = (input.name(link), Box::default(), Vec::new());
        Ok(Self {
            name,
            input,
            deframer,
            receiver,
            notes: complete.then(NoteReader::default),
            buffer,
            fed: 0,
            consumed: 0,
            waited: Duration::ZERO,
            last_tick: Duration::ZERO,
            now,
            ended: false,
        })
    }

    /// Like [`poll_event`](Self::poll_event), but with notices in words.
    pub fn poll(&mut self, timeout: Duration) -> Result<Item, Error> {
        Item::worded(self.poll_event(timeout))
    }

    /// Returns the next event, or [`ReadEvent::Idle`] if none comes within about `timeout`.
    pub fn poll_event(&mut self, timeout: Duration) -> Result<ReadEvent, Error> {
        let mut deadline = None;
        loop {
            if let Some(item) = self.receiver.pop_event() {
                return Ok(item);
            } else if self.ended {
                return Ok(ReadEvent::End);
            } else if self.fed < self.buffer.len() {
                self.feed()?;
                continue;
            }
            let left = match deadline {
                None => timeout,
                Some(start) if Instant::now().duration_since(start) >= timeout => {
                    return Ok(ReadEvent::Idle);
                }
                Some(start) => timeout.saturating_sub(Instant::now().duration_since(start)),
            };
            deadline.get_or_insert_with(Instant::now);
            if let Some(notice) = self.refill(left.min(TICK))? {
                return Ok(ReadEvent::Notice(notice));
            }
        }
    }

    /// Stops reading. The events that are still to be polled report what is missing.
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

    /// The bytes read and the bytes in all, where the size is known.
    pub fn progress(&self) -> Option<(u64, u64)> {
        self.input.size().map(|size| (self.consumed.min(size), size))
    }

    /// Takes the buffer's next frame.
    fn feed(&mut self) -> Result<(), Error> {
        let rest =
            self.deframer.feed(&self.buffer[self.fed..], |scan| match (scan, &mut self.notes) {
                (Scan::Frame(frame), Some(notes)) => {
                    notes.take(frame, &mut self.receiver)
                        || self.receiver.handle_scan(scan, notes.date(self.now))
                }
                _ => self.receiver.handle_scan(scan, self.now),
            });
        self.fed = self.buffer.len() - rest.len();
        let readable = self.notes.as_ref().map_or(Ok(()), |notes| notes.check(&self.name));
        readable.inspect_err(|_| self.stop())
    }

    fn refill(&mut self, timeout: Duration) -> Result<Option<Notice>, Error> {
        let start = Instant::now();
        let chunk = self.input.read(&mut self.buffer, timeout);
        self.fed = self.buffer.len();
        if self.input.size().is_none() {
            self.waited += start.elapsed();
            let elapsed = Millis(self.waited.as_millis() as i64);
            self.now = Now { elapsed, ..Now::at(SystemTime::now()) };
            if self.waited >= self.last_tick + TICK {
                self.last_tick = self.waited;
                self.receiver.handle_timeout(self.now);
            }
        }
        match chunk.inspect_err(|_| self.stop())? {
            Chunk::Stream => {
                (self.fed, self.consumed) = (0, self.consumed + self.buffer.len() as u64)
            }
            Chunk::Datagram(_) => _ = self.receiver.handle_frame(&self.buffer, self.now),
            Chunk::Nothing => self.deframer.idle(|scan| self.receiver.handle_scan(scan, self.now)),
            Chunk::Lost(notice) => return Ok(Some(notice)),
            Chunk::End => self.finish()?,
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.deframer.finish(|scan| self.receiver.handle_scan(scan, self.now));
        self.stop();
        let stats = self.receiver.stats();
        let is_blank = stats.frames == 0 && self.notes.as_ref().is_some_and(NoteReader::saw_header);
        if self.consumed == 0 || stats.verified > 0 || is_blank {
            return Ok(());
        }
        while self.receiver.pop_event().is_some() {}
        let input = self.name.clone();
        if let Some(reason) = self.receiver.obstacle() {
            return Err(Error::Rejected { input, reason: reason.clone() });
        }
        let cause = format!("no emberwire frames in its {} bytes; is it a capture?", self.consumed);
        Err(Error::Unreadable { input, cause })
    }
}

impl Iterator for LinkReader {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        crate::event::next_record(|timeout| self.poll(timeout))
    }
}
