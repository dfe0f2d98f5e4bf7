//! Gets as much of a batch as can be into a server that refuses a whole request for one sample.

use std::collections::HashMap;
use std::sync::Arc;

use emberwire_schema::UnixMillis;

use super::client::{Answer, Refusal, Server};
use super::request::{WriteRequest, fingerprint};
use crate::export::control::Stopped;
use crate::export::pump::Destination;
use crate::export::series::Subject;
use crate::export::tally::{SkipReason, Tally};
use crate::export::update::{Update, UpdateOrigin};

/// The most subjects whose newest time is remembered. Forgetting costs requests, and no data.
const MAX_SUBJECTS: usize = 500_000;

pub(super) struct RemoteWrite<S> {
    server: S,
    tally: Arc<Tally>,
    /// The newest time that has been sent, by the fingerprint of node and subject.
    newest: HashMap<u64, UnixMillis>,
}

/// What is known about the records of a request.
#[derive(Clone, Copy)]
struct BatchFacts {
    /// Each record is no newer than one of its subject that has been sent, as in a backlog.
    late: bool,
    /// The records that are too old for the server have been taken out.
    too_old_removed: bool,
}

impl<S: Server> RemoteWrite<S> {
    pub fn new(server: S, tally: Arc<Tally>) -> Self {
        Self { server, tally, newest: HashMap::new() }
    }

    /// No request is ever repeated: what follows a refusal leaves out at least one record.
    fn send(&mut self, records: &[Update], facts: BatchFacts) -> Result<(), Stopped> {
        let request = WriteRequest::of(records);
        if request.is_empty() {
            return Ok(());
        }
        let Answer::Refused { refusal, server_said } = self.server.send(&request)? else {
            self.tally.counts().sent += request.samples();
            return Ok(());
        };
        let reason = match refusal {
            Refusal::TooOld => SkipReason::TooOld,
            Refusal::OutOfOrder => SkipReason::OutOfOrder,
            Refusal::Conflict | Refusal::Request => SkipReason::Rejected,
        };
        let all_alike =
            refusal == Refusal::Request || (refusal == Refusal::OutOfOrder && facts.late);
        let (skipped, rest) = match refusal {
            _ if all_alike || records.len() == 1 => records.split_at(records.len()),
            Refusal::TooOld if !facts.too_old_removed => records.split_at(self.too_old(records)?),
            _ => {
                // The older half goes first, or the newer would put it out of order.
                let (older, newer) = records.split_at(records.len() / 2);
                self.send(older, facts)?;
                return self.send(newer, facts);
            }
        };
        for update in skipped.iter().filter(|update| update.origin == UpdateOrigin::Received) {
            self.tally.skip(&update.record.node, 1, reason, &server_said);
        }
        self.send(rest, BatchFacts { too_old_removed: true, ..facts })
    }

    /// Counts the `records` that are too old for the server, given that at least the oldest one is.
    ///
    /// Trying the records themselves would not do: the first to be accepted would put the older
    /// ones of its series out of order.
    fn too_old(&mut self, records: &[Update]) -> Result<usize, Stopped> {
        let (mut old, mut young) = (0, records.len());
        // After a long outage all of them are, which the newest shows at once.
        let mut next = young - 1;
        while next > old {
            match self.server.send(&WriteRequest::probe(records[next].record.time))? {
                Answer::Refused { refusal: Refusal::TooOld, .. } => old = next,
                _ => young = next,
            }
            next = old.midpoint(young);
        }
        Ok(old + 1)
    }
}

impl<S: Server + Send + 'static> Destination for RemoteWrite<S> {
    fn deliver(&mut self, mut updates: Vec<Update>) -> Result<(), Stopped> {
        if self.newest.len() > MAX_SUBJECTS {
            self.newest.clear();
        }
        updates.sort_by_key(|update| update.record.time);
        let subject =
            |Update { record, .. }: &Update| fingerprint((&record.node, Subject::of(record)));
        // A server without a window for late samples then refuses only those.
        let (late, fresh): (Vec<_>, Vec<_>) = updates.into_iter().partition(|update| {
            self.newest.get(&subject(update)).is_some_and(|newest| update.record.time <= *newest)
        });
        self.send(&fresh, BatchFacts { late: false, too_old_removed: false })?;
        self.newest.extend(fresh.iter().map(|update| (subject(update), update.record.time)));
        self.send(&late, BatchFacts { late: true, too_old_removed: false })
    }
}
