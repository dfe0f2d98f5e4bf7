//! Makes driver calls in a worker, so that one which crashes or hangs costs only itself.
//!
//! Normally a round's calls travel in one request. After a failure they travel one by one for a
//! while, which shows which call is at fault. That call goes into [`Quarantine`], and a new worker
//! goes on with the next at once.

use std::fmt::Display;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::quarantine::Quarantine;

/// How long a worker may take to start, to make all calls of a round, and to make a single one.
pub const START_TIMEOUT: Duration = Duration::from_secs(15);
pub const ROUND_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a quarantined call may take. The other devices miss at most one round over it.
const RETRY_TIMEOUT: Duration = Duration::from_millis(1200);
/// How long calls travel one by one after a failure.
const CAUTION_LASTS: Duration = Duration::from_secs(600);

/// One call about one device. It is the unit that a crash or a hang costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task<C> {
    /// The device's position in the driver's list.
    pub position: usize,
    pub call: C,
}

/// A vendor's driver in a worker.
pub trait Driver {
    /// A question about a device. Messages show it as what is asked for.
    type Call: Copy + PartialEq + Display + 'static;
    type Answer;
    /// Why the driver as a whole does not work.
    type Outage;

    /// The calls that are made again and again.
    const READINGS: &[Self::Call];

    /// Starts a worker and the driver in it, unless one runs.
    fn ensure_running(&mut self) -> Result<(), Self::Outage>;

    /// Makes the calls, and gives an answer to each.
    fn request(
        &mut self,
        tasks: &[Task<Self::Call>],
        timeout: Duration,
    ) -> Result<Vec<Self::Answer>, Failure>;

    /// Spares the next start the pause after a failure.
    fn allow_restart(&mut self);
}

/// The driver's answer, or what happened to the worker when it was last asked.
pub type Isolated<D> = Result<<D as Driver>::Answer, String>;

/// What is remembered about a driver's failures, across the restarts of its worker.
pub struct Isolation<D: Driver> {
    quarantine: Quarantine<Task<D::Call>>,
    cautious_until: Instant,
    /// The positions of the devices about which a call has hung since the last fresh start.
    have_hung: Vec<usize>,
}

impl<D: Driver> Isolation<D> {
    pub fn new() -> Self {
        let cautious_until = Instant::now();
        Self { quarantine: Quarantine::new(), cautious_until, have_hung: Vec::new() }
    }

    /// Forgets which calls have failed, since the devices' positions have changed.
    pub fn forget_failures(&mut self) {
        (self.quarantine, self.have_hung) = (Quarantine::new(), Vec::new());
    }

    /// Makes the calls, and gives an outcome for each. Messages call a device by its `name`.
    pub fn read(
        &mut self,
        driver: &mut D,
        tasks: &[Task<D::Call>],
        name: &dyn Fn(usize) -> String,
    ) -> Result<Vec<Isolated<D>>, D::Outage> {
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        if Instant::now() >= self.cautious_until && self.quarantine.first_cause().is_none() {
            driver.ensure_running()?;
            if let Ok(answers) = driver.request(tasks, ROUND_TIMEOUT) {
                return Ok(answers.into_iter().map(Ok).collect());
            }
            self.cautious_until = Instant::now() + CAUTION_LASTS;
            driver.allow_restart();
        }
        tasks.iter().map(|&task| self.read_alone(driver, task, &name(task.position))).collect()
    }

    /// Ends the round that began at `began`. If a call is held back, it returns why.
    pub fn end_round(&mut self, began: Instant) -> Option<&str> {
        self.quarantine.end_round(began);
        if self.quarantine.first_cause().is_none() {
            self.have_hung.clear();
        }
        self.quarantine.first_cause()
    }

    fn read_alone(
        &mut self,
        driver: &mut D,
        task: Task<D::Call>,
        device: &str,
    ) -> Result<Isolated<D>, D::Outage> {
        if let Some(cause) = self.quarantine.objection(task, Instant::now()) {
            return Ok(Err(cause.to_owned()));
        }
        driver.ensure_running()?;
        let timeout = if self.quarantine.contains(task) { RETRY_TIMEOUT } else { CALL_TIMEOUT };
        let failure = match driver.request(&[task], timeout).map(|mut answers| answers.pop()) {
            Ok(Some(answer)) => {
                self.quarantine.release(task);
                return Ok(Ok(answer));
            }
            Ok(None) => Failure::wrong_reply(),
            Err(failure) => failure,
        };
        let cause = format!("asked for the {} of {device}, the driver {failure}", task.call);
        self.quarantine.add(task, cause.clone(), Instant::now());
        self.cautious_until = Instant::now() + CAUTION_LASTS;
        driver.allow_restart();
        if matches!(failure, Failure::Hung(_)) {
            self.note_hang(task.position, device);
        }
        Ok(Err(cause))
    }

    /// Each hang keeps all devices waiting. So at a device's second, its other calls are held back
    /// too, and are then tried one by one.
    fn note_hang(&mut self, position: usize, device: &str) {
        let earlier = self.have_hung.iter().filter(|&&other| other == position).count();
        if earlier < 2 {
            self.have_hung.push(position);
        }
        if earlier == 1 {
            for &call in D::READINGS {
                let cause = format!("the driver hangs in several calls about {device}");
                self.quarantine.add_suspect(Task { position, call }, cause);
            }
        }
    }
}
