//! Dropping whole files, when the spool or its disk is full or the collector refuses them.

use std::ops::Range;

use emberwire_core::Millis;
use emberwire_host::append_frame;

use super::Spool;
use super::contents::Contents;
use super::dropped::{DropCause, Gap};
use super::event::SpoolEvent;
use super::file::SpoolFile;
use super::format::{Content, Entry, boot_of, file_name};
use super::job::refused_name;
use super::options::SpoolOptions;
use crate::notice::SpoolNotice;

/// The most bytes of frames that wait in memory for a disk that takes none.
const MAX_UNSAVED: u64 = 2 << 20;

/// A file that has to go.
#[derive(Clone, Debug)]
pub(crate) struct Surplus {
    pub numbers: Range<u64>,
    pub has_compile_log: bool,
    cause: DropCause,
}

impl<D> Spool<D> {
    /// The next file that has to go, once it is ready to. `is_delivered` tells whether frames are
    /// safe with a collector.
    pub(crate) fn surplus(
        &mut self,
        is_delivered: impl Fn(&Range<u64>) -> bool,
        now: Millis,
    ) -> Option<Surplus> {
        let (at, cause) = self.choose_surplus(now)?;
        let closed = self.files.len() - usize::from(self.is_writing);
        // Live frames that were acknowledged wait behind the backlog, and cost nothing to drop.
        let is_spare = |file: &SpoolFile| {
            file.summary.is_complete && file.summary.log.is_none() && is_delivered(&file.numbers())
        };
        let spare =
            self.files.range(..closed).position(is_spare).filter(|_| cause == DropCause::SpoolFull);
        if let Some(file) = spare.and_then(|at| self.files.remove(at)) {
            self.disk.remove_after_index(file_name(file.summary.first));
            return self.surplus(is_delivered, now);
        }
        // A file is read first, so that its frames can be counted one by one.
        if self.contents(at).is_err() && self.files[at].read_retry.at.is_none() {
            return None;
        }
        let summary = &self.files[at].summary;
        let numbers = summary.first..self.end_of(at)?;
        Some(Surplus { numbers, has_compile_log: summary.log.is_some(), cause })
    }

    /// Drops a file. `is_stored` tells which of its frames are known to be safe.
    pub(crate) fn evict(&mut self, surplus: Surplus, is_stored: impl Fn(u64) -> bool, now: Millis) {
        let Surplus { numbers, cause, .. } = surplus;
        let at = self.place_of(numbers.start);
        let Some(file) = self.files.remove(at) else { return };
        let mut gaps = match &file.contents {
            Some(contents) => {
                let mut gaps = record_gaps(contents, cause, &is_stored);
                let (log_gaps, broken) = log_gaps(contents, cause, &is_stored);
                gaps.extend(log_gaps);
                gaps.extend(self.skip_rest_of_segment(at, broken));
                gaps.retain(|gap| gap.records > 0);
                gaps
            }
            None => {
                let log = self.skip_rest_of_segment(at, file.log_gap(cause));
                [file.gap(cause)].into_iter().chain(log.filter(|gap| gap.records > 0)).collect()
            }
        };
        gaps.iter_mut().for_each(|gap| gap.dropped_at = Some(now));
        let records = gaps.iter().fold(0, |sum: u64, gap| sum.saturating_add(gap.records));
        self.dropped.add(&gaps, file.summary.catalog.as_ref(), self.options.loss_detail());
        self.disk.remove_after_index(file_name(numbers.start));
        self.disk.set_aside.take_if(|first| *first == numbers.start);

        let notice = match cause {
            DropCause::Refused => SpoolNotice::SetAside { file: refused_name(numbers.start) },
            DropCause::DiskFull => SpoolNotice::DiskFull { records },
            _ => SpoolNotice::Full { records },
        };
        self.events.push_back(SpoolEvent::Discarded(numbers));
        self.events.extend(
            (records > 0 || cause == DropCause::Refused).then_some(SpoolEvent::Notice(notice)),
        );
    }

    /// Has the file with this frame moved to a capture, where a person can still read it.
    pub(crate) fn set_aside(&mut self, number: u64) {
        let Some(file) = self.files.get(self.place_of(number)) else { return };
        if let Some(contents) = file.contents.as_ref().filter(|_| file.numbers().contains(&number))
        {
            let mut capture = Vec::new();
            contents.with_context().for_each(|entry| append_frame(&mut capture, &entry.bytes));
            self.disk.refused = Some((file.summary.first, capture));
        }
    }

    /// The bytes of finished files that are not yet safe on the disk.
    pub(super) fn unsaved_bytes(&self) -> u64 {
        self.finished_files().filter(|file| file.is_at_risk(self.floor)).map(|file| file.size).sum()
    }

    fn finished_files(&self) -> impl Iterator<Item = &SpoolFile> {
        self.files.range(..self.files.len() - usize::from(self.is_writing))
    }

    fn choose_surplus(&mut self, now: Millis) -> Option<(usize, DropCause)> {
        let taken = |size: u64| size.max(SpoolOptions::BLOCK);
        let finished: u64 = self.finished_files().map(|file| taken(file.size)).sum();
        if finished > 0 && finished + taken(self.options.file_size()) > self.options.limit {
            return Some((0, DropCause::SpoolFull));
        }
        if let Some(first) = self.disk.set_aside {
            match self.files.iter().position(|file| file.summary.first == first) {
                Some(at) => return Some((at, DropCause::Refused)),
                None => self.disk.set_aside = None,
            }
        }
        if !self.disk.is_stuck(now) {
            return None;
        }
        let unsaved = self.finished_files().position(|file| file.is_at_risk(self.floor))?;
        if self.unsaved_bytes() > MAX_UNSAVED {
            return Some((unsaved, DropCause::DiskFull));
        }
        // On a full disk each new file takes the place of one old file, and of no more: another
        // program may be taking all the room that is freed.
        let is_ready = self.files[0].contents.is_some() || self.files[0].read_retry.at.is_some();
        let file = &mut self.files[unsaved];
        let displaces = self.disk.is_full && unsaved > 0 && !file.has_displaced;
        file.has_displaced |= displaces && is_ready;
        displaces.then_some((0, DropCause::DiskFull))
    }

    /// Marks the rest of a broken compile segment in the files from `at` on as not to be sent, and
    /// returns the segment's gap with those entries added.
    fn skip_rest_of_segment(&mut self, at: usize, broken: Option<Gap>) -> Option<Gap> {
        let mut gap = broken?;
        let boot = boot_of(gap.numbers.start);
        for file in
            self.files.range_mut(at..).take_while(|file| boot_of(file.summary.first) == boot)
        {
            if !file.summary.is_complete && file.contents.is_none() {
                // Its entries are counted when it is read.
                file.summary.skips_leading_log = true;
                break;
            }
            let Some(log) = file.summary.log else { continue };
            // Its parity may restore the missing fragment.
            gap.is_uncertain |= log.has_parity;
            if !std::mem::replace(&mut file.summary.skips_leading_log, true) {
                gap.records = gap.records.saturating_add(log.leading_entries);
                if log.leading_entries > 0 {
                    gap.depend_on(file.numbers());
                }
                file.contents.iter_mut().for_each(Contents::skip_leading_log);
            }
            if log.starts_segment {
                break;
            }
        }
        Some(gap)
    }
}

/// One gap for each frame of samples and for each other record that is not known to be stored.
fn record_gaps(contents: &Contents, cause: DropCause, is_stored: impl Fn(u64) -> bool) -> Vec<Gap> {
    let (mut gaps, mut joins_previous, mut broken_record) = (Vec::new(), true, None::<Gap>);
    for entry in contents.entries.iter() {
        let missing = (!is_stored(entry.number)).then(|| Gap::of(entry, cause));
        joins_previous &= missing.is_some();
        let gap = match entry.content {
            Content::Samples { .. } => missing,
            // A record is lost with any one of its parts, and its last part has its count.
            Content::Record => {
                match (&mut broken_record, missing) {
                    (Some(gap), Some(part)) => gap.depend_on(part.numbers),
                    (gap @ None, part) => *gap = part,
                    _ => {}
                }
                let Entry { records, is_upper_bound, .. } = *entry;
                broken_record.take_if(|_| records > 0).map(|gap| Gap {
                    records,
                    is_upper_bound,
                    ..gap
                })
            }
            _ => None,
        };
        if let Some(gap) = gap {
            gaps.push(Gap { joins_previous, ..gap });
            joins_previous = true;
        }
    }
    gaps
}

/// The gaps of the compile segments that end in a file, and that of its last segment.
///
/// No entry behind a missing fragment can be decoded, so a gap has all the entries from there on.
fn log_gaps(
    contents: &Contents,
    cause: DropCause,
    is_stored: impl Fn(u64) -> bool,
) -> (Vec<Gap>, Option<Gap>) {
    let (mut gaps, mut broken, mut starts_block) = (Vec::new(), None::<Gap>, false);
    let has_parity = contents.entries.iter().any(|entry| entry.content == Content::Parity);
    for entry in contents.entries.iter().filter(|it| matches!(it.content, Content::Fragment { .. }))
    {
        if entry.content.starts_segment() {
            gaps.extend(broken.take());
            starts_block = true;
        }
        if let Some(gap) = &mut broken {
            gap.records = gap.records.saturating_add(entry.records);
            if !is_stored(entry.number) {
                gap.depend_on(entry.number..entry.number.saturating_add(1));
            }
        } else if !is_stored(entry.number) {
            // Parity may restore the fragment, and a reader may get some entries out of a block whose
            // start it has.
            let is_uncertain = has_parity || !starts_block;
            broken = Some(Gap { is_uncertain, joins_previous: true, ..Gap::of(entry, cause) });
        }
        // Only the fragment that ends a block completes entries.
        starts_block = entry.records > 0;
    }
    (gaps, broken)
}
