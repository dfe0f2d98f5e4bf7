//! Reads length-delimited entries in bounded memory, and leaves their bytes as they are.

use std::io::{self, ErrorKind, Read};

use prost::{DecodeError, Message};

use super::MAX_ENTRY_LEN;
use crate::pb::xla::{CompilerBuildInfo, JobInfo, KeyValueMetric, TagMetric};
use crate::record::UnixMillis;

/// Why a stream of entries cannot be read further. `entry` counts from 1, `offset` from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum ReadError {
    /// The input ends inside an entry.
    #[error("truncated: the input ends inside entry {entry}, which begins at byte {offset}")]
    Truncated { entry: u64, offset: u64 },
    /// An entry is longer than [`MAX_ENTRY_LEN`].
    #[error(
        "entry {entry} at byte {offset} claims more than the limit of {} MiB: \
         is this length-delimited xla.CompilationLogEntry?",
        MAX_ENTRY_LEN >> 20
    )]
    Oversized { entry: u64, offset: u64 },
    /// The bytes are not an entry.
    #[error("entry {entry} at byte {offset} is not a length-delimited xla.CompilationLogEntry")]
    Malformed { entry: u64, offset: u64, source: DecodeError },
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Yields each encoded `xla.CompilationLogEntry` of a `.pb` file or a socket, once it is checked.
///
/// It ends after the first error, since nothing marks where the next entry begins. Give it a
/// buffered reader.
#[derive(Debug)]
pub struct EntryReader<R> {
    input: R,
    entries: u64,
    offset: u64,
    failed: bool,
}

impl<R: Read> EntryReader<R> {
    /// Starts at the present position of `input`.
    pub fn new(input: R) -> Self {
        Self { input, entries: 0, offset: 0, failed: false }
    }

    /// The input, of which nothing beyond the last entry has been read.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.input
    }

    fn read_entry(&mut self) -> Result<Option<Vec<u8>>, ReadError> {
        let (entry, offset) = (self.entries + 1, self.offset);
        let (mut len, mut prefix_len) = (0u128, 0);
        loop {
            let mut byte = [0];
            match self.input.read_exact(&mut byte) {
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
                Err(_) if prefix_len == 0 => return Ok(None),
                Err(_) => return Err(ReadError::Truncated { entry, offset }),
                Ok(()) => {}
            }
            len |= u128::from(byte[0] & 0x7F) << (7 * prefix_len);
            prefix_len += 1;
            if len > MAX_ENTRY_LEN as u128 || prefix_len > MAX_VARINT_LEN {
                return Err(ReadError::Oversized { entry, offset });
            }
            if byte[0] < 0x80 {
                break;
            }
        }
        // The buffer grows with the bytes that come, not with the number that was claimed.
        let (len, mut bytes) = (len as u64, Vec::new());
        if (self.input.by_ref().take(len).read_to_end(&mut bytes)? as u64) < len {
            return Err(ReadError::Truncated { entry, offset });
        }
        timestamp(&bytes).map_err(|source| ReadError::Malformed { entry, offset, source })?;
        self.entries = entry;
        self.offset += prefix_len + len;
        Ok(Some(bytes))
    }
}

impl<R: Read> Iterator for EntryReader<R> {
    type Item = Result<Vec<u8>, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let result = self.read_entry();
        self.failed = result.is_err();
        result.transpose()
    }
}

const MAX_VARINT_LEN: u64 = 10;

/// Checks an encoded entry, and returns its timestamp if it has one.
pub fn timestamp(entry: &[u8]) -> Result<Option<UnixMillis>, DecodeError> {
    Ok(Entry::decode(entry)?.timestamp.map(UnixMillis::from))
}

/// `CompilationLogEntry` with its repeated messages made singular. Each then overwrites the one
/// before, where the real type would turn 16 MiB of empty passes into a gigabyte.
#[derive(Message)]
struct Entry {
    #[prost(message, tag = "1")]
    timestamp: Option<prost_types::Timestamp>,
    #[prost(int32, tag = "2")]
    stage: i32,
    #[prost(message, tag = "3")]
    duration: Option<prost_types::Duration>,
    #[prost(int32, tag = "4")]
    task_index: i32,
    #[prost(message, tag = "5")]
    pass_metrics: Option<Pass>,
    #[prost(uint64, repeated, tag = "6")]
    module_ids: Vec<u64>,
    #[prost(message, tag = "7")]
    job_info: Option<JobInfo>,
    #[prost(string, tag = "8")]
    hlo_module_name: String,
    #[prost(message, tag = "9")]
    tag: Option<TagMetric>,
    #[prost(message, tag = "10")]
    compiler_build_info: Option<CompilerBuildInfo>,
}

#[derive(Message)]
struct Pass {
    #[prost(uint64, tag = "1")]
    module_id: u64,
    #[prost(string, tag = "2")]
    pass_name: String,
    #[prost(message, tag = "3")]
    pass_duration: Option<prost_types::Duration>,
    #[prost(message, tag = "4")]
    custom_metrics: Option<prost_types::Any>,
    #[prost(message, tag = "5")]
    kv_metrics: Option<KeyValueMetric>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A timestamp of 2 s, then a field that the schema does not know.
    const ENTRY: &[u8] = &[0x0A, 2, 0x08, 2, 0xF8, 0x01, 7];

    fn two_entries() -> Vec<u8> {
        [&[7], ENTRY, &[7], ENTRY].concat()
    }

    fn error_of(input: &[u8]) -> ReadError {
        EntryReader::new(input).find_map(Result::err).expect("an error")
    }

    #[test]
    fn entries_keep_their_unknown_fields() {
        let entries: Result<Vec<_>, _> = EntryReader::new(&two_entries()[..]).collect();
        assert_eq!(entries.unwrap(), [ENTRY, ENTRY]);
        assert_eq!(timestamp(ENTRY), Ok(Some(UnixMillis(2000))));
    }

    #[test]
    fn a_cut_anywhere_in_an_entry_names_it() {
        let input = two_entries();
        for cut in 9..input.len() {
            assert!(matches!(
                error_of(&input[..cut]),
                ReadError::Truncated { entry: 2, offset: 8 }
            ));
        }
        assert!(matches!(error_of(&[0x80]), ReadError::Truncated { entry: 1, offset: 0 }));
    }

    #[test]
    fn the_limit_is_checked_before_the_entry_is_read() {
        assert!(matches!(error_of(&[0x80, 0x80, 0x80, 8]), ReadError::Truncated { .. }));
        assert!(matches!(error_of(&[0x81, 0x80, 0x80, 8]), ReadError::Oversized { .. }));
        assert!(matches!(error_of(&[0x80; 64]), ReadError::Oversized { .. }));
    }

    #[test]
    fn reading_ends_at_a_malformed_pass() {
        let name_not_utf8 = [5, 0x2A, 3, 0x12, 1, 0xFF];
        let input = [&name_not_utf8[..], &two_entries()].concat();
        let results: Vec<_> = EntryReader::new(&input[..]).collect();
        assert!(matches!(results[..], [Err(ReadError::Malformed { entry: 1, .. })]));
    }
}
