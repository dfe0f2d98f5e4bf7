//! Telling the operator what the relay cannot pass on, on stderr and under the box's own name.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use emberwire_schema::Body;
use emberwire_schema::pb::v1::{Loss, event::Kind, loss::Cause};

use crate::log::say;
use crate::outbox::Outbox;

/// Most different notices. A sender without a key can make up any number of names.
const MAX_NOTICES: usize = 256;

pub struct Reporter {
    outbox: Outbox,
    told: HashSet<String>,
    /// The dropped records that are not yet reported.
    dropped: Option<Dropped>,
}

struct Dropped {
    records: u64,
    since: Instant,
    /// Why the first of them was dropped.
    cause: String,
}

impl Reporter {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, told: HashSet::new(), dropped: None }
    }

    /// Prints a notice, and sends it as an event.
    pub fn tell(&self, notice: &str) {
        say!("relay: {notice}");
        self.outbox.event("", Kind::Notice, "relay", notice);
    }

    /// Like [`tell`](Self::tell), unless this notice has been given.
    pub fn tell_once(&mut self, notice: &str) {
        if self.told.len() < MAX_NOTICES && !self.told.contains(notice) {
            self.told.insert(notice.into());
            self.tell(notice);
        }
    }

    /// Counts a record that cannot be passed on.
    pub fn drop_record(&mut self, cause: &str) {
        let first = || Dropped { records: 0, since: Instant::now(), cause: cause.into() };
        self.dropped.get_or_insert_with(first).records += 1;
    }

    /// Sends a loss record for the dropped records, if the first was dropped `age` ago.
    pub fn report_dropped(&mut self, age: Duration) {
        if let Some(Dropped { records, cause, .. }) =
            self.dropped.take_if(|dropped| dropped.since.elapsed() >= age)
        {
            say!("relay: {records} of its records were dropped: {cause}");
            let detail = format!("not relayed: {cause}");
            let loss = Loss { cause: Cause::Rejected.into(), records, since: None, detail };
            self.outbox.send(Body::Loss { device: String::new(), loss });
        }
    }
}
