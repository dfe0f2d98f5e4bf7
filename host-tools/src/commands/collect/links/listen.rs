//! A thread for each link, so that nothing is missed while the collector waits for its disk.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::{Duration, Instant};

use emberwire_core::MAX_FRAME;
use emberwire_host::serial::Port;
use emberwire_host::udp::{Remote, Responder};

/// How long a serial port is waited for, before it counts as paused or as stuck.
const SERIAL_WAIT: Duration = Duration::from_millis(50);
/// The pause after a socket's error, which may well repeat.
const ERROR_PAUSE: Duration = Duration::from_secs(1);

/// A link's position on the command line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct LinkIndex(pub usize);

/// An item in the queue from the links' threads to the collector.
pub(super) struct Queued {
    pub link: LinkIndex,
    /// When the link's thread read it. Acknowledgements count their delay from here.
    pub arrived: Instant,
    pub input: Received,
}

pub(super) enum Received {
    Datagram(Remote, Box<[u8]>),
    Bytes(Box<[u8]>),
    /// The bytes have stopped for now.
    Pause,
    Notice(Box<str>),
}

impl Received {
    /// What waiting in the queue costs beside the bytes themselves.
    const OVERHEAD: usize = 128;

    fn cost(&self) -> usize {
        Self::OVERHEAD
            + match self {
                Self::Datagram(_, bytes) | Self::Bytes(bytes) => bytes.len(),
                Self::Notice(text) => text.len(),
                Self::Pause => 0,
            }
    }
}

/// One link's share of the queue, so that a flood on one link costs the others no room.
#[derive(Default)]
pub(super) struct QueueShare {
    bytes: AtomicUsize,
    overflowed: AtomicU64,
}

impl QueueShare {
    /// This holds about five seconds of traffic from ten thousand nodes.
    const MAX_BYTES: usize = 8 << 20;
    pub const MAX_INPUTS: usize = Self::MAX_BYTES / Received::OVERHEAD;

    /// Notes that an input has left the queue.
    pub fn release(&self, input: &Received) {
        self.bytes.fetch_sub(input.cost(), Ordering::Relaxed);
    }

    pub fn overflowed(&self) -> u64 {
        self.overflowed.load(Ordering::Relaxed)
    }
}

/// One link's way into the queue that all share.
pub(super) struct QueueSender {
    pub link: LinkIndex,
    pub queue: Sender<Queued>,
    pub share: Arc<QueueShare>,
}

impl QueueSender {
    fn put(&self, input: Received) {
        let QueueShare { bytes, overflowed } = &*self.share;
        if bytes.load(Ordering::Relaxed) + input.cost() > QueueShare::MAX_BYTES {
            overflowed.fetch_add(1, Ordering::Relaxed);
        } else {
            bytes.fetch_add(input.cost(), Ordering::Relaxed);
            // The queue closes only when the process is ending.
            drop(self.queue.send(Queued { link: self.link, arrived: Instant::now(), input }));
        }
    }
}

/// Runs until the process ends.
pub(super) fn udp(socket: &Responder, sender: &QueueSender) {
    // One byte more than any frame has, so that an oversized datagram is not cut to fit.
    let mut buffer = [0; MAX_FRAME + 1];
    loop {
        match socket.receive(&mut buffer) {
            Ok((len, from)) => sender.put(Received::Datagram(from, buffer[..len].into())),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => {
                sender.put(Received::Notice(format!("cannot receive a datagram: {error}").into()));
                std::thread::sleep(ERROR_PAUSE);
            }
        }
    }
}

/// Runs until `replies` is closed and empty.
pub(super) fn serial(
    name: &str,
    mut port: Port,
    replies: &Receiver<Vec<u8>>,
    sender: &QueueSender,
) {
    let (mut buffer, mut flowing, mut lost) = ([0; 1024], false, false);
    if let Some(absence) = port.take_absence() {
        sender.put(Received::Notice(absence.to_string().into()));
        lost = true;
    }
    loop {
        let outcome = match replies.try_recv() {
            Ok(reply) => write(&mut port, &reply),
            Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) => port.read(&mut buffer, SERIAL_WAIT).map(|len| {
                if len > 0 {
                    sender.put(Received::Bytes(buffer[..len].into()));
                } else if flowing {
                    sender.put(Received::Pause);
                }
                flowing = len > 0;
            }),
        };
        if let Err(error) = outcome {
            sender.put(Received::Notice(error.to_string().into()));
            lost = true;
        } else if lost && port.reopen() {
            sender.put(Received::Notice(format!("{name} is back").into()));
            lost = false;
        }
    }
}

/// Gives up when the port is stuck. The next acknowledgement says all that this one did.
fn write(port: &mut Port, mut bytes: &[u8]) -> Result<(), emberwire_host::Error> {
    while !bytes.is_empty() {
        match port.write(bytes, SERIAL_WAIT)? {
            0 => break,
            written => bytes = &bytes[written..],
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flooded_link_fills_only_its_own_share_and_counts_the_rest() {
        let (queue, taken) = std::sync::mpsc::channel();
        let sender = |link| QueueSender {
            link: LinkIndex(link),
            queue: queue.clone(),
            share: Arc::default(),
        };
        let (flooded, quiet) = (sender(0), sender(1));
        let input = || Received::Bytes([0; 4096 - Received::OVERHEAD].into());
        (0..3000).for_each(|_| flooded.put(input()));
        quiet.put(input());
        assert_eq!((flooded.share.overflowed(), quiet.share.overflowed()), (3000 - 2048, 0));

        flooded.share.release(&taken.recv().unwrap().input);
        flooded.put(input());
        assert_eq!(taken.try_iter().count(), 2048 + 1);
    }
}
