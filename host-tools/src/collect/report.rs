//! What `collect` says on stderr, limited so that no sender and no fault can fill a log.

use std::time::{Duration, Instant};

use emberwire_io::collector::Counts;

use super::Links;
use crate::console::{self, say};
use crate::units::count;

/// The least time between two summaries of drops.
const SUMMARY: Duration = Duration::from_secs(60);

/// A token bucket, kept as the time at which it is full again.
pub(super) struct Allowance {
    full_at: Instant,
    /// How long the whole bucket takes to fill.
    depth: Duration,
}

impl Allowance {
    pub fn new(depth: Duration) -> Self {
        Self { full_at: Instant::now(), depth }
    }

    /// Takes what `cost` of waiting earns, if that much is there.
    pub fn spend(&mut self, cost: Duration, now: Instant) -> bool {
        let full_at = self.full_at.max(now) + cost;
        let fits = full_at <= now + self.depth;
        if fits {
            self.full_at = full_at;
        }
        fits
    }
}

/// One kind of line: a burst of them, then one now and then.
struct Throttle {
    allowance: Allowance,
    each: Duration,
    held_back: u64,
}

impl Throttle {
    fn new(burst: u32, each: Duration) -> Self {
        Self { allowance: Allowance::new(each * burst), each, held_back: 0 }
    }

    fn admits(&mut self) -> bool {
        let admitted = self.allowance.spend(self.each, Instant::now());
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
    /// Apart from the notices, so that strangers cannot hide the answer to an operator's edit.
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
    pub fn drops(&mut self, counts: &Counts, links: &Links) {
        let drops = Drops::of(counts, links);
        if let Some(words) =
            drops.since(self.summarised).filter(|_| self.summary_due <= Instant::now())
        {
            say!("{words}");
            (self.summarised, self.summary_due) = (drops, Instant::now() + SUMMARY);
        }
    }
}

/// Says what the whole run has done.
pub(super) fn totals(counts: &Counts, links: &Links) {
    let drops = Drops::of(counts, links).since(Drops::default());
    say!(
        "stored {} and sent {}; {}",
        count(counts.stored, "frame"),
        count(links.iter().map(|link| link.counts.acks).sum(), "acknowledgement"),
        drops.as_deref().unwrap_or("dropped nothing")
    );
}

/// Dropped frames, by the causes in [`Drops::CAUSES`].
#[derive(Clone, Copy, Default)]
pub(super) struct Drops([u64; 9]);

impl Drops {
    /// As a label, and in words.
    const CAUSES: [(&str, &str); 9] = [
        ("damaged", "damaged, forged or of an unknown session"),
        ("unsealed", "unsealed"),
        ("wrong_key", "with a wrong key"),
        ("denied", "of denied nodes"),
        ("repeated", "repeated or replayed"),
        ("later_version", "of a later version"),
        ("table_full", "for a full table"),
        ("queue_full", "for a full queue"),
        ("unwritten", "because the store could not be written"),
    ];

    pub fn of(counts: &Counts, links: &Links) -> Self {
        let received = counts.received;
        Self([
            received.damaged + links.iter().map(|link| link.counts.junk).sum::<u64>(),
            received.unsealed,
            received.wrong_key,
            counts.denied,
            counts.repeated,
            received.unknown,
            counts.untracked,
            links.iter().map(|link| link.overflowed()).sum(),
            counts.unwritten,
        ])
    }

    pub fn labelled(self) -> impl Iterator<Item = (&'static str, u64)> {
        Self::CAUSES.into_iter().map(|(label, _)| label).zip(self.0)
    }

    fn since(self, before: Self) -> Option<String> {
        let new = self.0.into_iter().zip(before.0).map(|(now, before)| now.saturating_sub(before));
        let causes = new.clone().zip(Self::CAUSES).filter(|&(frames, _)| frames > 0);
        let causes: Vec<_> =
            causes.map(|(frames, (_, cause))| format!("{frames} {cause}")).collect();
        (!causes.is_empty())
            .then(|| format!("dropped {}: {}", count(new.sum(), "frame"), causes.join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_gives_a_burst_and_then_what_time_earns() {
        let second = Duration::from_secs(1);
        let mut allowance = Allowance::new(20 * second);
        let now = Instant::now();
        assert_eq!((0..1000).filter(|_| allowance.spend(second, now)).count(), 20);
        assert_eq!((0..1000).filter(|_| allowance.spend(second, now + 3 * second)).count(), 3);
    }
}
