//! Reading records from a link, a capture or a store.

mod input;
mod stream;

use std::time::Duration;

use emberwire_schema::Record;
pub use stream::Stream;

use crate::store::Reader;
use crate::{Directory, Endpoint, Error, Item, Keys, Link, Stats};

/// How a [`Source`] reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SourceOptions {
    /// Accept only frames that these keys open. A store's unsealed frames are read all the same:
    /// they are from before the fleet had keys.
    pub keys: Option<Keys>,
    /// With keys, accept unsealed frames too.
    pub allow_unsealed: bool,
    /// Yield an [`Item::Frame`] for each frame that passes its check.
    pub frames: bool,
    /// Go on reading a store as it grows.
    pub follow: bool,
}

/// The records on a link, in a file or in a store. On a link it is a passive listener, and
/// acknowledges nothing.
///
/// As an iterator it blocks, and passes over text and notices. [`poll`](Self::poll) does neither.
pub struct Source(Kind);

enum Kind {
    Stream(Box<Stream>),
    Store(Box<Reader<Directory>>),
}

impl Source {
    /// Opens a link. A regular file or a store is first read once for its clock anchors.
    pub fn open(link: &Link, options: &SourceOptions) -> Result<Self, Error> {
        Ok(Self(match &link.endpoint {
            Endpoint::File(path) if path.is_dir() => {
                Kind::Store(Reader::open_path(path, options)?.into())
            }
            _ => Kind::Stream(Stream::open(link, options)?.into()),
        }))
    }

    /// The next item, or [`Item::Idle`] if none comes within about `timeout`.
    #[inline]
    pub fn poll(&mut self, timeout: Duration) -> Result<Item, Error> {
        match &mut self.0 {
            Kind::Stream(stream) => stream.poll(timeout),
            Kind::Store(store) => store.poll(timeout),
        }
    }

    /// Stops reading. What is missing is reported in the items that [`poll`](Self::poll) still has.
    pub fn stop(&mut self) {
        match &mut self.0 {
            Kind::Stream(stream) => stream.stop(),
            Kind::Store(store) => store.stop(),
        }
    }

    /// Whether this is a port, a socket or a store that is followed, which has no end.
    pub fn is_live(&self) -> bool {
        match &self.0 {
            Kind::Stream(stream) => stream.is_live(),
            Kind::Store(store) => store.is_live(),
        }
    }

    /// What has been counted so far.
    pub fn stats(&self) -> Stats {
        match &self.0 {
            Kind::Stream(stream) => stream.stats(),
            Kind::Store(store) => store.stats(),
        }
    }

    /// Bytes read and bytes in all, where the size is known.
    pub fn progress(&self) -> Option<(u64, u64)> {
        match &self.0 {
            Kind::Stream(stream) => stream.progress(),
            Kind::Store(store) => Some(store.progress()),
        }
    }
}

impl Iterator for Source {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        next_record(|timeout| self.poll(timeout))
    }
}

/// Polls until there is a record, an error or the end.
#[inline]
pub(crate) fn next_record(
    mut poll: impl FnMut(Duration) -> Result<Item, Error>,
) -> Option<Result<Record, Error>> {
    loop {
        match poll(Duration::MAX) {
            Ok(Item::Record(record)) => return Some(Ok(record)),
            Ok(Item::End) => return None,
            Ok(_) => {}
            Err(error) => return Some(Err(error)),
        }
    }
}
