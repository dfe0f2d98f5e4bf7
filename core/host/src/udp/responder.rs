//! A socket that answers each datagram from the address to which it was sent.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};

/// Both ends of a datagram's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Remote {
    /// The address that it came from.
    pub address: SocketAddr,
    /// The address of this machine that it reached.
    local: Option<IpAddr>,
}

/// A listening socket whose answers pass NATs and firewalls.
///
/// A socket on a wildcard address would otherwise answer from whichever address the routing table
/// prefers, and the sender's side drops an answer from an address that it has not sent to.
#[derive(Debug)]
pub struct Responder(UdpSocket);

impl Responder {
    /// Takes over a socket from [`listen`](super::listen).
    pub fn new(socket: UdpSocket) -> io::Result<Self> {
        match socket.local_addr()? {
            SocketAddr::V4(_) => setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?,
            SocketAddr::V6(_) => setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?,
        }
        Ok(Self(socket))
    }

    /// The socket, for its address and its time-outs.
    pub fn socket(&self) -> &UdpSocket {
        &self.0
    }

    /// Waits for a datagram, and returns its length and its way.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, Remote)> {
        let (mut parts, mut control) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(in6_pktinfo));
        let message = recvmsg::<SockaddrStorage>(
            self.0.as_raw_fd(),
            &mut parts,
            Some(&mut control),
            MsgFlags::empty(),
        )?;
        let address = message.address.and_then(|from| {
            let v4 = from.as_sockaddr_in().map(|&v4| SocketAddr::from(v4));
            v4.or_else(|| from.as_sockaddr_in6().map(|&v6| SocketAddr::from(v6)))
        });
        let local = message.cmsgs()?.find_map(|control| match control {
            ControlMessageOwned::Ipv4PacketInfo(info) => {
                Some(Ipv4Addr::from(info.ipi_spec_dst.s_addr.to_ne_bytes()).into())
            }
            ControlMessageOwned::Ipv6PacketInfo(info) => {
                Some(Ipv6Addr::from(info.ipi6_addr.s6_addr).into())
            }
            _ => None,
        });
        // Nothing can be sent from a group's address.
        let local = local.filter(|local: &IpAddr| !local.to_canonical().is_multicast());
        Ok((message.bytes, Remote { address: address.ok_or(ErrorKind::InvalidData)?, local }))
    }

    /// Sends a datagram back along the way that another came.
    pub fn answer(&self, datagram: &[u8], to: Remote) -> io::Result<()> {
        let (v4, v6);
        let source = match to.local {
            Some(IpAddr::V4(local)) => {
                let ipi_spec_dst = in_addr { s_addr: u32::from_ne_bytes(local.octets()) };
                v4 = in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr: in_addr { s_addr: 0 } };
                Some(ControlMessage::Ipv4PacketInfo(&v4))
            }
            Some(IpAddr::V6(local)) => {
                v6 = in6_pktinfo {
                    ipi6_addr: in6_addr { s6_addr: local.octets() },
                    ipi6_ifindex: 0,
                };
                Some(ControlMessage::Ipv6PacketInfo(&v6))
            }
            None => None,
        };
        let (parts, address) = ([IoSlice::new(datagram)], SockaddrStorage::from(to.address));
        sendmsg(self.0.as_raw_fd(), &parts, source.as_slice(), MsgFlags::empty(), Some(&address))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_answer_leaves_from_the_address_that_the_datagram_reached() {
        for (wildcard, own, target) in [
            ("0.0.0.0:0", "127.0.0.1:0", "127.0.0.2"),
            ("[::]:0", "127.0.0.1:0", "127.0.0.2"),
            ("[::]:0", "[::1]:0", "::1"),
        ] {
            let responder = Responder::new(UdpSocket::bind(wildcard).unwrap()).unwrap();
            let port = responder.socket().local_addr().unwrap().port();
            let (sender, target) =
                (UdpSocket::bind(own).unwrap(), SocketAddr::new(target.parse().unwrap(), port));
            for socket in [&sender, responder.socket()] {
                socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            }
            sender.send_to(b"frame", target).unwrap();
            let (len, remote) = responder.receive(&mut [0; 16]).unwrap();
            assert_eq!(len, 5);
            responder.answer(b"ack", remote).unwrap();
            assert_eq!(sender.recv_from(&mut [0; 16]).unwrap(), (3, target), "{wildcard}");
        }
    }
}
