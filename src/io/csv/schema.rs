//! The columns of a table and their encoding.

use serde::{Deserialize, Serialize};

/// Which columns a [`Table`](super::Table) was made from, and how. Save it with the model, as in
/// `save_model(&(schema, model), path)`, and give it to [`with_schema`](super::CsvReader::with_schema)
/// to read a later file in the same way.
#[derive(Clone, Debug, PartialEq)]
pub struct CsvSchema {
    pub(super) label: Option<String>,
    pub(super) columns: Vec<(String, Encoding)>,
    /// Whether missing values are filled in.
    pub(super) fills: bool,
    /// Whether the labels were all whole numbers, and so were given one spelling.
    pub(super) numeric_labels: bool,
    /// If so, 1.234 is in doubt in a later file that does not show its own decimal mark.
    pub(super) decimal_comma: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Encoding {
    /// With what stands in for a missing one.
    Number { fill: f64 },
    /// The sorted categories.
    OneHot(Vec<String>),
}

impl CsvSchema {
    /// The name of the label's column.
    pub fn label_name(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The name of each feature. An encoded column gives one called `column=category` for each category.
    pub fn feature_names(&self) -> Vec<String> {
        let names = |(name, encoding): &(String, Encoding)| match encoding {
            Encoding::Number { .. } => vec![name.clone()],
            Encoding::OneHot(categories) => {
                categories.iter().map(|category| format!("{name}={category}")).collect()
            }
        };
        self.columns.iter().flat_map(names).collect()
    }
}

saved!(CsvSchema { label: Option<String>, columns: Vec<(String, Encoding)>, fills: bool, numeric_labels: bool, decimal_comma: bool }, |schema| {
    schema.columns.iter().all(|(_, encoding)| match encoding {
        Encoding::Number { fill } => fill.is_finite(),
        Encoding::OneHot(categories) => categories.is_sorted_by(|a, b| a < b),
    })
});
