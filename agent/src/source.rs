//! The threads that produce records: starting them, and seeing them out.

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
    /// Where its records go.
    pub outbox: Outbox,
    /// Tells it to return. Raising it ends the whole run in good order.
    pub shutdown: Shutdown,
}

/// The running sources.
pub struct Sources {
    context: SourceContext,
    report: Sender<Result<()>>,
    reports: Receiver<Result<()>>,
    hold: Sender<Infallible>,
    holds: Receiver<Infallible>,
}

/// Keeps the run from ending until it is dropped.
pub struct Hold {
    _until_dropped: Sender<Infallible>,
}

impl Sources {
    /// No sources yet.
    pub fn new(outbox: Outbox, shutdown: Shutdown) -> Self {
        let (report, reports) = mpsc::channel();
        let (hold, holds) = mpsc::channel();
        Self { context: SourceContext { outbox, shutdown }, report, reports, hold, holds }
    }

    /// For work that may outlast the grace period, and has a time limit of its own.
    pub fn hold(&self) -> Hold {
        Hold { _until_dropped: self.hold.clone() }
    }

    /// The outbox that the sources share.
    pub fn outbox(&self) -> &Outbox {
        &self.context.outbox
    }

    /// Runs `source` on a thread of its own. If it fails, the agent flushes and exits with that
    /// error, so a source reports what it can outlive as an event instead.
    pub fn spawn(
        &self,
        name: &str,
        source: impl FnOnce(&SourceContext) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.spawn_boxed(name, Box::new(source))
    }

    /// Not generic, so that the program holds one copy of it.
    fn spawn_boxed(&self, name: &str, source: BoxedSource) -> Result<()> {
        let (context, report) = (self.context.clone(), self.report.clone());
        let panicked = anyhow!("the {name} thread panicked");
        let body = move || {
            let result =
                panic::catch_unwind(AssertUnwindSafe(|| source(&context))).unwrap_or(Err(panicked));
            if result.is_err() {
                context.shutdown.request();
            }
            let _ = report.send(result);
        };
        let started = thread::Builder::new().name(name.into()).spawn(body);
        started.map(drop).with_context(|| format!("cannot start the {name} thread"))
    }

    /// Stops the sources, closes the outbox behind them, and returns the first failure.
    pub fn finish(self) -> Result<()> {
        self.context.shutdown.request();
        drop((self.report, self.hold));
        let Err(_all_dropped) = self.holds.recv();
        let deadline = Instant::now() + GRACE;
        let mut outcome = Ok(());
        while let Ok(result) =
            self.reports.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            outcome = outcome.and(result);
        }
        self.context.outbox.close();
        outcome
    }
}
