//! Sending on a serial port, one frame at a time, so that an alert never waits behind a buffer.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use emberwire_core::{Deframer, Scan};
use emberwire_host::append_frame;
use emberwire_host::serial::Port;

use super::shared::Lane;

/// How long one attempt to write, to reopen or to hear an acknowledgement lasts.
const PATIENCE: Duration = Duration::from_millis(50);

/// Opens the port and starts its thread.
pub fn start(lane: Lane, path: &Path, baud: u32) -> Result<()> {
    let mut line =
        Line { port: Port::open(path, baud)?, baud, replies: Box::default(), delimited: false };
    lane.spawn(move |lane| {
        loop {
            if !line.port.reopen() {
                sleep(PATIENCE);
                continue;
            }
            if lane.recover() {
                lane.reconnected();
            }
            if let Err(error) = line.step(lane) {
                line.delimited = false;
                lane.fail(error.into());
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
    fn step(&mut self, lane: &Lane) -> Result<(), emberwire_host::Error> {
        // The next frame is chosen only when the last has left, so the most urgent one wins.
        let unsent = self.port.unsent();
        if unsent > 0 {
            sleep((Duration::from_secs(10) * unsent as u32 / self.baud).min(PATIENCE));
        } else if let Some(frame) =
            lane.next_frame(if lane.link.ack { PATIENCE } else { Duration::MAX })
        {
            let mut bytes =
                if std::mem::replace(&mut self.delimited, true) { vec![] } else { vec![0] };
            append_frame(&mut bytes, &frame);
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                rest = &rest[self.port.write(rest, PATIENCE)?..];
            }
        }
        if lane.link.ack {
            let mut buffer = [0; 1024];
            let count = self.port.read(&mut buffer, Duration::ZERO)?;
            let mut rest = &buffer[..count];
            while !rest.is_empty() {
                rest = self
                    .replies
                    .feed(rest, |scan| matches!(scan, Scan::Frame(frame) if lane.reply(frame)));
            }
        }
        Ok(())
    }
}
