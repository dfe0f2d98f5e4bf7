//! Judges one device in each round: heat, health, throttling, blindness and loss.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use emberwire_schema::descriptor::alert::{BLIND, LOST, THROTTLING, UNDERVOLTAGE};
use emberwire_schema::descriptor::{self, ASLEEP, hardware, throttle};
use emberwire_schema::{Absence, Metric, pb};

use super::merge::{Heat, Limits};
use super::readings::{Entry, Provenance, Verdict};
use super::track::Measurements;

/// A card at its power limit throttles on and off all the time. That is one alert, not hundreds.
/// The same goes for a weak power supply.
const THROTTLE_HOLD: Duration = Duration::from_secs(30);
/// A device that was seen this recently is not blind yet, so one failed read does not page.
const BLIND_AFTER: Duration = Duration::from_millis(1500);

/// What is remembered of one device between rounds.
pub struct Judge {
    limits: Limits,
    loss_hold: Duration,
    last_throttled: Option<Instant>,
    last_undervoltage: Option<Instant>,
    last_lost: Option<Instant>,
    /// The last round in which it was not blind.
    last_seen: Option<Instant>,
    /// The names of the temperatures and health flags that have had a value.
    have_worked: BTreeSet<String>,
    /// For each temperature whose alert stands, the sources that have been too hot.
    overheated: HashMap<String, HashSet<Provenance>>,
}

impl Judge {
    /// The alert about a loss stands for `loss_hold` after the device's return.
    pub fn new(limits: Limits, loss_hold: Duration) -> Self {
        let have_worked = BTreeSet::new();
        Self {
            limits,
            loss_hold,
            last_throttled: None,
            last_undervoltage: None,
            last_lost: None,
            last_seen: None,
            have_worked,
            overheated: HashMap::new(),
        }
    }

    /// The verdicts of the round at `at`. `is_lost` says that the device is gone, or has been
    /// since the round before.
    pub fn judge(&mut self, at: Instant, measured: &Measurements, is_lost: bool) -> Vec<Verdict> {
        let heat = measured.metrics.iter().filter_map(|entry| self.heat(entry, measured));
        let health = measured.metrics.iter().filter_map(|entry| health(entry, measured));
        let mut verdicts: Vec<_> = heat.chain(health).collect();
        verdicts.extend(self.throttling(at, measured));
        verdicts.extend(self.undervoltage(at, measured));
        verdicts.extend(self.loss(at, is_lost));
        if !is_lost {
            verdicts.extend(self.blindness(at, measured));
        }
        verdicts
    }

    /// Whether an alert about a temperature stands.
    pub fn is_hot(&self) -> bool {
        !self.overheated.is_empty()
    }

    /// A sensor that was too hot and now fails, while a cooler one of another die has its metric.
    /// A vendor's library is different: the kernel's file that stands in for it is of the same die.
    fn hidden_heat<'a>(
        &self,
        entry: &Entry<f64>,
        measured: &'a Measurements,
    ) -> Option<&'a Entry<f64>> {
        let sources = self.overheated.get(&entry.metric.name)?;
        measured.failures.iter().find(|failure| {
            let is_other_die =
                matches!(failure.source, Provenance::Kernel(_)) || failure.source == entry.source;
            failure.metric == entry.metric && sources.contains(&failure.source) && is_other_die
        })
    }

    fn heat(&mut self, entry: &Entry<f64>, measured: &Measurements) -> Option<Verdict> {
        let name = format!("temperature_{}", descriptor::temperature_sensor(&entry.metric)?);
        let verdict = match (&entry.outcome, self.limits.judge(entry)) {
            (Ok(degrees), Some(Heat::TooHot { limit })) => {
                let place = if *degrees > limit { "above" } else { "at" };
                Verdict::new(
                    &name,
                    true,
                    format!("{degrees} °C is {place} the limit of {limit} °C"),
                )
            }
            _ if self.hidden_heat(entry, measured).is_some() => return None,
            (Ok(degrees), Some(Heat::Cool)) => {
                Verdict::new(&name, false, format!("down to {degrees} °C"))
            }
            // A sensor that fails may still be hot, but a part that is powered down is not.
            (Err(missing), _) if !is_unreadable(entry) => {
                Verdict::new(&name, false, &*missing.cause)
            }
            _ => return None,
        };
        if verdict.stands {
            let sources = self.overheated.entry(entry.metric.name.clone()).or_default();
            sources.insert(entry.source.clone());
        } else {
            self.overheated.remove(&entry.metric.name);
        }
        Some(verdict)
    }

    fn throttling(&mut self, at: Instant, measured: &Measurements) -> Option<Verdict> {
        let is_asleep = measured.get(ASLEEP.name()) == Some(1.0);
        let flags = measured.get(Metric::THROTTLE_REASONS.name()).or(is_asleep.then_some(0.0))?;
        let reasons = flags as u32 & throttle::TROUBLE;
        if reasons != 0 {
            self.last_throttled = Some(at);
            let message = format!("held down by {}", throttle::describe(reasons));
            return Some(Verdict::new(THROTTLING, true, message));
        }
        self.last_throttled.take_if(|last| at >= *last + THROTTLE_HOLD)?;
        Some(Verdict::new(THROTTLING, false, format!("not held down for {THROTTLE_HOLD:?}")))
    }

    fn undervoltage(&mut self, at: Instant, measured: &Measurements) -> Option<Verdict> {
        if measured.get(hardware::UNDERVOLTAGE.name())? != 0.0 {
            self.last_undervoltage = Some(at);
            let message = "the supply voltage is too low: check the power supply and its cable";
            return Some(Verdict::new(UNDERVOLTAGE, true, message));
        }
        self.last_undervoltage.take_if(|last| at >= *last + THROTTLE_HOLD)?;
        Some(Verdict::new(UNDERVOLTAGE, false, format!("in its range for {THROTTLE_HOLD:?}")))
    }

    fn loss(&mut self, at: Instant, is_lost: bool) -> Option<Verdict> {
        if is_lost {
            self.last_lost = Some(at);
            return Some(Verdict::new(LOST, true, "the device has gone"));
        }
        self.last_lost.take_if(|last| at.duration_since(*last) >= self.loss_hold)?;
        Some(Verdict::new(LOST, false, format!("back for {:?}", self.loss_hold)))
    }

    fn blindness(&mut self, at: Instant, measured: &Measurements) -> Option<Verdict> {
        let Some(entry) = self.blind_spot(measured) else {
            self.last_seen = Some(at);
            return Some(Verdict::new(BLIND, false, "none of its sensors fails any more"));
        };
        let cause = &entry.outcome.as_ref().err()?.cause;
        let is_lasting = self.last_seen.is_none_or(|last| at > last + BLIND_AFTER);
        is_lasting.then(|| Verdict::new(BLIND, true, format!("no {}: {cause}", entry.metric.name)))
    }

    /// The missing reading that makes the device blind, if there is one.
    fn blind_spot<'a>(&mut self, measured: &'a Measurements) -> Option<&'a Entry<f64>> {
        let is_temperature =
            |entry: &&Entry<f64>| descriptor::temperature_sensor(&entry.metric).is_some();
        let vital =
            measured.metrics.iter().filter(|entry| is_temperature(entry) || is_health(entry));
        for entry in vital.clone().filter(|entry| entry.outcome.is_ok()) {
            if !self.have_worked.contains(&entry.metric.name) {
                self.have_worked.insert(entry.metric.name.clone());
            }
        }
        let has_worked = |entry: &Entry<f64>| self.have_worked.contains(&entry.metric.name);
        let has_temperature =
            vital.clone().filter(is_temperature).any(|entry| entry.outcome.is_ok());
        let hidden_heat = vital.clone().find_map(|entry| self.hidden_heat(entry, measured));
        let unreadable = vital.into_iter().find(|entry| {
            let is_withdrawn = entry.absence() == Some(Absence::Unsupported) && has_worked(entry);
            entry.essential && is_unreadable(entry)
                || entry.has_failed() && has_worked(entry)
                || !has_temperature
                    && is_temperature(entry)
                    && (is_unreadable(entry) || is_withdrawn)
        });
        unreadable.or(hidden_heat)
    }
}

fn is_unreadable(entry: &Entry<f64>) -> bool {
    matches!(entry.absence(), Some(Absence::DriverError | Absence::NoPermission))
}

fn is_health(entry: &Entry<f64>) -> bool {
    let flags = [Metric::MEMORY_OK, Metric::BUS_OK, Metric::SOC_OK];
    flags.iter().any(|flag| flag.name() == entry.metric.name)
}

fn health(entry: &Entry<f64>, measured: &Measurements) -> Option<Verdict> {
    let name = entry.metric.name.strip_suffix("_ok").filter(|_| is_health(entry))?;
    let trouble = || match (name, measured.get(Metric::HEALTH_ERROR.name())) {
        ("memory", _) => "the memory is in a critical state".into(),
        ("bus", _) => "the PCI link has slowed down".into(),
        (_, Some(code)) if code != 0.0 => pb::Error::from_code(code as u32).description,
        _ => "the device is lost or wedged".into(),
    };
    match &entry.outcome {
        Ok(0.0) => Some(Verdict::new(name, true, trouble())),
        Ok(_) => Some(Verdict::new(name, false, "healthy again")),
        // Some sources can only tell of a fault, and say nothing once it is over. Those that know
        // of the memory's health also tell when it is good.
        Err(missing) if missing.absence == Absence::Unsupported && name != "memory" => {
            Some(Verdict::new(name, false, "no fault is reported any more"))
        }
        Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::readings::{Missing, Reading, Readings};
    use super::super::track::Track;
    use super::*;
    use crate::config::providers::ProviderSettings;

    type Outcome = Result<f64, Missing>;

    fn failed() -> Outcome {
        Err(Missing::failed("broken"))
    }

    fn judge() -> Judge {
        Judge::new(Limits::from(&ProviderSettings::default()), Duration::from_secs(120))
    }

    /// Feeds a round every `seconds`, and returns (round, stands) for each change of the alert.
    fn changes(
        alert: &str,
        seconds: u64,
        rounds: impl IntoIterator<Item = Vec<(Metric<'static>, Outcome)>>,
    ) -> Vec<(u64, bool)> {
        let (mut judge, mut track, start) = (judge(), Track::new("gpu"), Instant::now());
        let (mut changes, mut stands) = (Vec::new(), false);
        for (number, round) in (0..).zip(rounds) {
            let mut readings = Readings::default();
            for (metric, outcome) in round {
                readings.push(metric, Provenance::Library("test"), outcome.map(Reading::Number));
            }
            let at = start + Duration::from_secs(seconds * number);
            for verdict in judge.judge(at, &track.measure(readings), false) {
                if verdict.name == alert && verdict.stands != stands {
                    stands = verdict.stands;
                    changes.push((number, stands));
                }
            }
        }
        changes
    }

    fn only(metric: Metric<'static>) -> impl Fn(Outcome) -> Vec<(Metric<'static>, Outcome)> {
        move |outcome| vec![(metric, outcome)]
    }

    #[test]
    fn a_temperature_that_hovers_at_the_limit_raises_one_alert() {
        let series = [95.0, 95.1, 94.0, 96.0, 90.1, 90.0, 94.0, 97.0].map(Ok);
        let found = changes("temperature_gpu", 10, series.map(only(Metric::TEMPERATURE_GPU)));
        assert_eq!(found, [(1, true), (5, false), (7, true)]);
    }

    #[test]
    fn a_failed_reading_does_not_clear_an_alert() {
        let series = [Ok(99.0), failed(), Ok(f64::NAN)].map(only(Metric::TEMPERATURE_GPU));
        assert_eq!(changes("temperature_gpu", 10, series), [(0, true)]);
        let series = [Ok(0.0), failed(), Ok(1.0)].map(only(Metric::SOC_OK));
        assert_eq!(changes("soc", 10, series), [(0, true), (2, false)]);
    }

    #[test]
    fn memory_that_was_critical_is_not_well_for_being_unknown() {
        let series = [Ok(0.0), Err(Missing::unsupported()), Ok(1.0)].map(only(Metric::MEMORY_OK));
        assert_eq!(changes("memory", 10, series), [(0, true), (2, false)]);
    }

    #[test]
    fn throttling_on_and_off_is_one_alert_and_the_end_of_the_range_is_none() {
        let series =
            [64.0, 1.0, 0.0, 8.0, 0.0, 0.0, 0.0].map(Ok).map(only(Metric::THROTTLE_REASONS));
        assert_eq!(changes(THROTTLING, 10, series), [(1, true), (6, false)]);
        for flag in [128.0, 256.0, 512.0] {
            let series = [Ok(flag)].map(only(Metric::THROTTLE_REASONS));
            assert_eq!(changes(THROTTLING, 10, series), [(0, true)]);
        }
    }

    #[test]
    fn one_failed_read_is_not_blindness_but_two_are_and_so_is_a_start_without_sight() {
        let gpu = only(Metric::TEMPERATURE_GPU);
        let series = [Ok(50.0), failed(), Ok(50.0), failed(), failed(), Ok(50.0)].map(&gpu);
        assert_eq!(changes(BLIND, 1, series), [(4, true), (5, false)]);
        assert_eq!(changes(BLIND, 1, [Err(Missing::denied(""))].map(&gpu)), [(0, true)]);
        let withdrawn = [Ok(50.0), Err(Missing::unsupported())].map(&gpu);
        assert_eq!(changes(BLIND, 10, withdrawn), [(1, true)]);
    }

    #[test]
    fn what_is_lacking_switched_off_or_optional_is_not_blindness() {
        let gpu = only(Metric::TEMPERATURE_GPU);
        let optional = vec![
            (Metric::TEMPERATURE_GPU, Ok(50.0)),
            (Metric::TEMPERATURE_MEMORY, Err(Missing::denied(""))),
            (Metric::POWER, failed()),
        ];
        assert_eq!(changes(BLIND, 10, [Err(Missing::unsupported())].map(&gpu)), []);
        assert_eq!(
            changes(BLIND, 10, [Ok(50.0), Err(Missing::unknown("it is off"))].map(&gpu)),
            []
        );
        assert_eq!(changes(BLIND, 10, [optional]), []);
    }

    #[test]
    fn a_loss_of_one_round_stands_for_the_hold() {
        let (mut judge, start) = (judge(), Instant::now());
        let mut at = |seconds, is_lost| {
            judge.loss(start + Duration::from_secs(seconds), is_lost).map(|verdict| verdict.stands)
        };
        let verdicts = [at(0, false), at(1, true), at(2, false), at(120, false), at(121, false)];
        assert_eq!(verdicts, [None, Some(true), None, None, Some(false)]);
    }
}
