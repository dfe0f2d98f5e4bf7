//! Serial ports that come back after a re-plug.

use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use emberwire_core::pacing::Backoff;
use rustix::fs::{Mode, OFlags};
use serialport::{SerialPort as _, TTYPort};

use crate::error::Error;
use crate::notice::Notice;

/// The waits between attempts to open a port that has gone away.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

/// A serial port at 8N1. After a failure it is closed, and opened again with back-off.
#[derive(Debug)]
pub struct Port {
    path: PathBuf,
    baud: u32,
    open: Option<TTYPort>,
    retry_at: Instant,
    back_off: Backoff,
    /// Says that the port was absent at the start, until the caller has taken it.
    absence: Option<Notice>,
}

impl Port {
    /// Opens the port. This first attempt must succeed, so that a wrong path is told at once.
    pub fn open(path: &Path, baud: u32) -> Result<Self, Error> {
        Ok(Self { open: Some(open(path, baud)?), ..Self::closed(path, baud) })
    }

    /// Opens the port, or starts closed if there is nothing at `path` yet, as before a USB adapter
    /// is plugged in. It is then opened once it appears, and [`take_absence`](Self::take_absence)
    /// has a notice. Anything at `path` that cannot be opened as a serial port is an error.
    pub fn when_present(path: &Path, baud: u32) -> Result<Self, Error> {
        if path.try_exists().unwrap_or(true) {
            return Self::open(path, baud);
        }
        let absence = Some(Notice::PortAbsent { port: path.display().to_string() });
        Ok(Self { absence, ..Self::closed(path, baud) })
    }

    fn closed(path: &Path, baud: u32) -> Self {
        let retry_at = Instant::now();
        Self { path: path.into(), baud, open: None, retry_at, back_off: RETRIES, absence: None }
    }

    /// The notice that the port was absent at the start. It is given once.
    pub fn take_absence(&mut self) -> Option<Notice> {
        self.absence.take()
    }

    /// Whether the port is open, after trying to reopen it if that is due.
    pub fn reopen(&mut self) -> bool {
        if self.open.is_none() && Instant::now() >= self.retry_at {
            self.open = open(&self.path, self.baud).ok();
            self.retry_at = Instant::now() + self.back_off.next_delay();
        }
        self.open.is_some()
    }

    /// Waits up to `timeout` for bytes, and returns how many came. An error is returned once, when
    /// the port is lost; while it stays away, nothing comes.
    pub fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> Result<usize, Error> {
        if !self.reopen() {
            std::thread::sleep(
                timeout.min(self.retry_at.saturating_duration_since(Instant::now())),
            );
            return Ok(0);
        }
        self.transfer(timeout, |port| port.read(buffer))
    }

    /// Waits up to `timeout` for room, and returns how many bytes were taken. Errors are as in
    /// [`read`](Self::read).
    pub fn write(&mut self, bytes: &[u8], timeout: Duration) -> Result<usize, Error> {
        self.transfer(timeout, |port| port.write(bytes))
    }

    /// Bytes that still wait in the operating system's output buffer.
    pub fn unsent(&self) -> usize {
        self.open.as_ref().and_then(|port| port.bytes_to_write().ok()).unwrap_or(0) as usize
    }

    fn transfer(
        &mut self,
        timeout: Duration,
        run: impl FnOnce(&mut TTYPort) -> io::Result<usize>,
    ) -> Result<usize, Error> {
        let Some(port) = &mut self.open else { return Ok(0) };
        let cause =
            match port.set_timeout(timeout).map_err(io::Error::from).and_then(|()| run(port)) {
                Ok(0) => ErrorKind::UnexpectedEof.into(),
                Ok(count) => {
                    self.back_off.reset();
                    return Ok(count);
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::TimedOut | ErrorKind::Interrupted | ErrorKind::WouldBlock
                    ) =>
                {
                    return Ok(0);
                }
                Err(error) => error,
            };
        self.open = None;
        self.retry_at = Instant::now() + self.back_off.delay();
        Err(Error::Io {
            action: format!("use {}", self.path.display()),
            cause,
            hint: "; it will be reopened",
        })
    }
}

fn open(path: &Path, baud: u32) -> Result<TTYPort, Error> {
    // The crate reports every refusal in its own words, so ask the kernel first.
    let access = rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK;
    let allowed = rustix::fs::access(path, access).map_err(io::Error::from);
    let mut is_busy = false;
    let opened = allowed.and_then(|()| {
        let port = serialport::new(path.to_string_lossy(), baud).open_native();
        // The crate reports a port that another program has locked as "no device".
        Ok(port.inspect_err(|error| is_busy = error.kind == serialport::ErrorKind::NoDevice)?)
    });
    opened.map_err(|cause| {
        let hint = match cause.kind() {
            ErrorKind::PermissionDenied => "; join the group that owns the port, usually dialout",
            _ if is_busy => "; the port is busy in another program",
            _ if is_no_terminal(path) => "; this is not a serial port",
            _ => "",
        };
        Error::Io { action: format!("open the serial port {}", path.display()), cause, hint }
    })
}

fn is_no_terminal(path: &Path) -> bool {
    let file = rustix::fs::open(path, OFlags::NOCTTY | OFlags::NONBLOCK, Mode::empty());
    file.is_ok_and(|file| !file.is_terminal())
}
