//! Reading a store's segments in order, through one receiver.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use emberwire_core::{Millis, Scan};
use emberwire_host::NoteReader;
use emberwire_host::{
    Directory, Disk, Error, Item, Keys, Notice, Now, ReadEvent, Receiver, ReceiverOptions,
    SourceOptions, Stats,
};
use emberwire_schema::Record;

use super::audit::Audit;
use super::fault::is_damage;
use super::scanner::{Scanned, Scanner};
use super::segment::{HEADER_LEN, Segment};

/// How often a follower looks for more.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Frames without a record after which a caller gets control back.
const FRAMES_PER_TURN: usize = 65_536;

/// A place between two frames of a store.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub segment: u64,
    pub offset: u64,
}

/// How a [`Reader`] reads.
#[derive(Default)]
pub(super) struct ReadOptions {
    pub keys: Option<Keys>,
    /// Whether to yield an event for each frame.
    pub frames: bool,
    /// Whether to go on as the store grows.
    pub follow: bool,
    pub skip_compilations: bool,
    /// The number of the first segment to read.
    pub from: u64,
}

/// The records of a store on any [`Disk`], as far as it was written when it was opened.
pub struct Reader<D> {
    disk: D,
    name: String,
    receiver: Receiver,
    notes: NoteReader,
    now: Now,
    scanner: Option<Scanner>,
    /// The segments that are still to be read.
    ahead: VecDeque<Segment>,
    /// When the reader was opened, if it follows the store.
    following: Option<Instant>,
    /// The place behind the frame that was read last.
    pub(super) place: Place,
    /// Bytes in the segments that have been read to their end.
    done: u64,
    /// Bytes in all segments, when the reader was opened.
    total: u64,
    /// What is still to be said about segments that the store has lost.
    findings: VecDeque<ReadEvent>,
    missing_segments: u64,
    /// The last segment that the index has vouched for.
    last_indexed: Option<u64>,
    /// Whether a notice has said that the store cannot be read just now.
    is_retrying: bool,
    ended: bool,
}

impl Reader<Directory> {
    pub(crate) fn open_path(path: &Path, options: &SourceOptions) -> Result<Self, Error> {
        let SourceOptions { keys, frames, follow, .. } = options.clone();
        let reader =
            Self::at_path(path, ReadOptions { keys, frames, follow, ..ReadOptions::default() })?;
        if reader.ahead.is_empty() && reader.missing_segments == 0 {
            let cause = "this directory has no segment files; is it a store?".into();
            return Err(Error::Unreadable { input: reader.name, cause });
        }
        Ok(reader)
    }

    pub(super) fn at_path(path: &Path, how: ReadOptions) -> Result<Self, Error> {
        let name = path.display().to_string();
        let disk = Directory::open(path).map_err(Error::during(format_args!("read {name}")))?;
        Self::new(disk, name, how)
    }
}

impl<D: Disk> Reader<D> {
    /// Opens a store, and reads it once for its clock anchors. With `keys`, what was stored before
    /// the fleet had any is read too.
    pub fn open(disk: D, keys: Option<Keys>) -> Result<Self, Error> {
        Self::new(disk, "the store".into(), ReadOptions { keys, ..ReadOptions::default() })
    }

    fn new(disk: D, name: String, how: ReadOptions) -> Result<Self, Error> {
        let Audit { segments, events, lost, last_indexed } = Audit::of(&disk, &name, how.from)
            .map_err(Error::during(format_args!("read {name}")))?;
        let mut options = ReceiverOptions::default();
        options.keys = how.keys;
        options.frames = how.frames;
        options.allow_unsealed = true;
        options.decoder.compilations = !how.skip_compilations;
        let mut reader = Self {
            disk,
            name,
            receiver: Receiver::new(options),
            notes: NoteReader::default(),
            now: Now::default(),
            scanner: None,
            following: how.follow.then(Instant::now),
            place: Place { segment: how.from.saturating_sub(1), offset: 0 },
            done: 0,
            total: segments.iter().map(|segment| segment.size).sum(),
            ahead: segments.into(),
            findings: events,
            missing_segments: lost,
            last_indexed,
            is_retrying: false,
            ended: false,
        };
        // Each segment's header has the same effect, but a header may be damaged.
        reader.receiver.expect_store();
        for segment in reader.ahead.clone() {
            reader.preview(segment)?;
        }
        Ok(reader)
    }

    /// What has been counted so far.
    pub fn stats(&self) -> Stats {
        let mut stats = *self.receiver.stats();
        stats.missing_segments = self.missing_segments;
        stats
    }

    pub(crate) fn is_live(&self) -> bool {
        self.following.is_some()
    }

    pub(crate) fn progress(&self) -> (u64, u64) {
        let done = self.done + self.scanner.as_ref().map_or(0, Scanner::offset);
        (done.min(self.total), self.total)
    }

    pub(crate) fn stop(&mut self) {
        if !std::mem::replace(&mut self.ended, true) {
            self.receiver.finish(self.now);
        }
    }

    pub(crate) fn poll_event(&mut self, timeout: Duration) -> Result<ReadEvent, Error> {
        if let Some(finding) = self.findings.pop_front() {
            return Ok(finding);
        }
        let mut waiting_since = None;
        for _ in 0..FRAMES_PER_TURN {
            if let Some(item) = self.receiver.pop_event() {
                return Ok(item);
            } else if self.ended {
                return Ok(ReadEvent::End);
            }
            match self.step().inspect_err(|_| self.ended = true)? {
                Step::Read => {}
                Step::Notice(notice) => return Ok(ReadEvent::Notice(notice)),
                Step::CaughtUp => {
                    let Some(start) = self.following else {
                        self.finish()?;
                        continue;
                    };
                    let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
                    if waited >= timeout {
                        break;
                    }
                    std::thread::sleep(POLL_INTERVAL.min(timeout - waited));
                    self.now.elapsed = Millis(start.elapsed().as_millis() as i64);
                    self.receiver.handle_timeout(self.now);
                }
            }
        }
        Ok(ReadEvent::Idle)
    }

    fn preview(&mut self, segment: Segment) -> Result<(), Error> {
        let now = Now { wall: segment.started, ..self.now };
        let path = self.path(&segment);
        let (mut scanner, mut notes) = (Scanner::new(segment), NoteReader::default());
        loop {
            match scanner.next(&self.disk) {
                Ok(Scanned::Frame(frame)) if notes.take(frame, &mut self.receiver) => {
                    notes.check(&path)?
                }
                Ok(Scanned::Frame(frame)) => self.receiver.preview(frame, notes.date(now)),
                Ok(Scanned::Damaged) => {}
                Ok(Scanned::End) => break,
                // The second pass reports what is gone.
                Err(cause) if is_gone(&cause) => break,
                Err(cause) => return Err(Error::during(format_args!("read {path}"))(cause)),
            }
        }
        Ok(())
    }

    fn step(&mut self) -> Result<Step, Error> {
        let Some(scanner) = &mut self.scanner else { return self.next_segment() };
        match scanner.next(&self.disk) {
            Ok(Scanned::Frame(frame)) if self.notes.take(frame, &mut self.receiver) => {}
            Ok(Scanned::Frame(frame)) => {
                _ = self.receiver.handle_frame(frame, self.notes.date(self.now))
            }
            Ok(Scanned::Damaged) => _ = self.receiver.handle_scan(Scan::Junk(1), self.now),
            Ok(Scanned::End) => return self.next_segment(),
            Err(cause) if is_gone(&cause) => return Ok(self.skip_segment(&cause)),
            Err(cause) => {
                let segment = scanner.segment.clone();
                return self.retry_later(self.path(&segment), cause);
            }
        }
        self.is_retrying = false;
        self.place.offset = scanner.offset();
        self.notes.check(&scanner.segment.name)?;
        Ok(Step::Read)
    }

    fn next_segment(&mut self) -> Result<Step, Error> {
        let Some(segment) = self.ahead.pop_front() else {
            if self.following.is_some() {
                let listed = match Segment::list(&self.disk) {
                    Ok(listed) => listed,
                    Err(cause) => return self.retry_later(self.name.clone(), cause),
                };
                self.ahead.extend(listed.into_iter().filter(|new| new.number > self.place.segment));
            }
            // The current segment gets another look, as it may have grown before it was closed.
            return Ok(if self.ahead.is_empty() { Step::CaughtUp } else { Step::Read });
        };
        if let Some(finished) = self.scanner.take() {
            self.done += finished.segment.size;
            // Unless the index has found it cut short, the write of its last frame failed. That frame
            // was never acknowledged.
            if finished.is_torn() && Some(finished.segment.number) > self.last_indexed {
                self.receiver.handle_scan(Scan::Junk(1), self.now);
            }
        }
        self.place = Place { segment: segment.number, offset: 0 };
        self.now.wall = segment.started;
        let open = if self.is_live() { Scanner::growing } else { Scanner::new };
        self.scanner = Some(open(segment));
        Ok(Step::Read)
    }

    fn skip_segment(&mut self, cause: &io::Error) -> Step {
        let Some(Scanner { segment, .. }) = self.scanner.take() else { return Step::Read };
        let path = self.path(&segment);
        self.done += segment.size;
        match cause.kind() {
            ErrorKind::NotFound if self.place.offset <= HEADER_LEN => Step::Read,
            ErrorKind::NotFound => Step::Notice(Notice::SegmentRemoved { segment: path }),
            _ => {
                self.receiver.handle_scan(Scan::Junk(1), self.now);
                Step::Notice(Notice::SegmentUnreadable { segment: path, cause: cause.into() })
            }
        }
    }

    /// Handles a failure that says nothing about the store's contents. A follower waits for it to
    /// pass, and any other reader fails.
    fn retry_later(&mut self, what: String, cause: io::Error) -> Result<Step, Error> {
        if self.following.is_none() {
            Err(Error::during(format_args!("read {what}"))(cause))
        } else if std::mem::replace(&mut self.is_retrying, true) {
            Ok(Step::CaughtUp)
        } else {
            Ok(Step::Notice(Notice::StoreBusy { what, cause: (&cause).into() }))
        }
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.stop();
        match self.receiver.obstacle().filter(|_| self.receiver.stats().verified == 0) {
            Some(reason) => {
                let error = Error::Rejected { input: self.name.clone(), reason: reason.clone() };
                while self.receiver.pop_event().is_some() {}
                Err(error)
            }
            None => Ok(()),
        }
    }

    fn path(&self, segment: &Segment) -> String {
        format!("{} in {}", segment.name, self.name)
    }
}

/// Whether a read failed because the segment has been removed, or its bytes are lost.
fn is_gone(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound || is_damage(error)
}

enum Step {
    Read,
    Notice(Notice),
    CaughtUp,
}

impl<D: Disk> Iterator for Reader<D> {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        emberwire_host::next_record(|timeout| Item::worded(self.poll_event(timeout)))
    }
}
