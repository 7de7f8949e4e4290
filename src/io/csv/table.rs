//! What a CSV file is read into.

use ndarray::Array2;

use super::CsvSchema;
use crate::error::{Error, Result};

/// The features and labels of a CSV file.
#[derive(Clone, Debug)]
pub struct Table {
    pub(super) features: Array2<f64>,
    pub(super) labels: Option<Vec<String>>,
    pub(super) schema: CsvSchema,
    pub(super) dropped_rows: Vec<usize>,
}

impl Table {
    /// The features.
    pub fn features(&self) -> &Array2<f64> {
        &self.features
    }

    /// The features, owned.
    pub fn into_features(self) -> Array2<f64> {
        self.features
    }

    /// The labels as text. If all are whole numbers, each has one spelling, so that `+1` and `1.0` are `1`.
    ///
    /// # Errors
    /// If the file has none.
    pub fn labels(&self) -> Result<&[String]> {
        self.labels.as_deref().ok_or_else(|| {
            Error::unsupported("the table has no labels", "name their column with `with_label`")
        })
    }

    /// The labels as numbers.
    ///
    /// # Errors
    /// If the file has none, or one is text.
    pub fn numeric_labels(&self) -> Result<Vec<f64>> {
        let number = |label: &String| {
            super::numbers::parse(label, self.schema.decimal_comma).ok_or_else(|| {
                Error::unsupported(format!("the label {label:?} is not a number"), "use `labels`")
            })
        };
        self.labels()?.iter().map(number).collect()
    }

    /// The name of each column of the features.
    pub fn feature_names(&self) -> Vec<String> {
        self.schema.feature_names()
    }

    /// How the columns were read.
    pub fn schema(&self) -> &CsvSchema {
        &self.schema
    }

    /// The rows of data, counted from 0, that were left out for a missing value.
    pub fn dropped_rows(&self) -> &[usize] {
        &self.dropped_rows
    }
}
