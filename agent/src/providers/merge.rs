//! Chooses one value for a metric that several sources have read.
//!
//! The first source that has a value wins, except that bad news is never hidden: a false health
//! flag beats a true one, throttle reasons add up, an under-voltage beats none, and a temperature
//! beyond its limit beats one that is not. Of several fans, the fastest wins.

use std::ops::RangeInclusive;

use emberwire_schema::descriptor::{self, Descriptor, DeviceKind, Quantity};
use emberwire_schema::{Absence, Metric};

use super::readings::Entry;
use crate::config::providers::{Celsius, ProviderSettings};

/// A device's own limit outside this range is a firmware's placeholder.
const CREDIBLE_LIMITS: RangeInclusive<f64> = 50.0..=150.0;

/// The temperature limits that the settings give, in °C.
#[derive(Clone, Copy)]
pub struct Limits {
    processor: f64,
    memory: f64,
    hysteresis: f64,
}

impl From<&ProviderSettings> for Limits {
    fn from(settings: &ProviderSettings) -> Self {
        let or = |setting: Option<Celsius>, default| setting.map_or(default, |limit| limit.0);
        let processor = or(settings.temperature_limit, 95.0);
        Self {
            processor,
            memory: or(settings.memory_temperature_limit, processor),
            hysteresis: or(settings.temperature_hysteresis, 5.0),
        }
    }
}

/// How a temperature stands to its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Heat {
    /// It is above the configured limit, or has reached the device's own.
    TooHot {
        limit: f64,
    },
    /// It is within the hysteresis, where an alert is neither raised nor cleared.
    Warm,
    Cool,
}

impl Limits {
    /// Judges a temperature by the lower of the configured limit and the device's own. Gives
    /// `None` for another metric, or for an entry without a value.
    pub fn judge(&self, entry: &Entry<f64>) -> Option<Heat> {
        let configured = match descriptor::temperature_sensor(&entry.metric)? {
            "memory" => self.memory,
            // The hottest sensor may be the memory's.
            "global" => self.processor.max(self.memory),
            _ => self.processor,
        };
        let degrees = *entry.outcome.as_ref().ok()?;
        let own = entry.limit.filter(|limit| CREDIBLE_LIMITS.contains(limit));
        let limit = own.map_or(configured, |own| own.min(configured));
        // A device acts on reaching its own limit, so it may never be seen above it.
        Some(if degrees > limit || own.is_some_and(|own| degrees >= own) {
            Heat::TooHot { limit }
        } else if degrees > limit - self.hysteresis {
            Heat::Warm
        } else {
            Heat::Cool
        })
    }
}

/// Merges `later` into `first`, which is of the same metric and has precedence.
pub fn merge(first: &mut Entry<f64>, later: Entry<f64>, limits: &Limits) {
    let essential = first.essential || later.essential;
    let later_wins = match (&first.outcome, &later.outcome) {
        (Ok(known), Ok(more)) if first.metric.name == Metric::THROTTLE_REASONS.name() => {
            first.outcome = Ok((*known as u32 | *more as u32).into());
            false
        }
        (Ok(known), Ok(other)) => match Descriptor::of(&first.metric, DeviceKind::Host).quantity {
            Quantity::Health => other < known,
            Quantity::Undervoltage | Quantity::FanSpeed | Quantity::FanDuty => other > known,
            _ => severity(limits.judge(&later)) > severity(limits.judge(first)),
        },
        (Ok(_), Err(_)) => false,
        (Err(_), Ok(_)) => true,
        (Err(known), Err(other)) => relevance(other.absence) > relevance(known.absence),
    };
    if later_wins {
        *first = later;
    }
    first.essential = essential;
}

/// "Warm" counts too, or a cooler source would clear an alert without the hysteresis.
fn severity(heat: Option<Heat>) -> u8 {
    match heat {
        Some(Heat::TooHot { .. }) => 2,
        Some(Heat::Warm) => 1,
        Some(Heat::Cool) | None => 0,
    }
}

/// "Unknown" comes first because it says that a source works, and will soon have a value.
fn relevance(absence: Absence) -> u8 {
    match absence {
        Absence::Unknown => 3,
        Absence::DriverError => 2,
        Absence::NoPermission => 1,
        Absence::Unsupported => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::super::readings::{Missing, Provenance};
    use super::*;

    type Outcome = Result<f64, Missing>;

    fn entry(metric: Metric<'_>, outcome: Outcome, limit: Option<f64>) -> Entry<f64> {
        let source = Provenance::Library("test");
        Entry { metric: metric.into(), source, outcome, limit, essential: false }
    }

    fn limits() -> Limits {
        Limits::from(&ProviderSettings::default())
    }

    fn merged(metric: Metric<'_>, first: Outcome, later: Outcome) -> Outcome {
        let mut first = entry(metric, first, None);
        merge(&mut first, entry(metric, later, None), &limits());
        first.outcome
    }

    #[test]
    fn the_first_value_beats_a_later_one_and_a_cause_beats_unsupported() {
        let (denied, lacking) = (|| Err(Missing::denied("")), || Err(Missing::unsupported()));
        assert_eq!(merged(Metric::POWER, Ok(0.0), Ok(5.0)), Ok(0.0));
        assert_eq!(merged(Metric::POWER, denied(), Ok(5.0)), Ok(5.0));
        assert_eq!(merged(Metric::POWER, denied(), lacking()), denied());
        assert_eq!(merged(Metric::POWER, lacking(), denied()), denied());
    }

    #[test]
    fn precedence_never_hides_bad_news() {
        assert_eq!(merged(Metric::SOC_OK, Ok(1.0), Ok(0.0)), Ok(0.0));
        assert_eq!(merged(Metric::THROTTLE_REASONS, Ok(1.0), Ok(8.0)), Ok(9.0));
        assert_eq!(merged(Metric::TEMPERATURE_GPU, Ok(60.0), Ok(70.0)), Ok(60.0));
        assert_eq!(merged(Metric::TEMPERATURE_GPU, Ok(60.0), Ok(105.0)), Ok(105.0));
    }

    #[test]
    fn the_lower_of_the_two_limits_holds_unless_the_devices_is_absurd() {
        let judge =
            |degrees, own| limits().judge(&entry(Metric::TEMPERATURE_GPU, Ok(degrees), own));
        assert_eq!(judge(85.0, Some(85.0)), Some(Heat::TooHot { limit: 85.0 }));
        assert_eq!(judge(96.0, Some(110.0)), Some(Heat::TooHot { limit: 95.0 }));
        assert_eq!(judge(95.0, None), Some(Heat::Warm));
        assert_eq!(judge(45.0, Some(20.8)), Some(Heat::Cool));
    }
}
