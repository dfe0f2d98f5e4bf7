//! Follows one device from round to round.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use emberwire_schema::descriptor::HOST;
use emberwire_schema::descriptor::alert::Alert;
use emberwire_schema::pb::{self, v1};
use emberwire_schema::{Absence, Metric};

use crate::log::say;
use crate::outbox::Outbox;
use crate::providers::alerts::Judge;
use crate::providers::merge::Limits;
use crate::providers::pool::Observation;
use crate::providers::readings::{Entry, Provenance, Reading, Readings, Verdict};
use crate::providers::samples::Layouts;
use crate::providers::standing::{self, Change};
use crate::providers::track::{Measurements, Track};

/// A source that fails is named once, and again only after it has worked for this long.
const FAILURE_FORGOTTEN: Duration = Duration::from_secs(600);

/// A device that has been seen in this run.
pub struct KnownDevice {
    /// As last known: a round in which the driver fails does not change the inventory.
    pub entry: v1::Device,
    pub layouts: Layouts,
    track: Track,
    judge: Judge,
    present: bool,
    instance: Option<u64>,
    /// When each source last failed.
    failures: HashMap<Provenance, Instant>,
    /// The metrics about whose permissions the operator has been told.
    explained: BTreeSet<String>,
}

/// What one round gives for one device.
pub struct Outcome {
    pub measurements: Measurements,
    /// What its presence changed to. A device that went and came back has both values.
    pub presence: Vec<bool>,
    pub changes: Vec<Change>,
}

impl KnownDevice {
    pub fn new(address: &str, limits: Limits, loss_hold: Duration) -> Self {
        Self {
            entry: v1::Device { address: address.into(), ..Default::default() },
            layouts: Layouts::default(),
            track: Track::new(address).with_limits(limits),
            judge: Judge::new(limits, loss_hold),
            present: address == HOST,
            instance: None,
            failures: HashMap::new(),
            explained: BTreeSet::new(),
        }
    }

    pub fn is_present(&self) -> bool {
        self.present
    }

    /// Whether an alert about one of its temperatures stands.
    pub fn is_hot(&self) -> bool {
        self.judge.is_hot()
    }

    /// Takes what the providers have found of it, which is nothing if none lists it any more.
    pub fn update(&mut self, at: Instant, observation: Option<Observation>) -> Outcome {
        let is_host = self.track.address() == HOST;
        let (mut is_present, mut was_replaced, mut readings) =
            (is_host, false, Readings::default());
        if let Some(Observation { device, readings: found }) = observation {
            let before = std::mem::replace(&mut self.instance, device.instance);
            was_replaced = before.zip(device.instance).is_some_and(|(old, new)| old != new);
            (self.entry.name, self.entry.index) = (device.name, device.index);
            (is_present, readings) = (!device.lost, found);
        }
        let presence = match (std::mem::replace(&mut self.present, is_present), is_present) {
            (true, true) if was_replaced => vec![false, true],
            (was_present, _) if was_present != is_present => vec![is_present],
            _ => Vec::new(),
        };
        if !is_present {
            readings.push(Metric::SOC_OK, Provenance::Library("agent"), Ok(Reading::flag(false)));
        }

        let mut verdicts = std::mem::take(&mut readings.verdicts);
        let measurements = self.track.measure(readings);
        if let Some(bytes) = measurements.get(Metric::MEMORY_SIZE.name()).filter(|_| !is_host) {
            let (memory_size, error) = (bytes as u64, Some(pb::Error::default()));
            self.entry.memory_amount = Some(pb::DeviceMemoryAmount { memory_size, error });
        }
        let is_lost = !is_present || presence.contains(&false);
        let note = |Verdict { name, stands, message }| {
            standing::set(Alert::new(&self.entry.address, &name), stands, || message)
        };
        verdicts.extend(self.judge.judge(at, &measurements, is_lost));
        Outcome { changes: verdicts.into_iter().filter_map(note).collect(), measurements, presence }
    }

    /// Names each source that has begun to fail in an event, and each denied metric on stderr.
    pub fn name_failures(&mut self, at: Instant, measured: &Measurements, outbox: &Outbox) {
        let address = &self.entry.address;
        self.failures.retain(|_, last| at < *last + FAILURE_FORGOTTEN);
        // A sensor's own metric says more than the global temperature, which it fills too.
        let mut failures: Vec<_> = measured.failures.iter().collect();
        failures.sort_by_key(|entry| entry.metric.name == Metric::TEMPERATURE_GLOBAL.name());
        for Entry { metric, source, outcome, .. } in failures {
            let is_news = self.failures.insert(source.clone(), at).is_none();
            if let (Err(missing), true) = (outcome, is_news && self.present) {
                let message = format!("{source} gives no {}: {}", metric.name, missing.cause);
                say!("{address}: {message}");
                outbox.event(address, v1::event::Kind::Notice, "sensor", message);
            }
        }
        for Entry { metric, outcome, .. } in &measured.metrics {
            if let Err(missing) = outcome
                && missing.absence == Absence::NoPermission
                && self.explained.insert(metric.name.clone())
            {
                say!("{address}: no permission to read {}: {}", metric.name, missing.remedy);
            }
        }
    }
}
