//! XLA compile entries: reading them from streams and dump directories, and what we note in them.
//!
//! An entry's `timestamp` is the end of its stage. Its passes stand in the order in which they
//! began, and a pass's duration includes those nested in it.

pub mod dump;
mod reader;
mod textproto;

pub use reader::{EntryReader, ReadError, timestamp};

/// The largest encoded entry, in bytes.
pub const MAX_ENTRY_LEN: usize = 16 << 20;

/// Keys of `PassMetrics.kv_metrics`, for what XLA's schema has no field.
pub mod key {
    /// When the pass began, in nanoseconds from the entry's timestamp. Never positive.
    pub const START_NS: &str = "start_ns";
    /// How many passes of the same entry and thread enclose this one.
    pub const DEPTH: &str = "depth";
    /// Which of the stage's threads ran the pass, from 0. Absent when the stage used only one.
    pub const THREAD: &str = "thread";
    /// 1 on a pass that ended with an error, and absent on others.
    pub const FAILED: &str = "failed";
}

/// Keys of `CompilationLogEntry.tag`.
pub mod tag {
    /// `tvm` or `xla`. TVM's stages never overlap, while XLA runs its back-end passes as part of
    /// code generation.
    pub const COMPILER: &str = "compiler";
    /// `hit` on an `END_TO_END` entry that the persistent cache served.
    pub const CACHE: &str = "cache";
    /// The type of the exception, on the `END_TO_END` entry of a compile that failed.
    pub const ERROR: &str = "error";
}
