//! End-to-end tests of the real binaries: one module for each topic, linked once.

mod collect;
mod compat;
mod compile_rig;
mod devices;
mod firmware;
mod golden;
mod hooks;
mod host;
mod ingest;
mod manual;
mod models;
mod relay;
mod serial;
mod support;
mod xla_dump;
mod xla_watch;
