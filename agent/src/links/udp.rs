//! Sending datagrams to a name whose address may change, and hearing acknowledgements.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use emberwire_core::MAX_FRAME;
use emberwire_host::udp::resolve;

use super::handle::LinkHandle;

/// How long addresses are used before the name is looked up again, and how long while it fails.
const LOOKUP_EVERY: Duration = Duration::from_secs(60);
const RETRY_EVERY: Duration = Duration::from_secs(5);

/// Starts the link's thread. A box may boot before its network, so nothing has to work yet.
pub fn start(handle: LinkHandle, target: &str) -> Result<()> {
    let mut peer = Peer {
        target: target.into(),
        addresses: Vec::new(),
        choice: 0,
        lookup_at: Instant::now(),
        sockets: Vec::new(),
    };
    handle.spawn(move |handle| {
        loop {
            // Frames stay queued until the name first resolves.
            if peer.addresses.is_empty() && !peer.look_up(handle) {
                std::thread::sleep(RETRY_EVERY);
            } else if let Some(frame) = handle.next_frame(Duration::MAX) {
                match peer.send(handle, &frame) {
                    Ok(()) if handle.recover() => handle.reconnected(),
                    Ok(()) => {}
                    Err(error) => {
                        handle.fail(error.context(format!("cannot send to {}", handle.link)))
                    }
                }
            }
        }
    })
}

struct Peer {
    target: String,
    addresses: Vec<SocketAddr>,
    /// Counts up through the addresses while none works.
    choice: usize,
    lookup_at: Instant,
    /// One for each kind of local address that was needed.
    sockets: Vec<(IpAddr, UdpSocket)>,
}

impl Peer {
    fn look_up(&mut self, handle: &LinkHandle) -> bool {
        let resolved = resolve(&self.target);
        self.lookup_at = Instant::now() + if resolved.is_ok() { LOOKUP_EVERY } else { RETRY_EVERY };
        match resolved {
            Ok(addresses) => self.addresses = addresses,
            // The last addresses may well still be right.
            Err(_) if !self.addresses.is_empty() => {}
            Err(error) => handle.fail(error.into()),
        }
        !self.addresses.is_empty()
    }

    fn send(&mut self, handle: &LinkHandle, frame: &[u8]) -> Result<()> {
        if Instant::now() >= self.lookup_at {
            self.look_up(handle);
            self.choice += usize::from(handle.is_backed_off());
        }
        let mut outcome = Err(anyhow!("no address"));
        for _ in 0..self.addresses.len() {
            let address = self.addresses[self.choice % self.addresses.len()];
            outcome =
                self.socket(handle, address).and_then(|socket| Ok(socket.send_to(frame, address)?));
            if outcome.is_ok() {
                break;
            }
            self.choice += 1;
        }
        outcome.map(drop)
    }

    /// A socket that is not connected, so that it survives a change of the box's own address.
    fn socket(&mut self, handle: &LinkHandle, peer: SocketAddr) -> Result<&UdpSocket> {
        let local: IpAddr = match (peer.is_ipv4(), peer.ip().is_loopback()) {
            (true, true) => Ipv4Addr::LOCALHOST.into(),
            (true, false) => Ipv4Addr::UNSPECIFIED.into(),
            (false, true) => Ipv6Addr::LOCALHOST.into(),
            (false, false) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let known = self.sockets.iter().position(|(address, _)| *address == local);
        if known.is_none() {
            let socket = UdpSocket::bind((local, 0)).context("cannot open a socket")?;
            if handle.link.ack {
                let replies = socket.try_clone()?;
                handle.spawn(move |handle| listen(handle, &replies))?;
            }
            self.sockets.push((local, socket));
        }
        Ok(&self.sockets[known.unwrap_or(self.sockets.len() - 1)].1)
    }
}

/// An acknowledgement proves itself by its check, whichever address it comes from.
fn listen(handle: &LinkHandle, socket: &UdpSocket) {
    let mut datagram = [0; MAX_FRAME];
    loop {
        match socket.recv(&mut datagram) {
            Ok(len) => _ = handle.reply(&datagram[..len]),
            Err(_) => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}
