//! What the thread of one link does with the shared uplink.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_host::Link;
use emberwire_node::uplink::Transmit;

use super::shared::Shared;
use crate::log::say;

/// One link's handle on the uplink.
#[derive(Clone)]
pub struct LinkHandle {
    shared: Arc<Shared>,
    index: usize,
    pub link: Link,
}

impl LinkHandle {
    /// The handle of the link at `index` among those that `shared` was made with.
    pub fn new(shared: &Arc<Shared>, index: usize, link: &Link) -> Self {
        Self { shared: shared.clone(), index, link: link.clone() }
    }

    /// Runs `work` on a thread of its own, for the rest of the process.
    pub fn spawn(&self, work: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        let handle = self.clone();
        let started = thread::Builder::new().name("link".into()).spawn(move || work(&handle));
        started.map(drop).with_context(|| format!("cannot start a thread for {}", self.link))
    }

    /// Takes the previous frame as written, and waits up to `timeout` for the next.
    pub fn next_frame(&self, timeout: Duration) -> Option<Arc<[u8]>> {
        let (shared, began) = (&self.shared, Instant::now());
        let mut state = shared.lock();
        state.links[self.index].busy_since = None;
        let frame = loop {
            let transmit = state.uplink.poll_transmit(self.index, shared.timeline.now());
            shared.hand_out_work(&mut state);
            let until = match transmit {
                Transmit::Frame(frame) => break Some(frame),
                Transmit::Wait(until) => until.map(|until| shared.timeline.until(until)),
            };
            if std::mem::take(&mut state.links[self.index].is_writing) {
                shared.wake();
            }
            let Some(left) = timeout.checked_sub(began.elapsed()) else { break None };
            let sleep = until.map_or(left, |until| until.min(left));
            state = shared.wait(state, sleep);
        };
        let status = &mut state.links[self.index];
        (status.is_writing, status.busy_since) = (frame.is_some(), Some(Instant::now()));
        frame
    }

    /// Hands over a frame that came back, and returns whether it was an acknowledgement.
    pub fn reply(&self, frame: &[u8]) -> bool {
        let is_ack = self.shared.change(|uplink, now| uplink.handle_reply(self.index, frame, now));
        if is_ack {
            self.shared.wake();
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
        let earlier = state.links[self.index].failure.replace(error);
        drop(state);
        if earlier.is_none_or(|earlier| format!("{earlier:#}") != message) {
            say!("{message}");
        }
    }

    /// Returns whether the link had failed.
    pub fn recover(&self) -> bool {
        self.shared.lock().links[self.index].failure.take().is_some()
    }

    /// Gives the link up for good. The run ends with its last link.
    pub fn end(&self) {
        let mut state = self.shared.lock();
        state.links[self.index].has_ended = true;
        if state.links.iter().all(|status| status.has_ended) {
            self.shared.shutdown.request();
        }
    }
}
