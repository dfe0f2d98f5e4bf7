//! The spool: frames in files until a collector acknowledges them.
//!
//! A [`Spool`] changes only its memory. All reading and writing is done by the [`Job`]s that it
//! hands out, so that no link has to wait for a slow disk. `docs/delivery.md` specifies the files.

mod contents;
mod dropped;
mod error;
mod event;
mod eviction;
mod file;
mod format;
mod identity;
mod index;
mod job;
mod open;
mod options;
mod persistence;
mod summary;
mod tallies;

use std::collections::VecDeque;

use contents::{Contents, ContextSet};
use dropped::Dropped;
pub(crate) use dropped::{Certainty, DropCause, LossReport};
use emberwire_core::delivery::{Ack, Extensions};
use emberwire_core::{Millis, SpoolId};
use emberwire_delivery::{FrameMeta, Lane, Release, SendRequest};
pub use error::SpoolError;
pub(crate) use event::SpoolEvent;
use file::SpoolFile;
use format::{Content, Line, file_name};
pub(crate) use format::{Entry, boot_of};
use identity::Identity;
pub use identity::spooled_node;
pub(crate) use job::Job;
pub use options::SpoolOptions;
use persistence::Persistence;
pub(crate) use tallies::Question;
use tallies::Tallies;

/// The most parts of keyframes that are kept for copying into the next file. That is plenty for 255
/// devices.
const LIVE_CONTEXT: usize = 1024;
/// The most files that stay in memory only because they were read lately.
const CACHED_FILES: usize = 3;

/// The frames of one node that no collector has acknowledged, in a directory of their own.
pub struct Spool<D> {
    identity: Identity,
    options: SpoolOptions,
    /// The oldest file comes first. While `is_writing`, the last takes the session's new frames.
    files: VecDeque<SpoolFile>,
    is_writing: bool,
    /// Whether the last part of a record is yet to come.
    is_in_record: bool,
    /// No frame below this number is needed.
    floor: u64,
    /// The running session's catalog and recent keyframes.
    live_context: ContextSet,
    dropped: Tallies,
    /// Counts the requests for files, so that the cache knows which was used longest ago.
    requests: u64,
    disk: Persistence<D>,
    events: VecDeque<SpoolEvent>,
}

/// The answer to a request that needs a file which is not in memory.
#[derive(Debug)]
pub(crate) struct NotLoaded;

/// Some of a spool's frames, and the number at which it goes on behind them.
pub(crate) struct Listing<I> {
    pub frames: I,
    pub next: Option<u64>,
}

impl<D> Spool<D> {
    pub(crate) fn node(&self) -> &str {
        &self.identity.header.node
    }

    pub(crate) fn options(&self) -> SpoolOptions {
        self.options
    }

    pub(crate) fn id(&self) -> SpoolId {
        SpoolId { generation: self.identity.header.generation, boot: self.identity.header.boot }
    }

    /// The lowest number that the spool may hold.
    pub(crate) fn floor(&self) -> u64 {
        self.files.front().map_or(self.id().number(0), |file| file.summary.first).max(self.floor)
    }

    /// The running session's latest catalog, if it may be sent.
    pub(crate) fn catalog(&self) -> Option<&Entry> {
        self.live_context.catalog().filter(|catalog| catalog.number < self.visible_end())
    }

    pub(crate) fn poll_event(&mut self) -> Option<SpoolEvent> {
        self.events.pop_front()
    }

    /// Moves on to the next boot number.
    pub(crate) fn start_session(&mut self, unix_seconds: i64) -> Result<(), SpoolError> {
        self.identity.advance(unix_seconds)?;
        self.finish_file();
        self.live_context = ContextSet::default();
        self.dropped.iter_mut().for_each(|tally| tally.announced_floor = 0);
        self.disk.is_state_stale = true;
        Ok(())
    }

    /// Notes what the collectors offer, for the next start.
    pub(crate) fn set_offer(&mut self, offer: Extensions) {
        self.disk.is_state_stale |= self.identity.offer.replace(offer) != Some(offer);
    }

    /// Adds a new frame of the running session.
    pub(crate) fn push(&mut self, entry: Entry) {
        // The parts of a record stay in one file, so that they are kept or dropped together.
        let is_full = self.files.back().is_some_and(|file| file.size >= self.options.file_size());
        if is_full && !self.is_in_record {
            self.finish_file();
        }
        if entry.content == Content::Record {
            self.is_in_record = entry.records == 0;
        }
        if !std::mem::replace(&mut self.is_writing, true) {
            let mut file = SpoolFile::new(entry.number);
            file.append(Line::Header { header: self.identity.header.clone(), offer: None });
            self.files.push_back(file);
            self.disk.is_index_stale = true;
        }
        let file = self.files.back_mut().expect("a file is being written");
        for context in self.live_context.needed_by(&entry) {
            if !file.contents.as_ref().is_some_and(|it| it.context.contains(context.content)) {
                file.append(Line::Context(context.clone()));
            }
        }
        self.live_context.remember(&entry);
        self.live_context.truncate(LIVE_CONTEXT);
        file.append(Line::Frame(entry));
    }

    /// Lists the frames for a lane from `from` on, as far as one file goes.
    pub(crate) fn list(
        &mut self,
        lane: Lane,
        from: u64,
    ) -> Result<Listing<impl Iterator<Item = FrameMeta>>, NotLoaded> {
        let is_worth_reading = |&at: &usize| {
            let summary = &self.files[at].summary;
            let is_known = summary.is_complete || self.files[at].contents.is_some();
            !is_known || summary.end > from && summary.has_frames_for(lane)
        };
        let found = (self.place_of(from)..self.files.len()).find(is_worth_reading);
        let visible_end = self.visible_end();
        let first_of =
            |at: usize| Some(self.files.get(at)?.summary.first).filter(|&it| it < visible_end);
        let (contents, next) = match found.map(|at| (at, first_of(at))) {
            Some((at, Some(first))) if first <= from => {
                let next = first_of(at + 1);
                (Some(self.contents(at)?), next)
            }
            // The lane may skip ahead at once, so that the floor rises even if that file is unreadable.
            Some((_, first)) => (None, first),
            None => (None, None),
        };
        let entries = contents.into_iter().flat_map(move |contents| contents.starting_at(from));
        let frames = entries.take_while(move |entry| entry.number < visible_end).map(Entry::meta);
        Ok(Listing { frames, next })
    }

    /// The frames that a link's request asks for, or `None` if the spool no longer has the frame.
    pub(crate) fn read(
        &mut self,
        link: usize,
        request: &SendRequest,
    ) -> Result<Option<Vec<Entry>>, NotLoaded> {
        let at = self.place_of(request.number);
        if !self.files.get(at).is_some_and(|file| file.numbers().contains(&request.number)) {
            return Ok(None);
        }
        let mut frames = self.contents(at)?.requested(request);
        frames.iter_mut().for_each(|frames| frames.retain(|it| it.number < self.visible_end()));
        for context in frames.iter().flatten().filter(|entry| entry.number != request.number) {
            self.dropped.of_mut(link).note_resent(context.number);
        }
        Ok(frames)
    }

    /// Lets the frames below `floor` go.
    pub(crate) fn release(&mut self, floor: u64) {
        if floor <= self.floor {
            return;
        }
        self.floor = floor;
        while let Some(file) = self.files.front()
            && self.files.len() > usize::from(self.is_writing)
            && self.end_of(0).is_some_and(|end| end <= floor)
        {
            self.disk.remove_after_index(file_name(file.summary.first));
            self.files.pop_front();
        }
        if let Some(contents) = self.files.front_mut().and_then(|file| file.contents.as_mut()) {
            contents.release_below(floor);
        }
    }

    /// How many whole files have frames from `number` on.
    pub(crate) fn files_from(&self, number: u64) -> usize {
        (self.files.len() - self.place_of(number)).saturating_sub(self.is_writing.into())
    }

    /// Says how many links acknowledge.
    pub(crate) fn set_links(&mut self, links: usize) {
        self.dropped.set_count(if self.options.release == Release::All { links.max(1) } else { 1 });
    }

    /// The highest floor that may be announced on a link while its collector is yet to be asked about
    /// dropped frames.
    pub(crate) fn floor_limit(&self, link: usize) -> Option<u64> {
        self.dropped.of(link).floor_limit(self.id().boot)
    }

    /// Notes that the running session has announced this floor on a link.
    pub(crate) fn note_announced(&mut self, link: usize, floor: u64) {
        let tally = self.dropped.of_mut(link);
        tally.announced_floor = tally.announced_floor.max(floor);
    }

    /// The highest number of a dropped frame that a link's collector has yet to be asked about.
    pub(crate) fn last_dropped(&self, link: usize) -> Option<u64> {
        self.dropped.of(link).last()
    }

    /// When a collector is next asked about dropped frames, if there are any.
    pub(crate) fn ask_at(&self) -> Option<Millis> {
        self.dropped.ask_at()
    }

    /// Takes the questions about dropped frames that are due.
    pub(crate) fn questions(&mut self, now: Millis) -> Vec<Question> {
        self.dropped.questions(now)
    }

    /// Counts the dropped frames that `ack` shows to be lost. It says what the link's collector had at
    /// `as_of`.
    pub(crate) fn count_losses(&mut self, link: usize, ack: &Ack<'_>, as_of: Option<Millis>) {
        let (boot, is_one_of_several) = (self.id().boot, self.dropped.count() > 1);
        let tally = self.dropped.of_mut(link);
        if tally.is_empty() {
            return;
        }
        let (mut reports, has_changed) = tally.handle_ack(ack, as_of, boot);
        self.disk.is_index_stale |= has_changed && (!reports.is_empty() || tally.is_empty());
        // A loss record reaches every collector, and the others may have those records.
        for report in
            reports.iter_mut().filter(|it| is_one_of_several && it.certainty == Certainty::Exact)
        {
            report.certainty = Certainty::LeftToReader;
        }
        self.disk.reports.extend(reports);
    }

    /// Notes that a link's collector is answering, so that losses can be asked about and reported.
    pub(crate) fn note_progress(&mut self, link: usize, now: Millis) {
        self.dropped.of_mut(link).note_progress(now);
        self.disk.report_marks();
    }

    /// Counts dropped frames as soon as a collector has answered, because the run is ending.
    pub(crate) fn hurry(&mut self) {
        self.dropped.iter_mut().for_each(Dropped::hurry);
    }

    /// Whether any loss is yet to be counted or reported.
    pub(crate) fn has_unreported_losses(&self) -> bool {
        !self.dropped.is_empty() || self.disk.has_unreported_losses()
    }

    /// No frame from this number on may be sent, because it is not yet committed.
    fn visible_end(&self) -> u64 {
        self.disk.committed_end.unwrap_or(u64::MAX)
    }

    /// Takes no more frames into the last file.
    fn finish_file(&mut self) {
        if let Some(file) = self.files.back_mut().filter(|_| self.is_writing) {
            file.summary.is_complete = true;
            (self.is_writing, self.disk.is_index_stale) = (false, true);
        }
    }

    /// The place of the file that would hold `number`, or of the first if all are later.
    fn place_of(&self, number: u64) -> usize {
        self.files.partition_point(|file| file.summary.first <= number).saturating_sub(1)
    }

    /// A number that no frame of a file reaches, if one is known.
    fn end_of(&self, at: usize) -> Option<u64> {
        let summary = &self.files.get(at)?.summary;
        let next = self.files.get(at + 1).map_or(self.id().number(0), |file| file.summary.first);
        Some(if summary.is_complete { summary.end } else { next.max(summary.end) })
    }

    /// A file's frames. If they are not in memory, the next job reads them.
    fn contents(&mut self, at: usize) -> Result<&Contents, NotLoaded> {
        self.requests += 1;
        let file = &mut self.files[at];
        (file.last_used, file.is_wanted) = (self.requests, file.contents.is_none());
        file.contents.as_ref().ok_or(NotLoaded)
    }

    /// Forgets the frames of files that are safe on the disk, but for those used last.
    fn trim_cache(&mut self) {
        let closed = self.files.len() - usize::from(self.is_writing);
        let is_cached = |file: &&mut SpoolFile| {
            file.contents.is_some() && !file.needs_rewrite && !file.is_at_risk(self.floor)
        };
        let mut cached: Vec<_> = self.files.range_mut(..closed).filter(is_cached).collect();
        cached.sort_by_key(|file| std::cmp::Reverse(file.last_used));
        for (rank, file) in cached.into_iter().enumerate() {
            if rank >= CACHED_FILES || file.last_used == 0 {
                file.contents = None;
            }
        }
    }
}
