//! Loopback addresses for the programs under test.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// A loopback address whose UDP port was free a moment ago.
pub fn free_udp_addr() -> SocketAddr {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0));
    socket.and_then(|socket| socket.local_addr()).expect("no free UDP port on loopback")
}

/// A loopback address whose TCP port was free a moment ago.
pub fn free_tcp_addr() -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    listener.and_then(|listener| listener.local_addr()).expect("no free TCP port on loopback")
}

/// Returns once a UDP socket is bound to the port of `addr`, without sending it anything.
#[track_caller]
pub fn wait_for_udp_listener(addr: SocketAddr) {
    let port = format!(":{:04X}", addr.port());
    crate::wait_until(&format!("a listener on udp://{addr}"), || {
        ["/proc/net/udp", "/proc/net/udp6"].iter().flat_map(fs::read_to_string).any(|table| {
            let mut local = table.lines().filter_map(|row| row.split_whitespace().nth(1));
            local.any(|address| address.ends_with(&port))
        })
    });
}
