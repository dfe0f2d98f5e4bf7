//! The library's way in: a source's records as protobuf messages.

use std::path::Path;

use emberwire_collector::Source;
use emberwire_host::{Keys, Link, LinkError, SourceOptions};
use emberwire_schema::Annotated;
use emberwire_schema::pb::{current, v1};

/// Why a source or one of its records cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source's name is no valid link.
    #[error(transparent)]
    Link(#[from] LinkError),
    /// The source or the key file cannot be read.
    #[error(transparent)]
    Source(#[from] emberwire_host::Error),
    /// A node sent a compile entry that is not valid protobuf. The records after it can be read.
    #[error("malformed compile entry: {0}")]
    Entry(#[from] prost::DecodeError),
}

/// An iterator over a source's records as version 1 has them. On a live link it waits for them.
///
/// A kind of record that version 1 lacks comes without a `body`. [`current`](Self::current) has all.
/// Damaged frames are skipped, and what is missing comes as `Loss` records.
pub struct Records(Source);

impl Records {
    /// Opens a capture file, a store directory, a link such as `udp://127.0.0.1:7355`, or `-`.
    pub fn open(source: impl AsRef<Path>) -> Result<Self, Error> {
        Self::with_options(source.as_ref(), &SourceOptions::default())
    }

    /// Opens a source of sealed frames.
    pub fn open_sealed(
        source: impl AsRef<Path>,
        key_file: impl AsRef<Path>,
    ) -> Result<Self, Error> {
        let mut options = SourceOptions::default();
        options.keys = Some(Keys::load(key_file.as_ref())?);
        Self::with_options(source.as_ref(), &options)
    }

    /// The records in the current schema, which has all that this release can read.
    pub fn current(self) -> CurrentRecords {
        CurrentRecords(self.0)
    }

    fn with_options(source: &Path, options: &SourceOptions) -> Result<Self, Error> {
        let link = source.to_str().map_or_else(|| Ok(Link::from(source.to_owned())), str::parse)?;
        Ok(Self(Source::open(&link, options)?))
    }
}

impl Iterator for Records {
    type Item = Result<v1::Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|record| Ok(record?.to_message()?))
    }
}

/// Like [`Records`], but its messages gain fields and kinds in later releases.
pub struct CurrentRecords(Source);

impl Iterator for CurrentRecords {
    type Item = Result<current::Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|record| Ok(Annotated::from(record?).to_current_message()?))
    }
}

#[cfg(test)]
mod tests {
    use emberwire_host::{CaptureWriter, EncodeOptions};
    use emberwire_schema::{Body, Metric};

    use super::*;
    use crate::testing::{record, sample_of};

    #[test]
    fn a_capture_gives_its_messages_and_goes_on_after_a_malformed_entry() {
        let sample = record("box", 1000, sample_of("gpu", &[(Metric::POWER, 7500.into())]));
        let file = tempfile::NamedTempFile::new().unwrap();
        for record in [record("box", 0, Body::Compilation(vec![0x42, 1, 0xff])), sample.clone()] {
            let mut capture = CaptureWriter::new(&file, EncodeOptions::default());
            capture.write(&record).unwrap();
            capture.finish().unwrap();
        }
        let read: Vec<_> = Records::open(&file).unwrap().collect();
        assert!(
            matches!(&read[..], [Err(Error::Entry(_)), Ok(m)] if *m == sample.to_message().unwrap())
        );
        let expected = Annotated::from(sample).to_current_message().unwrap();
        let read: Vec<_> = Records::open(&file).unwrap().current().collect();
        assert!(matches!(&read[..], [Err(Error::Entry(_)), Ok(m)] if *m == expected));
    }
}
