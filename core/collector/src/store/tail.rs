//! Following a store from a place that outlasts the process.

use std::path::Path;
use std::time::Duration;

use emberwire_host::{Directory, Error, Item, Keys, Notice, ReadEvent, Stats};
use emberwire_schema::pb::v1::loss::Cause;
use emberwire_schema::{Body, Record};
use serde::{Deserialize, Serialize};

use super::reader::{Place, ReadOptions, Reader};
use super::segment::Segment;

/// The place between two records of a store. Later ones compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    segment: u64,
    /// The offset behind a frame.
    offset: u64,
    /// How many of that frame's records lie before the position.
    taken: u64,
}

/// Follows a store, and can be reopened at any record.
///
/// It yields what the senders sent, except compile entries. Those, and the gaps that a reader finds
/// itself, depend on where the reading began.
pub struct Tail {
    reader: Reader<Directory>,
    /// The place behind the last record that the reader gave.
    read: Position,
    /// The place behind the last record that was passed on. Records up to it are skipped.
    position: Position,
    notice: Option<Notice>,
}

impl Tail {
    /// Starts at `position`, or else at the oldest record. Records are dated by the best anchors
    /// that the store has by now.
    pub fn open(
        path: &Path,
        keys: Option<Keys>,
        position: Option<Position>,
    ) -> Result<Self, Error> {
        let mut position = position.unwrap_or_default();
        let segments = Directory::open(path).and_then(|disk| Segment::list(&disk));
        let segments = segments.map_err(Error::during(format_args!("read {}", path.display())))?;
        let kept = segments.first().zip(segments.last()).map(|(a, b)| a.number..=b.number);
        let notice = kept.filter(|kept| position.segment > 0 && !kept.contains(&position.segment));
        let notice = notice.map(|_| {
            let number = std::mem::take(&mut position).segment;
            Notice::PositionRemoved { number, store: path.display().to_string() }
        });
        let options = ReadOptions {
            keys,
            frames: false,
            follow: true,
            skip_compilations: true,
            from: position.segment,
        };
        let reader = Reader::at_path(path, options)?;
        Ok(Self { reader, read: Position::default(), position, notice })
    }

    /// Like [`poll_event`](Self::poll_event), but with notices in words.
    pub fn poll(&mut self, timeout: Duration) -> Result<Item, Error> {
        Item::worded(self.poll_event(timeout))
    }

    /// Returns the next event, or [`ReadEvent::Idle`] if none comes within about `timeout`.
    pub fn poll_event(&mut self, timeout: Duration) -> Result<ReadEvent, Error> {
        if let Some(notice) = self.notice.take() {
            return Ok(ReadEvent::Notice(notice));
        }
        loop {
            let record = match self.reader.poll_event(timeout)? {
                ReadEvent::Record(record) if is_found_gap(&record) => continue,
                ReadEvent::Record(record) => record,
                other => return Ok(other),
            };
            let Place { segment, offset } = self.reader.place;
            if (self.read.segment, self.read.offset) != (segment, offset) {
                self.read = Position { segment, offset, taken: 0 };
            }
            self.read.taken += 1;
            if self.read > self.position {
                self.position = self.read;
                return Ok(ReadEvent::Record(record));
            }
        }
    }

    /// The place behind the last record that [`poll`](Self::poll) gave.
    pub fn position(&self) -> Position {
        self.position
    }

    /// What has been counted since the start of the segment in which it was opened.
    pub fn stats(&self) -> Stats {
        self.reader.stats()
    }
}

/// Whether the reader has made this record itself. Those about lost segments have no node.
fn is_found_gap(record: &Record) -> bool {
    let Body::Loss { loss, .. } = &record.body else { return false };
    match loss.cause() {
        Cause::Link | Cause::Unclosed => true,
        cause => cause == Cause::Damaged && record.node.is_empty(),
    }
}
