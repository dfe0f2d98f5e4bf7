//! Makes driver calls in the worker, so that one which crashes or hangs costs only itself.
//!
//! Normally a round's calls travel in one request. After a failure they travel one by one for a
//! while, which shows which call is at fault. That call goes into [`Quarantine`], and a new worker
//! goes on with the next at once.

use std::time::{Duration, Instant};

use emberwire_levelzero::{Code, LEGACY_VARIABLE, StartError};

use super::outage::Outage;
use super::protocol::{Answer, Call, Listing, Mode, Reply, Request, Task};
use super::quarantine::Quarantine;
use crate::outbox::Outbox;
use crate::worker::{Failure, Worker};

/// How long a worker may take to start, to make all calls of a round, and to make a single one.
const START_TIMEOUT: Duration = Duration::from_secs(15);
const ROUND_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a quarantined call may take. The other devices miss at most one round over it.
const RETRY_TIMEOUT: Duration = Duration::from_millis(1200);
/// How long calls travel one by one after a failure.
const CAUTION_LASTS: Duration = Duration::from_secs(600);

/// Why a call has no answer.
#[derive(Clone, Debug)]
pub struct NoAnswer {
    pub code: Code,
    /// What happened to the worker, if the code is not the driver's own.
    pub cause: Option<String>,
}

impl From<Code> for NoAnswer {
    fn from(code: Code) -> Self {
        Self { code, cause: None }
    }
}

pub type Outcome = Result<Answer, NoAnswer>;

/// The conversation with the worker, across its restarts. Use it from one thread.
pub struct Session {
    worker: Worker<Request, Reply>,
    mode: Mode,
    /// Counts the worker processes, whose counters cannot be compared.
    generation: u64,
    quarantine: Quarantine,
    cautious_until: Instant,
    /// The positions of the devices about which a call has hung since the last fresh start.
    have_hung: Vec<usize>,
}

impl Session {
    /// Nothing starts before the first [`list`](Self::list). Failures are reported to `outbox`.
    pub fn new(mode: Mode, outbox: Option<Outbox>) -> Self {
        let worker = Worker::new("level-zero", ["level-zero-worker"]);
        Self {
            worker: match outbox {
                Some(outbox) => worker.reporting_to(outbox),
                None => worker,
            },
            mode,
            generation: 0,
            quarantine: Quarantine::new(),
            cautious_until: Instant::now(),
            have_hung: Vec::new(),
        }
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn is_running(&self) -> bool {
        self.worker.is_running()
    }

    /// Ends the worker. The next call starts another.
    pub fn stop(&mut self) {
        self.worker.stop();
    }

    /// Forgets which calls have failed, since the devices' positions have changed.
    pub fn forget_failures(&mut self) {
        (self.quarantine, self.have_hung) = (Quarantine::new(), Vec::new());
    }

    /// Lists the devices, and starts a worker for that if none runs.
    pub fn list(&mut self) -> Result<Listing, Outage> {
        let listing = match self.worker.is_running() {
            true => self.request_list(ROUND_TIMEOUT),
            false => self.start(),
        };
        listing.map_err(Outage::Worker)?.map_err(|error| {
            // A box without a driver or a device has no worker that could be failing.
            self.worker.stop();
            self.worker.clear_alert();
            Outage::NoStart(error)
        })
    }

    /// Old loaders lack zesInit, and old drivers fail it under a new loader. The two ways of
    /// starting must not meet in one process.
    fn start(&mut self) -> Result<Result<Listing, StartError>, Failure> {
        match self.start_with("0")? {
            Err(StartError::NeedsLegacy) => self.start_with("1"),
            Err(first @ StartError::Init(_)) if self.mode == Mode::Sysman => {
                Ok(self.start_with("1")?.map_err(|_| first))
            }
            listing => Ok(listing),
        }
    }

    fn start_with(&mut self, legacy: &str) -> Result<Result<Listing, StartError>, Failure> {
        self.worker.stop();
        self.worker.set_env(LEGACY_VARIABLE, legacy);
        self.generation += 1;
        self.request_list(START_TIMEOUT)
    }

    fn request_list(&mut self, timeout: Duration) -> Result<Result<Listing, StartError>, Failure> {
        match self.worker.call(&Request::List(self.mode), timeout)? {
            Reply::List(listing) => Ok(listing),
            Reply::Read(_) => Err(wrong_reply()),
        }
    }

    /// Makes the calls, and gives an outcome for each. Messages call a device by its `name`.
    pub fn read(
        &mut self,
        tasks: &[Task],
        name: impl Fn(usize) -> String,
    ) -> Result<Vec<Outcome>, Outage> {
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        if Instant::now() >= self.cautious_until && self.quarantine.first_cause().is_none() {
            self.ensure_running()?;
            if let Ok(outcomes) = self.request_read(tasks, ROUND_TIMEOUT) {
                return Ok(outcomes);
            }
            self.cautious_until = Instant::now() + CAUTION_LASTS;
            self.worker.allow_restart();
        }
        tasks.iter().map(|&task| self.read_alone(task, &name(task.position))).collect()
    }

    /// Ends the round that began at `began`.
    pub fn end_round(&mut self, began: Instant) {
        self.quarantine.end_round(began);
        match self.quarantine.first_cause() {
            Some(cause) => self.worker.raise_alert(cause),
            None => self.have_hung.clear(),
        }
    }

    fn read_alone(&mut self, task: Task, device: &str) -> Result<Outcome, Outage> {
        let withheld =
            |cause: String| Err(NoAnswer { code: Code::NOT_AVAILABLE, cause: Some(cause) });
        if let Some(cause) = self.quarantine.objection(task, Instant::now()) {
            return Ok(withheld(cause.to_owned()));
        }
        self.ensure_running()?;
        let timeout = if self.quarantine.contains(task) { RETRY_TIMEOUT } else { CALL_TIMEOUT };
        let failure = match self.request_read(&[task], timeout).map(|mut outcomes| outcomes.pop()) {
            Ok(Some(outcome)) => {
                self.quarantine.release(task);
                return Ok(outcome);
            }
            Ok(None) => wrong_reply(),
            Err(failure) => failure,
        };
        let cause = format!("asked for the {} of {device}, the driver {failure}", task.call);
        self.quarantine.add(task, cause.clone(), Instant::now());
        self.cautious_until = Instant::now() + CAUTION_LASTS;
        self.worker.allow_restart();
        if matches!(failure, Failure::Hung(_)) {
            self.note_hang(task.position, device);
        }
        Ok(withheld(cause))
    }

    /// Each hang keeps all devices waiting. So at a device's second, its other calls are held back
    /// too, and are then tried one by one.
    fn note_hang(&mut self, position: usize, device: &str) {
        let earlier = self.have_hung.iter().filter(|&&other| other == position).count();
        if earlier < 2 {
            self.have_hung.push(position);
        }
        if earlier == 1 {
            for call in Call::READINGS {
                let cause = format!("the driver hangs in several calls about {device}");
                self.quarantine.add_suspect(Task { position, call }, cause);
            }
        }
    }

    fn ensure_running(&mut self) -> Result<(), Outage> {
        if self.worker.is_running() { Ok(()) } else { self.list().map(drop) }
    }

    fn request_read(&mut self, tasks: &[Task], timeout: Duration) -> Result<Vec<Outcome>, Failure> {
        match self.worker.call(&Request::Read(tasks.to_vec()), timeout)? {
            Reply::Read(answers) => Ok(answers.into_iter().map(|answer| Ok(answer?)).collect()),
            Reply::List(_) => Err(wrong_reply()),
        }
    }
}

fn wrong_reply() -> Failure {
    Failure::Crashed("answered another question".into())
}
