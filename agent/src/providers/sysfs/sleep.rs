//! Keeps the agent from waking a device, and from keeping an idle one awake.
//!
//! The kernel suspends a device once nothing has used it for its autosuspend delay, and reading a
//! sensor counts as use. So besides skipping a device that sleeps, the agent has to stop reading an
//! idle one for that long. If the device stays awake anyway, as one that drives a display does,
//! these rests become ever rarer.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use emberwire_core::pacing::Backoff;
use emberwire_schema::Metric;
use emberwire_schema::descriptor::{ASLEEP, UTILIZATION_ESTIMATED};

use super::Sysfs;
use crate::providers::readings::{Provenance, Reading, Readings};
use crate::providers::track::Measurements;

/// How long a device must have been idle before its first rest, and before later ones.
const IDLE_BEFORE_REST: Backoff = Backoff::new(Duration::from_secs(20), Duration::from_secs(600));
/// A rest is this much longer than the autosuspend delay, since it starts between two rounds.
const REST_MARGIN: Duration = Duration::from_secs(4);
/// A device with a longer autosuspend delay gets no rest: it would be unseen for too long.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Below this measured percentage a device is idle.
const IDLE_PERCENT: f64 = 1.0;
/// The same for the share of time awake, to which the agent's own reads add.
const IDLE_AWAKE_PERCENT: f64 = 10.0;
/// From this percentage a device is busy enough to need its whole link.
const BUSY_PERCENT: f64 = 50.0;

/// A device's power state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    Awake,
    /// It is awake but idle, and is left alone so that it can fall asleep.
    Resting,
    Asleep,
    /// The kernel failed to suspend or to resume it, and no longer tries.
    Failed,
}

impl Power {
    /// Whether none of its sensors may be read, and no driver call be made for it.
    pub fn forbids_reading(self) -> bool {
        matches!(self, Self::Resting | Self::Asleep)
    }
}

/// The addresses of one provider's devices that have been seen asleep. Only those pay for the flag.
#[derive(Default)]
pub struct Sleepers(Vec<String>);

impl Sleepers {
    /// Notes in `readings` what the state of the device with this sysfs folder means for them.
    pub fn fill(&mut self, address: &str, device: &Path, power: Power, readings: &mut Readings) {
        let is_asleep = power == Power::Asleep;
        let has_slept = self.0.iter().any(|known| known == address);
        if is_asleep && !has_slept {
            self.0.push(address.into());
        }
        if is_asleep || has_slept {
            readings.push(ASLEEP, Provenance::Kernel(device.into()), Ok(Reading::flag(is_asleep)));
        }
        readings.left_alone |= power.forbids_reading();
    }
}

/// How active each device has been, by its address.
#[derive(Default)]
pub struct Sleep(Mutex<BTreeMap<String, Activity>>);

#[derive(Clone, Copy)]
struct Activity {
    /// When it was last seen at work, or else when its last rest began.
    quiet_since: Instant,
    /// When its last rest began, if it has been idle ever since.
    rested_at: Option<Instant>,
    is_busy: bool,
    /// Whether its utilisation can be told without the counters of its engines.
    has_estimate: bool,
    backoff: Backoff,
}

impl Activity {
    fn new(now: Instant) -> Self {
        let backoff = IDLE_BEFORE_REST;
        Self { quiet_since: now, rested_at: None, is_busy: false, has_estimate: false, backoff }
    }

    fn note(&mut self, now: Instant, percent: f64, is_estimate: bool) {
        self.is_busy = percent >= BUSY_PERCENT;
        if percent >= if is_estimate { IDLE_AWAKE_PERCENT } else { IDLE_PERCENT } {
            (self.quiet_since, self.rested_at) = (now, None);
        } else if now >= self.quiet_since + self.backoff.delay() {
            self.backoff.next_delay();
            (self.quiet_since, self.rested_at) = (now, Some(now));
        }
    }

    fn is_resting(&self, now: Instant, autosuspend_delay: Duration) -> bool {
        let end = self.rested_at.map(|start| start + autosuspend_delay + REST_MARGIN);
        autosuspend_delay <= LONGEST_DELAY && end.is_some_and(|end| now < end)
    }
}

impl Sleep {
    /// Takes a device's latest round.
    pub fn note(&self, address: &str, now: Instant, measured: &Measurements) {
        let mut devices = self.lock();
        let activity = devices.entry(address.to_owned()).or_insert(Activity::new(now));
        if measured.get(ASLEEP.name()) == Some(1.0) {
            *activity = Activity { quiet_since: now, backoff: IDLE_BEFORE_REST, ..*activity };
        } else if let Some(percent) = measured.get(Metric::UTILIZATION.name()) {
            let is_estimate = measured.get(UTILIZATION_ESTIMATED.name());
            activity.has_estimate = is_estimate.is_some();
            activity.note(now, percent, is_estimate == Some(1.0));
        }
    }

    /// Gives the device no rest, however idle it is, because it is too hot.
    pub fn keep_watching(&self, address: &str, now: Instant) {
        if let Some(activity) = self.lock().get_mut(address) {
            (activity.quiet_since, activity.rested_at) = (now, None);
        }
    }

    /// Whether the device was hard at work in its latest round.
    pub fn is_busy(&self, address: &str) -> bool {
        self.lock().get(address).is_some_and(|activity| activity.is_busy)
    }

    /// Whether the device has long been idle, and its estimate would show the end of that. The
    /// counters of its engines are then of no use.
    pub fn can_spare_engines(&self, address: &str) -> bool {
        let is_spared = |activity: &Activity| activity.rested_at.is_some() && activity.has_estimate;
        self.lock().get(address).is_some_and(is_spared)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Activity>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sysfs {
    /// The power state of the device with this address and sysfs folder. Asking does not wake it.
    pub fn power(&self, address: &str, device: &Path) -> Power {
        let status = self.files.text(&device.join("power/runtime_status")).and_then(Result::ok);
        match status.as_deref() {
            Some("suspended" | "suspending") => Power::Asleep,
            Some("error") => Power::Failed,
            Some("active") if self.is_resting(address, device) => Power::Resting,
            _ => Power::Awake,
        }
    }

    fn is_resting(&self, address: &str, device: &Path) -> bool {
        let activity = self.sleep.lock().get(address).copied();
        let Some(activity) = activity.filter(|activity| activity.rested_at.is_some()) else {
            return false;
        };
        let may_suspend =
            self.files.constant(&device.join("power/control")).as_deref() == Some("auto");
        // A negative delay forbids suspending.
        let millis = self.constant_number(&device.join("power/autosuspend_delay_ms"));
        let delay = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
        may_suspend && delay.is_some_and(|delay| activity.is_resting(Instant::now(), delay))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which rests begin, for a device that is read each second unless it rests.
    fn rests(seconds: u64, percent: impl Fn(u64) -> f64) -> Vec<u64> {
        let start = Instant::now();
        let (mut activity, mut rests) = (Activity::new(start), Vec::new());
        for second in 0..seconds {
            let now = start + Duration::from_secs(second);
            if !activity.is_resting(now, Duration::from_secs(10)) {
                activity.note(now, percent(second), false);
                rests.extend((activity.rested_at == Some(now)).then_some(second));
            }
        }
        rests
    }

    #[test]
    fn an_idle_card_that_stays_awake_gets_ever_rarer_rests() {
        assert_eq!(rests(700, |_| 0.0), [20, 60, 140, 300, 620]);
    }

    #[test]
    fn a_card_that_is_too_hot_is_never_left_alone() {
        let (sleep, start) = (Sleep::default(), Instant::now());
        let (mut activity, later) = (Activity::new(start), start + Duration::from_secs(20));
        activity.note(later, 0.0, false);
        assert!(activity.is_resting(later, Duration::ZERO));
        sleep.lock().insert("card".into(), activity);
        sleep.keep_watching("card", later);
        assert!(!sleep.lock()["card"].is_resting(later, Duration::ZERO));
    }

    #[test]
    fn a_card_that_works_now_and_then_is_never_left_alone() {
        assert_eq!(rests(700, |second| if second % 15 == 0 { 30.0 } else { 0.0 }), [0; 0]);
    }
}
