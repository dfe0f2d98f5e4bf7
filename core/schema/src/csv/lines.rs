//! Cuts a file into numbered lines and rows, and a row into cells.

use std::io::{BufRead, BufReader, ErrorKind, Read};

use csv_core::ReadFieldResult;

use super::{Error, looks_like_formula};
use crate::text;

/// The longest row, in bytes.
const MAX_ROW: usize = 64 * 1024;
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line, or the lines of one row.
pub(super) struct Line {
    /// The number of the first line, from 1.
    pub number: u64,
    /// Its bytes, with its line end.
    pub bytes: Vec<u8>,
}

/// Reads lines that end in LF, CRLF or CR.
pub(super) struct Lines<R> {
    input: BufReader<text::AsciiCompatible<R>>,
    number: u64,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_cr: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Result<Self, Error> {
        let input = BufReader::new(text::ascii_compatible(input));
        let mut lines = Self { input, number: 0, after_cr: false };
        if lines.input.fill_buf()?.is_empty() {
            return Err(Error::Empty);
        }
        Ok(lines)
    }

    /// The next line, whatever quotes it has. A title above the header need not be valid CSV.
    pub fn next_line(&mut self) -> Result<Option<Line>, Error> {
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_ROW + 1 && !matches!(bytes.last(), Some(b'\r' | b'\n')) {
            let available = match self.input.fill_buf() {
                Ok([]) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                available => available?,
            };
            let start = usize::from(std::mem::take(&mut self.after_cr) && available[0] == b'\n');
            let line_end = available[start..].iter().position(|byte| b"\r\n".contains(byte));
            let end = line_end.map_or(available.len(), |at| start + at + 1);
            bytes.extend_from_slice(&available[start..end]);
            self.input.consume(end);
        }
        if bytes.is_empty() {
            return Ok(None);
        }
        self.number += 1;
        self.after_cr = bytes.ends_with(b"\r");
        if self.number == 1 && bytes.starts_with(ZIP_SIGNATURE) {
            return Err(Error::Encoding("a workbook or a ZIP archive"));
        }
        if bytes.contains(&0) {
            return Err(Error::Encoding("not text"));
        }
        if without_line_end(&bytes).len() > MAX_ROW {
            return Err(Error::Line { line: self.number, cause: "is longer than 64 KiB".into() });
        }
        // Files that were joined can have a byte order mark on any line.
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        Ok(Some(Line { number: self.number, bytes }))
    }

    /// The next row, which goes on over the line ends inside its quoted cells.
    pub fn next_row(&mut self, splitter: &mut Splitter) -> Result<Option<Line>, Error> {
        let Some(mut row) = self.next_line()? else { return Ok(None) };
        if !row.bytes.contains(&b'"') {
            return Ok(Some(row));
        }
        splitter.parser.reset();
        let mut complete = splitter.completes_row(&row.bytes);
        while !complete {
            let Some(line) = self.next_line()?.filter(|_| row.bytes.len() <= MAX_ROW) else {
                let cause = "opens a quote that never closes".into();
                return Err(Error::Line { line: row.number, cause });
            };
            complete = splitter.completes_row(&line.bytes);
            row.bytes.extend(line.bytes);
        }
        Ok(Some(row))
    }
}

fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").or_else(|| line.strip_suffix(b"\r")).unwrap_or(line)
}

/// Splits rows at one separator. The quoting rules are those of `csv_core`.
pub(super) struct Splitter {
    pub separator: u8,
    parser: csv_core::Reader,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        Self { separator, parser: csv_core::ReaderBuilder::new().delimiter(separator).build() }
    }

    /// Gives the parser one more line of a row, and returns whether the row ends with it.
    fn completes_row(&mut self, line: &[u8]) -> bool {
        // The last line of a file may lack its line end.
        [line, b"\n"].into_iter().any(|mut rest| {
            while !rest.is_empty() {
                match self.parser.read_field(rest, &mut [0; 256]) {
                    (ReadFieldResult::Field { record_end: true }, ..) => return true,
                    (_, read, _) => rest = &rest[read..],
                }
            }
            false
        })
    }

    /// The cells, without quotes, padding, or the apostrophe that disarms a formula.
    pub fn cells(&mut self, row: &[u8]) -> Vec<String> {
        let row = without_line_end(row);
        let (mut cells, mut ends) = (vec![0; row.len() + 1], vec![0; row.len() + 2]);
        self.parser.reset();
        let (_, _, written, ended) = self.parser.read_record(row, &mut cells, &mut ends);
        // Empty input tells the parser that the row is over, and makes it end the last cell.
        let (.., last) = self.parser.read_record(&[], &mut cells[written..], &mut ends[ended..]);
        let mut start = 0;
        let cell = |&end: &usize| {
            let cell = text::decode(&cells[std::mem::replace(&mut start, end)..end]);
            // The parser leaves the quotes on a cell that follows ", ".
            let padded = cell.strip_prefix(" \"").and_then(|cell| cell.strip_suffix('"'));
            let cell = padded.unwrap_or(&cell).trim();
            cell.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).unwrap_or(cell).into()
        };
        ends[..ended + last].iter().map(cell).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Write};

    use super::*;

    #[test]
    fn a_line_is_yielded_before_more_input_comes() {
        let (pipe, mut writer) = io::pipe().unwrap();
        writer.write_all(b"51 \xb0C\n").unwrap();
        let line = Lines::new(pipe).unwrap().next_line().unwrap().unwrap();
        assert_eq!(Splitter::new(b',').cells(&line.bytes), ["51 °C"]);
    }
}
