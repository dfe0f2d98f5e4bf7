//! The links that `collect` listens on: their frames to the collector, and its answers back.

mod listen;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use emberwire_core::pacing::TokenBucket;
use emberwire_core::receive::FrameOutcome;
use emberwire_core::{Deframer, MAX_FRAME, Millis, Scan};
use emberwire_host::udp::{Remote, Responder};
use emberwire_host::{Directory, Endpoint, Link, Now, append_frame, serial, udp};
use listen::{LinkIndex, QueueSender, QueueShare, Queued, Received};

use super::drops::LinkTotals;
use super::report::Report;
use crate::usage::Usage;

/// Most datagrams that are delivered between two looks at the clock.
const MAX_BATCH: usize = 256;
/// The first datagram after a pause waits this long for others, because waking up for each one
/// would cost more than handling it.
const GATHER: Duration = Duration::from_millis(2);
/// Most acknowledgements that wait for a serial port.
const SERIAL_REPLIES: usize = 64;

pub(super) type Collector = emberwire_collector::Collector<Directory, Peer>;

/// A link, and on UDP an address on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Peer {
    link: LinkIndex,
    address: Option<Remote>,
}

/// Keeps acknowledgements within a link's `rate`.
struct RateLimit {
    /// How long one byte takes at that rate.
    byte_time: Duration,
    bucket: TokenBucket,
    start: Instant,
}

impl RateLimit {
    /// Even the slowest link may send this many bytes at once, so that any acknowledgement fits.
    const MIN_BURST_BYTES: u32 = MAX_FRAME as u32;

    fn new(bytes_per_second: u32) -> Self {
        let byte_time = Duration::from_secs(1) / bytes_per_second;
        let depth = Duration::from_secs(1).max(byte_time * Self::MIN_BURST_BYTES);
        Self { byte_time, bucket: TokenBucket::new(depth), start: Instant::now() }
    }

    fn admits(&mut self, bytes: &[u8]) -> bool {
        self.bucket.try_take(self.byte_time * bytes.len() as u32, self.start.elapsed())
    }
}

/// What one link has carried.
#[derive(Default)]
pub(super) struct LinkCounts {
    pub bytes: u64,
    /// Frames that passed their check at once.
    pub verified: u64,
    /// Frames that had to wait for their catalog or keyframe.
    pub held: u64,
    /// Frames that failed their check.
    pub rejected: u64,
    /// Stretches of a serial line that were neither frames nor text.
    pub junk: u64,
    pub acks: u64,
}

enum OpenLink {
    Udp(Arc<Responder>),
    Serial { deframer: Box<Deframer>, replies: SyncSender<Vec<u8>>, thread: JoinHandle<()> },
}

pub(super) struct Listener {
    /// The link's URL. Where port 0 was asked for, it has the port that the kernel chose.
    pub name: String,
    pub counts: LinkCounts,
    share: Arc<QueueShare>,
    channel: OpenLink,
    sends_acks: bool,
    rate_limit: Option<RateLimit>,
}

impl Listener {
    fn open(link: &Link, sender: QueueSender) -> Result<Self> {
        let (share, builder) = (sender.share.clone(), thread::Builder::new());
        let (name, channel) = match &link.endpoint {
            Endpoint::Udp(target) => {
                let socket = Arc::new(Responder::new(udp::listen(target)?)?);
                let shared = socket.clone();
                builder.spawn(move || listen::udp(&shared, &sender))?;
                (format!("udp://{}", socket.socket().local_addr()?), OpenLink::Udp(socket))
            }
            Endpoint::Serial { path, baud } => {
                let port = serial::Port::when_present(path, *baud)?;
                let (replies, taken) = mpsc::sync_channel(SERIAL_REPLIES);
                let name = link.to_string();
                let thread = builder.spawn(move || listen::serial(&name, port, &taken, &sender))?;
                (link.to_string(), OpenLink::Serial { deframer: Box::default(), replies, thread })
            }
            _ => bail!(Usage(format!(
                "collect listens on udp:// and serial:// links, and {link} is neither; `emberwire decode` reads files"
            ))),
        };
        let rate_limit = link.rate.map(RateLimit::new);
        Ok(Self {
            name,
            counts: LinkCounts::default(),
            share,
            channel,
            sends_acks: link.ack,
            rate_limit,
        })
    }

    /// Datagrams or reads that the queue had no room for.
    pub fn overflowed(&self) -> u64 {
        self.share.overflowed()
    }

    fn take(
        &mut self,
        Queued { link, input, .. }: Queued,
        collector: &mut Collector,
        report: &mut Report,
        now: Now,
    ) {
        self.share.release(&input);
        let Self { name, counts, channel, sends_acks, .. } = self;
        let from = if let Received::Datagram(from, _) = input { Some(from) } else { None };
        if let Received::Datagram(_, bytes) | Received::Bytes(bytes) = &input {
            counts.bytes += bytes.len() as u64;
        } else if let Received::Notice(notice) = &input {
            report.notice(notice);
        }
        let mut found = |scan: Scan<'_>| {
            match scan {
                Scan::Frame(frame) => {
                    match collector.handle_frame(
                        sends_acks.then_some(Peer { link, address: from }),
                        frame,
                        now,
                    ) {
                        FrameOutcome::Verified => {
                            counts.verified += 1;
                            return true;
                        }
                        FrameOutcome::Held => counts.held += 1,
                        FrameOutcome::Rejected => counts.rejected += 1,
                    }
                }
                Scan::Probe(frame) => return collector.verifies(frame),
                Scan::Text(text) => report.text(name, text),
                _ => counts.junk += 1,
            }
            false
        };
        match (input, channel) {
            (Received::Datagram(_, frame), _) => _ = found(Scan::Frame(&frame)),
            (Received::Bytes(bytes), OpenLink::Serial { deframer, .. }) => {
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    rest = deframer.feed(rest, &mut found);
                }
            }
            (Received::Pause, OpenLink::Serial { deframer, .. }) => deframer.idle(found),
            _ => {}
        }
    }
}

pub(super) struct Links {
    listeners: Vec<Listener>,
    queue: Receiver<Queued>,
}

impl Links {
    pub fn open(links: &[Link]) -> Result<Self> {
        let (sender, queue) = mpsc::channel();
        let listeners = links.iter().enumerate().map(|(index, link)| {
            let (queue, share) = (sender.clone(), Arc::default());
            Listener::open(link, QueueSender { link: LinkIndex(index), queue, share })
        });
        Ok(Self { listeners: listeners.collect::<Result<_>>()?, queue })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Listener> {
        self.listeners.iter()
    }

    pub fn totals(&self) -> LinkTotals {
        LinkTotals {
            junk: self.iter().map(|link| link.counts.junk).sum(),
            overflowed: self.iter().map(Listener::overflowed).sum(),
            acks: self.iter().map(|link| link.counts.acks).sum(),
        }
    }

    /// Gives the collector some of what has come, after waiting up to `timeout` if nothing has.
    pub fn deliver(
        &mut self,
        collector: &mut Collector,
        report: &mut Report,
        start: Instant,
        timeout: Duration,
    ) {
        let first = self.queue.try_recv().ok().or_else(|| {
            let input = self.queue.recv_timeout(timeout).ok();
            input.inspect(|_| thread::sleep(GATHER.min(timeout)))
        });
        let now = Now::since(start);
        for queued in first.into_iter().chain(self.queue.try_iter().take(MAX_BATCH)) {
            let elapsed =
                Millis(queued.arrived.saturating_duration_since(start).as_millis() as i64);
            let arrived = Now { elapsed, wall: now.wall_at(elapsed) };
            self.listeners[queued.link.0].take(queued, collector, report, arrived);
        }
    }

    /// Gives the collector all that waits now.
    pub fn drain(&mut self, collector: &mut Collector, report: &mut Report, start: Instant) {
        let turns = (self.listeners.len() * QueueShare::MAX_INPUTS).div_ceil(MAX_BATCH);
        (0..turns).for_each(|_| self.deliver(collector, report, start, Duration::ZERO));
    }

    /// Sends an acknowledgement, or drops it: the sender repeats what stays unacknowledged.
    pub fn send(&mut self, Peer { link, address }: Peer, ack: &[u8]) {
        let Listener { channel, counts, rate_limit, .. } = &mut self.listeners[link.0];
        if rate_limit.as_mut().is_some_and(|limit| !limit.admits(ack)) {
            return;
        }
        counts.acks += u64::from(match channel {
            OpenLink::Udp(socket) => address.is_some_and(|to| socket.answer(ack, to).is_ok()),
            OpenLink::Serial { replies, .. } => {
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
            if let OpenLink::Serial { replies, thread, .. } = listener.channel {
                drop(replies);
                drop(thread.join());
            }
        }
    }
}
