//! Supervises a worker: a copy of the agent that runs vendor code, and may crash or hang.
//!
//! The agent holds a [`Worker`] and [calls](Worker::call) it. The worker process, started with a
//! hidden subcommand, answers in [`serve`].

mod channel;
mod process;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use emberwire_schema::pb::v1::event;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::channel::serve;
use self::process::Process;
use crate::log::say;
use crate::outbox::Outbox;

/// The pause before a restart doubles from the first of these to the second.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));
/// A worker that answers for this long has recovered, and the pause starts over.
const RECOVERED: Duration = Duration::from_secs(60);

/// Why a call has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The process died, or could not start. The text says how, and what it printed last.
    #[error("{0}")]
    Crashed(String),
    /// The process did not answer within this time, and was killed.
    #[error("gave no answer within {0:?}, and was killed")]
    Hung(Duration),
    /// The pause after an earlier failure is not over.
    #[error("is waiting to restart")]
    Resting,
}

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
    /// Killed, but stuck in the kernel. No successor starts beside it, or they would pile up.
    dying: Option<Process>,
    restart_at: Instant,
    pause: Duration,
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
            dying: None,
            restart_at: Instant::now(),
            pause: BACKOFF.0,
            protocol: PhantomData,
        }
    }

    /// Sets an environment variable for each process that starts from now on.
    pub fn set_env(&mut self, key: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.insert(key.into(), value.into());
    }

    /// Reports each crash and hang as an event, and on stderr.
    pub fn reporting_to(self, outbox: Outbox) -> Self {
        Self { outbox: Some(outbox), ..self }
    }

    /// Whether the next call goes to a process that has answered before, and so has state.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Sends `request`, and waits up to `timeout` for the answer, start-up included.
    pub fn call(&mut self, request: &Q, timeout: Duration) -> Result<A, Failure> {
        self.dying.take_if(Process::has_exited);
        if self.process.is_none() && (self.dying.is_some() || Instant::now() < self.restart_at) {
            return Err(Failure::Resting);
        }
        self.exchange(request, timeout).inspect_err(|failure| {
            self.restart_at = Instant::now() + self.pause;
            self.pause = (self.pause * 2).min(BACKOFF.1);
            if let Some(outbox) = &self.outbox {
                say!("the {} worker {failure}", self.name);
                outbox.event("", event::Kind::WorkerFailed, &self.name, failure.to_string());
            }
        })
    }

    /// Ends the process, if there is one. This is no failure: the next call starts another.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill();
            self.dying = Some(process);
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
                if process.started.elapsed() >= RECOVERED {
                    self.pause = BACKOFF.0;
                }
                self.process = Some(process);
                Ok(answer)
            }
            Err(error) => {
                let failure = process.post_mortem(&error, timeout);
                self.dying = Some(process);
                Err(failure)
            }
        }
    }
}
