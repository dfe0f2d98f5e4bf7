//! Tells a worker that keeps dying from one that has crashed once.

use std::time::{Duration, Instant};

/// A process that has answered for this long was sound.
pub const RECOVERED: Duration = Duration::from_secs(60);
/// A second failure within this time is a relapse, however long the process lived.
const RELAPSE_WITHIN: Duration = Duration::from_secs(1800);
/// The least time without a failure that counts as a recovery.
const SHORTEST_RECOVERY: Duration = Duration::from_secs(5);

/// What is remembered of a worker's failures.
#[derive(Default)]
pub struct Relapses {
    last_failure: Option<Instant>,
    /// For how long the worker must answer to count as recovered, once it answers again.
    probation: Option<Duration>,
    answering_since: Option<Instant>,
}

impl Relapses {
    /// Notes the failure of a process that had answered for `uptime`. Returns whether the worker
    /// keeps dying.
    pub fn note_failure(&mut self, now: Instant, uptime: Duration) -> bool {
        let is_relapse =
            self.last_failure.replace(now).is_some_and(|last| now < last + RELAPSE_WITHIN);
        // Outliving the last process well keeps the alert from flapping with each restart.
        self.probation = Some((uptime * 2).clamp(SHORTEST_RECOVERY, RECOVERED));
        self.answering_since = None;
        is_relapse || uptime < RECOVERED
    }

    /// Starts the time until the recovery over.
    pub fn postpone_recovery(&mut self, now: Instant) {
        (self.probation, self.answering_since) = (Some(SHORTEST_RECOVERY), Some(now));
    }

    /// Notes an answer. Returns whether the worker has been free of failures for long enough.
    pub fn has_recovered(&mut self, now: Instant) -> bool {
        let since = *self.answering_since.get_or_insert(now);
        self.probation.is_none_or(|probation| now >= since + probation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn one_crash_after_a_long_run_is_no_alarm_but_a_second_is_and_so_is_an_early_one() {
        let (mut relapses, start) = (Relapses::default(), Instant::now());
        assert!(!relapses.note_failure(start, 3600 * SECOND));
        assert!(relapses.note_failure(start + 600 * SECOND, 600 * SECOND));
        assert!(Relapses::default().note_failure(start, Duration::ZERO));
    }

    #[test]
    fn a_worker_that_dies_every_twenty_seconds_never_counts_as_recovered() {
        let (mut relapses, start) = (Relapses::default(), Instant::now());
        relapses.note_failure(start, 20 * SECOND);
        let recovered = [1, 20, 41].map(|seconds| relapses.has_recovered(start + seconds * SECOND));
        assert_eq!(recovered, [false, false, true]);
    }
}
