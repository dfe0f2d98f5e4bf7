//! Whether a collector is answering, and when to probe one that is not.

use core::time::Duration;

use emberwire_core::Millis;
use emberwire_core::pacing::Backoff;

/// Milliseconds without progress after which a link counts as down, and not merely as fading.
const DOWN_AFTER: u32 = 6_000;
/// When the silence begins while a backlog drains or an alert is under way, probes are quick for this
/// many milliseconds. A burst of loss often lasts for a number of datagrams, and slow probes would
/// draw it out.
const QUICK_FOR: u32 = 15_000;
/// The milliseconds between those probes.
const BACKLOG_PROBES: u32 = 250;
const ALERT_PROBES: u32 = 1_000;
/// The most milliseconds between probes while an alert waits.
const LONGEST_FOR_ALERT: u32 = 10_000;
const PROBES: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));

/// What a probe is for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiting {
    pub alert: bool,
    pub backlog: bool,
}

/// The probe timer of RFC 9002. Only an acknowledgement that brings news restarts it, because anyone
/// can repeat an old one.
pub(crate) struct Liveness {
    probe_at: Option<Millis>,
    /// When the wait for progress began, and when the latest alert left.
    waiting_since: Millis,
    alerted: Millis,
    /// Probes since the last progress.
    probes: u8,
    backoff: Backoff,
    is_down: bool,
    has_answered: bool,
    /// Whether a backlog was being acknowledged when the silence began.
    was_draining: bool,
}

impl Liveness {
    pub const NEW: Self = Self {
        probe_at: None,
        waiting_since: Millis(0),
        alerted: Millis(i64::MIN),
        probes: 0,
        backoff: PROBES,
        is_down: false,
        has_answered: false,
        was_draining: false,
    };

    /// Whether an acknowledgement is overdue.
    pub fn is_silent(&self) -> bool {
        self.probes > 0
    }

    /// Whether the silence has lasted longer than a fade.
    pub fn is_down(&self) -> bool {
        self.is_down
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.probe_at
    }

    /// Notes a frame that should be acknowledged within `timeout` milliseconds.
    pub fn handle_sent(&mut self, now: Millis, timeout: u32) {
        if self.probe_at.is_none() {
            (self.probe_at, self.waiting_since) = (Some(now.after(timeout)), now);
        }
    }

    /// Notes a new alert, which does not wait out the back-off of an outage.
    pub fn handle_alert(&mut self, now: Millis, timeout: u32) {
        self.alerted = now;
        self.probe_at = self.probe_at.map(|due| due.min(now.after(timeout)));
    }

    pub fn handle_progress(&mut self) {
        *self = Self { has_answered: true, alerted: self.alerted, ..Self::NEW };
    }

    /// Stops the timer, because there is nothing left to wait for.
    pub fn rest(&mut self) {
        self.probe_at = None;
    }

    /// Notes a probe, and sets the timer for the next. `gap` is the least time between two.
    pub fn handle_probe(&mut self, now: Millis, waiting: Waiting, gap: u32) {
        self.is_down |= self.is_silent() && now >= self.waiting_since.after(DOWN_AFTER);
        if !self.is_silent() {
            self.was_draining = waiting.backlog && self.has_answered;
        }
        self.probes = self.probes.saturating_add(1);
        let wait = if self.was_draining && now < self.waiting_since.after(QUICK_FOR) {
            BACKLOG_PROBES
        } else if waiting.alert && now < self.alerted.after(QUICK_FOR) {
            ALERT_PROBES
        } else {
            let longest = if waiting.alert { LONGEST_FOR_ALERT } else { u32::MAX };
            longest.min(self.backoff.next_delay().as_millis() as u32)
        };
        self.probe_at = Some(now.after(wait.max(gap)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits<const N: usize>(waiting: Waiting) -> [i64; N] {
        let mut liveness = Liveness::NEW;
        liveness.handle_progress();
        liveness.handle_sent(Millis(0), 14_000);
        [(); N].map(|()| {
            let now = liveness.deadline().unwrap();
            liveness.handle_probe(now, waiting, 0);
            liveness.deadline().unwrap().0 - now.0
        })
    }

    #[test]
    fn probes_grow_rare_unless_an_alert_waits() {
        let seconds = |waiting| waits::<7>(waiting).map(|millis| millis / 1000);
        assert_eq!(seconds(Waiting { alert: false, backlog: false }), [2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(seconds(Waiting { alert: true, backlog: false }), [2, 4, 8, 10, 10, 10, 10]);
    }

    #[test]
    fn a_backlog_probes_quickly_only_at_first() {
        assert_eq!(
            waits(Waiting { alert: false, backlog: true }),
            [250, 250, 250, 250, 2000, 4000]
        );
    }
}
