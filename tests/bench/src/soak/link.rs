//! A relay on loopback that drops and repeats datagrams in both directions, and can go down.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use anyhow::Result;

const LOSS: f32 = 0.2;
const REPEATS: f32 = 0.02;

pub struct LossyLink {
    /// Where the agent sends.
    pub address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    down: AtomicBool,
    dropped: AtomicU64,
}

impl LossyLink {
    pub fn to(collector: SocketAddr) -> Result<Self> {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        let link = Self { address: socket.local_addr()?, state: Arc::default() };
        let state = link.state.clone();
        thread::spawn(move || {
            let (mut buffer, mut agent) = ([0; 2048], None);
            while let Ok((len, from)) = socket.recv_from(&mut buffer) {
                agent = if from == collector { agent } else { Some(from) };
                let to = if from == collector { agent } else { Some(collector) };
                match to.filter(|_| !state.down.load(Relaxed) && fastrand::f32() >= LOSS) {
                    Some(to) => (0..=u8::from(fastrand::f32() < REPEATS))
                        .for_each(|_| _ = socket.send_to(&buffer[..len], to)),
                    None => _ = state.dropped.fetch_add(1, Relaxed),
                }
            }
        });
        Ok(link)
    }

    pub fn set_down(&self, down: bool) {
        self.state.down.store(down, Relaxed);
    }

    pub fn dropped(&self) -> u64 {
        self.state.dropped.load(Relaxed)
    }
}
