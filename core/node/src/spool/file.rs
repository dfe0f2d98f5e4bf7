//! One file of a spool, and how much of it is in memory and on the disk.

use std::ops::Range;
use std::time::Duration;

use emberwire_core::Millis;
use emberwire_core::pacing::Backoff;

use super::contents::{Contents, Findings};
use super::dropped::{DropCause, Gap};
use super::format::{Entry, Line};
use super::summary::Summary;

/// The waits between attempts at a disk that fails.
pub(super) const RETRIES: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// When to try again what has failed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retry {
    pub at: Option<Millis>,
    backoff: Backoff,
}

impl Retry {
    pub const NEW: Self = Self { at: None, backoff: RETRIES };

    pub fn fail(&mut self, now: Millis) {
        self.at = Some(now.after(self.backoff.next_delay().as_millis() as u32));
    }

    pub fn is_due(&self, now: Millis) -> bool {
        self.at.is_none_or(|at| at <= now)
    }
}

/// A file holds frames of one session, and the context that they need. So any file can be dropped
/// without harm to the samples and records in the others.
#[derive(Debug)]
pub(super) struct SpoolFile {
    pub summary: Summary,
    /// Its bytes, with those that are not yet written.
    pub size: u64,
    /// Its frames. They stay in memory until they are synced, and are read again when needed.
    pub contents: Option<Contents>,
    /// Lines that wait to be appended.
    pub unwritten: Vec<u8>,
    /// The frames below this number would survive a power cut.
    pub synced_end: u64,
    /// Whether a write or a sync has failed. The kernel may then have dropped the data and may still
    /// report the next sync as a success, so the file is written anew as a whole.
    pub needs_rewrite: bool,
    /// Whether an older file was dropped to make room for it on a full disk.
    pub has_displaced: bool,
    /// Whether someone waits for it to be read, and how that has gone.
    pub is_wanted: bool,
    pub read_retry: Retry,
    pub media_errors: u8,
    /// When it was last asked for, on the spool's count of such requests.
    pub last_used: u64,
}

impl SpoolFile {
    /// A file that is on the disk.
    pub fn found(summary: Summary, size: u64) -> Self {
        Self {
            summary,
            size,
            contents: None,
            unwritten: Vec::new(),
            synced_end: u64::MAX,
            needs_rewrite: false,
            has_displaced: false,
            is_wanted: false,
            read_retry: Retry::NEW,
            media_errors: 0,
            last_used: 0,
        }
    }

    /// A new file, whose first frame will have the number `first`.
    pub fn new(first: u64) -> Self {
        let contents = Some(Contents::default());
        Self { contents, synced_end: first, ..Self::found(Summary::new(first), 0) }
    }

    pub fn numbers(&self) -> Range<u64> {
        self.summary.first..self.summary.end
    }

    /// A number that none of its frames reaches.
    pub fn known_end(&self) -> u64 {
        if self.summary.is_complete { self.summary.end } else { u64::MAX }
    }

    /// Whether a power cut could cost frames from `floor` up.
    pub fn is_at_risk(&self, floor: u64) -> bool {
        self.synced_end.max(floor) < self.summary.end
    }

    pub fn append(&mut self, line: Line) {
        let before = self.unwritten.len();
        line.append_to(&mut self.unwritten);
        self.size += (self.unwritten.len() - before) as u64;
        let Some(contents) = &mut self.contents else { return };
        match line {
            Line::Frame(entry) => {
                self.summary.add(&entry);
                contents.push(entry);
            }
            Line::Context(entry) => {
                self.summary.add_context(&entry);
                contents.context.remember(&entry);
            }
            _ => {}
        }
    }

    /// Takes what was read from the disk, and returns the gaps from `floor` up that only this shows.
    pub fn load(&mut self, mut contents: Contents, found: Findings, floor: u64) -> Vec<Gap> {
        let listed = self.summary.clone();
        if !listed.is_complete {
            self.summary =
                Summary { catalog: listed.catalog.clone(), ..Summary::new(listed.first) };
            contents.context.catalog().into_iter().for_each(|it| self.summary.add_context(it));
            contents.entries.iter().for_each(|entry| self.summary.add(entry));
            self.summary.end = found.end.max(listed.end).max(listed.first.saturating_add(1));
            self.summary.is_complete = true;
        }
        self.summary.skips_leading_log = listed.skips_leading_log || found.is_segment_start_lost;
        if self.summary.skips_leading_log {
            contents.skip_leading_log();
        }
        let floor = floor.max(found.acknowledged);
        contents.release_below(floor);
        (self.contents, self.is_wanted) = (Some(contents), false);

        let mut gaps = self.damage(&listed, found);
        gaps.retain(|gap| !listed.is_damage_counted && gap.numbers.end > floor);
        self.summary.is_damage_counted |= !gaps.is_empty();
        if listed.skips_leading_log && !listed.is_complete {
            let records = self.summary.log.map_or(0, |log| log.leading_entries);
            let gap = Gap { records, is_uncertain: true, ..self.gap(DropCause::SpoolFull) };
            gaps.extend((records > 0).then_some(gap));
        }
        gaps
    }

    /// The gap that this file leaves if it cannot be read at all.
    pub fn gap(&self, cause: DropCause) -> Gap {
        let Summary { first, end, records, unix_seconds, is_complete, .. } = self.summary;
        let records = if is_complete { records } else { 0 };
        Gap::new(first..end.max(first.saturating_add(1)), records, unix_seconds, cause)
    }

    /// The same for its compile log, of which a collector may have any part.
    pub fn log_gap(&self, cause: DropCause) -> Option<Gap> {
        let log = self.summary.log?;
        let counted = if self.summary.skips_leading_log { log.leading_entries } else { 0 };
        let records = log.entries.saturating_sub(counted);
        Some(Gap { records, is_uncertain: true, ..self.gap(cause) })
    }

    fn damage(&self, listed: &Summary, found: Findings) -> Vec<Gap> {
        let unknown = |numbers| Gap::new(numbers, 0, listed.unix_seconds, DropCause::Damaged);
        if found.end == listed.first {
            let records = if listed.is_complete { listed.records } else { 0 };
            let log = self.log_gap(DropCause::Damaged).filter(|gap| gap.records > 0);
            return [Gap { records, ..unknown(self.numbers()) }].into_iter().chain(log).collect();
        }
        let end = self.summary.end + u64::from(found.is_tail_damaged && !listed.is_complete);
        let tail = Some(found.end..end).filter(|tail| !tail.is_empty());
        let has_records = |entry: &&Entry| entry.records > 0 && !entry.content.is_compile_log();
        let uncheckable = found.uncheckable.iter().filter(has_records);
        (found.holes.into_iter().chain(tail).map(unknown))
            .chain(uncheckable.map(|entry| Gap::of(entry, DropCause::Damaged)))
            .collect()
    }
}
