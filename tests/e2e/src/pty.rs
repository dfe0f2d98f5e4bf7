//! Pseudo-terminals that stand in for serial ports.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

/// A serial port for a program to open, whose far end the test reads and writes.
///
/// Dropping it hangs up, as unplugging an adapter does.
pub struct Pty {
    far_end: File,
    path: PathBuf,
    /// Held open, so that settings and unread bytes stay while no program has the port open.
    _port: OwnedFd,
}

impl Pty {
    /// Opens a port in raw mode.
    pub fn open() -> Self {
        Self::try_open().expect("cannot open a pty")
    }

    fn try_open() -> io::Result<Self> {
        let far_end = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::grantpt(&far_end)?;
        pty::unlockpt(&far_end)?;
        let path = PathBuf::from(&*pty::ptsname(&far_end, Vec::new())?.to_string_lossy());
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let port = rustix::fs::open(&path, flags, Mode::empty())?;
        let mut settings = termios::tcgetattr(&port)?;
        settings.make_raw();
        termios::tcsetattr(&port, OptionalActions::Now, &settings)?;
        Ok(Self { far_end: far_end.into(), path, _port: port })
    }

    /// The port's device file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The port as a link.
    pub fn url(&self) -> String {
        format!("serial://{}?baud=115200", self.path.display())
    }

    /// The far end, for blocking reads and writes.
    pub fn far_end(&self) -> &File {
        &self.far_end
    }

    /// Reads what the program has written. Returns 0 if nothing comes within `timeout`.
    pub fn read(&self, buffer: &mut [u8], timeout: Duration) -> usize {
        let timeout = Timespec::try_from(timeout).expect("timeout out of range");
        match poll(&mut [PollFd::new(&self.far_end, PollFlags::IN)], Some(&timeout)) {
            Ok(1..) => self.far_end().read(buffer).expect("cannot read from a pty"),
            _ => 0,
        }
    }

    /// Sends `bytes` to the program.
    pub fn write(&self, bytes: &[u8]) {
        self.far_end().write_all(bytes).expect("cannot write to a pty");
    }
}

/// Two serial ports joined by a cable: what is written to one is read from the other.
pub struct NullModem {
    /// One end.
    pub a: Pty,
    /// The other end.
    pub b: Pty,
}

impl NullModem {
    /// Opens both ports.
    pub fn open() -> Self {
        let (a, b) = (Pty::open(), Pty::open());
        for (from, to) in [(&a, &b), (&b, &a)] {
            let [mut from, mut to] =
                [from, to].map(|pty| pty.far_end.try_clone().expect("cannot clone a pty"));
            // The copy ends with an error once nobody holds the port open.
            thread::spawn(move || io::copy(&mut from, &mut to));
        }
        Self { a, b }
    }
}
