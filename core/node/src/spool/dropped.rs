//! Frames that a spool has dropped, and counting those that no collector has.
//!
//! A dropped frame may have been stored all the same, with only its acknowledgement lost. So nothing
//! is reported when it is dropped. The spool keeps its number, and counts it once a collector has
//! answered about its session and does not have it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use emberwire_core::Millis;
use emberwire_core::delivery::Ack;
use emberwire_core::pacing::Backoff;
use serde::{Deserialize, Serialize};

use super::format::{Entry, boot_of};
use super::summary::CatalogCopy;

/// Milliseconds for which a datagram may still be under way.
const LONGEST_DELAY: u32 = 30_000;
/// The waits between questions.
const QUESTIONS: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
/// After this many answers without a word about a session, the collector is taken to have no frame
/// of it above the floor, or to refuse it.
const MOST_QUESTIONS: u8 = 10;
/// The most sessions that are asked about at once.
const SESSIONS_AT_ONCE: usize = 8;
/// The most gaps, and the most catalogs. Beyond that, counts become upper bounds.
const MAX_GAPS: usize = 4096;
const MAX_CATALOGS: usize = 256;

/// Why frames were dropped. The order of the variants is part of the index's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum DropCause {
    /// The spool had reached its limit.
    SpoolFull,
    /// The disk was full, or could not be written.
    DiskFull,
    /// A file was damaged, emptied or removed.
    Damaged,
    /// The collector refused them, and they were moved to a capture.
    Refused,
}

/// A run of dropped frames. The order of the fields is part of the index's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Gap {
    pub numbers: Range<u64>,
    /// Later frames that those records need as well: more parts, or more of a compile log.
    pub rest: Option<Range<u64>>,
    /// The records in them, or 0 if that is not known.
    pub records: u64,
    /// Whether some of those records may have arrived, even if the collector has none of the frames.
    pub is_uncertain: bool,
    /// Whether `records` is only an upper bound, of which a reader of the store knows nothing.
    pub is_upper_bound: bool,
    pub unix_seconds: i64,
    pub cause: DropCause,
    /// Whether no frame between the gap before and this one is known to be stored.
    pub joins_previous: bool,
    /// When it was dropped, or `None` if that was in an earlier run.
    #[serde(skip)]
    pub dropped_at: Option<Millis>,
    /// How many answers have not mentioned its session.
    #[serde(skip)]
    pub questions: u8,
}

impl Gap {
    pub fn new(numbers: Range<u64>, records: u64, unix_seconds: i64, cause: DropCause) -> Self {
        Self {
            numbers,
            rest: None,
            records,
            is_uncertain: false,
            is_upper_bound: false,
            unix_seconds,
            cause,
            joins_previous: false,
            dropped_at: None,
            questions: 0,
        }
    }

    pub fn of(entry: &Entry, cause: DropCause) -> Self {
        let numbers = entry.number..entry.number.saturating_add(1);
        Self {
            is_upper_bound: entry.is_upper_bound,
            ..Self::new(numbers, entry.records, entry.unix_seconds, cause)
        }
    }

    /// Notes that the records are lost if any of these later frames is.
    pub fn depend_on(&mut self, numbers: Range<u64>) {
        let rest = self.rest.get_or_insert(numbers.clone());
        *rest = rest.start.min(numbers.start)..rest.end.max(numbers.end);
    }

    fn boot(&self) -> u32 {
        boot_of(self.numbers.start)
    }

    fn absorb(&mut self, next: &Self) {
        self.numbers.end = self.numbers.end.max(next.numbers.end);
        next.rest.iter().for_each(|rest| self.depend_on(rest.clone()));
        self.records = self.records.saturating_add(next.records);
        self.is_uncertain |= next.is_uncertain || !next.joins_previous;
        self.is_upper_bound |= next.is_upper_bound;
        self.dropped_at = self.dropped_at.max(next.dropped_at);
    }
}

/// How sure a count of lost records is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Certainty {
    /// The collector has none of them.
    Exact,
    /// The collector has the session, and may have some of the records. A reader of its store finds
    /// exactly which are missing.
    LeftToReader,
    /// The collector could not be asked, or frames may still reach it.
    UpperBound,
}

/// Records that are to be reported as lost.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LossReport {
    pub cause: DropCause,
    pub certainty: Certainty,
    /// How many there are, or 0 if that is not known.
    pub records: u64,
    /// When the first was made, in seconds since 1970, or 0 if that is not known.
    pub unix_seconds: i64,
}

/// The session that acknowledgements are addressed to.
#[derive(Clone, Copy, Debug)]
struct Running {
    boot: u32,
    /// The highest floor that it has announced.
    floor: u64,
}

impl Running {
    /// Whether `ack` speaks of a boot. A collector mentions an earlier session only once it has heard
    /// a frame of it from this sender, and what lies below the floor is the sender's own word.
    fn is_told_of(self, boot: u32, ack: &Ack<'_>) -> bool {
        let first = (u64::from(boot) << 32).max(self.floor);
        ack.ranges().any(|it| it.end > first && boot_of(it.start.max(first)) == boot)
    }
}

/// When to ask again.
#[derive(Clone, Copy, Debug)]
struct Inquiry {
    again_at: Millis,
    backoff: Backoff,
}

impl Default for Inquiry {
    fn default() -> Self {
        Self { again_at: Millis(i64::MIN), backoff: QUESTIONS }
    }
}

/// The gaps that are not yet counted, in order of their numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Dropped {
    gaps: Vec<Gap>,
    catalogs: Vec<CatalogCopy>,
    /// Dropped frames that were sent since, as copies of context. They hold no records.
    resent: BTreeSet<u64>,
    /// When this run began, and whether it is ending.
    #[serde(skip)]
    opened_at: Option<Millis>,
    #[serde(skip)]
    is_closing: bool,
    /// When the collectors were last asked, unless one has answered since.
    #[serde(skip)]
    asked_at: Option<Millis>,
    #[serde(skip)]
    inquiry: Inquiry,
    /// The highest floor that the running session has announced to them.
    #[serde(skip)]
    pub announced_floor: u64,
}

impl Dropped {
    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    /// The highest floor that may be announced. An acknowledgement covers all that lies below the
    /// floor, so it has to stay below the gaps, and below the catalogs by which they are asked about.
    pub fn floor_limit(&self, running_boot: u32) -> Option<u64> {
        let catalogs = self.catalogs.iter().map(|catalog| catalog.number);
        let earlier = catalogs.filter(|&number| boot_of(number) != running_boot);
        earlier.chain(self.gaps.first().map(|gap| gap.numbers.start)).min()
    }

    /// The highest number about which a collector has yet to be asked.
    pub fn last(&self) -> Option<u64> {
        self.gaps.iter().map(|gap| gap.numbers.end.saturating_sub(1)).max()
    }

    /// The records in the gaps that were dropped after `time`, or in all of them.
    pub fn records_since(&self, time: Option<Millis>) -> u64 {
        let later = self.gaps.iter().filter(|gap| time.is_none() || gap.dropped_at >= time);
        later.fold(0, |sum, gap| sum.saturating_add(gap.records))
    }

    /// Notes the time at which this run began, if that was not yet done.
    pub fn start_clock(&mut self, now: Millis) {
        self.opened_at.get_or_insert(now);
    }

    /// Stops waiting for frames that may be under way, so that a short run can end. Their count
    /// is then an upper bound.
    pub fn hurry(&mut self) {
        self.is_closing = true;
    }

    /// Adds gaps of one session. At each end of the list, `detail` gaps are kept apart.
    ///
    /// Only a gap of one frame is sure to be stored whole or not at all. The frames in doubt are
    /// those from the start of an outage and those that were dropped last, so the rest are merged.
    pub fn add(&mut self, gaps: Vec<Gap>, catalog: Option<&CatalogCopy>, detail: usize) {
        if gaps.is_empty() {
            return;
        }
        if let Some(catalog) = catalog {
            let boot = boot_of(catalog.number);
            self.catalogs
                .retain(|known| boot_of(known.number) != boot || known.number > catalog.number);
            if self.catalog_of(boot).is_none() && self.catalogs.len() < MAX_CATALOGS {
                self.catalogs.push(catalog.clone());
            }
        }
        self.gaps.extend(gaps);
        self.gaps.sort_by_key(|gap| gap.numbers.start);

        let middle = detail..self.gaps.len().saturating_sub(detail);
        let is_crowded = self.gaps.len() > MAX_GAPS;
        let mut place = 0;
        self.gaps.dedup_by(|next, gap| {
            place += 1;
            let is_alike = next.joins_previous
                && !gap.is_upper_bound
                && !next.is_upper_bound
                && (gap.boot(), gap.cause, gap.is_uncertain)
                    == (next.boot(), next.cause, next.is_uncertain);
            let merges = place > middle.start && place < middle.end && (is_alike || is_crowded);
            if merges {
                gap.absorb(next);
            }
            merges
        });
    }

    /// Notes that a frame was sent as context for another.
    pub fn note_resent(&mut self, number: u64) {
        if self.resent.len() < MAX_GAPS && self.gaps.iter().any(|gap| gap.numbers.contains(&number))
        {
            self.resent.insert(number);
        }
    }

    /// When a collector is next asked, if there are any gaps.
    pub fn ask_at(&self) -> Option<Millis> {
        let ripe_at = self.gaps.iter().map(|gap| self.ripe_at(gap)).min()?;
        Some(ripe_at.max(self.inquiry.again_at))
    }

    /// Notes that a collector is answering, so that the next question need not wait long.
    pub fn note_progress(&mut self, now: Millis) {
        let soon = now.after(QUESTIONS.delay().as_millis() as u32);
        self.inquiry = Inquiry { again_at: self.inquiry.again_at.min(soon), backoff: QUESTIONS };
    }

    /// The catalogs to send, so that the collector answers about the sessions that have gaps.
    pub fn questions(&mut self, now: Millis) -> Vec<CatalogCopy> {
        self.asked_at = Some(now);
        self.inquiry.again_at = now.after(self.inquiry.backoff.next_delay().as_millis() as u32);
        let asked: Vec<_> =
            self.asked_boots(now).filter_map(|boot| self.catalog_of(boot)).cloned().collect();
        asked.iter().for_each(|catalog| self.note_resent(catalog.number));
        asked
    }

    /// Takes an acknowledgement that says what a collector had at `as_of`, if that is known. Returns
    /// the losses that it proves, and whether any gap was closed.
    pub fn handle_ack(
        &mut self,
        ack: &Ack<'_>,
        as_of: Option<Millis>,
        running_boot: u32,
    ) -> (Vec<LossReport>, bool) {
        let running = Running { boot: running_boot, floor: self.announced_floor };
        let is_answer = self.asked_at.take_if(|asked_at| Some(*asked_at) <= as_of).is_some();
        let asked: Vec<_> = as_of.into_iter().flat_map(|time| self.asked_boots(time)).collect();
        let (mut reports, before) = (Vec::new(), self.gaps.len());
        let mut gaps = std::mem::take(&mut self.gaps);
        gaps.retain_mut(|gap| {
            while ack.ranges().any(|it| it.start <= gap.numbers.start && gap.numbers.end <= it.end)
            {
                let Some(rest) = gap.rest.take() else { return false };
                (gap.numbers, gap.is_uncertain) = (rest, true);
            }
            gap.is_uncertain |= self.stored_frames(ack, &gap.numbers) > 0;
            if Some(self.ripe_at(gap)) > as_of || !asked.contains(&gap.boot()) {
                return true;
            }
            let catalog = self.catalog_of(gap.boot());
            let has_catalog = catalog.is_some_and(|catalog| ack.contains(catalog.number));
            gap.questions = gap.questions.saturating_add(is_answer.into());
            let is_exhausted = catalog.is_none() || gap.questions >= MOST_QUESTIONS;
            // The catalog also tells a reader of the store how many records the session had.
            let is_answered = gap.boot() == running.boot
                || (has_catalog || catalog.is_none()) && running.is_told_of(gap.boot(), ack)
                || has_catalog && is_exhausted;
            let may_be_under_way = gap.cause != DropCause::Damaged
                && gap.dropped_at.map(|time| time.after(LONGEST_DELAY)) > as_of;
            let certainty = if is_answered && !gap.is_upper_bound && !may_be_under_way {
                let is_exact = !gap.is_uncertain && gap.records > 0;
                if is_exact { Certainty::Exact } else { Certainty::LeftToReader }
            } else if is_answered || is_exhausted {
                Certainty::UpperBound
            } else {
                return true;
            };
            add_report(&mut reports, gap, certainty);
            false
        });
        gaps.sort_by_key(|gap| gap.numbers.start);
        self.gaps = gaps;
        let Self { gaps, catalogs, resent, .. } = self;
        catalogs.retain(|catalog| gaps.iter().any(|gap| gap.boot() == boot_of(catalog.number)));
        resent.retain(|number| gaps.iter().any(|gap| gap.numbers.contains(number)));
        (reports, self.gaps.len() < before)
    }

    /// How many of these frames the collector has, apart from copies of context.
    fn stored_frames(&self, ack: &Ack<'_>, numbers: &Range<u64>) -> u64 {
        let overlaps = ack.ranges().map(|it| it.start.max(numbers.start)..it.end.min(numbers.end));
        let count = |overlap: Range<u64>| {
            overlap.end - overlap.start - self.resent.range(overlap).count() as u64
        };
        overlaps.filter(|overlap| !overlap.is_empty()).map(count).sum()
    }

    /// The oldest sessions that have gaps of which no frame can still be under way.
    fn asked_boots(&self, now: Millis) -> impl Iterator<Item = u32> {
        let ripe = self.gaps.iter().filter(move |gap| self.ripe_at(gap) <= now);
        let mut last = None;
        ripe.map(Gap::boot)
            .filter(move |&boot| last.replace(boot) != Some(boot))
            .take(SESSIONS_AT_ONCE)
    }

    fn ripe_at(&self, gap: &Gap) -> Millis {
        let dropped_at = gap.dropped_at.or(self.opened_at).unwrap_or(Millis(i64::MIN));
        dropped_at.after(if self.is_closing { 1 } else { LONGEST_DELAY })
    }

    fn catalog_of(&self, boot: u32) -> Option<&CatalogCopy> {
        self.catalogs.iter().find(|catalog| boot_of(catalog.number) == boot)
    }
}

fn add_report(reports: &mut Vec<LossReport>, gap: &Gap, certainty: Certainty) {
    let Gap { cause, records, unix_seconds, .. } = *gap;
    let is_alike = |report: &&mut LossReport| {
        (report.cause, report.certainty, report.records == 0) == (cause, certainty, records == 0)
    };
    match reports.iter_mut().find(is_alike) {
        Some(report) => report.records = report.records.saturating_add(records),
        None => reports.push(LossReport { cause, certainty, records, unix_seconds }),
    }
}
