//! The frames that `collect` has not stored, by cause.

use emberwire_collector::collector::Counts;

use crate::units::count;

/// What all links have counted together.
#[derive(Clone, Copy)]
pub(super) struct LinkTotals {
    /// Stretches of a serial line that were neither frames nor text.
    pub junk: u64,
    /// Datagrams or reads that the queue had no room for.
    pub overflowed: u64,
    /// Acknowledgements that were sent.
    pub acks: u64,
}

/// The frames that were dropped for one cause.
pub(super) struct Dropped {
    /// The value of the `cause` label.
    pub label: &'static str,
    /// The cause in a message.
    words: &'static str,
    pub frames: u64,
}

/// The frames that have been dropped since the start. The default has none.
#[derive(Default)]
pub(super) struct Drops(Vec<Dropped>);

impl Drops {
    pub fn new(counts: &Counts, links: LinkTotals) -> Self {
        let cause = |label, words, frames| Dropped { label, words, frames };
        let received = counts.received;
        let damaged = received.damaged + links.junk;
        Self(vec![
            cause("damaged", "damaged, forged or of an unknown session", damaged),
            cause("unsealed", "unsealed", received.unsealed),
            cause("wrong_key", "with a wrong key", received.wrong_key),
            cause("denied", "of denied nodes", counts.denied),
            cause("repeated", "repeated or replayed", counts.repeated),
            cause("later_version", "of a later version", received.unknown),
            cause("table_full", "for a full table", counts.untracked),
            cause("queue_full", "for a full queue", links.overflowed),
            cause("unwritten", "because the store could not be written", counts.unwritten),
        ])
    }

    pub fn by_cause(&self) -> &[Dropped] {
        &self.0
    }

    /// Says what has been dropped since `earlier`, if anything has.
    pub fn describe_since(&self, earlier: &Self) -> Option<String> {
        let (mut total, mut causes) = (0, Vec::new());
        for (index, dropped) in self.0.iter().enumerate() {
            let before = earlier.0.get(index).map_or(0, |dropped| dropped.frames);
            if let frames @ 1.. = dropped.frames.saturating_sub(before) {
                total += frames;
                causes.push(format!("{frames} {}", dropped.words));
            }
        }
        (total > 0).then(|| format!("dropped {}: {}", count(total, "frame"), causes.join("; ")))
    }
}
