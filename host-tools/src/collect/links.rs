//! The links that `collect` listens on: their frames to the collector, and its answers back.

mod listen;

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use emberwire_core::receive::Fate;
use emberwire_core::{Deframer, Scan};
use emberwire_io::{Directory, Endpoint, Link, Now, append_frame, serial, udp};
use listen::{Backlog, Inlet, Input};

use super::report::{Allowance, Report};
use crate::cli::Usage;

/// Most datagrams that are delivered between two looks at the clock.
const TURN: usize = 256;
/// After a lull, more gather for this long. Waking for each would cost more than handling it.
const GATHER: Duration = Duration::from_millis(2);
/// Most acknowledgements that wait for a serial port.
const SERIAL_REPLIES: usize = 64;

pub(super) type Collector = emberwire_io::Collector<Directory, Peer>;

/// A link, and on UDP an address on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Peer(usize, Option<SocketAddr>);

/// What one link has carried.
#[derive(Default)]
pub(super) struct LinkCounts {
    pub bytes: u64,
    /// Frames that passed their check at once, that had to wait for context, and that failed it.
    pub verified: u64,
    pub held: u64,
    pub rejected: u64,
    /// Stretches of a serial line that were neither frames nor text.
    pub junk: u64,
    pub acks: u64,
}

enum Channel {
    Udp(Arc<UdpSocket>),
    Serial { deframer: Box<Deframer>, replies: SyncSender<Vec<u8>>, thread: JoinHandle<()> },
}

pub(super) struct Listener {
    /// With the port that the kernel chose, if it was left to.
    pub name: String,
    pub counts: LinkCounts,
    backlog: Arc<Backlog>,
    channel: Channel,
    answers: bool,
    /// How long one byte takes at the link's `rate`, and what is left of a second of that.
    pace: Option<(Duration, Allowance)>,
}

impl Listener {
    fn open(link: &Link, inlet: Inlet) -> Result<Self> {
        let (backlog, builder) = (inlet.backlog.clone(), thread::Builder::new());
        let (name, channel) = match &link.endpoint {
            Endpoint::Udp(target) => {
                let socket = Arc::new(udp::listen(target)?);
                let shared = socket.clone();
                builder.spawn(move || listen::udp(&shared, &inlet))?;
                (format!("udp://{}", socket.local_addr()?), Channel::Udp(socket))
            }
            Endpoint::Serial { path, baud } => {
                let port = serial::Port::open(path, *baud)?;
                let (replies, taken) = mpsc::sync_channel(SERIAL_REPLIES);
                let name = link.to_string();
                let thread = builder.spawn(move || listen::serial(&name, port, &taken, &inlet))?;
                (link.to_string(), Channel::Serial { deframer: Box::default(), replies, thread })
            }
            _ => bail!(Usage(format!(
                "collect listens on udp:// and serial:// links, and {link} is neither; `emberwire decode` reads files"
            ))),
        };
        let pace = link.rate.map(|rate| {
            let byte = Duration::from_secs(1) / rate;
            (byte, Allowance::new(Duration::from_secs(1).max(byte * 512)))
        });
        Ok(Self { name, counts: LinkCounts::default(), backlog, channel, answers: link.ack, pace })
    }

    /// Datagrams or reads that the queue had no room for.
    pub fn overflowed(&self) -> u64 {
        self.backlog.overflowed()
    }

    fn take(
        &mut self,
        (link, input): (usize, Input),
        to: &mut Collector,
        report: &mut Report,
        now: Now,
    ) {
        self.backlog.release(&input);
        let Self { name, counts, channel, answers, .. } = self;
        let from = if let Input::Datagram(from, _) = input { Some(from) } else { None };
        if let Input::Datagram(_, bytes) | Input::Bytes(bytes) = &input {
            counts.bytes += bytes.len() as u64;
        } else if let Input::Notice(notice) = &input {
            report.notice(notice);
        }
        let mut found = |scan: Scan<'_>| {
            match scan {
                Scan::Frame(frame) => {
                    match to.handle_frame(answers.then_some(Peer(link, from)), frame, now) {
                        Fate::Verified => {
                            counts.verified += 1;
                            return true;
                        }
                        Fate::Held => counts.held += 1,
                        Fate::Rejected => counts.rejected += 1,
                    }
                }
                Scan::Probe(frame) => return to.verifies(frame),
                Scan::Text(text) => report.text(name, text),
                _ => counts.junk += 1,
            }
            false
        };
        match (input, channel) {
            (Input::Datagram(_, frame), _) => _ = found(Scan::Frame(&frame)),
            (Input::Bytes(bytes), Channel::Serial { deframer, .. }) => {
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    rest = deframer.feed(rest, &mut found);
                }
            }
            (Input::Pause, Channel::Serial { deframer, .. }) => deframer.idle(found),
            _ => {}
        }
    }
}

pub(super) struct Links {
    listeners: Vec<Listener>,
    queue: Receiver<(usize, Input)>,
}

impl Links {
    pub fn open(links: &[Link]) -> Result<Self> {
        let (sender, queue) = mpsc::channel();
        let listeners = links.iter().enumerate().map(|(index, link)| {
            let inlet = Inlet { link: index, queue: sender.clone(), backlog: Arc::default() };
            Listener::open(link, inlet)
        });
        Ok(Self { listeners: listeners.collect::<Result<_>>()?, queue })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Listener> {
        self.listeners.iter()
    }

    /// Gives the collector some of what has come, after waiting up to `timeout` if nothing has.
    pub fn deliver(
        &mut self,
        to: &mut Collector,
        report: &mut Report,
        start: Instant,
        timeout: Duration,
    ) {
        let first = self.queue.try_recv().ok().or_else(|| {
            let input = self.queue.recv_timeout(timeout).ok();
            input.inspect(|_| thread::sleep(GATHER.min(timeout)))
        });
        let now = Now::since(start);
        for input in first.into_iter().chain(self.queue.try_iter().take(TURN)) {
            self.listeners[input.0].take(input, to, report, now);
        }
    }

    /// Gives the collector all that waits now.
    pub fn drain(&mut self, to: &mut Collector, report: &mut Report, start: Instant) {
        let turns = (self.listeners.len() * Backlog::MAX_INPUTS).div_ceil(TURN);
        (0..turns).for_each(|_| self.deliver(to, report, start, Duration::ZERO));
    }

    /// Sends an acknowledgement, or drops it: the sender repeats what stays unacknowledged.
    pub fn send(&mut self, Peer(link, address): Peer, ack: &[u8]) {
        let Listener { channel, counts, pace, .. } = &mut self.listeners[link];
        if let Some((byte, allowance)) = pace
            && !allowance.spend(*byte * ack.len() as u32, Instant::now())
        {
            return;
        }
        counts.acks += u64::from(match channel {
            Channel::Udp(socket) => address.is_some_and(|to| socket.send_to(ack, to).is_ok()),
            Channel::Serial { replies, .. } => {
                // The zero in front ends whatever noise the line had.
                let mut stream = vec![0];
                append_frame(&mut stream, ack);
                replies.try_send(stream).is_ok()
            }
        });
    }

    /// Waits until the serial ports have taken their last acknowledgements.
    pub fn close(self) {
        for listener in self.listeners {
            if let Channel::Serial { replies, thread, .. } = listener.channel {
                drop(replies);
                drop(thread.join());
            }
        }
    }
}
