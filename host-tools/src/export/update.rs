//! What a destination of pushed data is given.

use emberwire_schema::Record;

/// A record, and what it says about its series.
#[derive(Clone, Debug)]
pub(super) struct Update {
    pub record: Record,
    pub origin: UpdateOrigin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UpdateOrigin {
    /// A node sent it. Only such a record is a loss if the destination refuses it.
    Received,
    /// It repeats the state of an alert.
    Restated,
    /// Its series have ended. Its values mean nothing.
    Ended,
}

impl From<Record> for Update {
    fn from(record: Record) -> Self {
        Self { record, origin: UpdateOrigin::Received }
    }
}
