//! The promises of store and forward, tested on the real uplink and collector under virtual time.

mod audit;
mod disk;
mod net;
mod pacing;
mod seeds;
mod spool;
mod workload;
mod world;
