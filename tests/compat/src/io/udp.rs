//! What the first release offers in `emberwire_io::udp`.

use std::net::{SocketAddr, UdpSocket};

use emberwire_io::Error;
use emberwire_io::udp::{listen, resolve};

functions! {
    fn listen(target: &str) -> Result<UdpSocket, Error>;
    fn resolve(target: &str) -> Result<Vec<SocketAddr>, Error>;
}
