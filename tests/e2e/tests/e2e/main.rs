//! End-to-end tests of the real binaries: one module for each topic, linked once.

mod collect;
mod devices;
mod host;
mod models;
mod support;
mod xla_dump;
