//! The promises of store and forward, tested on the real uplink and collector under virtual time.

mod acknowledgements;
mod audit;
mod congestion;
mod copies;
mod disk;
mod disk_faults;
mod edge;
mod pacing;
mod seeds;
mod setup;
mod spool;
mod workload;
mod world;
