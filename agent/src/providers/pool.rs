//! Runs each provider on a thread of its own, and joins their readings by device.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_core::pacing::Backoff;

use super::pace;
use super::provider::{Device, Provider, Runtime};
use super::readings::{Missing, Readings, TableReading};
use crate::config::selection::Selection;

/// While a provider is late, its last answer stands in until it is this old.
const MAX_AGE: Duration = Duration::from_millis(2500);
/// A provider that has not answered for this long has gone quiet. A driver's start may take 15 s.
const QUIET_AFTER: Duration = Duration::from_secs(20);
/// The waits before a provider that has panicked is tried again.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

/// One device with its readings.
#[derive(Clone, Debug)]
pub struct Observation {
    pub device: Device,
    pub readings: Readings,
}

/// Whether a provider answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// Its first answer is still to come.
    Starting,
    Answering,
    /// It has owed an answer for too long.
    Quiet,
}

/// What all providers have found in one round.
pub struct Round {
    /// In the order of the providers that list them first.
    pub devices: Vec<Observation>,
    /// Only those that have been read since the round before.
    pub tables: Vec<TableReading>,
    pub runtimes: Vec<Runtime>,
    /// By the provider's name.
    pub liveness: Vec<(&'static str, Liveness)>,
}

/// All providers, running.
pub struct Pool(Vec<Runner>);

impl Pool {
    /// Starts a thread for each provider. They come in the order of precedence.
    pub fn start(
        providers: Vec<Box<dyn Provider>>,
        slow_interval: Duration,
        selection: &Arc<Selection>,
    ) -> Result<Self> {
        let start = |provider| Runner::start(provider, slow_interval, selection.clone());
        providers.into_iter().map(start).collect::<Result<_>>().map(Self)
    }

    /// Asks all providers at once, and waits until `patience` after each was asked. So a provider
    /// that hangs holds up one round, and no later one.
    pub fn read(&mut self, patience: Duration) -> Round {
        self.prepare(patience);
        self.round(Instant::now())
    }

    /// The same without a result, so that the next round finds the providers started.
    pub fn prepare(&mut self, patience: Duration) {
        self.0.iter_mut().for_each(Runner::ask);
        self.0.iter_mut().for_each(|runner| runner.wait(patience));
    }

    fn round(&mut self, now: Instant) -> Round {
        let mut devices: Vec<Observation> = Vec::new();
        for runner in &mut self.0 {
            for later in runner.observations(now) {
                match devices.iter_mut().find(|first| first.device.address == later.device.address)
                {
                    Some(first) => first.absorb(later),
                    None => devices.push(later.clone()),
                }
            }
        }
        Round {
            devices,
            tables: self.0.iter_mut().flat_map(|runner| runner.latest.tables.drain(..)).collect(),
            runtimes: self.0.iter().filter_map(|runner| runner.latest.runtime.clone()).collect(),
            liveness: self.0.iter().map(|runner| (runner.name, runner.liveness(now))).collect(),
        }
    }
}

impl Observation {
    /// Adds what a provider of lower precedence knows of the same device.
    fn absorb(&mut self, later: &Self) {
        self.device.lost |= later.device.lost;
        self.device.index = self.device.index.or(later.device.index);
        self.device.instance = self.device.instance.or(later.device.instance);
        self.readings.append(&later.readings);
    }
}

/// One provider's answer.
#[derive(Default)]
struct Answer {
    observations: Vec<Observation>,
    tables: Vec<TableReading>,
    runtime: Option<Runtime>,
    is_slow: bool,
    /// It is `None` before the first answer.
    finished: Option<Instant>,
}

/// The sampler's end of one provider's thread.
struct Runner {
    name: &'static str,
    slow_interval: Duration,
    /// When the last request was made.
    last_asked: Option<Instant>,
    requests: Sender<()>,
    answers: Receiver<Answer>,
    /// When the request was made that is still unanswered.
    asked_at: Option<Instant>,
    latest: Answer,
}

impl Runner {
    fn start(
        provider: Box<dyn Provider>,
        slow_interval: Duration,
        selection: Arc<Selection>,
    ) -> Result<Self> {
        let name = provider.name();
        let latest = Answer { runtime: provider.runtime(), ..Answer::default() };
        let (requests, asked) = mpsc::channel();
        let (reply, answers) = mpsc::channel();
        thread::Builder::new()
            .name(name.into())
            .spawn(move || serve(provider, &selection, &asked, &reply))
            .with_context(|| format!("cannot start the {name} thread"))?;
        Ok(Self {
            name,
            slow_interval,
            last_asked: None,
            requests,
            answers,
            asked_at: None,
            latest,
        })
    }

    fn ask(&mut self) {
        self.wait(Duration::ZERO);
        let is_due = pace::is_due(self.last_asked, self.pace());
        if self.asked_at.is_none() && is_due {
            // If the thread has died, the request stays unanswered, and the provider goes quiet.
            let _ = self.requests.send(());
            self.asked_at = Some(Instant::now());
            self.last_asked = self.asked_at;
        }
    }

    fn pace(&self) -> Duration {
        if self.latest.is_slow { self.slow_interval } else { Duration::ZERO }
    }

    fn wait(&mut self, patience: Duration) {
        let Some(asked_at) = self.asked_at else { return };
        if let Ok(answer) = self.answers.recv_timeout(patience.saturating_sub(asked_at.elapsed())) {
            (self.latest, self.asked_at) = (answer, None);
        }
    }

    /// The latest answer. Once that is too old, its devices stay, and their readings fail.
    fn observations(&mut self, now: Instant) -> &[Observation] {
        let is_old = self.latest.finished.is_some_and(|at| now > at + self.pace() + MAX_AGE);
        if self.asked_at.is_some() && is_old {
            let missing = Missing::failed(format!("the {} provider does not answer", self.name));
            let observations = self.latest.observations.iter_mut();
            let entries = observations.flat_map(|observation| &mut observation.readings.entries);
            for entry in entries.filter(|entry| entry.outcome.is_ok()) {
                entry.outcome = Err(missing.clone());
            }
        }
        &self.latest.observations
    }

    fn liveness(&self, now: Instant) -> Liveness {
        if self.asked_at.is_some_and(|at| now >= at + QUIET_AFTER) {
            Liveness::Quiet
        } else if self.latest.finished.is_none() {
            Liveness::Starting
        } else {
            Liveness::Answering
        }
    }
}

/// The main function of a provider's thread, which ends with its [`Runner`].
fn serve(
    mut provider: Box<dyn Provider>,
    selection: &Selection,
    requests: &Receiver<()>,
    reply: &Sender<Answer>,
) {
    let mut read_all = || {
        let devices = provider.discover().into_iter();
        let devices = devices.filter(|device| selection.has_device(&device.address));
        let read = |device| Observation { readings: provider.read(&device), device };
        Answer {
            observations: devices.map(read).collect(),
            tables: provider.tables(),
            runtime: provider.runtime(),
            is_slow: provider.is_slow(),
            finished: Some(Instant::now()),
        }
    };
    for () in requests {
        let mut backoff = RETRY;
        let answer = loop {
            match panic::catch_unwind(AssertUnwindSafe(&mut read_all)) {
                Ok(answer) => break answer,
                Err(_) => thread::sleep(backoff.next_delay()),
            }
        };
        let _ = reply.send(answer);
    }
}

#[cfg(test)]
mod tests {
    use emberwire_schema::{Absence, Metric};

    use super::super::readings::{Provenance, Reading};
    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    /// Reads the temperatures that it is sent. It blocks when there is none, and panics at a NaN.
    struct Scripted {
        name: &'static str,
        temperatures: Receiver<f64>,
    }

    impl Provider for Scripted {
        fn name(&self) -> &'static str {
            self.name
        }

        fn discover(&mut self) -> Vec<Device> {
            vec![Device::new("gpu", self.name)]
        }

        fn read(&mut self, _: &Device) -> Readings {
            let celsius = self.temperatures.recv().unwrap_or(0.0);
            assert!(!celsius.is_nan(), "as scripted");
            let mut readings = Readings::default();
            let source = Provenance::Library(self.name);
            readings.push(Metric::TEMPERATURE_GPU, source, Ok(Reading::Number(celsius)));
            readings
        }
    }

    fn scripted(name: &'static str, series: &[f64]) -> (Box<dyn Provider>, Sender<f64>) {
        let (script, temperatures) = mpsc::channel();
        series.iter().for_each(|&celsius| script.send(celsius).unwrap());
        (Box::new(Scripted { name, temperatures }), script)
    }

    fn absences(round: &Round) -> Vec<Option<Absence>> {
        let [Observation { readings, .. }] = &round.devices[..] else { panic!("one device") };
        readings.entries.iter().map(|entry| entry.absence()).collect()
    }

    #[test]
    fn a_provider_that_blocks_or_panics_goes_quiet_alone_and_recovers() {
        let (first, script) = scripted("first", &[50.0]);
        let (second, _script) = scripted("second", &[60.0; 9]);
        let mut pool = Pool::start(vec![first, second], LONG, &Arc::default()).unwrap();
        assert_eq!(pool.round(Instant::now()).liveness[0], ("first", Liveness::Starting));
        assert_eq!(absences(&pool.read(LONG)), [None, None]);

        pool.0.iter_mut().for_each(Runner::ask);
        pool.0[1].wait(LONG);
        let later = pool.round(Instant::now() + QUIET_AFTER);
        assert_eq!(absences(&later), [Some(Absence::DriverError), None]);
        assert_eq!(later.liveness, [("first", Liveness::Quiet), ("second", Liveness::Answering)]);

        [f64::NAN, 51.0, 52.0].into_iter().for_each(|celsius| script.send(celsius).unwrap());
        let recovered = pool.read(LONG);
        assert_eq!(absences(&recovered), [None, None]);
        assert_eq!(recovered.liveness[0], ("first", Liveness::Answering));
    }
}
