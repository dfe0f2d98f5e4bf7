//! The load: many real senders, which check their acknowledgements but never send a frame twice.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use emberwire_core::{
    Anchor, Clock, Config, Device, Frame, MAX_METRICS, Millis, SealedSession, Sender, SpoolId,
};
use emberwire_io::{Keys, random_u64};
use emberwire_schema::{Layout, Metric, SharedLayout, Value};

/// Nodes share sockets, to stay within the usual limit on open files.
const NODES_PER_SOCKET: usize = 100;
/// How long after the last frame its acknowledgement may come.
const GRACE: Duration = Duration::from_secs(5);
/// The first seven standard metrics vary, as temperatures and load do. The rest are states.
const VARYING: usize = 7;

/// A node's index, and its frame.
pub type Datagram = (usize, Box<[u8]>);

struct Node {
    sender: Sender,
    devices: Vec<Device<SharedLayout, MAX_METRICS>>,
    /// Frames that were encoded, and the floor of the best acknowledgement.
    sent: u64,
    floor: u64,
}

pub struct Fleet {
    nodes: Vec<Node>,
    sockets: Vec<UdpSocket>,
    round: i64,
    noise: u64,
}

pub struct Outcome {
    /// Frames a second that went out.
    pub rate: f64,
    /// Nodes that lack an acknowledgement for any frame.
    pub unacknowledged: usize,
}

impl Fleet {
    pub fn new(nodes: u32, devices: u32, keys: &Keys) -> Result<Self> {
        let layout = |index| {
            let metrics = Metric::STANDARD.iter().map(|&metric| metric.into()).collect();
            SharedLayout(Arc::new(Layout { device: format!("0000:{index:02x}:00.0"), metrics }))
        };
        let layouts: Vec<_> = (0..devices).map(layout).collect();
        let node = |index| {
            let name = format!("edge-box-{index:05}");
            let spool = SpoolId { generation: random_u64()?, boot: 0 };
            let session = SealedSession::from_random(|bytes| {
                random_u64().map(|random| bytes.copy_from_slice(&random.to_le_bytes()))
            })?;
            let config = Config::new(session.origin(&name).spooled(spool));
            let mut sender = Sender::sealed(&config, &keys.for_sending(&name)?, session)?;
            sender.set_anchor(Anchor { unix_at_zero: 1_780_000_000_000, clock: Clock::Synced });
            let devices = layouts.iter().map(|layout| Device::new(layout.clone()));
            anyhow::Ok(Node { devices: devices.collect(), sender, sent: 0, floor: 0 })
        };
        let socket = |_| {
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            socket.set_nonblocking(true).map(|()| socket)
        };
        let sockets = (0..(nodes as usize).div_ceil(NODES_PER_SOCKET)).map(socket);
        Ok(Self {
            nodes: (0..nodes).map(node).collect::<Result<_>>()?,
            sockets: sockets.collect::<Result<_, _>>()?,
            round: 0,
            noise: 1,
        })
    }

    /// Encodes `count` samples of every device. With `rekey`, each has a keyframe of its own.
    pub fn rounds(&mut self, count: u32, rekey: bool) -> Result<Vec<Datagram>> {
        let (mut frames, mut values) = (Vec::new(), vec![Value::Scaled(1); Metric::STANDARD.len()]);
        for _ in 0..count {
            self.round += 1;
            let now = Millis(self.round * 1000);
            for (index, Node { sender, devices, sent, .. }) in self.nodes.iter_mut().enumerate() {
                let mut sink = |frame: Frame<'_>| {
                    *sent += 1;
                    frames.push((index, frame.bytes.into()));
                };
                for device in devices {
                    for value in &mut values[..VARYING] {
                        self.noise = self.noise.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
                        *value = Value::Scaled(50_000 + (self.noise >> 54) as i64);
                    }
                    sender.sample(device, now, &values, &mut sink)?;
                    if rekey {
                        sender.retire(device, now, &mut sink)?;
                    }
                }
            }
        }
        Ok(frames)
    }

    /// Sends all that was encoded, at `rate` frames a second, and waits for its acknowledgements.
    pub fn send(&mut self, frames: &[Datagram], to: SocketAddr, rate: f64) -> Result<Outcome> {
        let mut looked = Instant::now();
        let rate = pace(frames.len(), rate, |index| {
            let (node, bytes) = &frames[index];
            self.sockets[node / NODES_PER_SOCKET].send_to(bytes, to)?;
            if index % 256 == 0 && looked.elapsed() > Duration::from_millis(100) {
                looked = Instant::now();
                self.take_acknowledgements();
            }
            Ok(())
        })?;
        let end = Instant::now();
        loop {
            self.take_acknowledgements();
            let unacknowledged = self.nodes.iter().filter(|node| node.floor < node.sent).count();
            if unacknowledged == 0 || end.elapsed() > GRACE {
                return Ok(Outcome { rate, unacknowledged });
            }
            sleep(Duration::from_millis(20));
        }
    }

    fn take_acknowledgements(&mut self) {
        let mut buffer = [0; 512];
        for (socket, nodes) in self.sockets.iter().zip(self.nodes.chunks_mut(NODES_PER_SOCKET)) {
            while let Ok(len) = socket.recv(&mut buffer) {
                for node in &mut *nodes {
                    if let Some(ack) = node.sender.read_ack(&buffer[..len]) {
                        node.floor = node.floor.max(ack.floor());
                        break;
                    }
                }
            }
        }
    }
}

/// Calls `send` `count` times, spread evenly as independent nodes are. Returns the rate achieved.
pub fn pace(count: usize, rate: f64, mut send: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    for index in 0..count {
        sleep(Duration::from_secs_f64(index as f64 / rate).saturating_sub(start.elapsed()));
        send(index)?;
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}
