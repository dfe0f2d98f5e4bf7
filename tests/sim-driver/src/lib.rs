//! A simulated GPU driver, which the real Level Zero loader loads through `ZE_ENABLE_ALT_DRIVERS`.
//!
//! By itself it shows one healthy card under a changing load. `EMBERWIRE_SIM_SCRIPT` may name a TOML
//! file that says otherwise, and which is read again whenever it changes: `script.rs` has the keys.
//!
//! That card does all that the specification allows. A card with a `profile` has the gaps and the
//! quirks of one family of Intel's instead: `profile.rs` lists them.
//!
//! It is strict. A caller that breaks one of Sysman's rules is aborted, with the rule on stderr.
#![allow(unsafe_code, reason = "the loader calls it through the C ABI")]

mod device;
mod parts;
mod profile;
mod script;
mod tables;
mod world;
