//! The scrape endpoint, and the last-seen times that it keeps across restarts.

mod registry;
mod server;

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_schema::{Record, UnixMillis};
use registry::Registry;

use super::exposition::Page;
use super::{Args, remote};
use crate::console::say;
use crate::export::board::Board;
use crate::export::state_file;
use crate::export::tally::Tally;
use crate::lock::lock;
use crate::units::now;

const STATE_FILE: &str = "last-seen.json";
/// How often the file is saved. A node that is new is saved within a second.
const SAVE_EVERY: Duration = Duration::from_secs(30);
/// Nodes that a scrape renders at a time, while the collector waits.
const CHUNK: usize = 100;

struct ScrapeState {
    registry: Mutex<Registry>,
    /// The collector's own counters.
    counters: Mutex<Page>,
}

/// The running endpoint. Dropping it saves the last-seen times.
pub(super) struct Endpoint {
    shared: Arc<ScrapeState>,
    /// The thread ends when the channel closes.
    saver: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Endpoint {
    pub fn start(
        address: SocketAddr,
        args: &Args,
        store: &Path,
        board: Arc<Board>,
        remote_write: Option<Arc<Tally>>,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address)
            .with_context(|| format!("cannot serve metrics on {address}"))?;
        say!("serving metrics on http://{}/metrics", listener.local_addr()?);
        let path = store.join(STATE_FILE);
        let registry = Mutex::new(Registry::new(args.stale_after, state_file::load(&path), board));
        let shared = Arc::new(ScrapeState { registry, counters: Mutex::default() });

        let served = shared.clone();
        server::spawn(listener, move || {
            let mut page = served.render();
            remote_write.iter().for_each(|tally| remote::render(tally, &mut page));
            page.into_pieces()
        })?;
        let (keep, closed) = mpsc::channel();
        let (saved, forget_after) = (shared.clone(), args.forget_after);
        let save = move || saved.keep_saving(&path, forget_after, &closed);
        let saver = thread::Builder::new().name("last-seen".into()).spawn(save)?;
        Ok(Self { shared, saver: Some((keep, saver)) })
    }

    pub fn observe(&self, record: &Record) {
        lock(&self.shared.registry).observe(record, now());
    }

    pub fn set_counters(&self, counters: Page) {
        *lock(&self.shared.counters) = counters;
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if let Some((keep, saver)) = self.saver.take() {
            drop(keep);
            // A panic there has been printed already.
            let _ = saver.join();
        }
    }
}

impl ScrapeState {
    fn render(&self) -> Page {
        let (mut page, mut after, now) = (lock(&self.counters).clone(), None, now());
        loop {
            after = lock(&self.registry).render(&mut page, after.as_deref(), CHUNK, now);
            if after.is_none() {
                break;
            }
            // The lock is not fair, and the collector may be waiting for it.
            thread::yield_now();
        }
        page
    }

    fn keep_saving(&self, path: &Path, forget_after: Duration, closed: &mpsc::Receiver<()>) {
        let (mut saved_at, mut saved_nodes) = (Instant::now(), 0);
        loop {
            let last =
                closed.recv_timeout(Duration::from_secs(1)) != Err(RecvTimeoutError::Timeout);
            if last
                || saved_at.elapsed() >= SAVE_EVERY
                || lock(&self.registry).nodes() != saved_nodes
            {
                let cutoff = UnixMillis(now().0 - forget_after.as_millis() as i64);
                let last_seen = lock(&self.registry).last_seen(cutoff);
                state_file::save(path, &last_seen);
                (saved_at, saved_nodes) = (Instant::now(), last_seen.len());
            }
            if last {
                return;
            }
        }
    }
}
