//! Bytes from each kind of link, with a time-out.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use emberwire_core::{Deframer, MAX_FRAME, Scan};

use crate::clock::Now;
use crate::error::Error;
use crate::link::{Endpoint, Link};
use crate::notice::Notice;
use crate::{serial, udp};

const BLOCK: usize = 64 * 1024;
/// Blocks that a pipe's reader may be ahead.
const READ_AHEAD: usize = 4;

/// What a read left in the buffer.
pub(super) enum Chunk {
    Stream,
    Datagram,
    Nothing,
    /// A serial port is absent, and will be opened when it appears.
    Lost(Notice),
    End,
}

pub(super) enum Input {
    File {
        file: File,
        path: PathBuf,
        size: u64,
    },
    /// Anything that may block for ever, behind a thread of its own.
    Pipe(mpsc::Receiver<io::Result<Vec<u8>>>),
    Udp(UdpSocket),
    Serial(serial::Port),
}

fn reading(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
    move |cause| Error::during(format_args!("read {}", path.display()))(cause)
}

/// Replaces the buffer's contents with one read of up to `limit` bytes.
fn fill(
    buffer: &mut Vec<u8>,
    limit: usize,
    read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<usize> {
    buffer.resize(limit, 0);
    let count = read(buffer);
    buffer.truncate(*count.as_ref().unwrap_or(&0));
    count
}

impl Input {
    pub fn open(link: &Link, wait_for_port: bool) -> Result<Self, Error> {
        Ok(match &link.endpoint {
            Endpoint::Udp(target) => Self::Udp(udp::listen(target)?),
            Endpoint::Serial { path, baud } if wait_for_port => {
                Self::Serial(serial::Port::when_present(path, *baud)?)
            }
            Endpoint::Serial { path, baud } => Self::Serial(serial::Port::open(path, *baud)?),
            Endpoint::Stdio => Self::pipe(io::stdin()),
            Endpoint::File(path) => {
                let file = File::open(path).map_err(reading(path))?;
                match file.metadata().map_err(reading(path))? {
                    about if about.is_file() => {
                        Self::File { file, path: path.clone(), size: about.len() }
                    }
                    _ => Self::pipe(file),
                }
            }
        })
    }

    fn pipe(mut reader: impl Read + Send + 'static) -> Self {
        let (blocks, received) = mpsc::sync_channel(READ_AHEAD);
        std::thread::spawn(move || {
            loop {
                let mut block = Vec::new();
                let block = match fill(&mut block, BLOCK, |space| reader.read(space)) {
                    Ok(0) => return,
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    result => result.map(|_| block),
                };
                if block.is_err() | blocks.send(block).is_err() {
                    return;
                }
            }
        });
        Self::Pipe(received)
    }

    pub fn name(&self, link: &Link) -> String {
        if link.endpoint == Endpoint::Stdio { "standard input".into() } else { link.to_string() }
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Udp(_) | Self::Serial(_))
    }

    pub fn size(&self) -> Option<u64> {
        if let Self::File { size, .. } = self { Some(*size) } else { None }
    }

    /// Shows a regular file's frames to `look`, and returns when the file was last written.
    pub fn preview(
        &mut self,
        mut look: impl FnMut(Scan<'_>, Now) -> bool,
    ) -> Result<Option<Now>, Error> {
        let Self::File { file, path, .. } = self else { return Ok(None) };
        let now = Now::at(
            file.metadata()
                .and_then(|about| about.modified())
                .unwrap_or_else(|_| SystemTime::now()),
        );
        let (mut deframer, mut block) = (Box::new(Deframer::new()), Vec::new());
        while fill(&mut block, BLOCK, |space| file.read(space)).map_err(reading(path))? > 0 {
            let mut rest = &block[..];
            while !rest.is_empty() {
                rest = deframer.feed(rest, |scan| look(scan, now));
            }
        }
        file.rewind().map_err(reading(path))?;
        Ok(Some(now))
    }

    pub fn read(&mut self, buffer: &mut Vec<u8>, timeout: Duration) -> Result<Chunk, Error> {
        Ok(match self {
            Self::File { file, path, .. } => {
                match fill(buffer, BLOCK, |space| file.read(space)).map_err(reading(path))? {
                    0 => Chunk::End,
                    _ => Chunk::Stream,
                }
            }
            Self::Pipe(blocks) => match blocks.recv_timeout(timeout) {
                Ok(block) => {
                    *buffer = block.map_err(Error::during("read the input"))?;
                    Chunk::Stream
                }
                Err(RecvTimeoutError::Timeout) => Chunk::Nothing,
                Err(RecvTimeoutError::Disconnected) => Chunk::End,
            },
            Self::Udp(socket) => {
                let timed = socket.set_read_timeout(Some(timeout.max(Duration::from_micros(1))));
                // One byte more than any frame has, so that an oversized datagram is not cut to fit.
                match timed.and_then(|()| fill(buffer, MAX_FRAME + 1, |space| socket.recv(space))) {
                    Ok(_) => Chunk::Datagram,
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::WouldBlock | ErrorKind::Interrupted
                        ) =>
                    {
                        Chunk::Nothing
                    }
                    Err(error) => return Err(Error::during("receive a datagram")(error)),
                }
            }
            Self::Serial(port) => {
                if let Some(notice) = port.take_absence() {
                    return Ok(Chunk::Lost(notice));
                }
                buffer.resize(4096, 0);
                let count = port.read(buffer, timeout);
                buffer.truncate(*count.as_ref().unwrap_or(&0));
                match count {
                    Ok(0) => Chunk::Nothing,
                    Ok(_) => Chunk::Stream,
                    Err(Error::Io { action, cause, .. }) => {
                        Chunk::Lost(Notice::PortLost { action, cause: (&cause).into() })
                    }
                    Err(other) => return Err(other),
                }
            }
        })
    }
}
