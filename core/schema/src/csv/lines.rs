//! Cuts a file into numbered lines, and a line into cells.

use std::io::{BufRead, BufReader, Bytes, Read};
use std::iter::Peekable;

use super::{Error, looks_like_formula};

/// Longest line, in bytes.
const MAX_LINE: usize = 64 * 1024;

pub(super) struct Line {
    pub number: u64,
    pub text: String,
}

/// Lines that end in LF, CRLF or CR.
pub(super) struct Lines<R: Read> {
    bytes: Peekable<Bytes<BufReader<R>>>,
    number: u64,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Result<Self, Error> {
        let mut input = BufReader::new(input);
        match input.fill_buf()? {
            [] => Err(Error::Empty),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(Error::Encoding("UTF-16")),
            [b'P', b'K', 3, 4, ..] => Err(Error::Encoding("a workbook or a ZIP archive")),
            _ => Ok(Self { bytes: input.bytes().peekable(), number: 0 }),
        }
    }

    /// The next line. With `multiline`, a line end inside quotes does not end it.
    pub fn next(&mut self, multiline: bool) -> Result<Option<Line>, Error> {
        if self.bytes.peek().is_none() {
            return Ok(None);
        }
        self.number += 1;
        let number = self.number;
        let fail = |cause: &str| Err(Error::Line { line: number, cause: cause.into() });
        let (mut bytes, mut quoted) = (Vec::new(), false);
        while let Some(byte) = self.bytes.next().transpose()? {
            if byte == b'\r' {
                self.bytes.next_if(|next| matches!(next, Ok(b'\n')));
            }
            match byte {
                b'\r' | b'\n' if !quoted => break,
                b'\r' | b'\n' => self.number += 1,
                // A quote inside a plain cell, as in `3.5" disk`, opens nothing.
                b'"' if multiline
                    && (quoted || bytes.last().is_none_or(|b| b",;\t|\"".contains(b))) =>
                {
                    quoted = !quoted;
                }
                0 => return Err(Error::Encoding("not text")),
                _ => {}
            }
            bytes.push(byte);
            if bytes.len() > MAX_LINE && !quoted {
                return fail("is longer than 64 KiB");
            } else if bytes.len() > MAX_LINE {
                break;
            }
        }
        if quoted {
            return fail("opens a quote that never closes");
        }
        // What is not UTF-8 comes from a Windows code page, where ° and µ are as in Latin-1.
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect());
        let text = text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text);
        Ok(Some(Line { number, text }))
    }
}

/// Splits lines at one separator.
pub(super) struct Splitter {
    pub separator: u8,
    parser: csv_core::Reader,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        Self { separator, parser: csv_core::ReaderBuilder::new().delimiter(separator).build() }
    }

    /// The cells, without quotes, padding, or the apostrophe that disarms a formula.
    pub fn cells(&mut self, line: &str) -> Vec<String> {
        let (mut text, mut ends) = (vec![0; line.len() + 1], vec![0; line.len() + 2]);
        self.parser.reset();
        let (_, _, written, ended) = self.parser.read_record(line.as_bytes(), &mut text, &mut ends);
        let (.., last) = self.parser.read_record(&[], &mut text[written..], &mut ends[ended..]);
        let mut start = 0;
        let cell = |&end: &usize| {
            let cell = String::from_utf8_lossy(&text[std::mem::replace(&mut start, end)..end]);
            // The parser leaves the quotes on a cell that follows ", ".
            let padded = cell.strip_prefix(" \"").and_then(|cell| cell.strip_suffix('"'));
            let cell = padded.unwrap_or(&cell).trim();
            cell.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).unwrap_or(cell).into()
        };
        ends[..ended + last].iter().map(cell).collect()
    }
}
