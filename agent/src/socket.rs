//! A listening unix socket, whose file lasts as long as it does.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::ops::Deref;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// Owner and group may connect.
const MODE: u32 = 0o660;
const BACKLOG: i32 = 1024;

/// A listening socket. Dropping it removes the socket's file.
pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// Listens at `path`. Replaces a socket that a dead process left there, and nothing else.
    pub fn bind(path: &Path) -> Result<Self> {
        Self::try_bind(path).with_context(|| format!("cannot listen on {}", path.display()))
    }

    fn try_bind(path: &Path) -> Result<Self> {
        let address = SocketAddrUnix::new(path).context("a socket's path has at most 107 bytes")?;
        if let Ok(existing) = path.symlink_metadata() {
            if !existing.file_type().is_socket() {
                bail!("it exists, and is not a socket");
            }
            match UnixStream::connect(path) {
                Ok(_) => bail!("another process is listening there"),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    fs::remove_file(path)?
                }
                Err(error) => return Err(error.into()),
            }
        }
        let socket =
            net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        net::bind(&socket, &address)?;
        let listener = Self { socket: socket.into(), path: path.into() };
        // Nobody can connect before `listen`, so nobody gets in under the umask's permissions.
        fs::set_permissions(path, Permissions::from_mode(MODE))?;
        net::listen(&listener.socket, BACKLOG)?;
        Ok(listener)
    }
}

impl Deref for Listener {
    type Target = UnixListener;

    fn deref(&self) -> &UnixListener {
        &self.socket
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A file that cannot be removed is replaced at the next start.
        let _ = fs::remove_file(&self.path);
    }
}
