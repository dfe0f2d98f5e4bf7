//! Tells which format a file, a directory or standard input is in.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use emberwire_schema::xla::{self, dump};
use emberwire_schema::{csv, text};

/// Bytes that are looked at to tell what a file without a telling name holds.
const SNIFF_BYTES: usize = 8 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ImportFormat {
    /// A sample CSV.
    Csv,
    /// Length-delimited `xla.CompilationLogEntry`.
    Entries,
    /// An XLA dump directory.
    Dump,
}

impl ImportFormat {
    /// What `name` holds, by its extension or else its first bytes. Frames are none of these.
    pub fn of(name: &str) -> Option<Self> {
        let path = Path::new(name);
        if name == "-" {
            return Self::sniff(io::stdin().lock().fill_buf().ok()?);
        }
        if path.is_dir() {
            let listing = dump::list(path).ok()?;
            return (listing.modules.len() + listing.unfinished.len() > 0).then_some(Self::Dump);
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            _ if name.contains("://") => None,
            Some("csv" | "tsv") => Some(Self::Csv),
            Some("pb" | "binpb") => Some(Self::Entries),
            // What is read from a pipe or a port cannot be put back.
            _ if !path.is_file() => None,
            _ => {
                let mut start = Vec::new();
                File::open(path).ok()?.take(SNIFF_BYTES as u64).read_to_end(&mut start).ok()?;
                Self::sniff(&start)
            }
        }
    }

    fn sniff(start: &[u8]) -> Option<Self> {
        if csv::Reader::new(start, csv::Options::default()).is_ok()
            && !text::decode(start).contains('\0')
        {
            return Some(Self::Csv);
        }
        // An entry may be longer than what is at hand, but it opens with its timestamp
        // (field 1, key 0x0a, whose seconds have key 0x08) and its stage (field 2, key 0x10).
        let mut entry = start;
        prost::decode_length_delimiter(&mut entry).ok()?;
        let [0x0a, length @ 2..=12, 0x08, ..] = *entry else { return None };
        let (time, rest) = entry.split_at_checked(2 + usize::from(length))?;
        (xla::timestamp(time).is_ok() && matches!(rest, [0x10, 1..=4, ..])).then_some(Self::Entries)
    }
}
