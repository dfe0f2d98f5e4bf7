//! UDP endpoints.

mod responder;

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

pub use responder::{Remote, Responder};

use crate::error::Error;

/// What is asked of the kernel for a listener's queue. It grants at most `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 8 << 20;

/// The addresses of `HOST:PORT`: at least one, and IPv4 first, so that both ends pick the same.
pub fn resolve(target: &str) -> Result<Vec<SocketAddr>, Error> {
    let addresses = target.to_socket_addrs().map(Vec::from_iter).and_then(|mut addresses| {
        addresses.sort_by_key(SocketAddr::is_ipv6);
        if addresses.is_empty() {
            Err(io::Error::other("the name has no address"))
        } else {
            Ok(addresses)
        }
    });
    addresses.map_err(Error::during(format_args!("resolve {target}")))
}

/// Listens on `HOST:PORT`.
pub fn listen(target: &str) -> Result<UdpSocket, Error> {
    let socket = UdpSocket::bind(&*resolve(target)?).map_err(|cause| {
        let hint = match cause.kind() {
            ErrorKind::AddrInUse => "; another program has this port",
            ErrorKind::PermissionDenied => "; a port below 1024 needs CAP_NET_BIND_SERVICE",
            ErrorKind::AddrNotAvailable => "; to listen, give an address of this machine",
            _ => "",
        };
        Error::Io { action: format!("listen on udp://{target}"), cause, hint }
    })?;
    // The default works too, only with less room for bursts.
    let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER);
    Ok(socket)
}
