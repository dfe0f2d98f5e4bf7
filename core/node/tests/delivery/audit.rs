//! Compares what a store holds with what the agents were given.

use std::collections::{BTreeSet, HashSet};

use emberwire_collector::store::Reader;
use emberwire_core::Clock;
use emberwire_host::Stats;
use emberwire_schema::pb::v1::{Loss, loss::Cause};
use emberwire_schema::{Body, UnixMillis};

use crate::disk::{Faults, SimDisk};
use crate::setup::{GENESIS, NODE};
use crate::workload;
use crate::world::World;

pub struct Audit {
    /// The numbers of the stored records, in the store's order.
    pub stored: Vec<usize>,
    pub missing: Vec<usize>,
    pub losses: Vec<Loss>,
    /// Each name under which records were read, with the run that wrote them.
    pub names: BTreeSet<(u32, String)>,
    pub stats: Stats,
}

impl Audit {
    /// Cuts the collector's power, and reads its store. Panics at a wrong or repeated record.
    pub fn of(world: &World) -> Self {
        let audit = Self::of_store(world, world.store(), true);
        assert!(audit.names.iter().all(|(_, name)| name == NODE), "{:?}", audit.names);
        audit
    }

    /// Like [`of`](Self::of), for any store and with any names. A store that has only a part of a
    /// session may lack its best clock, so times are checked only if it `is_whole`.
    pub fn of_store(world: &World, store: &SimDisk, is_whole: bool) -> Self {
        store.kill(true);
        store.set_faults(Faults::default());
        let synced = world.written.iter().filter(|it| it.clock == Clock::Synced && !it.at_risk);
        let synced: HashSet<_> = synced.map(|it| it.run).filter(|_| is_whole).collect();
        let (mut stored, mut losses, mut seen, mut names) =
            (Vec::new(), Vec::new(), HashSet::new(), BTreeSet::new());
        let mut reader = Reader::open(store.mount(), world.setup.collector.keys.clone()).unwrap();
        for record in reader.by_ref().map(Result::unwrap) {
            if let Body::Loss { loss, .. } = record.body {
                losses.push(loss);
                continue;
            }
            let number = workload::number(&record.body);
            let written = &world.written[number];
            assert!(seen.insert(number), "record {number} is stored twice");
            assert_eq!(record.body, written.body);
            if synced.contains(&written.run) {
                assert_eq!(record.time, UnixMillis(GENESIS + written.at), "record {number}");
            }
            names.insert((written.run, record.node.to_string()));
            stored.push(number);
        }
        let missing = (0..world.written.len()).filter(|number| !seen.contains(number)).collect();
        Self { stored, missing, losses, names, stats: reader.stats() }
    }

    /// The records that the store reports as lost for this cause.
    pub fn reported(&self, cause: Cause) -> usize {
        self.losses.iter().filter(|it| it.cause() == cause).map(|it| it.records as usize).sum()
    }

    /// The records that it reports as lost for certain.
    pub fn certainly_lost(&self) -> usize {
        let exact = self.losses.iter().filter(|it| !it.detail.starts_with("at most"));
        exact.map(|it| it.records as usize).sum()
    }

    /// The records that it reports as lost, with those of which it gives only an upper bound.
    pub fn possibly_lost(&self) -> usize {
        let in_words =
            |loss: &Loss| loss.detail.strip_prefix("at most ")?.split(' ').next()?.parse().ok();
        self.losses.iter().map(|loss| in_words(loss).unwrap_or(loss.records as usize)).sum()
    }
}
