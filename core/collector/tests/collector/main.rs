//! The collector and its store, on a disk in memory and under virtual time.

mod acknowledgements;
mod clones;
mod feedback;
mod keys;
mod limits;
mod rig;
mod store;
