//! The spool: frames on disk until a collector acknowledges them.
//!
//! Files are only appended to and removed. Each belongs to one session and holds the catalog and
//! keyframes that its frames need, so the oldest can go at any time.

mod aside;
mod dropped;
mod format;
mod head;
mod identity;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};

use dropped::Dropped;
use emberwire_core::SpoolId;
use emberwire_core::delivery::{Ack, Ledger};
use emberwire_host::{Disk, Error, Heap, append_frame};
use emberwire_schema::pb::v1::Loss;
pub(crate) use format::{Entry, Need};
use format::{Header, Line, file_name};
use head::Head;
pub use identity::spooled_node;

/// A file is this share of the cap, within bounds. The oldest is held in memory.
const FILES: u64 = 16;
const FILE_SIZES: std::ops::RangeInclusive<u64> = 2048..=256 << 10;
/// What a file takes on a disk beyond its bytes, at most. It also bounds the number of files.
const BLOCK: u64 = 4096;
/// Parts of keyframes that are kept for copying into the next file: plenty for 255 devices.
const LIVE_CONTEXT: usize = 1024;

struct File {
    first: u64,
    bytes: u64,
}

pub(crate) struct Spool<D> {
    disk: D,
    header: Header,
    limit: u64,
    evicting: bool,
    /// Oldest first. While `writing`, the last is this session's and takes new frames.
    files: VecDeque<File>,
    writing: bool,
    pub head: Head,
    acknowledged: Ledger<Heap>,
    /// The floor that the last file has on record.
    noted: u64,
    /// The number after the last frame's.
    next: u64,
    /// This session's catalog and recent keyframes, and those of them that the last file has.
    live_context: Vec<Entry>,
    copied: Vec<Need>,
    /// Files with frames that are not synced, and the number after each one's last.
    unsynced: Vec<(u64, u64)>,
    /// Evicted files stay until the record of their loss is synced. For these it is not yet made.
    evicted: Vec<u64>,
    /// And for these it is.
    doomed: Vec<u64>,
    /// Whether the start of a compile segment was evicted, which makes its rest useless.
    beheaded: bool,
    /// Whether the last write failed, and may have left half a line.
    torn: bool,
    dropped: Dropped,
}

impl<D: Disk> Spool<D> {
    /// Opens the spool, or starts one, for a new session.
    pub fn open(disk: D, node: &str, limit: u64, unix_seconds: i64) -> Result<Self, Error> {
        let listed = disk.list().map_err(Error::during("list the spool"))?;
        let as_file = |(name, bytes): (String, u64)| {
            Some(File { first: format::first_number(&name)?, bytes })
        };
        let files: VecDeque<_> = listed.into_iter().filter_map(as_file).collect();
        let firsts: Vec<_> = files.iter().map(|file| file.first).collect();
        let mut spool = Self {
            header: identity::recover(&disk, node, &firsts)?,
            disk,
            limit,
            evicting: true,
            files,
            writing: false,
            head: Head::default(),
            acknowledged: Ledger::new(),
            noted: 0,
            next: 0,
            live_context: Vec::new(),
            copied: Vec::new(),
            // A process that was killed leaves its files readable, but not safe.
            unsynced: firsts.iter().map(|&first| (first, u64::MAX)).collect(),
            evicted: Vec::new(),
            doomed: Vec::new(),
            beheaded: false,
            torn: false,
            dropped: Dropped::default(),
        };
        spool.start_session(unix_seconds)?;
        spool.load_head();
        spool.trim();
        // If this fails, the next sync tries again and says why.
        let _ = spool.sync();
        Ok(spool)
    }

    /// Moves on to the next boot number.
    pub fn start_session(&mut self, unix_seconds: i64) -> Result<(), Error> {
        identity::advance(&mut self.disk, &mut self.header, unix_seconds)?;
        (self.writing, self.next) = (false, self.id().number(0));
        self.live_context.clear();
        Ok(())
    }

    pub fn id(&self) -> SpoolId {
        SpoolId { generation: self.header.generation, boot: self.header.boot }
    }

    /// This session's latest catalog.
    pub fn catalog(&self) -> Option<&Entry> {
        self.live_context.iter().find(|entry| entry.need == Need::Catalog)
    }

    /// The lowest number that may still be sent.
    pub fn floor(&self) -> u64 {
        self.head.entries().next().map_or(self.next, Entry::number)
    }

    pub fn is_empty(&self) -> bool {
        self.head.entries().next().is_none()
    }

    /// Whether a sync would make anything safer.
    pub fn is_at_risk(&self) -> bool {
        !self.doomed.is_empty() || self.unsynced.iter().any(|&(_, end)| end > self.floor())
    }

    /// Whether the compile log has to start a new segment before its fragments are of use again.
    pub fn is_beheaded(&self) -> bool {
        self.beheaded && self.files.len() <= 1
    }

    /// What has to be reported before the next sync. `under_way` says whether a link has a frame.
    pub fn take_losses(&mut self, under_way: impl Fn(u64) -> bool) -> Vec<Loss> {
        let under_way = |number| self.evicting && under_way(number);
        // A record for each frame as its time runs out would itself fill the spool.
        if self.evicted.is_empty() && self.dropped.last().is_some_and(under_way) {
            return Vec::new();
        }
        self.doomed.append(&mut self.evicted);
        self.dropped.take_losses(under_way)
    }

    /// Whether evicted files wait for a sync, and keep the spool over its cap.
    pub fn is_overdue(&self) -> bool {
        !self.doomed.is_empty()
    }

    /// The floor to tell a collector. Below it, its acknowledgements no longer say what it stored.
    pub fn settled_floor(&self) -> u64 {
        self.dropped.first().unwrap_or(u64::MAX).min(self.floor())
    }

    /// Lets a closing session's last frames exceed the cap, since no loss record could follow them.
    pub fn stop_evicting(&mut self) {
        self.evicting = false;
    }

    /// Notes that a number was used for a frame that is not kept.
    pub fn skip(&mut self, counter: u32) {
        self.next = self.id().number(counter) + 1;
    }

    /// Writes a frame, without syncing. If that fails, the frame is not spooled.
    pub fn push(&mut self, entry: Entry) -> Result<(), Error> {
        self.skip(entry.counter);
        head::remember(&mut self.live_context, &entry);
        if self.live_context.len() > LIVE_CONTEXT {
            self.live_context.remove(usize::from(self.live_context[0].need == Need::Catalog));
        }
        let mut written = self.write(&entry);
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::StorageFull)
            && self.files.len() > 1
        {
            self.evict();
            self.doomed.append(&mut self.evicted);
            self.remove_doomed();
            written = self.write(&entry);
        }
        if written.is_ok() && self.files.len() == 1 {
            if is_orphan(&entry, &mut self.beheaded, &mut self.dropped) {
                self.note_beheaded();
            } else {
                self.head.push(entry);
            }
        }
        self.trim();
        written.map_err(Error::during("write to the spool"))
    }

    pub fn handle_ack(&mut self, ack: &Ack<'_>) {
        self.dropped.handle_ack(ack);
        // Nothing can have been stored that was not yet made.
        for range in ack
            .ranges()
            .map(|range| range.start..range.end.min(self.next))
            .filter(|range| !range.is_empty())
        {
            self.acknowledged.enter_range(range);
        }
        let mut ranges = ack.ranges().peekable();
        self.head.discard(|entry| {
            while ranges.next_if(|range| range.end <= entry.number()).is_some() {}
            ranges.peek().is_some_and(|range| range.contains(&entry.number()))
        });
        self.trim();
        // Holes that will never be filled must not use up the ledger's ranges.
        self.acknowledged.raise_floor(self.floor());
    }

    /// Makes every unacknowledged frame survive a power cut.
    pub fn sync(&mut self) -> Result<(), Error> {
        let floor = self.floor();
        if self.writing
            && self.files.len() == 1
            && floor > std::mem::replace(&mut self.noted, floor)
        {
            // Without the note, a restart only sends some frames twice.
            let _ = self.append(&[Line::Acknowledged(floor)]);
        }
        while let Some(&(first, end)) = self.unsynced.last() {
            if end > floor && self.files.iter().any(|file| file.first == first) {
                self.disk.sync(&file_name(first)).map_err(Error::during("sync the spool"))?;
            }
            self.unsynced.pop();
        }
        self.remove_doomed();
        Ok(())
    }

    /// Moves the oldest file's unacknowledged frames to a capture, where a person can still read
    /// them, and goes on with the next file. Returns the capture's name, and the records in it.
    pub fn set_aside(&mut self) -> Result<(String, u64), Error> {
        let (first, mut capture, mut records) = (self.floor(), Vec::new(), 0u64);
        for entry in self.head.all_context().chain(self.head.entries()) {
            append_frame(&mut capture, &entry.bytes);
        }
        self.head.entries().for_each(|entry| records = records.saturating_add(entry.records));
        let name = aside::save(&mut self.disk, first, &capture, self.limit)
            .map_err(Error::during("set refused frames aside"))?;
        self.beheaded |= self.head.entries().any(|entry| entry.need.is_bulk());
        self.head = Head::default();
        self.trim();
        Ok((name, records))
    }

    /// Syncs what is left, or removes the last file if nothing is.
    pub fn close(&mut self) -> Result<(), Error> {
        if self.is_empty() {
            self.writing = false;
            self.trim();
        }
        self.sync()
    }

    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let full = (self.limit / FILES).clamp(*FILE_SIZES.start(), *FILE_SIZES.end());
        if !self.writing || self.files.back().is_none_or(|file| file.bytes >= full) {
            self.files.push_back(File { first: entry.number(), bytes: 0 });
            self.writing = true;
            self.copied.clear();
            self.trim();
        }
        let is_needed = |known: &&Entry| match entry.need {
            _ if self.copied.contains(&known.need) || known.need == entry.need => false,
            Need::Samples { epoch } if known.need.is_keyframe_of(epoch) => true,
            _ => known.need == Need::Catalog,
        };
        let context: Vec<_> = self.live_context.iter().filter(is_needed).cloned().collect();
        let header = self.copied.is_empty().then(|| Line::header(&self.header));
        let lines: Vec<_> = header
            .into_iter()
            .chain(context.iter().map(Line::Context))
            .chain([Line::Frame(entry)])
            .collect();
        self.append(&lines)?;

        for known in context.iter().chain([entry]) {
            if matches!(known.need, Need::Catalog | Need::Keyframe { .. })
                && !self.copied.contains(&known.need)
            {
                self.copied.push(known.need);
            }
        }
        if self.files.len() == 1 {
            context.iter().for_each(|known| self.head.add_context(known));
        }
        let first = self.files.back().map_or(0, |file| file.first);
        self.unsynced.retain(|&(other, _)| other != first);
        self.unsynced.push((first, self.next));
        Ok(())
    }

    fn append(&mut self, lines: &[Line<&Entry>]) -> io::Result<()> {
        let Some(file) = self.files.back_mut() else { return Ok(()) };
        let mut bytes = if self.torn { vec![0] } else { Vec::new() };
        lines.iter().for_each(|line| line.append_to(&mut bytes));
        let written = self.disk.append(&file_name(file.first), &bytes);
        self.torn = written.is_err();
        file.bytes += if self.torn { 0 } else { bytes.len() as u64 };
        written
    }

    /// Removes the files that are done with, and evicts the oldest while the spool is over its cap.
    fn trim(&mut self) {
        while self.files.len() > usize::from(self.writing) {
            let size: u64 = self.files.iter().map(|file| file.bytes.max(BLOCK)).sum();
            if self.is_empty() {
                // A file that cannot be removed comes back at the next start, as duplicates.
                self.files.pop_front().map(|file| self.disk.remove(&file_name(file.first)));
                self.load_head();
            } else if size > self.limit && self.evicting {
                self.evict();
            } else {
                break;
            }
        }
    }

    fn evict(&mut self) {
        for entry in self.head.entries() {
            self.dropped.add(entry);
            self.beheaded |= matches!(entry.need, Need::Fragment { .. });
        }
        self.evicted.extend(self.files.pop_front().map(|file| file.first));
        self.load_head();
    }

    /// Without the note, a restart only counts a few compile entries twice.
    fn note_beheaded(&mut self) {
        let Some(file) = self.files.front_mut() else { return };
        let mut bytes = vec![0];
        Line::<Entry>::Beheaded.append_to(&mut bytes);
        match self.disk.append(&file_name(file.first), &bytes) {
            Ok(()) => file.bytes += bytes.len() as u64,
            Err(_) => self.torn = true,
        }
    }

    fn remove_doomed(&mut self) {
        for first in self.doomed.drain(..) {
            let _ = self.disk.remove(&file_name(first));
        }
    }

    fn load_head(&mut self) {
        self.head = Head::default();
        let Some(file) = self.files.front().filter(|file| file.bytes > 0) else { return };
        let boot = (file.first >> 32) as u32;
        // A file overshoots its size by one write. More than that is not ours.
        let read = self.disk.read(&file_name(file.first), 0, 2 * *FILE_SIZES.end() as usize);
        let parsed = read.ok().and_then(|mut bytes| format::parse(&mut bytes).ok());
        let (mut lines, damaged) = parsed.unwrap_or((Vec::new(), 1));
        let mut least = file.first;
        lines.retain(|line| match line {
            Line::Frame(entry) if entry.boot != boot || entry.number() < least => false,
            Line::Frame(entry) => {
                least = entry.number().saturating_add(1);
                true
            }
            Line::Acknowledged(floor) => *floor <= self.next,
            _ => true,
        });
        self.dropped.damaged += damaged;
        let is_counted = lines.iter().any(|line| matches!(line, Line::Beheaded));
        self.head = Head::new(lines, &mut self.acknowledged);
        if self.beheaded && !is_counted {
            self.note_beheaded();
        }
        self.beheaded |= is_counted;
        let dropped = if is_counted { &mut Dropped::default() } else { &mut self.dropped };
        self.head.discard(|entry| is_orphan(entry, &mut self.beheaded, dropped));

        // Frames whose catalog or keyframe was damaged could never be checked, and so never acknowledged.
        let has = |epoch| self.head.context(epoch).next().is_some();
        let is_stranded = |entry: &&Entry| {
            !has(None) || matches!(entry.need, Need::Samples { epoch } if !has(Some(epoch)))
        };
        let stranded: Vec<_> = self.head.entries().filter(is_stranded).map(Entry::number).collect();
        self.head.discard(|entry| stranded.binary_search(&entry.number()).is_ok());
    }
}

/// Whether this is the rest of a compile segment whose start was evicted. If so, it is counted.
fn is_orphan(entry: &Entry, beheaded: &mut bool, dropped: &mut Dropped) -> bool {
    *beheaded &= entry.need != Need::Fragment { starts_segment: true };
    let orphan = *beheaded && entry.need.is_bulk();
    if orphan {
        dropped.add(entry);
    }
    orphan
}
