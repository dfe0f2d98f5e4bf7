//! Length-prefixed postcard messages between the agent and a worker.
//!
//! They travel on a socket that the worker finds as its stdin, and moves out of the way at once.
//! Nothing that vendor code prints or reads can touch them.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::privileges;

/// Most bytes in one message.
const MAX_MESSAGE: u32 = 1 << 30;

/// The agent's end.
pub struct WorkerChannel {
    socket: UnixStream,
    greeted: bool,
}

impl WorkerChannel {
    /// The agent's end, and the worker's stdin.
    pub fn pair() -> io::Result<(Self, UnixStream)> {
        let (socket, theirs) = UnixStream::pair()?;
        Ok((Self { socket, greeted: false }, theirs))
    }

    /// One request and its answer. Fails with [`ErrorKind::TimedOut`] at `deadline`.
    pub fn call<A: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        deadline: Instant,
    ) -> io::Result<A> {
        let mut socket = Timed { socket: &self.socket, deadline };
        // A worker is given no work until it says that it is bound to die with the agent.
        if !self.greeted {
            receive::<()>(&mut socket)?;
            self.greeted = true;
        }
        send(&mut socket, request)?;
        receive(&mut socket)
    }
}

/// The worker's main loop: answers requests until the agent hangs up.
/// Vendor code must be loaded inside `answer`, not before.
pub fn serve<Q: DeserializeOwned, A: Serialize>(mut answer: impl FnMut(Q) -> A) -> Result<()> {
    privileges::give_up().context("cannot give up the agent's capabilities")?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // Started through /proc/self/exe, the process would show as "exe".
    rustix::thread::set_name(c"emberwire-work")?;
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    send(&mut socket, &()).context("only the agent itself can start a worker")?;
    loop {
        match receive(&mut socket) {
            Ok(request) => send(&mut socket, &answer(request))?,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

fn send(socket: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(invalid)?;
    let length = u32::try_from(bytes.len() - 4).ok().filter(|&length| length <= MAX_MESSAGE);
    let length = length.ok_or_else(|| invalid("a message is larger than 1 GiB"))?;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    socket.write_all(&bytes)
}

fn receive<T: DeserializeOwned>(socket: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_MESSAGE {
        return Err(invalid("a message is larger than 1 GiB"));
    }
    let mut bytes = vec![0; length as usize];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(invalid)
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

/// A socket whose reads and writes share one deadline.
struct Timed<'a> {
    socket: &'a UnixStream,
    deadline: Instant,
}

impl Timed<'_> {
    /// The time left. It is never zero, so that an answer which is already there is still taken
    /// when it was the agent that was held up.
    fn left(&self) -> Option<std::time::Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        Some(left.max(std::time::Duration::from_millis(1)))
    }
}

fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(self.left())?;
        self.socket.read(buffer).map_err(name_timeout)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(self.left())?;
        self.socket.write(bytes).map_err(name_timeout)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
