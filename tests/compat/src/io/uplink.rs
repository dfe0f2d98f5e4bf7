//! What the first release offers in `emberwire_io::uplink`.

use std::fmt::Debug;
use std::sync::Arc;

use emberwire_core::{Anchor, Millis};
use emberwire_io::uplink::{NodeId, SpoolOptions, Transmit, Uplink, spooled_node};
use emberwire_io::{Disk, EncodeOptions, Error, Link};
use emberwire_schema::{Body, UnixMillis};

use crate::Auto;

structs! {
    SpoolOptions { limit: u64, sync_every: u32, .. };
}

enums! {
    Transmit { Frame(Arc<[u8]>), Wait(Option<Millis>) };
}

implements! {
    impl NodeId: [Auto + Copy + Debug + Eq];
    impl SpoolOptions: [Auto + Copy + Debug + Default];
    impl Transmit: [Auto + Clone + Debug + Eq];
    for[D] impl Uplink<D> where [D: Auto]: [Auto];
}

functions! {
    fn spooled_node(disk: &impl Disk) -> Result<Option<String>, Error>;
}

methods! {
    for[D] impl Uplink<D> where [D: Disk] {
        fn new(links: &[Link]) -> Self;
        fn add_node(&mut self, name: &str, options: &EncodeOptions,
            spool: Option<(D, SpoolOptions)>, wall: UnixMillis) -> Result<NodeId, Error>;
        fn set_anchor(&mut self, node: NodeId, anchor: Anchor);
        fn write(&mut self, node: NodeId, now: Millis, at: Millis, body: &Body);
        fn deadline(&self) -> Option<Millis>;
        fn handle_timeout(&mut self, now: Millis);
        fn handle_connect(&mut self, now: Millis);
        fn handle_reply(&mut self, link: usize, frame: &[u8], now: Millis) -> bool;
        fn poll_transmit(&mut self, link: usize, now: Millis) -> Transmit;
        fn queued(&self, link: usize) -> usize;
        fn is_crowded(&self, link: usize) -> bool;
        fn take_dropped(&mut self, link: usize) -> u64;
        fn is_backed_off(&self, link: usize) -> bool;
        fn is_acknowledged(&self) -> bool;
        fn take_warnings(&mut self) -> Vec<String>;
        fn close(&mut self, now: Millis);
        fn put_away(&mut self) -> Result<(), Error>;
    }
}
