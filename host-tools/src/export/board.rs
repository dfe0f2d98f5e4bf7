//! The status of every node, for all exporters, kept by following the store from its start.
//!
//! Only the store's frames say which session a record belongs to, and only the store remembers an
//! alert that was raised before the collector started. Until the store has been read, the board
//! has what was saved, brought up to date by the records that arrive. It goes by those too while
//! the store cannot be written.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use emberwire_collector::Source;
use emberwire_core::SessionId;
use emberwire_core::pacing::Backoff;
use emberwire_host::{Keys, Link, ReadEvent, SourceOptions};
use emberwire_schema::{Body, Record};

use super::control::{Control, Stopped};
use super::{MAX_NODES, state_file};
use crate::console::say_once;
use crate::lock::lock;
use crate::status::has_node;
use crate::status::node::{NodeStatus, SavedStatus};

/// It keeps an alert whose event the store has removed, and bridges the reading of a large store.
const STATE_FILE: &str = "alerts.json";
const SAVE_EVERY: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);
/// How long a store that cannot be read is left alone. It doubles, up to the second figure.
const FIRST_RETRY: Duration = Duration::from_millis(200);
const MAX_RETRY: Duration = Duration::from_secs(60);
/// How long a stop waits for the thread, which cannot be interrupted while it opens the store.
const STOP_WAIT: Duration = Duration::from_secs(1);

/// A store that gives none of the records which have arrived within this time is not being written.
const STALLED_AFTER: Duration = Duration::from_secs(3);
/// The most events that are kept for that time.
const MAX_UNSTORED: usize = 4096;

type Saved = BTreeMap<String, SavedStatus>;

struct Statuses {
    nodes: HashMap<Arc<str>, NodeStatus>,
    stale_after: Duration,
    /// Whether they come from the store, and are up to date with it.
    are_from_store: bool,
    /// When the first record arrived since the store last gave one.
    unstored_since: Option<Instant>,
    /// The events that have arrived since then. Samples need no keeping, because more will come.
    unstored_events: Vec<Record>,
}

impl Statuses {
    fn restore(saved: &Saved, stale_after: Duration) -> Self {
        let restore = |(name, saved): (&String, _)| {
            (name.as_str().into(), NodeStatus::restore(saved, stale_after))
        };
        let nodes = saved.iter().take(MAX_NODES).map(restore).collect();
        Self {
            nodes,
            stale_after,
            are_from_store: false,
            unstored_since: None,
            unstored_events: Vec::new(),
        }
    }

    fn save(&self) -> Saved {
        self.nodes
            .iter()
            .filter_map(|(name, node)| Some((name.to_string(), node.save()?)))
            .collect()
    }

    fn observe(&mut self, record: &Record, session: Option<SessionId>) {
        if !has_node(record) {
            return;
        }
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&record.node) {
            self.forget_oldest();
        }
        let status = self.nodes.entry(record.node.clone());
        status.or_insert_with(|| NodeStatus::new(self.stale_after)).observe(record, session);
    }

    fn observe_stored(&mut self, record: &Record, session: Option<SessionId>) {
        self.unstored_since = None;
        self.unstored_events.clear();
        self.observe(record, session);
    }

    /// Takes a record whose session is not known. It may be the current one's only if it is no older.
    fn observe_arrived(&mut self, record: &Record) {
        let span = self.nodes.get(&record.node).and_then(NodeStatus::session_span);
        if span.is_none_or(|span| record.time >= *span.start()) {
            self.observe(record, None);
        }
    }

    /// Whether the store has stopped growing although records arrive. If so, it takes the events
    /// that have waited.
    fn bypass_stalled_store(&mut self) -> bool {
        let is_stalled = self.unstored_since.is_some_and(|since| since.elapsed() > STALLED_AFTER);
        if is_stalled {
            let events = std::mem::take(&mut self.unstored_events);
            events.iter().for_each(|event| self.observe_arrived(event));
        }
        is_stalled
    }

    /// Forgets the sixteenth of the nodes that has been silent longest.
    fn forget_oldest(&mut self) {
        let newest = |status: &NodeStatus| status.session_span().map(|span| *span.end());
        let mut ages: Vec<_> =
            self.nodes.iter().map(|(name, it)| (newest(it), name.clone())).collect();
        ages.sort_unstable();
        for (_, name) in ages.iter().take(MAX_NODES / 16) {
            self.nodes.remove(name);
        }
    }
}

pub(super) struct Board(Mutex<Statuses>);

impl Board {
    /// A board that follows no store.
    #[cfg(test)]
    pub fn detached(stale_after: Duration) -> Self {
        Self(Mutex::new(Statuses::restore(&Saved::new(), stale_after)))
    }

    /// Takes a record as if the store had given it.
    #[cfg(test)]
    pub fn observe_stored(&self, record: &Record, session: u64) {
        lock(&self.0).observe(record, Some(SessionId(session)));
    }

    /// Takes a record that has just arrived, in case the store does not give it in time.
    pub fn observe(&self, record: &Record) {
        // The store's reader need not give these: it finds its own gaps.
        if matches!(record.body, Body::Loss { .. }) {
            return;
        }
        let mut statuses = lock(&self.0);
        if !statuses.are_from_store || statuses.bypass_stalled_store() {
            return statuses.observe_arrived(record);
        }
        statuses.unstored_since.get_or_insert_with(Instant::now);
        if matches!(record.body, Body::Event { .. })
            && statuses.unstored_events.len() < MAX_UNSTORED
        {
            statuses.unstored_events.push(record.clone());
        }
    }

    /// Returns `None` for a node that the board does not know.
    pub fn read<T>(&self, node: &str, read: impl FnOnce(&NodeStatus) -> T) -> Option<T> {
        lock(&self.0).nodes.get(node).map(read)
    }
}

/// The thread that keeps a [`Board`]. Dropping it stops the thread, which saves the alerts.
pub(super) struct BoardKeeper {
    board: Arc<Board>,
    control: Arc<Control>,
    thread: JoinHandle<()>,
}

impl BoardKeeper {
    pub fn start(store: PathBuf, keys: Option<Keys>, stale_after: Duration) -> io::Result<Self> {
        let saved: Saved = state_file::load(&store.join(STATE_FILE));
        let board = Arc::new(Board(Mutex::new(Statuses::restore(&saved, stale_after))));
        let control = Arc::<Control>::default();
        let follower =
            Follower { board: board.clone(), control: control.clone(), store, keys, saved };
        let thread = thread::Builder::new().name("alerts".into()).spawn(|| follower.run())?;
        Ok(Self { board, control, thread })
    }

    pub fn board(&self) -> &Arc<Board> {
        &self.board
    }

    pub fn set_keys(&self, keys: Keys) {
        self.control.set_keys(keys);
    }

    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }
}

impl Drop for BoardKeeper {
    fn drop(&mut self) {
        self.control.stop_and_wait(&self.thread, STOP_WAIT);
    }
}

struct Follower {
    board: Arc<Board>,
    control: Arc<Control>,
    store: PathBuf,
    keys: Option<Keys>,
    /// What the state file holds.
    saved: Saved,
}

/// A reader cannot change its keys, so the store has to be read again.
#[derive(Debug, thiserror::Error)]
#[error("the keys have changed")]
struct KeysChanged;

impl Follower {
    /// Runs until it is stopped.
    fn run(mut self) {
        let mut backoff = Backoff::new(FIRST_RETRY, MAX_RETRY);
        loop {
            let Err(error) = self.follow();
            self.save();
            lock(&self.board.0).are_from_store = false;
            if error.is::<KeysChanged>() {
                continue;
            }
            if !error.is::<Stopped>() {
                say_once(&format!("cannot read the store for alerts, and will try again: {error}"));
            }
            if self.control.sleep(backoff.next_delay()).is_err() {
                return;
            }
        }
    }

    fn follow(&mut self) -> Result<Infallible> {
        let mut options = SourceOptions::default();
        (options.keys, options.follow, options.frames) = (self.keys.clone(), true, true);
        let mut source = Source::open(&Link::from(self.store.clone()), &options)?;
        // History is replayed aside, or each alert that ever stood would show again for a moment.
        let stale_after = lock(&self.board.0).stale_after;
        let mut replayed = Some(Statuses::restore(&self.saved, stale_after));
        let (mut session, mut saved_at) = (None, Instant::now());
        loop {
            self.control.check()?;
            let timeout = if replayed.is_some() { Duration::ZERO } else { POLL };
            let event = source.poll_event(timeout)?;
            // With the old keys, the reader may have passed over frames that the new ones open.
            if let Some(keys) = self.control.take_keys() {
                self.keys = Some(keys);
                return Err(KeysChanged.into());
            }
            match (event, &mut replayed) {
                (ReadEvent::Frame(frame), _) => session = Some(frame.session),
                (ReadEvent::Record(record), Some(replayed)) => replayed.observe(&record, session),
                (ReadEvent::Record(record), None) => {
                    lock(&self.board.0).observe_stored(&record, session)
                }
                (ReadEvent::Idle, replayed) => {
                    let mut statuses = lock(&self.board.0);
                    if let Some(replayed) = replayed.take() {
                        *statuses = Statuses { are_from_store: true, ..replayed };
                    }
                    statuses.bypass_stalled_store();
                }
                (ReadEvent::End, _) => anyhow::bail!("the reader has stopped"),
                _ => {}
            }
            if saved_at.elapsed() >= SAVE_EVERY {
                self.save();
                saved_at = Instant::now();
            }
        }
    }

    fn save(&mut self) {
        let statuses = lock(&self.board.0);
        let saved = statuses.are_from_store.then(|| statuses.save());
        drop(statuses);
        if let Some(saved) = saved.filter(|saved| *saved != self.saved) {
            state_file::save(&self.store.join(STATE_FILE), &saved);
            self.saved = saved;
        }
    }
}
