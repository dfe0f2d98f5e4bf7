//! What a spool has dropped, and the loss records that say so.

use emberwire_core::delivery::Ack;
use emberwire_schema::UnixMillis;
use emberwire_schema::pb::v1::{Loss, loss::Cause};

use super::Entry;

#[derive(Debug, Default)]
pub(crate) struct Dropped {
    /// Frames that made room for newer ones and are not yet counted: number, records and time.
    frames: Vec<(u64, u64, i64)>,
    /// Stretches of files that could not be read.
    pub damaged: usize,
}

impl Dropped {
    pub(super) fn add(&mut self, entry: &Entry) {
        if entry.records > 0 {
            self.frames.push((entry.number(), entry.records, entry.time));
        }
    }

    /// The lowest number of a frame that may or may not be lost.
    pub(super) fn first(&self) -> Option<u64> {
        self.frames.first().map(|&(number, ..)| number)
    }

    pub(super) fn last(&self) -> Option<u64> {
        self.frames.last().map(|&(number, ..)| number)
    }

    pub(super) fn handle_ack(&mut self, ack: &Ack<'_>) {
        self.frames.retain(|(number, ..)| !ack.ranges().any(|range| range.contains(number)));
    }

    /// Counts what is lost. A frame that is `under_way` may yet be stored, so it stays for later.
    pub(super) fn take_losses(&mut self, under_way: impl Fn(u64) -> bool) -> Vec<Loss> {
        let (mut records, mut since, damaged) = (0u64, None, std::mem::take(&mut self.damaged));
        for (_, count, time) in self.frames.extract_if(.., |(number, ..)| !under_way(*number)) {
            (records, since) = (records.saturating_add(count), since.or(Some(time)));
        }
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
        damage.into_iter().chain(overflow).collect()
    }
}
