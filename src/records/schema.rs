//! The columns of a table and their encodings, which turn records into features.

use std::{collections::BTreeSet, fmt::Display};

use ndarray::Array2;

use super::{
    dictionary::Dictionary,
    encoding::Encoding,
    frame::{Records, error_in_memory, for_all_columns},
    missing::Missing,
    names::Names,
    numbers::{DecimalMark, Notation, NumberFormat},
    spelling::{MissingWords, find_category},
};
use crate::{
    error::Result,
    util::{
        memory::{require_memory, step_output},
        print::quoted,
    },
};

/// A column in which no category is known is an error only with this many values, since a few can all be new by accident.
const MIN_UNSEEN_VALUES: usize = 20;

/// The columns that a [`Table`](crate::io::Table) was read from, and how each was encoded.
///
/// Pass it to [`with_schema`](crate::io::CsvReader::with_schema) to read a later file in the same way, or encode a single
/// record with [`encode_record`](Self::encode_record). It is also a fitted step on [`Records`], so
/// `Pipeline::new(schema, model)` joins it to a model that was fitted on the table.
#[derive(Clone, Debug, PartialEq)]
pub struct CsvSchema {
    pub(crate) label: Option<String>,
    pub(crate) columns: Vec<(String, Encoding)>,
    /// Whether missing values are filled in.
    pub(crate) fills: bool,
    /// Whether the labels were all whole numbers, and so were normalised.
    pub(crate) numeric_labels: bool,
    /// Whether the decimal mark was a comma. It holds for the labels, and for columns without a notation of their own.
    pub(crate) decimal_comma: bool,
    /// Whether missing values become NaN.
    pub(crate) keeps_missing: bool,
    pub(crate) missing_words: Option<Vec<String>>,
    /// The distinct labels in sorted order, if they are known.
    pub(crate) labels: Option<Vec<String>>,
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
        let mut names = Vec::new();
        for (column, encoding) in &self.columns {
            let name = |category: Option<_>| {
                category.map_or(column.clone(), |category| format!("{column}={category}"))
            };
            names.extend(encoding.indicated().into_iter().map(name));
        }
        names
    }

    /// The indices of the features that are [category codes](crate::io::CsvReader::with_category_codes).
    pub fn code_columns(&self) -> Vec<usize> {
        self.positions(|encoding| matches!(encoding, Encoding::Codes(_)))
    }

    /// The indices of the features that come from numeric columns of the file.
    pub fn number_columns(&self) -> Vec<usize> {
        self.positions(|encoding| matches!(encoding, Encoding::Number { .. } | Encoding::Date { .. }))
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

    #[cfg(feature = "io")]
    pub(crate) fn text_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.1 == Encoding::Text).map(|column| column.0.as_str())
    }

    pub(crate) fn width(&self) -> usize {
        self.columns.iter().map(|(_, encoding)| encoding.width()).sum()
    }

    /// How later data handles a missing value, unless its reader says otherwise.
    pub(crate) fn missing(&self) -> Missing {
        match (self.keeps_missing, self.fills) {
            (true, _) => Missing::Keep,
            (_, true) => Missing::FillMean,
            _ => Missing::Error,
        }
    }

    /// The indices of the features that come from the columns with these `names`, for a
    /// [`Columns`](crate::preprocessing::Columns) step.
    ///
    /// # Errors
    /// [`Error::Unsupported`](crate::Error::Unsupported) if the schema has no column with one of the names.
    pub fn columns(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<usize>> {
        let names = Vec::from_iter(names);
        let own = Names::from_iter(self.columns.iter().map(|column| &column.0));
        let found = own.find_all(&Vec::from_iter(names.iter().map(AsRef::as_ref)));
        let mut starts = vec![0];
        for (column, (_, encoding)) in self.columns.iter().enumerate() {
            starts.push(starts[column] + encoding.width());
        }
        let found = found.map_err(|reason| error_in_memory(&reason))?;
        Ok(found.into_iter().flat_map(|column| starts[column]..starts[column + 1]).collect())
    }

    /// Encodes one record as a feature matrix with a single row. `record` has pairs of a column name and a value, in
    /// any order, and may be a JSON object: see [`Records::from_record`]. Names that are not feature columns are ignored.
    ///
    /// A number may be in Rust's syntax, or be written as its column was in the original file. If that column had points
    /// between thousands, `1.234` is refused as ambiguous. Give a missing value as an empty string.
    ///
    /// ```
    /// # #[cfg(feature = "io")] {
    /// use maxmargin::{io::CsvReader, ndarray::array};
    ///
    /// let table = CsvReader::new().with_text_encoded(true).read(&b"age,town,buys\n41,Ayr,yes\n30,Bath,no"[..])?;
    /// assert_eq!(table.schema().encode_record([("town", "Bath"), ("age", "25")])?, array![[25.0, 0.0, 1.0]]);
    /// # }
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unsupported`](crate::Error::Unsupported) if a feature column is absent or given twice, or if a value is invalid for its column.
    /// Invalid values include text in a numeric column, an unseen category in a one-hot encoded column, and a missing
    /// value that the schema neither keeps nor fills in.
    pub fn encode_record(
        &self,
        record: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>,
    ) -> Result<Array2<f64>> {
        self.encode(&Records::from_record(record)?, None)
    }

    /// The distinct pairs of a column's name and a category that `records` have and the schema does not, sorted. With
    /// category codes, all such categories get the code after the last.
    ///
    /// # Errors
    /// [`Error::Parse`](crate::Error::Parse) or [`Error::Unsupported`](crate::Error::Unsupported) if `records` lack one
    /// of the categorical columns.
    pub fn unknown_categories(&self, records: &Records) -> Result<Vec<(String, String)>> {
        let missing = records.missing_words(self.missing_words.as_deref());
        let mut unknown = BTreeSet::new();
        for (name, categories) in self.categories() {
            let cells = records.columns[records.find_all(&[name])?[0]].as_text()?.occurrences(None);
            let is_unknown =
                |cell: &&str| !missing.contain(cell, false) && find_category(categories, cell).is_none();
            unknown.extend(
                cells.iter().map(|cell| cell.text).filter(is_unknown).map(|cell| (name.into(), cell.into())),
            );
        }
        Ok(unknown.into_iter().collect())
    }

    /// A schema that encodes `columns` as they are in the training `records`, and keeps missing values as NaN.
    pub(crate) fn of_records(records: &Records, mut columns: Vec<(String, Encoding)>) -> Self {
        let mut decimal_comma = false;
        for (name, encoding) in &mut columns {
            if let (Encoding::Number { notation, .. }, Some(index)) = (encoding, records.names.find(name)) {
                decimal_comma |= notation.insert(records.columns[index].notation()).decimal_comma;
            }
        }
        Self {
            label: None,
            decimal_comma,
            columns,
            fills: false,
            numeric_labels: false,
            keeps_missing: true,
            missing_words: records.missing_words(None).0.map(<[_]>::to_vec),
            labels: None,
        }
    }

    /// How to read the numbers of a later column that has this `mark` and `encoding`.
    pub(crate) fn number_format(&self, mark: DecimalMark, encoding: &Encoding) -> NumberFormat {
        mark.format(Some(match encoding {
            Encoding::Number { notation: Some(notation), .. } => *notation,
            _ => Notation { decimal_comma: self.decimal_comma, has_thousands: false },
        }))
    }

    /// The columns that give features.
    pub(crate) fn feature_columns(&self) -> impl Iterator<Item = &(String, Encoding)> {
        self.columns.iter().filter(|column| column.1 != Encoding::Text)
    }

    /// The features of the given `rows` of `records`, or else of all rows.
    pub(crate) fn encode(&self, records: &Records, rows: Option<&[usize]>) -> Result<Array2<f64>> {
        let count = rows.map_or(records.nrows(), <[_]>::len);
        let mut features = step_output(count, self.width(), "use fewer rows at a time")?;
        let out = features.as_slice_mut().expect("a new array is contiguous");
        Encoder::new(self, self.missing(), count)?.write(records, rows, out).map(|()| features)
    }
}

/// A schema that is prepared for encoding many rows.
pub(crate) struct Encoder<'a> {
    pub schema: &'a CsvSchema,
    missing: Missing,
    /// For each feature column, a hash table of its categories. It is empty if there are too few rows to repay it.
    categories: Vec<Dictionary>,
}

impl<'a> Encoder<'a> {
    /// Prepares `schema` for about this many `rows`.
    pub(crate) fn new(schema: &'a CsvSchema, missing: Missing, rows: usize) -> Result<Self> {
        let table = |(_, encoding): &(String, Encoding)| {
            let categories =
                encoding.categories().filter(|categories| categories.len() <= rows).unwrap_or_default();
            require_memory("the categories", categories.iter().map(|category| 5 + category.len() / 4).sum())?;
            Ok(Dictionary::of(categories))
        };
        Ok(Self { schema, missing, categories: schema.feature_columns().map(table).collect::<Result<_>>()? })
    }

    /// Writes the features of the given `rows` of `records`, or else of all rows, over the zeros in the row-major `out`.
    pub(crate) fn write(&self, records: &Records, rows: Option<&[usize]>, out: &mut [f64]) -> Result<()> {
        let names = Vec::from_iter(self.schema.feature_columns().map(|column| column.0.as_str()));
        let columns =
            records.find_all(&names)?.into_iter().zip(self.schema.feature_columns()).zip(&self.categories);
        let (width, mut first) = (self.schema.width(), 0);
        let write_column = |((column, (_, encoding)), categories): ((usize, &(String, Encoding)), _)| {
            let features = first..first + encoding.width();
            first = features.end;
            for (position, value) in
                self.values(records, column, rows, (encoding, categories))?.into_iter().enumerate()
            {
                let written =
                    encoding.write(value, &self.missing, &mut out[position * width..][features.clone()]);
                written.map_err(|reason| {
                    records.error(rows.map_or(position, |rows| rows[position]), column, reason)
                })?;
            }
            Ok(())
        };
        for_all_columns(columns.map(write_column)).map(drop)
    }

    /// The [value](Encoding::value) of each of `rows` in the column at `index`.
    fn values(
        &self,
        records: &Records,
        index: usize,
        rows: Option<&[usize]>,
        (encoding, categories): (&Encoding, &Dictionary),
    ) -> Result<Vec<f64>> {
        let column = &records.columns[index];
        require_memory("the values of a column", column.memory() + rows.map_or(0, <[_]>::len))?;
        let missing = records.missing_words(self.schema.missing_words.as_deref());
        let format = self.schema.number_format(column.mark, encoding);
        let values = if let Encoding::Number { .. } = encoding {
            column.numbers(rows, format, missing)
        } else {
            column.as_text()?.map_text(rows, &|cell| match categories.find(cell) {
                Some(code) if !missing.contain(cell, false) => Ok(code as f64),
                _ => encoding.value(cell, format, missing),
            })
        };
        let values = values.map_err(|(row, reason)| records.error(row, index, reason))?;
        if let Encoding::Codes(known) = encoding
            && !values.iter().any(|&code| code < known.len() as f64)
        {
            require_known_category(records, index, known, missing)?;
        }
        Ok(values)
    }
}

/// Fails if the column at `index` has many values and none is among the `known` categories. It then most likely spells
/// them differently, such as `Y` and `N` for `yes` and `no`.
fn require_known_category(
    records: &Records,
    index: usize,
    known: &[String],
    missing: MissingWords<'_>,
) -> Result<()> {
    if records.allows_unseen || known.is_empty() || records.nrows() < MIN_UNSEEN_VALUES {
        return Ok(());
    }
    let mut cells = records.columns[index].as_text()?.occurrences(None);
    cells.retain(|cell| !missing.contain(cell.text, false));
    if cells.iter().map(|cell| cell.count).sum::<usize>() < MIN_UNSEEN_VALUES
        || cells.iter().any(|cell| find_category(known, cell.text).is_some())
    {
        return Ok(());
    }
    let [own, known] = [cells[0].text, &known[0]].map(|category| quoted(category.as_bytes()));
    let reason = format!(
        "it has {own} and none of the categories of the training data, such as {known}; spell them as in that data, or \
         allow this with `with_unseen_values`"
    );
    Err(records.error(cells[0].first_row, index, reason))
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
