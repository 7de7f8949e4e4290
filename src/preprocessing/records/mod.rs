//! The steps that turn [`Records`](crate::Records) and documents into numbers.

pub(super) mod columns;
mod kinds;
mod schema;
pub(super) mod table_encoder;
mod vectorizers;
