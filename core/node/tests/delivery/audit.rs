//! Compares what a store holds with what the agent was given.

use std::collections::HashSet;

use emberwire_collector::store::Reader;
use emberwire_core::Clock;
use emberwire_schema::pb::v1::{Loss, loss::Cause};
use emberwire_schema::{Body, UnixMillis};

use crate::workload;
use crate::world::{GENESIS, NODE, World};

pub struct Audit {
    /// The numbers of the stored records, in the store's order.
    pub stored: Vec<usize>,
    pub missing: Vec<usize>,
    pub losses: Vec<Loss>,
}

impl Audit {
    /// Cuts the collector's power, and reads its store. Panics at a wrong or repeated record.
    pub fn of(world: &World) -> Self {
        world.store.kill(true);
        let synced = world.written.iter().filter(|it| it.clock == Clock::Synced && !it.at_risk);
        let synced: HashSet<_> = synced.map(|it| it.boot).collect();
        let (mut stored, mut losses, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for record in Reader::open(world.store.mount(), world.setup.collector.keys.clone()).unwrap()
        {
            let record = record.unwrap();
            if let Body::Loss { loss, .. } = record.body {
                losses.push(loss);
                continue;
            }
            let number = workload::number(&record.body);
            let written = &world.written[number];
            assert!(seen.insert(number), "record {number} is stored twice");
            assert_eq!((&*record.node, &record.body), (NODE, &written.body));
            if synced.contains(&written.boot) {
                assert_eq!(record.time, UnixMillis(GENESIS + written.at), "record {number}");
            }
            stored.push(number);
        }
        let missing = (0..world.written.len()).filter(|number| !seen.contains(number)).collect();
        Self { stored, missing, losses }
    }

    /// Records that the store reports as lost for this cause.
    pub fn reported(&self, cause: Cause) -> usize {
        self.losses.iter().filter(|it| it.cause() == cause).map(|it| it.records as usize).sum()
    }
}
