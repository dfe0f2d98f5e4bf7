//! Listens to the kernel's device events, which are how it says that a GPU is wedged.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::{LazyLock, Mutex, PoisonError};

use emberwire_levelzero::Bdf;
use rustix::io::Errno;
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};

use crate::log::say;

/// The multicast group of the kernel's own events. Only a privileged process can send to it.
const KERNEL_EVENTS: u32 = 1;
/// Most bytes in an event, with room to spare.
const MAX_EVENT: usize = 4096;

/// The cards that the kernel has declared wedged, in an event or in its log.
pub struct Wedges {
    /// A box without a card never opens it.
    socket: LazyLock<Option<OwnedFd>, Box<dyn FnOnce() -> Option<OwnedFd> + Send>>,
    wedged: Mutex<BTreeSet<Bdf>>,
}

impl Default for Wedges {
    fn default() -> Self {
        let open = || {
            listen().inspect_err(|error| say!("cannot listen to the kernel's events: {error}")).ok()
        };
        Self { socket: LazyLock::new(Box::new(open)), wedged: Mutex::default() }
    }
}

fn listen() -> Result<OwnedFd, Errno> {
    let (family, flags) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
    let socket = net::socket_with(family, SocketType::DGRAM, flags, Some(KOBJECT_UEVENT))?;
    net::bind(&socket, &SocketAddrNetlink::new(0, KERNEL_EVENTS))?;
    Ok(socket)
}

impl Wedges {
    /// Notes what the kernel's log says about the card at `address`.
    pub fn set(&self, address: Bdf, is_wedged: bool) {
        let mut wedged = self.wedged.lock().unwrap_or_else(PoisonError::into_inner);
        if is_wedged {
            wedged.insert(address);
        } else {
            wedged.remove(&address);
        }
    }

    /// Takes in the events that have come, and says whether the card at `address` is wedged.
    pub fn contains(&self, address: Bdf) -> bool {
        let mut wedged = self.wedged.lock().unwrap_or_else(PoisonError::into_inner);
        let mut event = [0; MAX_EVENT];
        while let Some(socket) = &*self.socket {
            match net::recv(socket, &mut event, RecvFlags::DONTWAIT) {
                Ok((length, _)) => apply(&event[..length], &mut wedged),
                Err(Errno::NOBUFS) => say!("some of the kernel's device events were missed"),
                Err(_) => break,
            }
        }
        wedged.contains(&address)
    }
}

/// An event is a list of `KEY=value` fields, each ended by a zero byte.
fn apply(event: &[u8], wedged: &mut BTreeSet<Bdf>) {
    let fields = event.split(|&byte| byte == 0).filter_map(|field| str::from_utf8(field).ok());
    let field = |key: &str| fields.clone().find_map(|field| field.strip_prefix(key));
    // The path is like `/devices/pci0000:00/0000:00:01.0/0000:03:00.0/drm/card0`.
    let mut parts = field("DEVPATH=").unwrap_or_default().rsplit('/');
    let (Some(node), Some("drm"), Some(device)) = (parts.next(), parts.next(), parts.next()) else {
        return;
    };
    let Some(address) = device.parse().ok().filter(|_| node.starts_with("card")) else { return };
    match (field("ACTION="), field("WEDGED=")) {
        // The field names the ways to recover, and "none" means that the driver already has.
        (Some("change"), Some(recovery)) if recovery != "none" => wedged.insert(address),
        // Every way of recovering binds the driver anew.
        (Some("add"), _) => wedged.remove(&address),
        _ => false,
    };
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixDatagram;

    use super::*;

    #[test]
    fn a_card_is_wedged_from_the_kernels_event_until_it_is_bound_again() {
        let (kernel, socket) = UnixDatagram::pair().unwrap();
        let wedges = Wedges {
            socket: LazyLock::new(Box::new(|| Some(socket.into()))),
            wedged: Mutex::default(),
        };
        let card = "/devices/pci0000:00/0000:00:01.0/0000:03:00.0/drm/card1";
        let connector = format!("{card}/card1-DP-1");
        for (action, path, more, expected) in [
            ("change", card, "HOTPLUG=1", false),
            ("change", card, "WEDGED=none", false),
            ("change", card, "WEDGED=rebind,bus-reset", true),
            ("add", &connector, "DEVTYPE=drm_connector", true),
            ("add", card, "DEVTYPE=drm_minor", false),
        ] {
            let event =
                format!("{action}@{path}\0ACTION={action}\0DEVPATH={path}\0{more}\0SEQNUM=7\0");
            kernel.send(event.as_bytes()).unwrap();
            assert_eq!(wedges.contains("0000:03:00.0".parse().unwrap()), expected, "{event:?}");
            assert!(!wedges.contains("0000:00:01.0".parse().unwrap()));
        }
    }
}
