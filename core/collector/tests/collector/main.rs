//! The collector and its store, on a disk in memory and under virtual time.

mod acknowledgements;
mod clones;
mod faults;
mod feedback;
mod keys;
mod limits;
mod lost_segments;
mod retention;
mod rig;
mod store;
