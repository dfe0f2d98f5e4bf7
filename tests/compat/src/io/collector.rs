//! What the first release offers in `emberwire_io::collector`.

use std::fmt::Debug;
use std::time::Duration;

use emberwire_core::Millis;
use emberwire_core::receive::Fate;
use emberwire_io::collector::{Collector, Counts, Options};
use emberwire_io::{Disk, Error, Item, Keys, Now, Stats};

use crate::Auto;

structs! {
    Counts { received: Stats, stored: u64, repeated: u64, denied: u64, untracked: u64,
        unwritten: u64, acks: u64, removed_segments: u64, nodes: u64, failing: bool, .. };
    Options { keys: Option<Keys>, segment_bytes: u64, segment_age: Duration, max_bytes: u64,
        max_age: Option<Duration>, records: bool, compilations: bool, .. };
}

implements! {
    for[D, P] impl Collector<D, P> where [D: Auto, P: Auto]: [Auto];
    impl Counts: [Auto + Copy + Debug + Default + Eq];
    impl Options: [Auto + Clone + Debug + Default];
}

methods! {
    for[D, P] impl Collector<D, P> where [D: Disk, P: Clone + PartialEq] {
        fn open(disk: D, options: Options, now: Now) -> Result<Self, Error>;
        fn handle_frame(&mut self, peer: Option<P>, frame: &[u8], now: Now) -> Fate;
        fn verifies(&self, frame: &[u8]) -> bool;
        fn deadline(&self) -> Millis;
        fn handle_timeout(&mut self, now: Now);
        fn flush(&mut self, now: Now);
        fn close(&mut self, now: Now) -> bool;
        fn poll_ack(&mut self) -> Option<(P, Vec<u8>)>;
        fn pop(&mut self) -> Option<Item>;
        fn set_keys(&mut self, keys: Keys, now: Now);
        fn counts(&self) -> Counts;
    }
}
