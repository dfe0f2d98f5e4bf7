//! What a spool has dropped, and the loss records that say so.

use emberwire_schema::UnixMillis;
use emberwire_schema::pb::v1::{Loss, loss::Cause};

use super::Entry;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dropped {
    /// Records that made room for newer ones.
    pub records: u64,
    /// When the oldest of them was made, in seconds since 1970.
    since: Option<i64>,
    /// Stretches of files that could not be read.
    pub damaged: usize,
}

impl Dropped {
    pub(super) fn add(&mut self, entry: &Entry) {
        self.records = self.records.saturating_add(entry.records);
        self.since = self.since.or((entry.records > 0).then_some(entry.time));
    }

    pub fn losses(self) -> impl Iterator<Item = Loss> {
        let Self { records, since, damaged } = self;
        let damage = (damaged > 0).then(|| Loss {
            cause: Cause::Damaged.into(),
            detail: format!("{damaged} damaged stretches of the spool were skipped"),
            ..Loss::default()
        });
        let overflow = (records > 0).then(|| Loss {
            cause: Cause::SpoolFull.into(),
            records,
            since: since.map(|seconds| UnixMillis(seconds.saturating_mul(1000)).into()),
            detail: format!("the spool is full, and its oldest {records} records were dropped"),
        });
        damage.into_iter().chain(overflow)
    }
}
