//! Links, captures, stores and key files for emberwire.
