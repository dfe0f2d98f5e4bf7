//! The uplink behind one lock, with a thread for its timers and one for its spools' disk.
//!
//! Nothing that can block happens under the lock. So neither a slow disk nor a stuck link holds up
//! an alert on another link.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_core::Millis;
use emberwire_host::{Directory, Link};
use emberwire_node::uplink::{DiskJob, SpoolNotice, Uplink, UplinkNotice};

use super::timeline::Timeline;
use crate::log::say;
use crate::schedule::Shutdown;

/// How often a link's losses are summed up.
const SUMMARY_EVERY: Duration = Duration::from_secs(10);

pub struct State {
    pub uplink: Uplink<Directory>,
    pub links: Vec<LinkStatus>,
    /// The deadline that the timer's thread is sleeping for.
    timer_at: Option<Millis>,
    /// Whether the spools are being put away, so that the disk's thread gets no more jobs.
    is_finishing: bool,
}

pub struct LinkStatus {
    /// Since when its thread has been busy with the link, unless it is waiting for a frame.
    pub busy_since: Option<Instant>,
    /// Whether its thread holds a frame that is not yet written.
    pub is_writing: bool,
    /// Whether its reader has gone for good.
    pub has_ended: bool,
    /// What makes the run a failure, unless the link recovers from it.
    pub failure: Option<anyhow::Error>,
    name: String,
    summed_up: Instant,
    /// Whether acknowledgements had stopped at that time.
    is_unanswered: bool,
}

pub struct Shared {
    pub timeline: Arc<Timeline>,
    pub shutdown: Shutdown,
    state: Mutex<State>,
    changed: Condvar,
    timer: Condvar,
    disk_jobs: mpsc::Sender<DiskJob<Directory>>,
}

impl Shared {
    /// Makes the uplink, and starts its threads. They run for the rest of the process.
    pub fn start(links: &[Link], has_spool: bool, shutdown: Shutdown) -> Result<Arc<Self>> {
        let mut uplink = Uplink::new(links);
        uplink.use_disk_thread();
        let links = links.iter().map(LinkStatus::new).collect();
        let (disk_jobs, jobs) = mpsc::channel();
        let shared = Arc::new(Self {
            timeline: Arc::new(Timeline::new()),
            shutdown,
            state: Mutex::new(State { uplink, links, timer_at: None, is_finishing: false }),
            changed: Condvar::new(),
            timer: Condvar::new(),
            disk_jobs,
        });
        shared.spawn("timer", Self::keep_time)?;
        if has_spool {
            shared.spawn("spool", move |shared| shared.serve_disk(&jobs))?;
        }
        Ok(shared)
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the uplink something, wakes whoever has work now, and says what went wrong.
    pub fn change<T>(&self, change: impl FnOnce(&mut Uplink<Directory>, Millis) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state.uplink, self.timeline.now());
        self.hand_out_work(&mut state);
        let State { uplink, links, .. } = &mut *state;
        let mut messages: Vec<_> = uplink.take_notices().iter().map(advise).collect();
        for (index, link) in links.iter_mut().enumerate() {
            link.sum_up(uplink, index, &mut messages);
        }
        let has_work =
            !uplink.is_acknowledged() || (0..links.len()).any(|link| uplink.queued(link) > 0);
        drop(state);
        if has_work {
            self.wake();
        }
        messages.iter().for_each(|message| say!("{message}"));
        result
    }

    /// Passes the uplink's disk jobs and its next deadline on to their threads.
    pub fn hand_out_work(&self, state: &mut State) {
        while !state.is_finishing
            && let Some(job) = state.uplink.poll_disk_job(self.timeline.now())
        {
            // Only a spool has jobs, and with a spool the thread never ends.
            let _ = self.disk_jobs.send(job);
        }
        if state.uplink.deadline().is_some_and(|due| state.timer_at.is_none_or(|set| due < set)) {
            self.timer.notify_one();
        }
    }

    /// Wakes every thread that waits for a change.
    pub fn wake(&self) {
        self.changed.notify_all();
    }

    /// Lets go of the lock until something changes, or for at most `timeout`.
    pub fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        timeout: Duration,
    ) -> MutexGuard<'a, State> {
        self.changed.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Waits for as long as `condition` holds, and asks it at least once per `nap`.
    pub fn wait_while(&self, nap: Duration, mut condition: impl FnMut(&State) -> bool) {
        let mut state = self.lock();
        while condition(&state) {
            state = self.wait(state, nap);
        }
    }

    /// Leaves the spools synced, after waiting up to `timeout` for the job that the disk has.
    pub fn compact(&self, timeout: Duration) -> Result<(), emberwire_host::Error> {
        self.lock().is_finishing = true;
        let began = Instant::now();
        self.wait_while(timeout, |state| state.uplink.is_disk_busy() && began.elapsed() < timeout);
        self.change(|uplink, _| uplink.compact())
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<()> {
        let shared = self.clone();
        let started = thread::Builder::new().name(name.into()).spawn(move || work(&shared));
        started.map(drop).with_context(|| format!("cannot start the {name} thread"))
    }

    fn keep_time(&self) {
        loop {
            self.change(|uplink, now| uplink.handle_timeout(now));
            let mut state = self.lock();
            state.timer_at = state.uplink.deadline().filter(|_| !state.is_finishing);
            let sleep = state.timer_at.map_or(Duration::MAX, |due| self.timeline.until(due));
            drop(self.timer.wait_timeout(state, sleep));
        }
    }

    fn serve_disk(&self, jobs: &mpsc::Receiver<DiskJob<Directory>>) {
        for mut job in jobs {
            job.run();
            self.change(|uplink, now| uplink.finish_disk_job(job, now));
            self.wake();
        }
    }
}

impl LinkStatus {
    fn new(link: &Link) -> Self {
        let now = Instant::now();
        Self {
            busy_since: Some(now),
            is_writing: false,
            has_ended: false,
            failure: None,
            name: link.to_string(),
            summed_up: now,
            is_unanswered: false,
        }
    }

    /// Now and then, says what the link has dropped and whether it has stopped answering.
    fn sum_up(&mut self, uplink: &mut Uplink<Directory>, index: usize, messages: &mut Vec<String>) {
        if self.summed_up.elapsed() < SUMMARY_EVERY || self.has_ended {
            return;
        }
        self.summed_up = Instant::now();
        let (name, dropped) = (&self.name, uplink.take_dropped(index));
        if dropped > 0 {
            messages.push(format!("{name} cannot keep up: its queue dropped {dropped} frames"));
        }
        let is_unanswered = uplink.is_backed_off(index);
        match (std::mem::replace(&mut self.is_unanswered, is_unanswered), is_unanswered) {
            (false, true) => messages.push(format!(
                "{name} does not answer, so frames stay in the spool: is a collector there, with this node's key?"
            )),
            (true, false) => messages.push(format!("{name} answers again")),
            _ => {}
        }
    }
}

/// Puts a notice into words, with the setting that may help.
fn advise(notice: &UplinkNotice) -> String {
    match notice {
        UplinkNotice::Spool { notice: SpoolNotice::Refused, .. } => {
            format!("{notice}, so lower frame-size")
        }
        _ => notice.to_string(),
    }
}
