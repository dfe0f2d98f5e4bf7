//! The ingest socket, to which programs write length-delimited compile entries.

use std::io::{self, BufReader, ErrorKind, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_schema::Body;
use emberwire_schema::xla::{EntryReader, MAX_ENTRY_LEN};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::reject;
use crate::log::say;
use crate::outbox::Outbox;
use crate::socket::Listener;
use crate::source::SourceContext;

/// Most clients at once. When one more connects, the one that has been quiet longest is cut off.
const MAX_CLIENTS: usize = 64;
/// How long an entry may take from its first byte to its last. Between entries there is no limit.
const ENTRY_TIMEOUT: Duration = Duration::from_secs(10);
/// Bytes of an entry that every client may hold.
const OWN_BYTES: usize = 512 << 10;
/// Bytes beyond `OWN_BYTES` that all clients together may hold.
const SHARED_BYTES: usize = 4 * MAX_ENTRY_LEN;
/// How often the listener looks whether it is time to stop.
const POLL_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

/// A socket that is listening.
pub struct IngestServer {
    listener: Listener,
}

impl IngestServer {
    /// Listens at `path`.
    pub fn bind(path: &Path) -> Result<Self> {
        let listener = Listener::bind(path).context("cannot open the ingest socket")?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener })
    }

    /// Gives each client a thread. At the end, takes in all that they have written by then.
    pub fn serve(self, context: &SourceContext) -> Result<()> {
        let accounting = Accounting::default();
        let mut clients: Vec<Weak<Connection>> = Vec::new();
        thread::scope(|scope| {
            loop {
                let stopping = context.shutdown.is_requested();
                let stream = match self.listener.accept() {
                    Ok((stream, _)) => stream,
                    Err(_) if stopping => break,
                    Err(error) => {
                        self.pause_after(&error, context);
                        continue;
                    }
                };
                make_room(&mut clients);
                let connection =
                    Arc::new(Connection { stream, last_heard: accounting.next_sequence().into() });
                clients.push(Arc::downgrade(&connection));
                let client = LimitedReader {
                    connection,
                    accounting: &accounting,
                    buffered: 0,
                    deadline: None,
                };
                let thread = thread::Builder::new().name("ingest".into());
                if let Err(error) = thread.spawn_scoped(scope, || client.forward(&context.outbox)) {
                    reject(&context.outbox, format!("cannot serve an ingest client: {error}"));
                }
            }
            clients.iter().filter_map(Weak::upgrade).for_each(|client| client.hang_up());
        });
        Ok(())
    }

    /// Waits until accepting is worth trying again after `error`.
    fn pause_after(&self, error: &io::Error, context: &SourceContext) {
        if error.kind() == ErrorKind::WouldBlock {
            // Polling fails only when a signal interrupts it, and then the caller looks again.
            let _ = poll(&mut [PollFd::new(&*self.listener, PollFlags::IN)], Some(&POLL_TIMEOUT));
        } else {
            say!("cannot accept an ingest client: {error}");
            context.shutdown.wait(Duration::from_secs(1));
        }
    }
}

/// Returns once fewer than [`MAX_CLIENTS`] are connected.
fn make_room(clients: &mut Vec<Weak<Connection>>) {
    loop {
        clients.retain(|client| client.strong_count() > 0);
        if clients.len() < MAX_CLIENTS {
            return;
        }
        let connected = clients.iter().filter_map(Weak::upgrade);
        if let Some(quietest) = connected.min_by_key(|c| c.last_heard.load(Ordering::Relaxed)) {
            quietest.hang_up();
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// The counters that the clients' threads share.
#[derive(Default)]
struct Accounting {
    /// How much of [`SHARED_BYTES`] is taken.
    shared_bytes: AtomicUsize,
    /// Counts connections and entries, which gives them an order.
    sequence: AtomicUsize,
}

impl Accounting {
    fn next_sequence(&self) -> usize {
        self.sequence.fetch_add(1, Ordering::Relaxed)
    }
}

struct Connection {
    stream: UnixStream,
    /// The sequence number of its last entry, or else of its arrival.
    last_heard: AtomicUsize,
}

impl Connection {
    /// Makes the client's next write fail, while what it has written so far can still be read.
    fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Read);
    }
}

/// Reads from one connection, within the limits on the time and the memory of an entry.
struct LimitedReader<'a> {
    connection: Arc<Connection>,
    accounting: &'a Accounting,
    /// Bytes read since the last whole entry.
    buffered: usize,
    /// When the entry that has begun must be whole.
    deadline: Option<Instant>,
}

impl LimitedReader<'_> {
    /// Queues each entry, until the client hangs up or breaks a limit.
    fn forward(self, outbox: &Outbox) {
        let mut entries = EntryReader::new(BufReader::new(self));
        while let Some(entry) = entries.next() {
            match entry {
                // While this waits for room, the client does too, and nothing is lost.
                Ok(entry) => outbox.send_blocking(None, Body::Compilation(entry)),
                Err(error) => return reject(outbox, format!("cut off an ingest client: {error}")),
            }
            let next_has_begun = !entries.get_mut().buffer().is_empty();
            let client = entries.get_mut().get_mut();
            client.set_buffered(0);
            client.deadline = next_has_begun.then(|| Instant::now() + ENTRY_TIMEOUT);
            client
                .connection
                .last_heard
                .store(client.accounting.next_sequence(), Ordering::Relaxed);
        }
    }

    /// Records how many bytes this client has buffered, and returns whether they are within the limits.
    fn set_buffered(&mut self, bytes: usize) -> bool {
        let [before, after] =
            [self.buffered, bytes].map(|buffered| buffered.saturating_sub(OWN_BYTES));
        self.buffered = bytes;
        let others = self.accounting.shared_bytes.fetch_add(after, Ordering::Relaxed) - before;
        self.accounting.shared_bytes.fetch_sub(before, Ordering::Relaxed);
        after == 0 || others + after <= SHARED_BYTES
    }
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stalled =
            || io::Error::other(format!("it stalled for {ENTRY_TIMEOUT:?} inside an entry"));
        let left = self.deadline.map(|end| end.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Err(stalled());
        }
        let mut stream = &self.connection.stream;
        stream.set_read_timeout(left)?;
        let len = match stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(stalled()),
            result => result?,
        };
        self.deadline.get_or_insert_with(|| Instant::now() + ENTRY_TIMEOUT);
        if self.set_buffered(self.buffered + len) {
            Ok(len)
        } else {
            Err(io::Error::other("too many large entries are arriving at once"))
        }
    }
}

impl Drop for LimitedReader<'_> {
    fn drop(&mut self) {
        self.set_buffered(0);
    }
}
