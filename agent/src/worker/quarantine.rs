//! The driver calls that have crashed or hung the worker, and when to try each again.
//!
//! Each failed try costs every device a restart of the worker, so all calls share one back-off,
//! and take turns.

use std::time::{Duration, Instant};

use emberwire_core::pacing::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

pub struct Quarantine<T> {
    entries: Vec<Entry<T>>,
    retry_at: Instant,
    backoff: Backoff,
}

struct Entry<T> {
    task: T,
    /// What happened when it was last made.
    cause: String,
    /// Whether it has had its turn since all others had theirs.
    has_had_turn: bool,
}

impl<T: Copy + PartialEq> Quarantine<T> {
    pub fn new() -> Self {
        Self { entries: Vec::new(), retry_at: Instant::now(), backoff: RETRY }
    }

    /// What happened to the call that has been here longest, unless none is here.
    pub fn first_cause(&self) -> Option<&str> {
        self.entries.first().map(|entry| entry.cause.as_str())
    }

    pub fn contains(&self, task: T) -> bool {
        self.entries.iter().any(|entry| entry.task == task)
    }

    /// Why the task is not to be made now, unless it may be.
    pub fn objection(&self, task: T, now: Instant) -> Option<&str> {
        let entry = self.entries.iter().find(|entry| entry.task == task)?;
        (now < self.retry_at || entry.has_had_turn).then_some(&entry.cause)
    }

    /// Notes that the task has crashed or hung the worker.
    pub fn add(&mut self, task: T, cause: String, now: Instant) {
        match self.entries.iter_mut().find(|entry| entry.task == task) {
            Some(entry) => (entry.cause, entry.has_had_turn) = (cause, true),
            None => {
                self.add_suspect(task, cause);
                // A first failure does not lengthen the waits, or a device whose calls all fail
                // would begin at the longest.
                self.retry_at = now + self.backoff.delay();
                return;
            }
        }
        self.backoff.next_delay();
        self.retry_at = now + self.backoff.delay();
    }

    /// Holds back a task that is likely to fail, if it is not here already.
    pub fn add_suspect(&mut self, task: T, cause: String) {
        if !self.contains(task) {
            self.entries.push(Entry { task, cause, has_had_turn: false });
        }
    }

    /// Notes that the task has returned.
    pub fn release(&mut self, task: T) {
        self.entries.retain(|entry| entry.task != task);
        if self.entries.is_empty() {
            self.backoff.reset();
        }
    }

    /// Ends the round that began at `began`. If a try was due all through it and none failed, then
    /// no call that is still wanted has a turn left, and the turns start over.
    pub fn end_round(&mut self, began: Instant) {
        if self.retry_at <= began {
            self.entries.iter_mut().for_each(|entry| entry.has_had_turn = false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_always_fails_is_tried_ever_more_rarely_and_starves_no_other() {
        let (mut quarantine, start) = (Quarantine::new(), Instant::now());
        let [broken, mended] = ["energy", "clock"];
        [broken, mended].into_iter().for_each(|task| quarantine.add(task, "crashed".into(), start));
        let (mut tries, mut released_at) = (Vec::new(), None);
        for second in 1..70 {
            let now = start + Duration::from_secs(second);
            if quarantine.objection(broken, now).is_none() {
                quarantine.add(broken, "crashed".into(), now);
                tries.push(second);
            }
            if quarantine.objection(mended, now).is_none() {
                quarantine.release(mended);
                released_at.get_or_insert(second);
            }
            quarantine.end_round(now);
        }
        assert_eq!((tries, released_at), (vec![1, 4, 9, 18, 35, 68], Some(3)));
    }
}
