//! The bounded queue between the sources and the uplink.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use emberwire_schema::pb::v1::{self, event, loss};
use emberwire_schema::{Body, Kind, UnixMillis};

/// Most records that wait.
const MAX_RECORDS: usize = 4096;
/// Places beyond that which only events and inventories take, so that a backlog drops no alert.
const RESERVE: usize = 256;
/// Most bytes of compile entries that wait: two of the largest.
const MAX_BYTES: usize = 32 << 20;

/// A record on its way to the uplink.
#[derive(Debug)]
pub struct QueuedRecord {
    /// When it happened, or for a replayed record when it was queued.
    pub at: Instant,
    /// A replayed record's own time.
    pub recorded: Option<UnixMillis>,
    /// What happened.
    pub body: Body,
}

/// The sources' end of the queue. What does not fit is counted, and becomes a loss record.
#[derive(Clone)]
pub struct Outbox(Arc<Shared>);

/// The uplink's end of the queue.
pub struct Drain(Arc<Shared>);

/// What [`Drain::next`] found.
#[derive(Debug)]
pub enum Next {
    /// The oldest record.
    Record(QueuedRecord),
    /// Nothing came in time.
    Idle,
    /// The sources have finished, and the queue is empty.
    Closed,
}

/// A new, empty queue.
pub fn channel() -> (Outbox, Drain) {
    let shared = Arc::new(Shared::default());
    (Outbox(shared.clone()), Drain(shared))
}

impl Outbox {
    /// An outbox that drops what it is given, for a command that has no uplink.
    #[cfg(feature = "grpc")]
    pub fn nowhere() -> Self {
        let (outbox, _) = channel();
        outbox.close();
        outbox
    }

    /// Queues something that happened just now. Never blocks.
    pub fn send(&self, body: Body) {
        self.send_at(Instant::now(), body);
    }

    /// Queues something that happened at `at`. Never blocks.
    pub fn send_at(&self, at: Instant, body: Body) {
        self.0.lock().push(QueuedRecord { at, recorded: None, body });
        self.0.changed.notify_all();
    }

    /// Queues an event about `device`, or with `""` about the whole node. Never blocks.
    pub fn event(&self, device: &str, kind: event::Kind, name: &str, message: impl Into<String>) {
        let (kind, name, message) = (kind.into(), name.into(), message.into());
        let event = v1::Event { kind, name, message, ..Default::default() };
        self.send(Body::Event { device: device.into(), event });
    }

    /// Queues a record from a file, with its own time if it has one. A file can wait, so this
    /// blocks until there is room or the queue is closed.
    pub fn send_blocking(&self, recorded: Option<UnixMillis>, body: Body) {
        let is_blocked = |queue: &mut RecordQueue| !queue.closed && !queue.has_room(&body);
        let waited = self.0.changed.wait_while(self.0.lock(), is_blocked);
        let record = QueuedRecord { at: Instant::now(), recorded, body };
        waited.unwrap_or_else(PoisonError::into_inner).push(record);
        self.0.changed.notify_all();
    }

    /// For how long records have been waiting without the uplink taking any.
    pub fn stalled_for(&self) -> Duration {
        self.0.lock().waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Tells the uplink that nothing more will come.
    pub fn close(&self) {
        self.0.lock().closed = true;
        self.0.changed.notify_all();
    }
}

impl Drain {
    /// Waits up to `timeout` for a record.
    pub fn next(&self, timeout: Duration) -> Next {
        let is_idle = |queue: &mut RecordQueue| !queue.closed && queue.records.is_empty();
        let waited = self.0.changed.wait_timeout_while(self.0.lock(), timeout, is_idle);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        match queue.pop() {
            Some(record) => {
                self.0.changed.notify_all();
                Next::Record(record)
            }
            None if queue.closed => Next::Closed,
            None => Next::Idle,
        }
    }
}

#[derive(Default)]
struct Shared {
    queue: Mutex<RecordQueue>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, RecordQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
struct RecordQueue {
    records: VecDeque<QueuedRecord>,
    bytes: usize,
    /// Not yet reported. Kinds and devices are both bounded, so this is too.
    dropped: BTreeMap<(Kind, String), v1::Loss>,
    waiting_since: Option<Instant>,
    closed: bool,
}

impl RecordQueue {
    fn has_room(&self, body: &Body) -> bool {
        let reserve =
            if matches!(body.kind(), Kind::Event | Kind::Inventory) { RESERVE } else { 0 };
        self.records.is_empty()
            || self.records.len() < MAX_RECORDS + reserve && self.bytes + weight(body) <= MAX_BYTES
    }

    fn push(&mut self, record: QueuedRecord) {
        if self.closed {
            return;
        }
        if self.has_room(&record.body) {
            self.waiting_since.get_or_insert_with(Instant::now);
            self.bytes += weight(&record.body);
            self.records.push_back(record);
            return;
        }
        let kind = record.body.kind();
        let first = || v1::Loss {
            cause: loss::Cause::QueueFull.into(),
            records: 0,
            since: Some((SystemTime::now() - record.at.elapsed()).into()),
            detail: format!("{kind:?} records").to_lowercase(),
        };
        self.dropped.entry((kind, record.body.device().into())).or_insert_with(first).records += 1;
    }

    fn pop(&mut self) -> Option<QueuedRecord> {
        let record = self.records.pop_front()?;
        self.bytes -= weight(&record.body);
        // Waiting until the jam has eased gives one report for it, not one for each free place.
        if self.records.len() <= MAX_RECORDS / 2 {
            while let Some(((_, device), loss)) = self.dropped.pop_first() {
                let body = Body::Loss { device, loss };
                self.records.push_back(QueuedRecord { at: Instant::now(), recorded: None, body });
            }
        }
        self.waiting_since = (!self.records.is_empty()).then(Instant::now);
        Some(record)
    }
}

/// Only compile entries are large enough to count.
fn weight(body: &Body) -> usize {
    match body {
        Body::Compilation(entry) => entry.len(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain_all(drain: &Drain) -> Vec<Body> {
        std::iter::from_fn(|| match drain.next(Duration::from_secs(60)) {
            Next::Record(record) => Some(record.body),
            Next::Idle | Next::Closed => None,
        })
        .collect()
    }

    #[test]
    fn overflow_is_counted_exactly_and_spares_alerts() {
        let (outbox, drain) = channel();
        (0..MAX_RECORDS + 10).for_each(|_| outbox.send(Body::Compilation(Vec::new())));
        outbox.event("gpu", event::Kind::AlertRaised, "hot", "");
        outbox.close();
        let bodies = drain_all(&drain);
        let [Body::Event { .. }, Body::Loss { loss, .. }] = &bodies[MAX_RECORDS..] else {
            panic!("{:?}", &bodies[MAX_RECORDS..]);
        };
        assert_eq!((loss.cause(), loss.records), (loss::Cause::QueueFull, 10));
    }

    #[test]
    fn large_entries_are_bounded_by_bytes() {
        let (outbox, drain) = channel();
        (0..3).for_each(|_| outbox.send(Body::Compilation(vec![0; MAX_BYTES / 2])));
        outbox.close();
        let kinds: Vec<_> = drain_all(&drain).iter().map(Body::kind).collect();
        assert_eq!(kinds, [Kind::Compilation, Kind::Compilation, Kind::Loss]);
    }

    #[test]
    fn a_blocking_sender_loses_nothing() {
        let (outbox, drain) = channel();
        std::thread::spawn(move || {
            for _ in 0..3 * MAX_RECORDS {
                outbox.send_blocking(None, Body::Compilation(Vec::new()));
            }
            outbox.close();
        });
        let bodies = drain_all(&drain);
        assert_eq!(bodies, vec![Body::Compilation(Vec::new()); 3 * MAX_RECORDS]);
    }
}
