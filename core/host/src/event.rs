//! What a reader of frames hands to its caller.

use std::time::Duration;

use emberwire_core::receive::Arrival;
use emberwire_core::{Form, Origin, Role, SessionId};
use emberwire_schema::Record;

use crate::error::Error;
use crate::notice::Notice;

/// What a [`Receiver`](crate::Receiver), or anything that is built on one, has for its caller.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ReadEvent {
    /// A record.
    Record(Record),
    /// Plain text that was on a serial line, with its line ends.
    Text(String),
    /// Something that the operator should hear of, such as a wrong key. Each is given once.
    Notice(Notice),
    /// A frame, ahead of the records that it completes. It is given only if the options ask for it.
    Frame(FrameInfo),
    /// Nothing came in time.
    Idle,
    /// Nothing more will come.
    End,
}

/// A [`ReadEvent`] whose notice is already put into words.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Item {
    /// A record.
    Record(Record),
    /// Plain text that was on a serial line, with its line ends.
    Text(String),
    /// The text of [`Notice::with_advice`].
    Notice(String),
    /// A frame, ahead of the records that it completes. It is given only if the options ask for it.
    Frame(FrameInfo),
    /// Nothing came in time.
    Idle,
    /// Nothing more will come.
    End,
}

impl From<ReadEvent> for Item {
    #[inline]
    fn from(event: ReadEvent) -> Self {
        match event {
            ReadEvent::Record(record) => Self::Record(record),
            ReadEvent::Text(text) => Self::Text(text),
            ReadEvent::Notice(notice) => Self::Notice(notice.with_advice()),
            ReadEvent::Frame(frame) => Self::Frame(frame),
            ReadEvent::Idle => Self::Idle,
            ReadEvent::End => Self::End,
        }
    }
}

impl Item {
    /// Puts the result of a `poll_event` into words, as the `poll` beside it returns it.
    #[inline]
    pub fn worded(polled: Result<ReadEvent, Error>) -> Result<Self, Error> {
        polled.map(Self::from).map_err(|error| match error {
            Error::Rejected { input, reason } => {
                Error::Unreadable { input, cause: reason.with_advice() }
            }
            other => other,
        })
    }
}

/// Calls `poll` until it gives a record, an error or the end. This is a reader's `Iterator::next`.
#[inline]
pub fn next_record(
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

/// A frame that has passed its check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameInfo {
    /// Its sender's name.
    pub node: Box<str>,
    /// Its sender's session.
    pub session: SessionId,
    /// How it is wrapped.
    pub form: Form,
    /// What it carries.
    pub role: Role,
    /// Its counter, unless it is bare.
    pub counter: Option<u32>,
    /// Its bytes as a datagram: header, packet and check.
    pub len: u16,
    /// Its bytes on a byte stream, with COBS and the delimiter.
    pub stream_len: u16,
    /// Whether it came earlier, and had to wait for its catalog or keyframe.
    pub was_held: bool,
}

impl FrameInfo {
    pub(crate) fn new(origin: &Origin<'_>, arrival: &Arrival<'_>) -> Self {
        let Arrival { bytes, counter, role, sealed, was_held, .. } = *arrival;
        let form = match counter {
            None => Form::Bare,
            Some(_) if sealed => Form::Sealed,
            Some(_) => Form::Tagged,
        };
        let mut stream = Vec::new();
        crate::framing::append_frame(&mut stream, bytes);
        let (node, session) = (origin.node.into(), origin.session);
        let (len, stream_len) = (bytes.len() as u16, stream.len() as u16);
        Self { node, session, form, role, counter, len, stream_len, was_held }
    }
}
