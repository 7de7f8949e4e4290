//! The input of a formula whose model starts with steps on records.
//!
//! A formula takes only numbers. So its input is the outputs of those steps side by side, with categories as codes, and
//! a [`RecordInput`] describes how each part of it is computed from a record.

use std::sync::Arc;

use crate::{error::Result, linalg::CsrMatrix, records::schema::CsvSchema};

/// A fitted vectoriser.
pub(crate) trait TermCounter: Send + Sync {
    /// The name of the column of text, or `None` for the only column.
    fn column(&self) -> Option<&str>;

    /// The term of each output column, if there is a vocabulary.
    #[cfg(feature = "onnx")]
    fn vocabulary(&self) -> Option<&[String]>;

    fn output_width(&self) -> Result<usize>;

    /// A sparse row of counts for each of the `documents`.
    fn counts(&self, documents: &[&str]) -> Result<CsrMatrix>;
}

#[derive(Clone)]
pub(crate) enum RecordInput {
    Columns(CsvSchema),
    Text(Arc<dyn TermCounter>),
}

impl RecordInput {
    pub(crate) fn width(&self) -> Result<usize> {
        match self {
            Self::Columns(schema) => Ok(schema.width()),
            Self::Text(counter) => counter.output_width(),
        }
    }
}
