//! What `collect` says on stderr, limited so that no sender and no fault can fill a log.

use std::time::{Duration, Instant};

use emberwire_collector::collector::Counts;
use emberwire_core::pacing::TokenBucket;

use super::drops::{Drops, LinkTotals};
use crate::console::{self, say};
use crate::units::count;

/// The least time between two summaries of drops.
const SUMMARY: Duration = Duration::from_secs(60);

/// Limits one kind of line to a burst, and then to one in each `interval`.
struct Throttle {
    bucket: TokenBucket,
    interval: Duration,
    start: Instant,
    held_back: u64,
}

impl Throttle {
    fn new(burst: u32, interval: Duration) -> Self {
        let bucket = TokenBucket::new(interval * burst);
        Self { bucket, interval, start: Instant::now(), held_back: 0 }
    }

    /// Whether another line may be shown. If so, it first says how many were not.
    fn admits(&mut self) -> bool {
        let admitted = self.bucket.try_take(self.interval, self.start.elapsed());
        if !admitted {
            self.held_back += 1;
        } else if self.held_back > 0 {
            say!("{} not shown", count(std::mem::take(&mut self.held_back), "line"));
        }
        admitted
    }
}

pub(super) struct Report {
    notices: Throttle,
    /// Messages about the key file have their own limit, so that unknown senders cannot crowd out
    /// the answer to an operator's edit.
    keys: Throttle,
    text: Throttle,
    summarised: Drops,
    summary_due: Instant,
}

impl Report {
    pub fn new(start: Instant) -> Self {
        Self {
            notices: Throttle::new(300, Duration::from_secs(60)),
            keys: Throttle::new(20, Duration::from_secs(5)),
            text: Throttle::new(2000, Duration::from_secs(1)),
            summarised: Drops::default(),
            summary_due: start,
        }
    }

    pub fn notice(&mut self, notice: &str) {
        if self.notices.admits() {
            say!("{notice}");
        }
    }

    pub fn keys(&mut self, outcome: &str) {
        if self.keys.admits() {
            say!("{outcome}");
        }
    }

    /// Shows plain text from a serial line.
    pub fn text(&mut self, link: &str, text: &str) {
        for line in text.split(['\r', '\n']).filter(|line| !line.is_empty()) {
            if self.text.admits() {
                console::line(format_args!("{link} | {}", line.replace('\t', "    ")));
            }
        }
    }

    /// Says what was dropped since the last summary, if anything was and one is due.
    pub fn drops(&mut self, drops: Drops) {
        if self.summary_due <= Instant::now()
            && let Some(words) = drops.describe_since(&self.summarised)
        {
            say!("{words}");
            self.summarised = drops;
            self.summary_due = Instant::now() + SUMMARY;
        }
    }
}

/// Says what the whole run has done.
pub(super) fn totals(counts: &Counts, links: LinkTotals) {
    let drops = Drops::new(counts, links).describe_since(&Drops::default());
    say!(
        "stored {} and sent {}; {}",
        count(counts.stored, "frame"),
        count(links.acks, "acknowledgement"),
        drops.as_deref().unwrap_or("dropped nothing")
    );
}
