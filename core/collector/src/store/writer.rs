//! Appending to the newest segment, rotating it, and removing old ones.

use std::io::{self, ErrorKind};
use std::time::Duration;

use emberwire_host::note::Note;
use emberwire_host::{Disk, append_frame};
use emberwire_schema::UnixMillis;

use super::VERSION;
use super::segment::Segment;

/// Bytes of a segment's header, with COBS.
pub(super) const HEADER_LEN: u64 = 17;
/// Most segments in a store, so that listing it stays quick.
const MAX_SEGMENTS: usize = 50_000;

/// What waits to be written to one segment.
#[derive(Default)]
pub(crate) struct Batch {
    /// The number of that segment.
    pub segment: u64,
    pub bytes: Vec<u8>,
    /// Frames in `bytes` that are not copies.
    pub frames: u64,
    /// Bytes of such frames in the whole segment. Copies do not count towards a rotation, because
    /// they are what a rotation costs.
    pub new_bytes: u64,
}

impl Batch {
    /// Adds a frame that has just arrived.
    pub fn push(&mut self, frame: &[u8]) {
        let before = self.bytes.len();
        append_frame(&mut self.bytes, frame);
        self.frames += 1;
        self.new_bytes += (self.bytes.len() - before) as u64;
    }
}

pub(crate) struct Writer<D> {
    pub disk: D,
    pub batch: Batch,
    /// The segment that is being written. Its size counts only what has been synced.
    current: Segment,
}

impl<D: Disk> Writer<D> {
    /// Starts a new segment. An old one may be torn, and is never appended to.
    pub fn new(disk: D, number: u64, now: UnixMillis) -> Self {
        let mut writer = Self { disk, batch: Batch::default(), current: Segment::new(number, now) };
        writer.start(number, now);
        writer
    }

    /// Writes and syncs the batch. After a failure it is gone, and another segment has begun.
    pub fn commit(&mut self, now: UnixMillis) -> io::Result<()> {
        if self.batch.bytes.is_empty() {
            return Ok(());
        }
        self.write().inspect_err(|_| {
            // A full disk must not fill with failed attempts, unless a reader needs one to tell
            // that no segment was removed before it.
            if self.current.size == 0 && self.current.number > Segment::FIRST {
                let _ = self.disk.remove(&self.current.name);
            }
            self.rotate(now);
        })
    }

    /// Goes on in a new segment, without whatever was not committed.
    pub fn rotate(&mut self, now: UnixMillis) {
        self.start(self.current.number + 1, now);
    }

    /// Removes the oldest segments numbered below `before`, until the directory has at most `bytes`
    /// and none ended over `age` ago. Returns how many went.
    pub fn trim(
        &mut self,
        before: u64,
        bytes: u64,
        age: Option<Duration>,
        now: UnixMillis,
    ) -> io::Result<u64> {
        let segments = Segment::list(&self.disk)?;
        let mut total: u64 = segments.iter().map(|segment| segment.size).sum();
        let mut removed = 0;
        let since = age.and_then(|age| now.0.checked_sub(age.as_millis().try_into().ok()?));
        while let [oldest, later @ ..] = &segments[removed..]
            && !later.is_empty()
        {
            // A segment ends when the next starts, unless the clock was not set by then.
            let is_credible = |start: &UnixMillis| *start >= oldest.started || oldest.started > now;
            let ended = later.iter().map(|segment| segment.started).find(is_credible);
            let is_surplus = total > bytes
                || later.len() >= MAX_SEGMENTS
                || ended.zip(since).is_some_and(|(ended, since)| ended.0 < since);
            if !is_surplus || oldest.number >= before {
                break;
            }
            self.disk.remove(&oldest.name)?;
            total -= oldest.size;
            removed += 1;
        }
        Ok(removed as u64)
    }

    fn start(&mut self, number: u64, now: UnixMillis) {
        self.current = Segment::new(number, now);
        self.batch = Batch { segment: number, ..Batch::default() };
        Note::Header { version: VERSION, number }.append_to(&mut self.batch.bytes);
    }

    fn write(&mut self) -> io::Result<()> {
        let Segment { name, size, .. } = &mut self.current;
        self.disk.append(name, &self.batch.bytes)?;
        self.disk.sync(name)?;
        let end = *size + self.batch.bytes.len() as u64;
        // A file that someone removed or cut short still takes writes.
        if self.disk.read(name, end - 1, 1)?.is_empty() {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the segment was cut short"));
        }
        *size = end;
        self.batch.bytes.clear();
        self.batch.frames = 0;
        Ok(())
    }
}
