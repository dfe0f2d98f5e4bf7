//! The simulated network between real programs, as a relay on loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::net::{Net, Weather};

/// The relay's thread looks at the network at least this often, to see what the caller has changed.
const LONGEST_SLEEP: i64 = 20;
/// The socket's buffer must not be the queue that overflows.
const SOCKET_BUFFER: usize = 4 << 20;

/// Both directions of a [`Proxy`]. Each datagram has the address to which it goes.
pub struct Directions {
    /// From the sender to the collector.
    pub up: Net<SocketAddr>,
    /// From the collector to the sender.
    pub down: Net<SocketAddr>,
}

/// Relays datagrams between a collector and the latest sender, until it is dropped.
pub struct Proxy {
    /// Where the sender has to send.
    pub address: SocketAddr,
    start: Instant,
    directions: Arc<Mutex<Directions>>,
}

impl Proxy {
    /// Starts the relay's thread, which shows `tap` each datagram as it reaches the collector.
    pub fn start(
        collector: SocketAddr,
        weather: Weather,
        tap: impl FnMut(&[u8]) + Send + 'static,
    ) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        rustix::net::sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER)?;
        let [up, down] = [(); 2].map(|()| Net::new(weather, Rng::new()));
        let directions = Arc::new(Mutex::new(Directions { up, down }));
        let proxy = Self { address: socket.local_addr()?, start: Instant::now(), directions };
        let (start, directions) = (proxy.start, Arc::downgrade(&proxy.directions));
        thread::spawn(move || relay(&socket, collector, start, &directions, tap));
        Ok(proxy)
    }

    /// Gives access to the network, which stands still meanwhile.
    pub fn lock(&self) -> MutexGuard<'_, Directions> {
        self.directions.lock().expect("the relay has panicked")
    }

    /// Takes both directions down for a while.
    pub fn cut(&self, duration: Duration) {
        let until = (self.start.elapsed() + duration).as_millis() as i64;
        let mut directions = self.lock();
        (directions.up.down_until, directions.down.down_until) = (until, until);
    }
}

fn relay(
    socket: &UdpSocket,
    collector: SocketAddr,
    start: Instant,
    directions: &Weak<Mutex<Directions>>,
    mut tap: impl FnMut(&[u8]),
) {
    let (mut buffer, mut sender) = ([0; 2048], None);
    while let Some(directions) = directions.upgrade() {
        let mut guard = directions.lock().expect("the caller has panicked");
        let (Directions { up, down }, now) = (&mut *guard, start.elapsed().as_millis() as i64);
        while let Ok((len, from)) = socket.recv_from(&mut buffer) {
            if from != collector {
                sender = Some(from);
                up.send(now, collector, &buffer[..len]);
            } else if let Some(sender) = sender {
                down.send(now, sender, &buffer[..len]);
            }
        }
        // A datagram that cannot be sent is lost, as on any network.
        while let Some((to, datagram)) = up.receive(now) {
            let _ = socket.send_to(&datagram, to);
            tap(&datagram);
        }
        while let Some((to, datagram)) = down.receive(now) {
            let _ = socket.send_to(&datagram, to);
        }
        let next = up.next_event().into_iter().chain(down.next_event()).min();
        drop(guard);
        let millis = next.map_or(LONGEST_SLEEP, |next| (next - now).clamp(0, LONGEST_SLEEP));
        let timeout = Timespec { tv_sec: 0, tv_nsec: millis * 1_000_000 };
        let _ = poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&timeout));
    }
}
