//! Starts and stops the sources, which are the threads that produce records.

use std::convert::Infallible;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use crate::outbox::Outbox;
use crate::schedule::Shutdown;

/// How long sources get to finish. One that is stuck in the kernel must not hold up the flush.
const GRACE: Duration = Duration::from_secs(2);

type BoxedSource = Box<dyn FnOnce(&SourceContext) -> Result<()> + Send>;

/// What every source is given.
#[derive(Clone)]
pub struct SourceContext {
    /// Where the source's records go.
    pub outbox: Outbox,
    /// Tells the source to return. A source that requests it ends the whole run in good order.
    pub shutdown: Shutdown,
}

/// The running sources.
pub struct Sources {
    context: SourceContext,
    /// Each source sends its result here as it ends.
    result_sender: Sender<Result<()>>,
    results: Receiver<Result<()>>,
    /// Nothing is ever sent: `holds` disconnects once every [`Hold`] has been dropped.
    hold_sender: Sender<Infallible>,
    holds: Receiver<Infallible>,
}

/// Keeps the run from ending until it is dropped.
pub struct Hold {
    _until_dropped: Sender<Infallible>,
}

impl Sources {
    /// An empty set, whose sources will send to `outbox`.
    pub fn new(outbox: Outbox, shutdown: Shutdown) -> Self {
        let (result_sender, results) = mpsc::channel();
        let (hold_sender, holds) = mpsc::channel();
        Self {
            context: SourceContext { outbox, shutdown },
            result_sender,
            results,
            hold_sender,
            holds,
        }
    }

    /// Makes [`finish`](Self::finish) wait beyond its grace period. Use it only for work that has a
    /// time limit of its own.
    pub fn hold(&self) -> Hold {
        Hold { _until_dropped: self.hold_sender.clone() }
    }

    /// The outbox that the sources share.
    pub fn outbox(&self) -> &Outbox {
        &self.context.outbox
    }

    /// Runs `source` on a thread of its own. If it fails, the agent flushes and exits with that
    /// error, so a source reports a fault that it can survive as an event instead.
    pub fn spawn(
        &self,
        name: &str,
        source: impl FnOnce(&SourceContext) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.spawn_boxed(name, Box::new(source))
    }

    /// This part is not generic, so that the program holds only one copy of it.
    fn spawn_boxed(&self, name: &str, source: BoxedSource) -> Result<()> {
        let (context, result_sender) = (self.context.clone(), self.result_sender.clone());
        let panicked = anyhow!("the {name} thread panicked");
        let body = move || {
            let result =
                panic::catch_unwind(AssertUnwindSafe(|| source(&context))).unwrap_or(Err(panicked));
            if result.is_err() {
                context.shutdown.request();
            }
            let _ = result_sender.send(result);
        };
        let started = thread::Builder::new().name(name.into()).spawn(body);
        started.map(drop).with_context(|| format!("cannot start the {name} thread"))
    }

    /// Stops the sources, closes the outbox behind them, and returns the first failure.
    pub fn finish(self) -> Result<()> {
        self.context.shutdown.request();
        drop((self.result_sender, self.hold_sender));
        let Err(_all_dropped) = self.holds.recv();
        let deadline = Instant::now() + GRACE;
        let mut outcome = Ok(());
        while let Ok(result) =
            self.results.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            outcome = outcome.and(result);
        }
        self.context.outbox.close();
        outcome
    }
}
