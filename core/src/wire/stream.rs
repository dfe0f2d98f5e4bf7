//! Putting frames on a byte stream: COBS, then one zero.

use embedded_io::{Error as _, ErrorKind, Write};

use crate::frame::{Frame, FrameSink};

/// The most bytes that follow one COBS code.
const MAX_RUN: usize = 254;

/// Writes frames to a blocking byte stream, such as a UART.
#[derive(Debug)]
pub struct StreamWriter<W> {
    writer: W,
    /// Whether the last byte written was a delimiter of ours.
    delimited: bool,
}

impl<W: Write> StreamWriter<W> {
    /// A stream whose first frame is preceded by a zero, to end whatever a reset cut short.
    pub const fn new(writer: W) -> Self {
        Self { writer, delimited: false }
    }

    /// The writer.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.writer
    }

    /// Gives the writer back.
    pub fn into_inner(self) -> W {
        self.writer
    }

    /// Writes one frame.
    pub fn write_frame(&mut self, mut frame: &[u8]) -> Result<(), ErrorKind> {
        // The `cobs` crate cannot stream: it fills in each code after the run that the code leads,
        // so it needs a second buffer of the frame's size. Here each run is written from where it
        // lies.
        if !core::mem::take(&mut self.delimited) {
            self.write(&[0])?;
        }
        loop {
            let length = frame.iter().take(MAX_RUN).take_while(|&&byte| byte != 0).count();
            let (run, rest) = frame.split_at_checked(length).unwrap_or_default();
            self.write(&[length as u8 + 1])?;
            self.write(run)?;
            frame = match rest {
                [] => break,
                _ if length == MAX_RUN => rest,
                [_zero, rest @ ..] => rest,
            };
        }
        self.write(&[0])?;
        self.delimited = true;
        Ok(())
    }

    /// Writes all the bytes. `Write::write_all` would do the same, but panics if the writer takes
    /// none.
    fn write(&mut self, mut bytes: &[u8]) -> Result<(), ErrorKind> {
        while !bytes.is_empty() {
            match self.writer.write(bytes).map_err(|error| error.kind())? {
                0 => return Err(ErrorKind::WriteZero),
                written => bytes = bytes.get(written..).unwrap_or_default(),
            }
        }
        Ok(())
    }
}

impl<W: Write> FrameSink for StreamWriter<W> {
    fn send(&mut self, frame: Frame<'_>) -> Result<(), ErrorKind> {
        self.write_frame(frame.bytes)
    }
}

/// Holds `N` bytes of frames until a writer that must not block, or an async one, takes them.
///
/// A frame that does not fit is dropped whole, and its send fails with `OutOfMemory`.
#[derive(Debug)]
pub struct FrameQueue<const N: usize>(StreamWriter<Pending<N>>);

#[derive(Debug)]
struct Pending<const N: usize>(heapless::Deque<u8, N>);

impl<const N: usize> embedded_io::ErrorType for Pending<N> {
    type Error = ErrorKind;
}

impl<const N: usize> Write for Pending<N> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        Ok(bytes.iter().take_while(|&&byte| self.0.push_back(byte).is_ok()).count())
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

impl<const N: usize> FrameQueue<N> {
    /// An empty queue.
    pub const fn new() -> Self {
        Self(StreamWriter::new(Pending(heapless::Deque::new())))
    }

    /// The next bytes to write. The slice is empty only if the queue is.
    pub fn front(&self) -> &[u8] {
        self.0.writer.0.as_slices().0
    }

    /// Drops `count` bytes that were written.
    pub fn consume(&mut self, count: usize) {
        for _ in 0..count {
            self.0.writer.0.pop_front();
        }
    }

    /// Writes all that is queued. If this is cancelled, the rest stays queued.
    #[cfg(feature = "async")]
    pub async fn drain<W>(&mut self, writer: &mut W) -> Result<(), ErrorKind>
    where
        W: embedded_io_async::Write,
    {
        while !self.front().is_empty() {
            match writer.write(self.front()).await.map_err(|error| error.kind())? {
                0 => return Err(ErrorKind::WriteZero),
                written => self.consume(written),
            }
        }
        Ok(())
    }
}

impl<const N: usize> Default for FrameQueue<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> FrameSink for FrameQueue<N> {
    fn send(&mut self, frame: Frame<'_>) -> Result<(), ErrorKind> {
        if cobs::max_encoding_length(frame.bytes.len()) + 2 > N - self.0.writer.0.len() {
            return Err(ErrorKind::OutOfMemory);
        }
        self.0.send(frame)
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;

    #[test]
    fn the_first_frame_of_a_stream_has_its_bytes() {
        let frame = hex!("01 01 0100000000000000 03626f78 03 00 00 000000 9e36c2bd");
        let coded = hex!("04010101 01 01 01 01 01 01 0603626f7803 01 01 01 01 059e36c2bd 00");
        let mut out = [0xAA; 27];
        StreamWriter::new(&mut out[..]).write_frame(&frame).unwrap();
        assert_eq!(out.split_first(), Some((&0, &coded[..])));
    }

    #[test]
    fn frames_are_coded_as_the_cobs_crate_codes_them() {
        for length in 1..600 {
            for zero in [0, 1, 253, 254, 255, length - 1, length] {
                let mut frame = [7; 600];
                frame[zero] = 0;
                let (mut ours, mut theirs) = ([0xAA; 700], [0; 700]);
                StreamWriter::new(&mut ours[..]).write_frame(&frame[..length]).unwrap();
                let end = cobs::encode(&frame[..length], &mut theirs[1..]) + 2;
                theirs[end - 1] = 0;
                assert_eq!(ours[..end], theirs[..end], "length {length}, zero at {zero}");
                assert_eq!(ours[end], 0xAA);
            }
        }
    }
}
