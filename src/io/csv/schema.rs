//! The columns of a table and their encoding.

use std::{collections::HashMap, fmt::Display};

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::{
    missing::Missing,
    numbers::parse,
    spelling::{MissingWords, composed, find_category, loose},
};
use crate::{
    error::{Error, Result},
    io::input::lines::quoted,
};

/// The columns that a [`Table`](super::Table) was read from, and how each was encoded.
///
/// Save it with the model, as in `save_model(&(schema, model), path)`. Pass it to
/// [`with_schema`](super::CsvReader::with_schema) to read a later file in the same way, or encode a single record with
/// [`encode_record`](Self::encode_record).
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
    /// Whether missing values become NaN.
    pub(super) keeps_missing: bool,
    pub(super) missing_words: Option<Vec<String>>,
    /// The sorted labels, unless they are to be taken as typed.
    pub(super) labels: Option<Vec<String>>,
}

/// Categories are sorted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Encoding {
    /// With what stands in for a missing one.
    Number {
        fill: f64,
    },
    OneHot(Vec<String>),
    /// One-hot, without a feature for the category at `reference`.
    Dummies {
        categories: Vec<String>,
        reference: usize,
    },
    /// The place of the category, or their number for a new one.
    Codes(Vec<String>),
    /// Prose, which gives no feature.
    Text,
}

impl Encoding {
    pub(super) fn categories(&self) -> Option<&[String]> {
        match self {
            Self::OneHot(categories) | Self::Dummies { categories, .. } | Self::Codes(categories) => {
                Some(categories)
            }
            Self::Number { .. } | Self::Text => None,
        }
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::Number { .. } | Self::Codes(_) => 1,
            Self::OneHot(categories) => categories.len(),
            Self::Dummies { categories, .. } => categories.len() - 1,
            Self::Text => 0,
        }
    }

    /// For each feature, the category that it marks, if it marks one.
    fn marked(&self) -> Vec<Option<&String>> {
        match self {
            Self::Number { .. } | Self::Codes(_) => vec![None],
            Self::OneHot(categories) => categories.iter().map(Some).collect(),
            Self::Dummies { categories, reference } => {
                categories[..*reference].iter().chain(&categories[reference + 1..]).map(Some).collect()
            }
            Self::Text => Vec::new(),
        }
    }

    fn feature_names(&self, column: &str) -> Vec<String> {
        let name =
            |marked: Option<_>| marked.map_or(column.into(), |category| format!("{column}={category}"));
        self.marked().into_iter().map(name).collect()
    }

    /// Writes the features of a cell over zeros, or says why it has none.
    pub(super) fn write(
        &self,
        cell: &str,
        number: impl Fn(&str) -> Option<f64>,
        decimal_comma: bool,
        out: &mut [f64],
    ) -> Result<(), String> {
        let refuse = |reason: &str| format!("{} {reason}", quoted(cell.as_bytes()));
        let Some(categories) = self.categories() else {
            out[0] = number(cell).ok_or_else(|| {
                let mark = if decimal_comma { "comma" } else { "point" };
                refuse(&format!(
                    "is not a finite number with a decimal {mark}; correct it, name it in `with_missing_words`, encode \
                     the column with `with_text_encoded` or `with_categorical`, read free text with `with_text_columns`, or drop it with `without_columns`"
                ))
            })?;
            return Ok(());
        };
        if cell.contains(['\n', '\r']) {
            return Err(
                "the cell runs over several lines; close its quote, or read free text with `with_text_columns`"
                    .into(),
            );
        }
        match (self, find_category(categories, cell)) {
            (Self::Codes(_), found) => out[0] = found.unwrap_or(categories.len()) as f64,
            (_, None) => {
                return Err(refuse(
                    "is not a category of the schema; correct it, or read the training file `with_category_codes`",
                ));
            }
            (Self::Dummies { reference, .. }, Some(at)) if at == *reference => {}
            (Self::Dummies { reference, .. }, Some(at)) if at > *reference => out[at - 1] = 1.0,
            (_, Some(at)) => out[at] = 1.0,
        }
        Ok(())
    }

    /// The same for a missing value.
    pub(super) fn write_missing(&self, missing: &Missing, out: &mut [f64]) -> Result<(), String> {
        match (self, missing) {
            (_, Missing::Keep) => out.fill(f64::NAN),
            (_, Missing::Error | Missing::DropRows) => {
                return Err("the value is missing; fill it in, use `with_missing` with `Missing::Keep` and an `Imputer` or \
                            with `Missing::DropRows`, or `with_missing_words` if it is a value"
                    .into());
            }
            (Self::Number { .. }, Missing::Fill(fill)) | (Self::Number { fill }, _) => out[0] = *fill,
            (Self::Codes(categories), _) => out[0] = categories.len() as f64,
            (Self::Dummies { .. }, _) => {
                return Err(
                    "the value is missing, and would pass for the reference level; fill it in, or use \
                            `with_missing` with `Missing::DropRows` or `Missing::Keep`"
                        .into(),
                );
            }
            (Self::OneHot(_) | Self::Text, _) => {}
        }
        Ok(())
    }

    /// How each of its features comes from the column, for [`save_onnx_with_schema`](crate::io::save_onnx_with_schema).
    #[cfg(feature = "onnx")]
    fn recipes(&self, column: &str, missing: &Missing) -> Vec<serde_json::Value> {
        let mut gaps = vec![0.0; self.width()];
        if self.write_missing(missing, &mut gaps).is_err() {
            gaps.fill(f64::NAN);
        }
        let recipe = |(marked, gap): (Option<&String>, f64)| {
            let mut recipe = serde_json::json!({ "column": column });
            if let Self::Codes(categories) = self {
                recipe["codes"] = categories.clone().into();
            }
            if let Some(category) = marked {
                recipe["category"] = category.as_str().into();
            }
            if gap.is_finite() {
                recipe["gap"] = gap.into();
            }
            recipe
        };
        self.marked().into_iter().zip(gaps).map(recipe).collect()
    }

    fn is_valid(&self) -> bool {
        self.categories().is_none_or(|categories| categories.is_sorted_by(|a, b| a < b))
            && match self {
                Self::Number { fill } => fill.is_finite(),
                Self::Dummies { categories, reference } => *reference < categories.len(),
                _ => true,
            }
    }
}

impl CsvSchema {
    /// The name of the label column, or `None` if the table had no labels.
    pub fn label_name(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The name of each feature. A one-hot encoded column gives a feature named `column=category` for each category
    /// other than a reference level.
    #[doc(alias = "get_feature_names_out")]
    pub fn feature_names(&self) -> Vec<String> {
        self.columns.iter().flat_map(|(name, encoding)| encoding.feature_names(name)).collect()
    }

    /// The indices of the features that are [category codes](super::CsvReader::with_category_codes).
    pub fn code_columns(&self) -> Vec<usize> {
        self.positions(|encoding| matches!(encoding, Encoding::Codes(_)))
    }

    /// The indices of the features that come from numeric columns of the file.
    pub fn number_columns(&self) -> Vec<usize> {
        self.positions(|encoding| matches!(encoding, Encoding::Number { .. }))
    }

    fn positions(&self, is_wanted: fn(&Encoding) -> bool) -> Vec<usize> {
        let features = self.columns.iter().flat_map(|(_, encoding)| vec![encoding; encoding.width()]);
        features.enumerate().filter(|(_, encoding)| is_wanted(encoding)).map(|(at, _)| at).collect()
    }

    /// The name of each categorical column, with its categories in the order of their codes.
    #[doc(alias = "categories_", alias = "levels")]
    pub fn categories(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.columns.iter().filter_map(|(name, encoding)| Some((name.as_str(), encoding.categories()?)))
    }

    #[cfg(feature = "onnx")]
    pub(in crate::io) fn recipes(&self) -> Vec<serde_json::Value> {
        self.columns.iter().flat_map(|(name, encoding)| encoding.recipes(name, &self.missing())).collect()
    }

    pub(super) fn text_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.1 == Encoding::Text).map(|column| column.0.as_str())
    }

    pub(super) fn width(&self) -> usize {
        self.columns.iter().map(|(_, encoding)| encoding.width()).sum()
    }

    /// What a later file does about a missing value, unless it is told otherwise.
    pub(super) fn missing(&self) -> Missing {
        match (self.keeps_missing, self.fills) {
            (true, _) => Missing::Keep,
            (_, true) => Missing::FillMean,
            _ => Missing::Error,
        }
    }

    /// Encodes one record as a feature matrix with a single row. `record` has pairs of a column name and a value, in
    /// any order. Names that are not feature columns are ignored.
    ///
    /// A number is first parsed in Rust's syntax, so the point in `1.234` is always a decimal point. If that fails, it
    /// is parsed with the decimal mark and thousands separators of the original file. Give a missing value as an empty
    /// string.
    ///
    /// ```
    /// use maxmargin::{io::CsvReader, ndarray::array};
    ///
    /// let table = CsvReader::new().with_text_encoded(true).read(&b"age,town,buys\n41,Ayr,yes\n30,Bath,no"[..])?;
    /// assert_eq!(table.schema().encode_record([("town", "Bath"), ("age", "25")])?, array![[25.0, 0.0, 1.0]]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unsupported`] if a feature column is absent or given twice, or if a value is invalid for its column.
    /// Invalid values include text in a numeric column, an unseen category in a one-hot encoded column, and a missing
    /// value that the schema neither keeps nor fills in.
    pub fn encode_record(
        &self,
        record: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>,
    ) -> Result<Array2<f64>> {
        let mut by_name = HashMap::<String, Vec<(String, String)>>::new();
        for (name, value) in record {
            by_name
                .entry(loose(name.as_ref()))
                .or_default()
                .push((composed(name.as_ref()).into(), value.to_string()));
        }
        let mut row = vec![0.0; self.width()];
        let mut rest = &mut row[..];
        for (name, encoding) in self.columns.iter().filter(|column| column.1 != Encoding::Text) {
            let refuse = |reason: String| {
                Error::unsupported(
                    format!("column {name:?} of the record: {reason}"),
                    "the record was not scored",
                )
            };
            let alike = by_name.get(&loose(name)).map_or(&[][..], Vec::as_slice);
            let may_differ = alike.len() == 1
                && !self.columns.iter().any(|(other, _)| other != name && *other == alike[0].0);
            let values: Vec<&str> = alike
                .iter()
                .filter(|(own, _)| may_differ || own == name)
                .map(|(_, value)| value.trim())
                .collect();
            let [cell] = values[..] else {
                return Err(refuse(format!(
                    "it has {} values; give one, which is empty if it is missing",
                    values.len()
                )));
            };
            let out = rest.split_off_mut(..encoding.width()).expect("the widths add up");
            let number = |cell: &str| {
                cell.parse()
                    .ok()
                    .filter(|value: &f64| value.is_finite())
                    .or_else(|| parse(cell, self.decimal_comma))
            };
            if MissingWords(self.missing_words.as_deref()).contain(cell, encoding.categories().is_none()) {
                encoding.write_missing(&self.missing(), out).map_err(refuse)?;
            } else {
                encoding.write(cell, number, self.decimal_comma, out).map_err(refuse)?;
            }
        }
        Ok(ndarray::Array1::from(row).insert_axis(ndarray::Axis(0)))
    }
}

saved!(CsvSchema {
    label: Option<String>,
    columns: Vec<(String, Encoding)>,
    fills: bool,
    numeric_labels: bool,
    decimal_comma: bool,
    #[serde(default)] keeps_missing: bool,
    #[serde(default)] missing_words: Option<Vec<String>>,
    #[serde(default)] labels: Option<Vec<String>>
}, |schema| {
    schema.columns.iter().all(|(_, encoding)| encoding.is_valid())
});
