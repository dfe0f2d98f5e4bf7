//! The programs of today against those of the first release. See `docs/compatibility.md`.

mod interop;
mod programs;
mod surface;
