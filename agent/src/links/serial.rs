//! Sending on a serial port, one frame at a time, so that an alert never waits behind a buffer.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use emberwire_core::{Deframer, Scan};
use emberwire_host::append_frame;
use emberwire_host::serial::Port;

use super::handle::LinkHandle;
use crate::log::say;

/// How long one attempt to write, to reopen or to hear an acknowledgement lasts.
const ATTEMPT: Duration = Duration::from_millis(50);

/// Opens the port, or waits for it to appear, and starts its thread. If it never appears and
/// `is_only_link`, the run is a failure.
pub fn start(handle: LinkHandle, path: &Path, baud: u32, is_only_link: bool) -> Result<()> {
    let mut port = Port::when_present(path, baud)?;
    match port.take_absence() {
        Some(absence) if is_only_link => handle.fail(absence.into()),
        Some(absence) => say!("{absence}"),
        None => {}
    }
    let mut line = Line { port, baud, replies: Box::default(), delimited: false };
    handle.spawn(move |handle| {
        loop {
            if !line.port.reopen() {
                sleep(ATTEMPT);
                continue;
            }
            if handle.recover() {
                handle.reconnected();
            }
            if let Err(error) = line.step(handle) {
                line.delimited = false;
                handle.fail(error.into());
            }
        }
    })
}

struct Line {
    port: Port,
    baud: u32,
    replies: Box<Deframer>,
    /// Whether the last byte on the line was a delimiter of ours.
    delimited: bool,
}

impl Line {
    fn step(&mut self, handle: &LinkHandle) -> Result<(), emberwire_host::Error> {
        // The next frame is chosen only when the last has left, so the most urgent one wins.
        let unsent = self.port.unsent();
        if unsent > 0 {
            sleep((Duration::from_secs(10) * unsent as u32 / self.baud).min(ATTEMPT));
        } else if let Some(frame) =
            handle.next_frame(if handle.link.ack { ATTEMPT } else { Duration::MAX })
        {
            let mut bytes =
                if std::mem::replace(&mut self.delimited, true) { vec![] } else { vec![0] };
            append_frame(&mut bytes, &frame);
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                rest = &rest[self.port.write(rest, ATTEMPT)?..];
            }
        }
        if handle.link.ack {
            let mut buffer = [0; 1024];
            let count = self.port.read(&mut buffer, Duration::ZERO)?;
            let mut rest = &buffer[..count];
            while !rest.is_empty() {
                rest = self
                    .replies
                    .feed(rest, |scan| matches!(scan, Scan::Frame(frame) if handle.reply(frame)));
            }
        }
        Ok(())
    }
}
