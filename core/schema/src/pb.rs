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
    /// The project's own messages.
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/emberwire.v1.rs"));
    }
}

#[doc(inline)]
pub use self::emberwire::v1;

/// An encoded `FileDescriptorSet` of all the schemas, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.pb"));
