//! The uplink's state behind one lock, and each link thread's view of it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_core::Millis;
use emberwire_host::{Directory, Link};
use emberwire_node::uplink::{Transmit, Uplink};

use crate::log::say;
use crate::schedule::Shutdown;

/// How often a link's losses are summed up.
const SUMMARY_EVERY: Duration = Duration::from_secs(10);

type Engine = Uplink<Directory>;

pub struct State {
    pub uplink: Engine,
    pub lanes: Vec<LaneState>,
}

pub struct LaneState {
    /// Since when its thread has been busy with the link, unless it is waiting for a frame.
    pub away: Option<Instant>,
    /// Whether its thread holds a frame that is not yet written.
    pub writing: bool,
    /// Whether its reader has gone for good.
    pub ended: bool,
    /// What makes the run a failure, unless the link recovers from it.
    pub failure: Option<anyhow::Error>,
    name: String,
    summed_up: Instant,
    /// Whether acknowledgements had stopped at that time.
    unanswered: bool,
}

pub struct Shared {
    pub start: Instant,
    pub shutdown: Shutdown,
    state: Mutex<State>,
    changed: Condvar,
    longest_sleep: AtomicU32,
}

impl Shared {
    pub fn new(links: &[Link], shutdown: Shutdown) -> Self {
        let start = Instant::now();
        let lane = |link: &Link| LaneState {
            away: Some(start),
            writing: false,
            ended: false,
            failure: None,
            name: link.to_string(),
            summed_up: start,
            unanswered: false,
        };
        let state = Mutex::new(State {
            uplink: Uplink::new(links),
            lanes: links.iter().map(lane).collect(),
        });
        Self {
            start,
            shutdown,
            state,
            changed: Condvar::new(),
            longest_sleep: AtomicU32::new(60_000),
        }
    }

    pub fn lane(self: &Arc<Self>, index: usize, link: &Link) -> Lane {
        Lane { shared: self.clone(), index, link: link.clone() }
    }

    pub fn millis(&self, at: Instant) -> Millis {
        Millis(at.saturating_duration_since(self.start).as_millis() as i64)
    }

    pub fn now(&self) -> Millis {
        self.millis(Instant::now())
    }

    pub fn until(&self, time: Millis) -> Duration {
        Duration::from_millis(time.0.max(0) as u64).saturating_sub(self.start.elapsed())
    }

    /// Most milliseconds between looks at the uplink's deadline.
    pub fn longest_sleep(&self) -> u32 {
        self.longest_sleep.load(Ordering::Relaxed)
    }

    pub fn limit_sleep(&self, millis: u32) {
        self.longest_sleep.fetch_min(millis, Ordering::Relaxed);
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the uplink something, wakes whoever has work now, and says what went wrong.
    pub fn change<T>(&self, change: impl FnOnce(&mut Engine, Millis) -> T) -> T {
        let mut guard = self.lock();
        let State { uplink, lanes } = &mut *guard;
        let result = change(uplink, self.now());
        let mut warnings = uplink.take_warnings();
        for (index, lane) in lanes.iter_mut().enumerate() {
            if lane.summed_up.elapsed() >= SUMMARY_EVERY && !lane.ended {
                lane.summed_up = Instant::now();
                let dropped = uplink.take_dropped(index);
                let warning =
                    || format!("{} cannot keep up: its queue dropped {dropped} frames", lane.name);
                warnings.extend((dropped > 0).then(warning));
                let news = match (lane.unanswered, uplink.is_backed_off(index)) {
                    (false, true) => {
                        "does not answer, so frames stay in the spool: is a collector there, with this node's key?"
                    }
                    (true, false) => "answers again",
                    _ => continue,
                };
                lane.unanswered ^= true;
                warnings.push(format!("{} {news}", lane.name));
            }
        }
        let has_work =
            !uplink.is_acknowledged() || (0..lanes.len()).any(|link| uplink.queued(link) > 0);
        drop(guard);
        if has_work {
            self.changed.notify_all();
        }
        warnings.iter().for_each(|warning| say!("{warning}"));
        result
    }

    /// Waits for as long as `condition` holds, and asks it at least once per `nap`.
    pub fn wait_while(&self, nap: Duration, mut condition: impl FnMut(&State) -> bool) {
        let mut state = self.lock();
        while condition(&state) {
            state = self.changed.wait_timeout(state, nap).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// One link's handle on the uplink.
#[derive(Clone)]
pub struct Lane {
    shared: Arc<Shared>,
    index: usize,
    pub link: Link,
}

impl Lane {
    /// Runs `work` on a thread of its own, for the rest of the process.
    pub fn spawn(&self, work: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        let lane = self.clone();
        let started = thread::Builder::new().name("link".into()).spawn(move || work(&lane));
        started.map(drop).with_context(|| format!("cannot start a thread for {}", self.link))
    }

    /// Takes the frame before as written, and waits up to `patience` for the next.
    pub fn next_frame(&self, patience: Duration) -> Option<Arc<[u8]>> {
        let (shared, began) = (&self.shared, Instant::now());
        let mut state = shared.lock();
        state.lanes[self.index].away = None;
        let frame = loop {
            let until = match state.uplink.poll_transmit(self.index, shared.now()) {
                Transmit::Frame(frame) => break Some(frame),
                Transmit::Wait(until) => until.map(|until| shared.until(until)),
            };
            if std::mem::take(&mut state.lanes[self.index].writing) {
                shared.changed.notify_all();
            }
            let Some(left) = patience.checked_sub(began.elapsed()) else { break None };
            let sleep = until.map_or(left, |until| until.min(left));
            state =
                shared.changed.wait_timeout(state, sleep).unwrap_or_else(PoisonError::into_inner).0;
        };
        let lane = &mut state.lanes[self.index];
        (lane.writing, lane.away) = (frame.is_some(), Some(Instant::now()));
        frame
    }

    /// Hands over a frame that came back, and returns whether it was an acknowledgement.
    pub fn reply(&self, frame: &[u8]) -> bool {
        let is_ack = self.shared.change(|uplink, now| uplink.handle_reply(self.index, frame, now));
        if is_ack {
            self.shared.changed.notify_all();
        }
        is_ack
    }

    /// Whether acknowledgements have stopped.
    pub fn is_backed_off(&self) -> bool {
        self.shared.lock().uplink.is_backed_off(self.index)
    }

    /// Notes that the link is back, perhaps with a new listener.
    pub fn reconnected(&self) {
        say!("{} is back", self.link);
        self.shared.change(|uplink, now| uplink.handle_connect(now));
    }

    /// Says what went wrong. It also fails the run, unless [`recover`](Self::recover) follows.
    pub fn fail(&self, error: anyhow::Error) {
        let mut state = self.shared.lock();
        let message = format!("{error:#}");
        let earlier = state.lanes[self.index].failure.replace(error);
        drop(state);
        if earlier.is_none_or(|earlier| format!("{earlier:#}") != message) {
            say!("{message}");
        }
    }

    /// Returns whether the link had failed.
    pub fn recover(&self) -> bool {
        self.shared.lock().lanes[self.index].failure.take().is_some()
    }

    /// Gives the link up for good. The run ends with its last link.
    pub fn end(&self) {
        let mut state = self.shared.lock();
        state.lanes[self.index].ended = true;
        if state.lanes.iter().all(|lane| lane.ended) {
            self.shared.shutdown.request();
        }
    }
}
