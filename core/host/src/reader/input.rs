//! Bytes from each kind of link, with a time-out.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use emberwire_core::{Deframer, MAX_FRAME, Scan};

use crate::clock::Now;
use crate::error::Error;
use crate::framing::append_frame;
use crate::link::{Endpoint, Link};
use crate::notice::Notice;
use crate::serial;
use crate::udp::{self, Remote, Responder};

const BLOCK: usize = 64 * 1024;
/// Blocks that a pipe's reader may be ahead.
const READ_AHEAD: usize = 4;
/// How long a serial port may take to accept more of an answer.
const WRITE_WAIT: Duration = Duration::from_millis(50);

/// What a read left in the buffer.
#[derive(Debug)]
pub enum Chunk {
    /// Some bytes of a stream.
    Stream,
    /// One datagram, which came this way.
    Datagram(Remote),
    /// Nothing came in time.
    Nothing,
    /// A serial port is absent, and will be opened when it appears.
    Lost(Notice),
    /// Nothing more will come.
    End,
}

/// The receiving end of a link, for a caller that decodes the bytes itself and may answer them.
pub struct LinkInput(Input);

enum Input {
    File {
        file: File,
        path: PathBuf,
        size: u64,
    },
    /// Anything that may block for ever, behind a thread of its own.
    Pipe(mpsc::Receiver<io::Result<Vec<u8>>>),
    Udp(Responder),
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

impl LinkInput {
    /// Opens a link. A serial port that is not there is an error, unless `wait_for_port`.
    pub fn open(link: &Link, wait_for_port: bool) -> Result<Self, Error> {
        Ok(Self(match &link.endpoint {
            Endpoint::Udp(target) => Input::Udp(
                Responder::new(udp::listen(target)?)
                    .map_err(Error::during(format_args!("listen on {link}")))?,
            ),
            Endpoint::Serial { path, baud } if wait_for_port => {
                Input::Serial(serial::Port::when_present(path, *baud)?)
            }
            Endpoint::Serial { path, baud } => Input::Serial(serial::Port::open(path, *baud)?),
            Endpoint::Stdio => Self::pipe(io::stdin()),
            Endpoint::File(path) => {
                let file = File::open(path).map_err(reading(path))?;
                match file.metadata().map_err(reading(path))? {
                    about if about.is_file() => {
                        Input::File { file, path: path.clone(), size: about.len() }
                    }
                    _ => Self::pipe(file),
                }
            }
        }))
    }

    fn pipe(mut reader: impl Read + Send + 'static) -> Input {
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
        Input::Pipe(received)
    }

    pub(super) fn name(&self, link: &Link) -> String {
        if link.endpoint == Endpoint::Stdio { "standard input".into() } else { link.to_string() }
    }

    /// Whether this is a port or a socket, which has no end.
    pub fn is_live(&self) -> bool {
        matches!(self.0, Input::Udp(_) | Input::Serial(_))
    }

    /// The bytes in all, if this is a regular file.
    pub fn size(&self) -> Option<u64> {
        if let Input::File { size, .. } = self.0 { Some(size) } else { None }
    }

    /// Shows a regular file's frames to `look`, and returns when the file was last written.
    pub fn preview(
        &mut self,
        mut look: impl FnMut(Scan<'_>, Now) -> bool,
    ) -> Result<Option<Now>, Error> {
        let Input::File { file, path, .. } = &mut self.0 else { return Ok(None) };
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

    /// Sends a frame back: to `remote` on UDP, or down a serial line. Other links take none. It is
    /// given up if a serial port is stuck.
    pub fn answer(&mut self, frame: &[u8], remote: Option<Remote>) -> Result<(), Error> {
        match (&mut self.0, remote) {
            (Input::Udp(responder), Some(remote)) => responder
                .answer(frame, remote)
                .map_err(Error::during(format_args!("answer {}", remote.address))),
            (Input::Serial(port), _) => {
                // A zero first ends any frame that was cut short.
                let mut bytes = vec![0];
                append_frame(&mut bytes, frame);
                let mut rest = &bytes[..];
                while !rest.is_empty()
                    && let written @ 1.. = port.write(rest, WRITE_WAIT)?
                {
                    rest = &rest[written..];
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Waits up to `timeout` for input, which replaces the contents of `buffer`.
    pub fn read(&mut self, buffer: &mut Vec<u8>, timeout: Duration) -> Result<Chunk, Error> {
        Ok(match &mut self.0 {
            Input::File { file, path, .. } => {
                match fill(buffer, BLOCK, |space| file.read(space)).map_err(reading(path))? {
                    0 => Chunk::End,
                    _ => Chunk::Stream,
                }
            }
            Input::Pipe(blocks) => match blocks.recv_timeout(timeout) {
                Ok(block) => {
                    *buffer = block.map_err(Error::during("read the input"))?;
                    Chunk::Stream
                }
                Err(RecvTimeoutError::Timeout) => Chunk::Nothing,
                Err(RecvTimeoutError::Disconnected) => Chunk::End,
            },
            Input::Udp(responder) => {
                let timeout = Some(timeout.max(Duration::from_micros(1)));
                // One byte more than any frame has, so that an oversized datagram is not cut to fit.
                buffer.resize(MAX_FRAME + 1, 0);
                let timed = responder.socket().set_read_timeout(timeout);
                let received = timed.and_then(|()| responder.receive(buffer));
                buffer.truncate(received.as_ref().map_or(0, |&(len, _)| len));
                match received {
                    Ok((_, remote)) => Chunk::Datagram(remote),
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
            Input::Serial(port) => {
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
