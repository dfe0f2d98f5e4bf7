//! Appending to the newest segment, rotating it, and removing old ones.

use std::io::{self, ErrorKind};
use std::time::Duration;

use emberwire_core::Millis;
use emberwire_host::note::Note;
use emberwire_host::{Disk, Notice, Now, append_frame};

use super::history::History;
use super::index::{self, Index};
use super::segment::Segment;
use super::{VERSION, audit, unsynced};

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

/// What a store may keep.
pub(crate) struct Limits {
    /// Most bytes in the segments and the index.
    pub bytes: u64,
    /// The longest that a segment stays after it has ended.
    pub age: Option<Duration>,
    /// Segments from this number on stay in any case, because the state file does not cover them.
    pub keep_from: u64,
}

pub(crate) struct Writer<D> {
    pub disk: D,
    pub batch: Batch,
    /// When the current segment began.
    pub began: Millis,
    /// The segment that is being written. Its size counts only what has been synced.
    current: Segment,
    history: History,
    /// The size of the index file.
    index_len: u64,
    /// Whether the last attempt to write the index failed.
    index_is_stale: bool,
}

impl<D: Disk> Writer<D> {
    /// Starts a new segment behind `segments`, numbered at least `number`. An old one may be torn,
    /// and is never appended to. The notices are about segments that the store has lost.
    pub fn open(
        mut disk: D,
        segments: &[Segment],
        number: u64,
        now: Now,
    ) -> io::Result<(Self, Vec<Notice>)> {
        let mut index = Index::load(&disk)?.unwrap_or_default();
        index.allow_for_first_release(segments);
        let notices =
            index.lost(segments).iter().map(|lost| audit::notice(lost, "the store")).collect();
        let synced_size = |segment: &Segment| {
            let part =
                disk.sync(&segment.name).and_then(|()| unsynced::synced_part(&disk, segment));
            part.map_or(0, |part| part.size)
        };
        let history = History::new(index, segments, synced_size, now);
        let number = number.max(history.first_unused());
        let mut writer = Self {
            disk,
            batch: Batch::default(),
            began: now.elapsed,
            current: Segment::new(number, now.wall),
            history,
            index_len: 0,
            index_is_stale: false,
        };
        writer.start(number, now);
        Ok((writer, notices))
    }

    /// Writes and syncs the batch. After a failure it is gone, and another segment has begun.
    pub fn commit(&mut self, now: Now) -> io::Result<()> {
        self.history.observe_clock(now);
        if self.batch.bytes.is_empty() {
            return Ok(());
        }
        let written = self.write();
        if written.is_ok() {
            self.history.synced(&self.current, self.began, now);
        } else {
            // A full disk must not fill with failed attempts, unless a reader needs one to tell
            // that no segment was removed before it.
            if self.current.size == 0 && self.current.number > Segment::FIRST {
                let _ = self.disk.remove(&self.current.name);
            }
            self.rotate(now);
        }
        written
    }

    /// Goes on in a new segment, without whatever was not committed.
    pub fn rotate(&mut self, now: Now) {
        self.history.end_segment(now.elapsed);
        self.start(self.current.number + 1, now);
    }

    /// Writes the index if a segment has begun or ended, or the clock has stepped.
    pub fn update_index(&mut self, now: Now) -> io::Result<()> {
        if self.history.is_changed { self.write_index(now) } else { Ok(()) }
    }

    /// Like [`update_index`](Self::update_index), but also if the last attempt failed, or if the
    /// current segment has grown much.
    pub fn refresh_index(&mut self, now: Now) -> io::Result<()> {
        self.history.is_changed |= self.index_is_stale || self.history.has_outgrown_index();
        self.update_index(now)
    }

    fn write_index(&mut self, now: Now) -> io::Result<()> {
        (self.history.is_changed, self.index_is_stale) = (false, true);
        let bytes = self.history.index(now).encode()?;
        self.disk.replace(index::FILE, &bytes)?;
        self.history.indexed();
        (self.index_len, self.index_is_stale) = (bytes.len() as u64, false);
        Ok(())
    }

    /// Removes the oldest segments until the store is within its limits. Returns how many went.
    pub fn trim(&mut self, limits: &Limits, now: Now) -> io::Result<u64> {
        let segments = Segment::list(&self.disk)?;
        let last_aged = limits.age.and_then(|age| self.history.last_older_than(age, now.elapsed));
        let mut total = self.index_len + segments.iter().map(|segment| segment.size).sum::<u64>();
        let mut count = 0;
        while let [oldest, later @ ..] = &segments[count..]
            && !later.is_empty()
            && oldest.number < limits.keep_from
            && (total > limits.bytes
                || later.len() >= MAX_SEGMENTS
                || Some(oldest.number) <= last_aged)
        {
            total -= oldest.size;
            count += 1;
        }
        let (surplus, kept) = segments.split_at(count);

        // The entry of a lost segment goes when the segment itself would have gone.
        let below_kept = kept.first().map(|oldest| oldest.number.saturating_sub(1));
        let last_gone = surplus.last().map(|last| last.number).max(last_aged.min(below_kept));
        let has_forgotten = last_gone.is_some_and(|number| self.history.forget_up_to(number));
        if (has_forgotten || count > 0 && self.index_is_stale) && self.write_index(now).is_err() {
            // The disk may be full, which removing segments is to mend. No index is better than one
            // that lists them.
            self.disk.replace(index::FILE, &[]).or_else(|_| {
                match self.disk.remove(index::FILE) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                    removed => removed,
                }
            })?;
        }
        surplus.iter().try_for_each(|segment| self.disk.remove(&segment.name))?;
        Ok(count as u64)
    }

    fn start(&mut self, number: u64, now: Now) {
        (self.current, self.began) = (Segment::new(number, now.wall), now.elapsed);
        self.batch = Batch { segment: number, ..Batch::default() };
        Note::Header { version: VERSION, number }.append_to(&mut self.batch.bytes);
    }

    fn write(&mut self) -> io::Result<()> {
        let Segment { name, size, .. } = &mut self.current;
        self.disk.append(name, &self.batch.bytes)?;
        unsynced::sync(&mut self.disk, name, *size)?;
        let end = *size + self.batch.bytes.len() as u64;
        // A file that someone removed or cut short still takes writes. Any other failure to read
        // says nothing against frames that are synced.
        let last_byte = self.disk.read(name, end - 1, 1);
        if last_byte.map_or_else(|it| it.kind() == ErrorKind::NotFound, |byte| byte.is_empty()) {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the segment was cut short"));
        }
        *size = end;
        self.batch.bytes.clear();
        self.batch.frames = 0;
        Ok(())
    }
}
