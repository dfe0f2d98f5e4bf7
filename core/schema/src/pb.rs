//! Types generated from the `.proto` files. Intel's messages have no package, so they stand here.
#![allow(missing_docs, clippy::large_enum_variant)]

include!(concat!(env!("OUT_DIR"), "/_.rs"));

/// XLA's compile metrics.
pub mod xla {
    include!(concat!(env!("OUT_DIR"), "/xla.rs"));
}

// prost refers to other packages by relative path, so the module tree follows the package names.
#[doc(hidden)]
pub mod emberwire {
    /// The project's own messages, with everything that this release can report.
    ///
    /// Later releases add fields, cases and values, so no type here can be matched exhaustively:
    ///
    /// ```compile_fail,E0638
    /// let emberwire_schema::pb::current::Version { component, version } = Default::default();
    /// ```
    ///
    /// ```compile_fail,E0004
    /// use emberwire_schema::pb::current::reading::Result::{self, Absent, Value};
    /// fn is_value(result: Result) -> bool {
    ///     match result { Value(_) => true, Absent(_) => false }
    /// }
    /// ```
    ///
    /// ```compile_fail,E0004
    /// use emberwire_schema::pb::current::Clock::{self, Estimated, Synced, Unsynced};
    /// fn is_synced(clock: Clock) -> bool {
    ///     match clock { Synced => true, Unsynced | Estimated => false }
    /// }
    /// ```
    pub mod current {
        include!(concat!(env!("OUT_DIR"), "/emberwire.current.rs"));
    }

    /// The messages of the first release: a frozen subset of [`current`], read from the same bytes.
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/emberwire.v1.rs"));
    }
}

#[doc(inline)]
pub use self::emberwire::{current, v1};

/// An encoded `FileDescriptorSet` of all the schemas, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.pb"));
