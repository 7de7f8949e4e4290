//! Tables of raw cells, and their conversion to numbers.
//!
//! [`Records`](frame::Records) keeps each `column` as it was typed. A `profile` of a column says what it holds, and a
//! `schema` stores the `encoding` that was chosen for each column. The CSV reader and the steps on records share all
//! of this.

pub(crate) mod column;
pub(crate) mod dates;
pub(crate) mod dictionary;
pub(crate) mod encoding;
pub(crate) mod frame;
mod json;
pub(crate) mod missing;
pub(crate) mod names;
pub(crate) mod numbers;
pub(crate) mod plausible;
pub(crate) mod profile;
pub(crate) mod schema;
pub(crate) mod spelling;
