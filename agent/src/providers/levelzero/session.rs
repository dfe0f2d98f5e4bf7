//! The conversation with the Level Zero worker, across its restarts.

use std::time::{Duration, Instant};

use emberwire_levelzero::{Code, LEGACY_VARIABLE, StartError};

use super::outage::Outage;
use super::protocol::{Answer, Call, Listing, Mode, Reply, Request, Task};
use crate::outbox::Outbox;
use crate::worker::isolation::{Driver, Isolation, ROUND_TIMEOUT, START_TIMEOUT};
use crate::worker::{Failure, Worker};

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

/// The worker, and what is known of its failures. Use it from one thread.
pub struct WorkerSession {
    connection: Connection,
    isolation: Isolation<Connection>,
}

impl WorkerSession {
    /// Nothing starts before the first [`list`](Self::list). Failures are reported to `outbox`.
    pub fn new(mode: Mode, outbox: Option<Outbox>) -> Self {
        let worker = Worker::new("level-zero", ["level-zero-worker"]);
        let worker = match outbox {
            Some(outbox) => worker.reporting_to(outbox),
            None => worker,
        };
        Self { connection: Connection { worker, mode, generation: 0 }, isolation: Isolation::new() }
    }

    pub fn generation(&self) -> u64 {
        self.connection.generation
    }

    pub fn is_running(&self) -> bool {
        self.connection.worker.is_running()
    }

    /// Ends the worker. The next call starts another.
    pub fn stop(&mut self) {
        self.connection.worker.stop();
    }

    /// Forgets which calls have failed, since the devices' positions have changed.
    pub fn forget_failures(&mut self) {
        self.isolation.forget_failures();
    }

    /// Lists the devices, and starts a worker for that if none runs.
    pub fn list(&mut self) -> Result<Listing, Outage> {
        self.connection.list()
    }

    /// Makes the calls, and gives an outcome for each. Messages call a device by its `name`.
    pub fn read(
        &mut self,
        tasks: &[Task],
        name: impl Fn(usize) -> String,
    ) -> Result<Vec<Outcome>, Outage> {
        let withheld = |cause| NoAnswer { code: Code::NOT_AVAILABLE, cause: Some(cause) };
        let answers = self.isolation.read(&mut self.connection, tasks, &name)?;
        Ok(answers.into_iter().map(|answer| Ok(answer.map_err(withheld)??)).collect())
    }

    /// Ends the round that began at `began`.
    pub fn end_round(&mut self, began: Instant) {
        if let Some(cause) = self.isolation.end_round(began) {
            self.connection.worker.raise_alert(cause);
        }
    }
}

struct Connection {
    worker: Worker<Request, Reply>,
    mode: Mode,
    /// Counts the worker processes, whose counters cannot be compared.
    generation: u64,
}

impl Connection {
    fn list(&mut self) -> Result<Listing, Outage> {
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
            Reply::Read(_) => Err(Failure::wrong_reply()),
        }
    }
}

impl Driver for Connection {
    type Call = Call;
    type Answer = Result<Answer, Code>;
    type Outage = Outage;

    const READINGS: &[Call] = &Call::READINGS;

    fn ensure_running(&mut self) -> Result<(), Outage> {
        if self.worker.is_running() { Ok(()) } else { self.list().map(drop) }
    }

    fn request(&mut self, tasks: &[Task], timeout: Duration) -> Result<Vec<Self::Answer>, Failure> {
        match self.worker.call(&Request::Read(tasks.to_vec()), timeout)? {
            Reply::Read(answers) => Ok(answers),
            Reply::List(_) => Err(Failure::wrong_reply()),
        }
    }

    fn allow_restart(&mut self) {
        self.worker.allow_restart();
    }
}
