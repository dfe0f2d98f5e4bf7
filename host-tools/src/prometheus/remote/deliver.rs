//! Gets as much of a batch as can be into a server that refuses a whole request for one sample.

use std::collections::HashMap;
use std::sync::Arc;

use emberwire_schema::{Record, UnixMillis};

use super::client::{Refusal, Server};
use super::request::{WriteRequest, fingerprint};
use super::{Reason, Shared, Stopped};
use crate::prometheus::series::Stream;

/// Streams whose newest time is remembered. Forgetting costs requests, and no data.
const MAX_STREAMS: usize = 500_000;

pub(super) struct Courier<S> {
    server: S,
    shared: Arc<Shared>,
    /// The newest time that each stream has been sent with.
    newest: HashMap<u64, UnixMillis>,
}

/// What is known about the records of a request.
#[derive(Clone, Copy)]
struct Known {
    /// Each is behind one that has been sent: a backlog.
    late: bool,
    /// Those that are too old have been taken out.
    sifted: bool,
}

impl<S: Server> Courier<S> {
    pub fn new(server: S, shared: Arc<Shared>) -> Self {
        Self { server, shared, newest: HashMap::new() }
    }

    /// Returns once each record has been accepted, or skipped and counted.
    pub fn deliver(&mut self, mut records: Vec<Record>) -> Result<(), Stopped> {
        if self.newest.len() > MAX_STREAMS {
            self.newest.clear();
        }
        records.sort_by_key(|record| record.time);
        let stream = |record: &Record| fingerprint((&record.node, Stream::of(record)));
        // A server without a window for late samples then refuses only those.
        let (late, fresh): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| {
            self.newest.get(&stream(record)).is_some_and(|t| record.time <= *t)
        });
        self.send(&fresh, Known { late: false, sifted: false })?;
        self.newest.extend(fresh.iter().map(|record| (stream(record), record.time)));
        self.send(&late, Known { late: true, sifted: false })
    }

    /// No request is ever repeated: what follows a refusal leaves out at least one record.
    fn send(&mut self, records: &[Record], known: Known) -> Result<(), Stopped> {
        let request = WriteRequest::of(records);
        if request.samples() == 0 {
            return Ok(());
        }
        let Err((refusal, words)) = self.server.send(&request)? else {
            self.shared.counters().sent += request.samples();
            return Ok(());
        };
        let reason = match refusal {
            Refusal::TooOld => Reason::TooOld,
            Refusal::OutOfOrder => Reason::OutOfOrder,
            Refusal::Conflict | Refusal::Request => Reason::Rejected,
        };
        let all_alike =
            refusal == Refusal::Request || (refusal == Refusal::OutOfOrder && known.late);
        let (skipped, rest) = match refusal {
            _ if all_alike || records.len() == 1 => records.split_at(records.len()),
            Refusal::TooOld if !known.sifted => records.split_at(self.too_old(records)?),
            _ => {
                // The older half goes first, or the newer would put it out of order.
                let (older, newer) = records.split_at(records.len() / 2);
                self.send(older, known)?;
                return self.send(newer, known);
            }
        };
        skipped.iter().for_each(|record| self.shared.skip(&record.node, 1, reason, &words));
        self.send(rest, Known { sifted: true, ..known })
    }

    /// How many of `records`, the oldest of which is known to be, are too old for the server.
    ///
    /// Trying the records themselves would not do: the first to be accepted would put the older
    /// ones of its series out of order.
    fn too_old(&mut self, records: &[Record]) -> Result<usize, Stopped> {
        let (mut old, mut young) = (0, records.len());
        // After a long outage all of them are, which the newest shows at once.
        let mut next = young - 1;
        while next > old {
            match self.server.send(&WriteRequest::probe(records[next].time))? {
                Err((Refusal::TooOld, _)) => old = next,
                _ => young = next,
            }
            next = old.midpoint(young);
        }
        Ok(old + 1)
    }
}
