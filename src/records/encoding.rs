//! How the cells of one column become features.

use super::{
    dates,
    missing::Missing,
    numbers::{Notation, NumberFormat},
    spelling::{MissingWords, find_category},
};
use crate::util::print::quoted;

/// The encoding of a column. Lists of categories are sorted.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(not(feature = "io"), allow(dead_code, reason = "only the CSV reader makes some variants"))]
pub(crate) enum Encoding {
    /// The cell's number. `fill` replaces a missing one, if the schema fills in missing values.
    Number {
        fill: f64,
        /// Absent in older files, which have one decimal mark for the whole schema.
        #[cfg_attr(feature = "serde", serde(default))]
        notation: Option<Notation>,
    },
    /// The days since 1970 of a date in this format, or else in that of ISO 8601.
    Date {
        format: Option<String>,
    },
    OneHot(Vec<String>),
    /// One-hot, without a feature for the category at `reference`.
    Dummies {
        categories: Vec<String>,
        reference: usize,
    },
    /// The index of the category, or the number of categories for an unseen one.
    Codes(Vec<String>),
    /// Free text, which gives no feature.
    Text,
}

impl Encoding {
    pub(crate) fn categories(&self) -> Option<&[String]> {
        match self {
            Self::OneHot(categories) | Self::Dummies { categories, .. } | Self::Codes(categories) => {
                Some(categories)
            }
            Self::Number { .. } | Self::Date { .. } | Self::Text => None,
        }
    }

    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Number { .. } | Self::Date { .. } | Self::Codes(_) => 1,
            Self::OneHot(categories) => categories.len(),
            Self::Dummies { categories, .. } => categories.len() - 1,
            Self::Text => 0,
        }
    }

    /// For each feature, the category that it indicates, if it is an indicator.
    pub(crate) fn indicated(&self) -> Vec<Option<&String>> {
        match self {
            Self::Number { .. } | Self::Date { .. } | Self::Codes(_) => vec![None],
            Self::OneHot(categories) => categories.iter().map(Some).collect(),
            Self::Dummies { categories, reference } => {
                categories[..*reference].iter().chain(&categories[reference + 1..]).map(Some).collect()
            }
            Self::Text => Vec::new(),
        }
    }

    /// The value of `cell`: its number, its days, the index of its category, or NaN if it is missing. Otherwise the
    /// reason why the cell is invalid.
    pub(crate) fn value(
        &self,
        cell: &str,
        format: NumberFormat,
        missing: MissingWords<'_>,
    ) -> Result<f64, String> {
        if missing.contain(cell, self.categories().is_none()) {
            return Ok(f64::NAN);
        }
        let refuse = |reason: &str| format!("{} {reason}", quoted(cell.as_bytes()));
        if let Self::Date { format } = self {
            return dates::days(cell, format.as_deref()).ok_or_else(|| {
                let format = format.as_deref().unwrap_or("%Y-%m-%d");
                refuse(&format!(
                    "is not a date in the format {format}; correct it, or name it in `with_missing_words`"
                ))
            });
        }
        let Some(categories) = self.categories() else { return format.parse(cell) };
        match (find_category(categories, cell), self) {
            (Some(index), _) => Ok(index as f64),
            (None, Self::Codes(_)) => Ok(categories.len() as f64),
            (None, _) => Err(refuse(
                "is not a category of the schema; correct it, or read the training file `with_category_codes`",
            )),
        }
    }

    /// Writes the features for a cell's [`value`](Self::value) over the zeros in `out`. Fails with a reason if the
    /// value is missing and `missing` does not allow that.
    #[inline]
    pub(crate) fn write(&self, value: f64, missing: &Missing, out: &mut [f64]) -> Result<(), &'static str> {
        match self {
            _ if value.is_nan() => return self.write_missing(missing, out),
            Self::Dummies { reference, .. } if value as usize == *reference => {}
            Self::Dummies { reference, .. } if value as usize > *reference => out[value as usize - 1] = 1.0,
            Self::Dummies { .. } | Self::OneHot(_) => out[value as usize] = 1.0,
            Self::Number { .. } | Self::Date { .. } | Self::Codes(_) => out[0] = value,
            Self::Text => {}
        }
        Ok(())
    }

    fn write_missing(&self, missing: &Missing, out: &mut [f64]) -> Result<(), &'static str> {
        match (self, missing) {
            (_, Missing::Keep) => out.fill(f64::NAN),
            (_, Missing::Error | Missing::DropRows) | (Self::Date { .. }, _) => {
                return Err(
                    "the value is missing; fill it in, use `with_missing` with `Missing::Keep` and an `Imputer` or \
                            with `Missing::DropRows`, or `with_missing_words` if it is a value",
                );
            }
            (Self::Number { .. }, Missing::Fill(fill)) | (Self::Number { fill, .. }, _) => out[0] = *fill,
            (Self::Codes(categories), _) => out[0] = categories.len() as f64,
            (Self::Dummies { .. }, _) => {
                return Err(
                    "the value is missing, and would pass for the reference level; fill it in, or use \
                            `with_missing` with `Missing::DropRows` or `Missing::Keep`",
                );
            }
            (Self::OneHot(_) | Self::Text, _) => {}
        }
        Ok(())
    }

    /// Whether an encoding from a file can be used.
    #[cfg(feature = "serde")]
    pub(super) fn is_valid(&self) -> bool {
        self.categories().is_none_or(|categories| categories.is_sorted_by(|a, b| a < b))
            && match self {
                Self::Number { fill, .. } => fill.is_finite(),
                Self::Dummies { categories, reference } => *reference < categories.len(),
                _ => true,
            }
    }
}
