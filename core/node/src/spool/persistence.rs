//! Bringing the disk up to date with the spool's memory, one job at a time.
//!
//! The order within a job is what makes a power cut harmless. The index is written first, so that it
//! names each file before the file has frames, and each gap before its file is removed. A loss is
//! reported only when the index no longer has it, so that it is never reported twice.

use std::io;

use emberwire_core::Millis;
use emberwire_host::{Disk, Error, OsError};

use super::Spool;
use super::contents::{Contents, Findings};
use super::dropped::{Certainty, DropCause, LossReport};
use super::error::{is_media_error, is_out_of_space};
use super::event::SpoolEvent;
use super::file::Retry;
use super::format::{Header, Line, boot_of, file_name};
use super::index::{self, Index, LossMark};
use super::job::{Job, Outcome, Step};
use crate::notice::SpoolNotice;

/// A disk that takes this many milliseconds over one job counts as stuck.
const STUCK_AFTER: u32 = 10_000;
/// After this many errors of the medium in a row, a file counts as destroyed. That takes minutes.
const MOST_MEDIA_ERRORS: u8 = 10;
/// Beyond this many bytes that wait for a working disk, a source that can wait should.
const DISK_BEHIND: u64 = 512 << 10;

/// A spool's disk, and what is yet to be done on it.
pub(super) struct Persistence<D> {
    /// The disk, or since when a job has had it.
    disk: Result<D, Millis>,
    pub is_state_stale: bool,
    pub is_index_stale: bool,
    /// Since when dropped frames have been missing from the index on the disk.
    unindexed_since: Option<Millis>,
    /// Whether the stale index was removed, so that the disk knows of no dropped frame.
    is_index_removed: bool,
    /// What waits until the index has been written: files to remove, and losses to report.
    removals: Vec<String>,
    pub reports: Vec<LossReport>,
    /// The losses that wait for the job that is running.
    reports_in_job: Vec<LossReport>,
    /// When unacknowledged frames are next synced, and the floor that the last file has on record.
    sync_at: Option<Millis>,
    noted_floor: u64,
    write_retry: Retry,
    write_error: Option<OsError>,
    /// Whether the last write failed for lack of room.
    pub is_full: bool,
    /// The marks that earlier runs have left, and this run's.
    old_marks: Vec<LossMark>,
    mark: Option<LossMark>,
    mark_retry: Retry,
    /// The boots of those old marks. They account for whatever a file of such a boot lacks at its end.
    marked_boots: Vec<u32>,
    /// A capture of refused frames to write, and the file whose capture was written.
    pub refused: Option<(u64, Vec<u8>)>,
    pub set_aside: Option<u64>,
    /// The newest checkpoint, and the one that the frames below `committed_end` belong with.
    newest_checkpoint: Vec<u8>,
    checkpoint: Vec<u8>,
    /// In a spool that commits, no frame from this number on may be sent.
    pub committed_end: Option<u64>,
    is_checkpoint_stale: bool,
}

impl<D> Persistence<D> {
    pub fn new(disk: D, old_marks: Vec<LossMark>, checkpoint: Vec<u8>) -> Self {
        Self {
            disk: Ok(disk),
            is_state_stale: false,
            is_index_stale: false,
            unindexed_since: None,
            is_index_removed: false,
            removals: Vec::new(),
            reports: Vec::new(),
            reports_in_job: Vec::new(),
            sync_at: None,
            noted_floor: 0,
            write_retry: Retry::NEW,
            write_error: None,
            is_full: false,
            marked_boots: old_marks.iter().map(|mark| mark.boot).collect(),
            old_marks,
            mark: None,
            mark_retry: Retry::NEW,
            refused: None,
            set_aside: None,
            newest_checkpoint: checkpoint.clone(),
            checkpoint,
            committed_end: None,
            is_checkpoint_stale: false,
        }
    }

    pub fn remove_after_index(&mut self, name: String) {
        self.removals.push(name);
        self.is_index_stale = true;
    }

    pub fn report_marks(&mut self) {
        // A kill can leave a run's last two marks, of which the greater is the safer bound.
        self.old_marks.sort_by_key(|mark| (mark.boot, std::cmp::Reverse(mark.records)));
        let mut last_boot = None;
        for mark in std::mem::take(&mut self.old_marks) {
            self.remove_after_index(mark.name());
            if last_boot.replace(mark.boot) != Some(mark.boot) {
                let (cause, certainty) = (DropCause::DiskFull, Certainty::UpperBound);
                self.reports.push(LossReport {
                    cause,
                    certainty,
                    records: mark.records,
                    unix_seconds: 0,
                });
            }
        }
    }

    pub fn has_unreported_losses(&self) -> bool {
        !self.reports.is_empty() || !self.reports_in_job.is_empty() || !self.old_marks.is_empty()
    }

    /// Whether writes fail, or take for ever.
    pub fn is_stuck(&self, now: Millis) -> bool {
        self.write_error.is_some()
            || self.disk.as_ref().is_err_and(|since| now >= since.after(STUCK_AFTER))
    }
}

impl<D> Spool<D> {
    /// What was last given to [`Uplink::commit`](crate::uplink::Uplink::commit) and reached the
    /// disk, or nothing.
    pub fn checkpoint(&self) -> &[u8] {
        &self.disk.checkpoint
    }

    /// Makes the frames from `next` on wait for a commit, unless frames do so already.
    pub(crate) fn require_commits(&mut self, next: u64) {
        if self.disk.committed_end.is_none() {
            (self.disk.committed_end, self.disk.is_index_stale) = (Some(next), true);
        }
    }

    pub(crate) fn requires_commits(&self) -> bool {
        self.disk.committed_end.is_some()
    }

    /// Sets the state of the records' source that belongs with all frames so far.
    pub(crate) fn set_checkpoint(&mut self, checkpoint: Vec<u8>) {
        self.disk.is_checkpoint_stale |= checkpoint != self.disk.newest_checkpoint;
        self.disk.newest_checkpoint = checkpoint;
    }

    /// Whether so much waits for a disk that works that a source which can wait should.
    pub(crate) fn is_disk_behind(&self, now: Millis) -> bool {
        self.disk.disk.is_err() && !self.disk.is_stuck(now) && self.unsaved_bytes() > DISK_BEHIND
    }

    /// Whether the next job would read a file that someone waits for.
    pub(crate) fn can_read(&self, now: Millis) -> bool {
        self.files.iter().any(|file| file.is_wanted && file.read_retry.is_due(now))
    }

    pub(crate) fn is_job_running(&self) -> bool {
        self.disk.disk.is_err()
    }

    /// Has all unacknowledged frames synced by the next job.
    pub(crate) fn sync_soon(&mut self, now: Millis) {
        self.disk.sync_at = Some(now);
    }

    /// When there will be a job, if nothing else happens before.
    pub(crate) fn deadline(&self) -> Option<Millis> {
        let reads =
            self.files.iter().filter(|file| file.is_wanted).filter_map(|file| file.read_retry.at);
        let waits = reads.chain(self.disk.sync_at).chain(self.disk.write_retry.at);
        waits.min().filter(|_| !self.is_job_running())
    }

    /// Takes what has to be done on the disk now. Until the job is back, there is no other.
    pub(crate) fn take_job(&mut self, now: Millis) -> Option<Job<D>> {
        self.dropped.iter_mut().for_each(|tally| tally.start_clock(now));
        if self.is_job_running() {
            return None;
        }
        let steps = self.plan(now);
        let disk = std::mem::replace(&mut self.disk.disk, Err(now)).ok()?;
        if steps.is_empty() {
            self.disk.disk = Ok(disk);
            return None;
        }
        Some(Job { disk, mark: self.disk.mark, steps, outcomes: Vec::new() })
    }

    /// Takes a job back after it has run.
    pub(crate) fn finish_job(&mut self, job: Job<D>, now: Millis) {
        (self.disk.disk, self.disk.mark) = (Ok(job.disk), job.mark);
        let (mut error, mut has_written) = (None, false);
        for (step, outcome) in job.steps.into_iter().zip(job.outcomes) {
            match (step, outcome) {
                (Step::Read { first, .. }, Outcome::Read(read)) => {
                    let (contents, found) = *read;
                    self.handle_read(first, contents, found, now)
                }
                (Step::Read { first, .. }, Outcome::Failed(cause)) => {
                    self.handle_read_error(first, &cause, now)
                }
                // A file that cannot be removed is not in the index, so the next run tries again.
                (Step::Remove(_), _) | (_, Outcome::Skipped) => {}
                (step, Outcome::Failed(cause)) => {
                    self.handle_write_error(&step, now);
                    error.get_or_insert(cause);
                }
                (step, _) => {
                    has_written |= !matches!(step, Step::Mark(_) | Step::RemoveStaleIndex(_));
                    self.handle_written(step);
                }
            }
        }
        if let Some(cause) = error {
            self.disk.write_retry.fail(now);
            self.disk.is_full = is_out_of_space(&cause);
            if self.disk.write_error.replace((&cause).into()).is_none() {
                self.notify(SpoolNotice::Unwritable((&cause).into()));
            }
        } else if has_written && self.disk.write_error.take().is_some() {
            (self.disk.write_retry, self.disk.is_full) = (Retry::NEW, false);
            self.notify(SpoolNotice::Recovered);
        }
        self.events.extend(self.disk.reports_in_job.drain(..).map(SpoolEvent::Lost));
        self.trim_cache();
    }

    fn plan(&mut self, now: Millis) -> Vec<Step> {
        let mut steps = Vec::new();
        let is_at_risk = self.files.back().is_some_and(|file| file.is_at_risk(self.floor));
        if is_at_risk || self.disk.is_checkpoint_stale {
            self.disk.sync_at.get_or_insert(now.after(self.options.sync_every));
        }
        let is_sync_due = self.disk.sync_at.take_if(|due| *due <= now).is_some();
        if (is_sync_due || self.disk.write_error.is_none()) && self.disk.mark_retry.is_due(now) {
            steps.extend(self.plan_mark());
        }
        // Removing a file may be just what a full disk needs.
        let is_retry_due = self.disk.write_retry.at.take_if(|due| *due <= now).is_some();
        let has_removals = !self.disk.removals.is_empty() || !self.disk.reports.is_empty();
        if self.disk.write_retry.at.is_none() || has_removals {
            self.plan_writes(is_sync_due || is_retry_due, &mut steps);
        }
        let wanted =
            self.files.iter().filter(|file| file.contents.is_none() && file.read_retry.is_due(now));
        let wanted = wanted.filter(|file| file.is_wanted || file.needs_rewrite);
        steps.extend(
            wanted
                .take(1)
                .map(|file| Step::Read { first: file.summary.first, end: file.known_end() }),
        );
        steps
    }

    fn plan_writes(&mut self, is_sync_due: bool, steps: &mut Vec<Step>) {
        let end = self.files.back().map_or(0, |file| file.summary.end);
        let commits = self.disk.committed_end.is_some_and(|committed| committed < end)
            || self.disk.is_checkpoint_stale && (is_sync_due || self.requires_commits());
        if std::mem::take(&mut self.disk.is_state_stale) {
            steps.push(Step::SaveBoot(self.identity.clone()));
        }
        if std::mem::take(&mut self.disk.is_index_stale) {
            steps
                .push(Step::WriteIndex(self.index(&self.disk.checkpoint, self.disk.committed_end)));
            let must_forget = !self.disk.removals.is_empty() || !self.disk.reports.is_empty();
            if must_forget && self.disk.newest_checkpoint.is_empty() {
                let records =
                    self.unsynced_records().saturating_add(self.dropped.records_since(None));
                steps.push(Step::RemoveStaleIndex(self.mark_of(records)));
            }
            steps.extend(self.disk.removals.drain(..).map(Step::Remove));
            self.disk.reports_in_job.append(&mut self.disk.reports);
        }
        if let Some((first, capture)) = self.disk.refused.take() {
            steps.push(Step::SetAside { first, capture, limit: self.options.limit });
        }
        let is_whole = self.plan_files(is_sync_due || commits, steps);
        if commits && is_whole {
            let end = self.disk.committed_end.map(|committed| committed.max(end));
            let (index, checkpoint) = (
                self.index(&self.disk.newest_checkpoint, end),
                self.disk.newest_checkpoint.clone(),
            );
            steps.push(Step::Commit { index, checkpoint, end });
        }
    }

    /// Returns whether no file was left for a later job.
    fn plan_files(&mut self, is_sync_due: bool, steps: &mut Vec<Step>) -> bool {
        let (floor, header) = (self.floor, &self.identity.header);
        for file in &mut self.files {
            let (first, end) = (file.summary.first, file.summary.end);
            if let Some(contents) = file.contents.as_ref().filter(|_| file.needs_rewrite) {
                let header = Header { boot: boot_of(first), ..header.clone() };
                let bytes = contents.to_file(header, floor.clamp(first, end));
                (file.unwritten, file.size) = (Vec::new(), bytes.len() as u64);
                steps.push(Step::Rewrite { first, bytes, end });
                // Were the disk to fail again, writing the later files would only take time.
                if self.disk.write_error.is_some() {
                    return false;
                }
                continue;
            }
            let syncs = (is_sync_due || file.summary.is_complete) && file.is_at_risk(floor);
            // Without this line, a restart would only send some frames twice.
            if syncs
                && floor > first
                && floor > std::mem::replace(&mut self.disk.noted_floor, floor)
            {
                file.append(Line::Acknowledged(floor));
            }
            if !file.unwritten.is_empty() {
                steps.push(Step::Append { first, bytes: std::mem::take(&mut file.unwritten) });
            }
            steps.extend(syncs.then_some(Step::Sync { first, end }));
        }
        true
    }

    /// Keeps this run's mark in step with the records that only the memory knows of.
    fn plan_mark(&self) -> Option<Step> {
        let records = if self.disk.write_error.is_some() { self.unsaved_records() } else { 0 };
        let new = self.mark_of(records);
        (new != self.disk.mark).then_some(Step::Mark(new))
    }

    fn mark_of(&self, records: u64) -> Option<LossMark> {
        (records > 0).then_some(LossMark { boot: self.id().boot, records })
    }

    /// The records of which the disk knows nothing, whether they wait in memory or were dropped.
    fn unsaved_records(&self) -> u64 {
        let dropped = match self.disk.unindexed_since {
            _ if self.disk.is_index_removed => self.dropped.records_since(None),
            None => 0,
            since => self.dropped.records_since(since),
        };
        self.unsynced_records().saturating_add(dropped)
    }

    fn unsynced_records(&self) -> u64 {
        let entries = self.files.iter().flat_map(|file| {
            file.contents
                .iter()
                .flat_map(|contents| contents.starting_at(file.synced_end.max(self.floor)))
        });
        // The source sends again what was not committed.
        let committed_end = self.visible_end();
        let committed = entries.filter(|entry| entry.number < committed_end);
        committed.map(|entry| entry.records).fold(0, u64::saturating_add)
    }

    fn index(&self, checkpoint: &[u8], committed_end: Option<u64>) -> Vec<u8> {
        let newest = self.files.back().map_or(0, |file| file.summary.first.saturating_add(1));
        let index = Index {
            generation: self.id().generation,
            end: newest.max(self.floor).max(self.id().number(0)),
            floor: self.floor,
            files: self.files.iter().map(|file| file.summary.clone()).collect(),
            dropped: &self.dropped,
            checkpoint: checkpoint.into(),
            committed_end,
        };
        index.to_bytes()
    }

    fn handle_written(&mut self, step: Step) {
        match step {
            Step::WriteIndex(_) => {
                (self.disk.unindexed_since, self.disk.is_index_removed) = (None, false)
            }
            Step::RemoveStaleIndex(_) => self.disk.is_index_removed = true,
            Step::Commit { checkpoint, end, .. } => {
                self.disk.is_checkpoint_stale = checkpoint != self.disk.newest_checkpoint;
                self.disk.checkpoint = checkpoint;
                self.disk.committed_end = end.or(self.disk.committed_end);
                self.events.extend(end.map(SpoolEvent::Committed));
            }
            Step::Sync { first, end } | Step::Rewrite { first, end, .. } => {
                let is_rewrite = matches!(step, Step::Rewrite { .. });
                let file = self.files.iter_mut().find(|file| file.summary.first == first);
                if let Some(file) = file.filter(|file| is_rewrite || !file.needs_rewrite) {
                    (file.synced_end, file.needs_rewrite) = (end, false);
                }
            }
            Step::Mark(_) => self.disk.mark_retry = Retry::NEW,
            Step::SetAside { first, .. } => self.disk.set_aside = Some(first),
            _ => {}
        }
    }

    fn handle_write_error(&mut self, step: &Step, now: Millis) {
        match *step {
            Step::SaveBoot(_) => self.disk.is_state_stale = true,
            Step::Mark(_) => self.disk.mark_retry.fail(now),
            Step::WriteIndex(_) => {
                self.disk.is_index_stale = true;
                self.disk.unindexed_since.get_or_insert(now);
                // A power cut may bring the old index back, and these would be counted once more.
                let exact = self
                    .disk
                    .reports_in_job
                    .iter_mut()
                    .filter(|it| it.certainty == Certainty::Exact);
                exact.for_each(|report| report.certainty = Certainty::UpperBound);
            }
            Step::Append { first, .. } | Step::Sync { first, .. } => {
                let file = self.files.iter_mut().find(|file| file.summary.first == first);
                file.into_iter().for_each(|file| file.needs_rewrite = true);
            }
            _ => {}
        }
    }

    fn handle_read(&mut self, first: u64, contents: Contents, found: Findings, now: Millis) {
        let Some(file) = self.files.iter_mut().find(|file| file.summary.first == first) else {
            return;
        };
        (file.read_retry, file.media_errors) = (Retry::NEW, 0);
        let (end, is_marked) = (found.end, self.disk.marked_boots.contains(&boot_of(first)));
        let mut gaps = file.load(contents, found, self.floor);
        gaps.retain(|gap| !is_marked || gap.numbers.start < end);
        gaps.iter_mut().for_each(|gap| gap.dropped_at = Some(now));
        let is_damaged = gaps.iter().any(|gap| gap.cause == DropCause::Damaged);
        self.disk.is_index_stale |= !gaps.is_empty();
        self.dropped.add(&gaps, file.summary.catalog.as_ref(), self.options.loss_detail());
        if is_damaged {
            self.notify(SpoolNotice::Damaged { file: file_name(first) });
        }
    }

    fn handle_read_error(&mut self, first: u64, cause: &io::Error, now: Millis) {
        let Some(file) = self.files.iter_mut().find(|file| file.summary.first == first) else {
            return;
        };
        file.read_retry.fail(now);
        file.media_errors = if is_media_error(cause) { file.media_errors + 1 } else { 0 };
        if file.media_errors >= MOST_MEDIA_ERRORS {
            let (contents, found) = Contents::parse(first, first, &mut []);
            self.handle_read(first, contents, found, now);
        } else {
            self.notify(SpoolNotice::Unreadable { file: file_name(first), cause: cause.into() });
        }
    }

    fn notify(&mut self, notice: SpoolNotice) {
        self.events.push_back(SpoolEvent::Notice(notice));
    }
}

impl<D: Disk> Spool<D> {
    /// Leaves the disk with only what is not acknowledged, synced. This waits for the disk.
    pub(crate) fn compact(&mut self, now: Millis) -> Result<(), Error> {
        let failed = |cause| Error::during("sync the spool")(cause);
        if self.is_job_running() {
            return Err(failed(io::ErrorKind::TimedOut.into()));
        }
        self.finish_file();
        let floor = std::mem::take(&mut self.floor);
        self.release(floor);
        (self.disk.write_retry.at, self.disk.mark_retry.at) = (None, None);
        // The first round finds out what the disk takes, and the second marks the rest as lost.
        for _ in 0..2 {
            self.sync_soon(now);
            while let Some(mut job) = self.take_job(now) {
                job.run();
                self.finish_job(job, now);
            }
        }
        let unsaved = if self.disk.write_error.is_some() { self.unsaved_records() } else { 0 };
        if let Some(cause) = self.disk.write_error.clone().filter(|_| unsaved > 0) {
            if self.disk.mark.is_none_or(|mark| mark.records != unsaved) {
                return Err(failed(io::Error::new(cause.kind, cause.message)));
            }
            self.notify(SpoolNotice::Unsaved { records: unsaved });
        }
        let is_blank = self.files.is_empty()
            && self.dropped.is_empty()
            && self.disk.newest_checkpoint.is_empty();
        if let (true, Ok(disk)) = (is_blank, &mut self.disk.disk) {
            // An index that stays names no file, and does no harm.
            let _ = disk.remove(index::FILE);
            self.identity.tidy(disk);
        }
        Ok(())
    }
}
