//! Rows that are kept in a temporary file.

pub(crate) mod spool;
pub(crate) mod store;
