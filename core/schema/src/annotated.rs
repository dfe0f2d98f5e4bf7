//! A record together with what its exhaustive types have no room for.

use std::ops::Deref;

use crate::record::Record;

/// A [`Record`] with all that is known about it.
///
/// Programs build and match `Record`, `Sample`, `Layout`, `MetricInfo` and the version 1 messages
/// field by field, so those cannot grow. Any further fact about a record, such as its node's labels,
/// becomes a field of this type. `record` alone is always the version 1 view.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Annotated {
    /// The record as the first release knows it.
    pub record: Record,
}

impl From<Record> for Annotated {
    fn from(record: Record) -> Self {
        Self { record }
    }
}

impl Deref for Annotated {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}
