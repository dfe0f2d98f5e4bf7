//! Supervises a worker: a copy of the agent that runs vendor code, and may crash or hang.
//!
//! The agent holds a [`Worker`] and [calls](Worker::call) it. The worker process, started with a
//! hidden subcommand, answers in [`serve`].

mod channel;
mod failure;
pub mod isolation;
mod privileges;
mod process;
mod quarantine;
mod relapse;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use emberwire_core::pacing::Backoff;
use emberwire_schema::descriptor::alert::Alert;
use emberwire_schema::pb::v1::event;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::channel::serve;
pub use self::failure::Failure;
use self::process::Process;
use self::relapse::{RECOVERED, Relapses};
use crate::log::say;
use crate::outbox::Outbox;
use crate::providers::standing;

/// The pauses before a restart.
const RESTART: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(60));
/// Most killed processes that may be stuck in the kernel. Beyond that, no successor starts.
const MAX_DYING: usize = 4;

/// A worker that answers each `Q` with an `A`. Its process starts with the first call, and again
/// with the first call after a failure and its pause.
///
/// The kernel kills the process when the thread that started it ends, so it cannot outlive the
/// agent. Make all calls from one thread.
pub struct Worker<Q, A> {
    name: String,
    args: Vec<OsString>,
    env: BTreeMap<OsString, OsString>,
    outbox: Option<Outbox>,
    process: Option<Process>,
    /// The processes that were killed, but may be stuck in the kernel.
    dying: Vec<Process>,
    restart_at: Instant,
    backoff: Backoff,
    relapses: Relapses,
    protocol: PhantomData<fn(Q) -> A>,
}

impl<Q: Serialize, A: DeserializeOwned> Worker<Q, A> {
    /// A worker that runs as `emberwire-agent ARGS...`. Messages and events call it `name`.
    pub fn new(name: &str, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self {
            name: name.into(),
            args: args.into_iter().map(Into::into).collect(),
            env: BTreeMap::new(),
            outbox: None,
            process: None,
            dying: Vec::new(),
            restart_at: Instant::now(),
            backoff: RESTART,
            relapses: Relapses::default(),
            protocol: PhantomData,
        }
    }

    /// Sets an environment variable for each process that starts from now on.
    pub fn set_env(&mut self, key: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.insert(key.into(), value.into());
    }

    /// Reports each crash and hang as an event and on stderr, and raises the alert `worker/NAME`
    /// while they keep coming.
    pub fn reporting_to(mut self, outbox: Outbox) -> Self {
        self.outbox = Some(outbox);
        self
    }

    /// Whether the next call goes to a process that has answered before, and so has state.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Sends `request`, and waits up to `timeout` for the answer, start-up included.
    pub fn call(&mut self, request: &Q, timeout: Duration) -> Result<A, Failure> {
        self.dying.retain_mut(|process| !process.has_exited());
        let began = Instant::now();
        if self.process.is_none() && (self.dying.len() >= MAX_DYING || began < self.restart_at) {
            return Err(Failure::Resting);
        }
        let uptime =
            self.process.as_ref().map_or(Duration::ZERO, |process| process.started.elapsed());
        let answer = self.exchange(request, timeout);
        match &answer {
            Ok(_) => self.note_answer(uptime),
            Err(failure) => self.note_failure(failure, uptime),
        }
        answer
    }

    /// Ends the process, if there is one. This is no failure: the next call starts another.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill();
            self.dying.extend((!process.has_exited()).then_some(process));
        }
    }

    /// Lets the next call start a process without the pause after a failure. This is for a caller
    /// that will not repeat the request which failed.
    pub fn allow_restart(&mut self) {
        self.restart_at = Instant::now();
    }

    /// Raises its alert, or keeps it up, although the worker answers. This is for a caller that
    /// holds back requests which would fail.
    pub fn raise_alert(&mut self, cause: &str) {
        self.relapses.postpone_recovery(Instant::now());
        self.set_alert(true, cause);
    }

    fn note_answer(&mut self, uptime: Duration) {
        if uptime >= RECOVERED {
            self.backoff.reset();
        }
        if self.relapses.has_recovered(Instant::now()) {
            self.clear_alert();
        }
    }

    fn note_failure(&mut self, failure: &Failure, uptime: Duration) {
        self.restart_at = Instant::now() + self.backoff.next_delay();
        if let Some(outbox) = &self.outbox {
            say!("the {} worker {failure}", self.name);
            outbox.event("", event::Kind::WorkerFailed, &self.name, failure.to_string());
        }
        if self.relapses.note_failure(Instant::now(), uptime) {
            self.set_alert(true, &format!("the worker {failure}"));
        }
    }

    fn exchange(&mut self, request: &Q, timeout: Duration) -> Result<A, Failure> {
        let deadline = Instant::now() + timeout;
        let mut process = match self.process.take() {
            Some(process) => process,
            None => Process::spawn(&self.name, &self.args, &self.env)
                .map_err(|error| Failure::Crashed(format!("could not start: {error}")))?,
        };
        match process.channel.call(request, deadline) {
            Ok(answer) => {
                self.process = Some(process);
                Ok(answer)
            }
            Err(error) => {
                let failure = process.diagnose(&error, timeout);
                self.dying.push(process);
                Err(failure)
            }
        }
    }
}

impl<Q, A> Worker<Q, A> {
    /// Clears its alert. This is for a caller that has no more use for the worker.
    pub fn clear_alert(&self) {
        self.set_alert(false, "the worker no longer fails");
    }

    fn set_alert(&self, stands: bool, message: &str) {
        let Some(outbox) = &self.outbox else { return };
        let alert = Alert::new("", &format!("worker/{}", self.name));
        if let Some(change) = standing::set(alert, stands, || message.to_owned()) {
            change.announce(outbox);
        }
    }
}
