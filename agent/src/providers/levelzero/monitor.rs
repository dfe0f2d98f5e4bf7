//! Shares one [`Driver`] between threads, none of which waits longer than it wants to.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_schema::pb::v1::event::Kind;

use super::driver::Driver;
use super::outage::Outage;
use super::protocol::Mode;
use super::snapshot::Snapshot;
use crate::log::say;
use crate::outbox::Outbox;
use crate::providers::sysfs::Sysfs;

/// However slow the driver usually is, an answer that takes longer than this is overdue.
const LONGEST_USUAL: Duration = Duration::from_secs(5);

/// A handle to the thread that talks to the worker. That thread reads only when asked to.
#[derive(Clone)]
pub struct Monitor {
    wake: Sender<()>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    answered: Condvar,
    /// Whether a provider reads it, and not only the gRPC service.
    sampled: AtomicBool,
}

#[derive(Default)]
struct State {
    /// When the reading that is under way was asked for.
    asked_at: Option<Instant>,
    answered_at: Option<Instant>,
    /// How long the last good reading took, not counting a start.
    usual: Duration,
    latest: Arc<Snapshot>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor {
    /// Starts the thread, which ends with the last handle.
    pub fn start(mode: Mode, sysfs: Sysfs, outbox: Outbox) -> Result<Self> {
        Self::spawn(mode, sysfs, Some(outbox))
    }

    /// The same for a caller that shows failures itself, so that none is reported.
    pub fn start_silently(sysfs: Sysfs) -> Result<Self> {
        Self::spawn(Mode::Sysman, sysfs, None)
    }

    /// Notes that the readings become samples, which need more of them than the gRPC service.
    pub fn set_sampled(&self) {
        self.shared.sampled.store(true, Ordering::Relaxed);
    }

    fn spawn(mode: Mode, sysfs: Sysfs, outbox: Option<Outbox>) -> Result<Self> {
        let (wake, requests) = mpsc::channel();
        let monitor = Self { wake, shared: Arc::default() };
        let shared = monitor.shared.clone();
        let body = move || {
            let driver = Driver::new(mode, sysfs, outbox.clone());
            serve(driver, &requests, &shared, outbox.as_ref());
        };
        let started = thread::Builder::new().name("level-zero".into()).spawn(body);
        started.map(|_| monitor).context("cannot start the Level Zero thread")
    }

    /// A snapshot that is at most `max_age` old, or else a new one.
    ///
    /// Once the reading under way has taken `patience`, the snapshot reports an outage instead. So
    /// a hang holds up one call, and those after it return at once.
    pub fn snapshot(&self, max_age: Duration, patience: Duration) -> Arc<Snapshot> {
        let mut state = self.shared.lock();
        if state.answered_at.is_some_and(|at| at.elapsed() < max_age) {
            return state.latest.clone();
        }
        let asked_at = *state.asked_at.get_or_insert_with(|| {
            // If the thread has died, every call runs out of patience, and says so.
            let _ = self.wake.send(());
            Instant::now()
        });
        let left = patience.saturating_sub(asked_at.elapsed());
        let pending = |state: &mut State| state.asked_at == Some(asked_at);
        let waited = self.shared.answered.wait_timeout_while(state, left, pending);
        let (state, wait) = waited.unwrap_or_else(PoisonError::into_inner);

        // A driver that is always this slow is not hanging: its last answer is the freshest.
        let is_usual = asked_at.elapsed() < (state.usual * 2).min(LONGEST_USUAL);
        if !wait.timed_out() || is_usual || state.latest.outage.is_some() {
            return state.latest.clone();
        }
        let mut snapshot = Snapshot::clone(&state.latest);
        snapshot.fail(Outage::Silent);
        Arc::new(snapshot)
    }
}

fn serve(mut driver: Driver, requests: &Receiver<()>, shared: &Shared, outbox: Option<&Outbox>) {
    // The start-up failure that the operator was last told about.
    let mut told = None;
    for () in requests {
        let (began, warm) = (Instant::now(), driver.is_warm());
        let snapshot = Arc::new(driver.read(shared.sampled.load(Ordering::Relaxed)).clone());
        if let Some(outbox) = outbox
            && !matches!(snapshot.outage, Some(Outage::Worker(_)))
            && snapshot.outage != told
        {
            told.clone_from(&snapshot.outage);
            let news = match &told {
                Some(outage) => format!("is not available: {}", outage.explain().cause),
                None => "is available now".into(),
            };
            let hint = told.as_ref().map_or("", |_| ". `emberwire-agent probe` says more");
            say!("Level Zero {news}{hint}");
            outbox.event("", Kind::Notice, "level-zero", news);
        }
        let usual = if warm && driver.is_warm() && snapshot.outage.is_none() {
            began.elapsed()
        } else {
            Duration::ZERO
        };
        let answered_at = Some(Instant::now());
        *shared.lock() = State { asked_at: None, answered_at, usual, latest: snapshot };
        shared.answered.notify_all();
    }
}
