//! Reading records from a link, a capture or a store.

use std::time::Duration;

use emberwire_host::{
    Directory, Endpoint, Error, Item, Link, LinkReader, ReadEvent, SourceOptions, Stats,
    next_record,
};
use emberwire_schema::Record;

use crate::store::Reader;

/// The records on a link, in a file or in a store. On a link it is a passive listener, and
/// acknowledges nothing.
///
/// As an iterator it blocks, and passes over text and notices. [`poll_event`](Self::poll_event)
/// does neither.
pub struct Source(Kind);

enum Kind {
    Stream(Box<LinkReader>),
    Store(Box<Reader<Directory>>),
}

impl Source {
    /// Opens a link. A regular file or a store is first read once for its clock anchors.
    pub fn open(link: &Link, options: &SourceOptions) -> Result<Self, Error> {
        Ok(Self(match &link.endpoint {
            Endpoint::File(path) if path.is_dir() => {
                Kind::Store(Reader::open_path(path, options)?.into())
            }
            _ => Kind::Stream(LinkReader::open(link, options)?.into()),
        }))
    }

    /// Like [`poll_event`](Self::poll_event), but with notices in words.
    #[inline]
    pub fn poll(&mut self, timeout: Duration) -> Result<Item, Error> {
        Item::worded(self.poll_event(timeout))
    }

    /// Returns the next event, or [`ReadEvent::Idle`] if none comes within about `timeout`.
    #[inline]
    pub fn poll_event(&mut self, timeout: Duration) -> Result<ReadEvent, Error> {
        match &mut self.0 {
            Kind::Stream(stream) => stream.poll_event(timeout),
            Kind::Store(store) => store.poll_event(timeout),
        }
    }

    /// Stops reading. The events that are still to be polled report what is missing.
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
