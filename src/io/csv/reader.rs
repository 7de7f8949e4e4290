//! The options of the reader.

use super::{missing::Missing, schema::CsvSchema};

/// A column, by its name in the header or by its position from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct CsvColumn(pub(super) Locator);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Locator {
    Name(String),
    Position(usize),
}

impl From<&str> for CsvColumn {
    fn from(name: &str) -> Self {
        name.to_string().into()
    }
}

impl From<String> for CsvColumn {
    fn from(name: String) -> Self {
        Self(Locator::Name(name))
    }
}

impl From<usize> for CsvColumn {
    fn from(position: usize) -> Self {
        Self(Locator::Position(position))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) enum LabelChoice {
    #[default]
    Last,
    Column(CsvColumn),
    None,
}

/// Reads features and labels from CSV.
///
/// It finds the delimiter, the decimal mark and the header by itself, and skips titles above the
/// header, empty rows, and columns without a name, such as row numbers. Where a file could be read
/// in two ways, the error names the option that settles it.
///
/// ```
/// use maxmargin::{io::CsvReader, ndarray::array};
///
/// let training = "Survey\n\nage;town;buys\n41,5;Ayr;yes\n30;Bath;no\n";
/// let table = CsvReader::new().with_label("buys").with_text_encoded(true).read(training.as_bytes())?;
/// assert_eq!(table.feature_names(), ["age", "town=Ayr", "town=Bath"]);
/// assert_eq!(table.labels()?, ["yes", "no"]);
///
/// // A later file is matched by column name, and need not have labels.
/// let later = CsvReader::new().with_schema(table.schema().clone()).read("town,age\nBath,25".as_bytes())?;
/// assert_eq!(later.features(), array![[25.0, 0.0, 1.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CsvReader {
    pub(super) label: LabelChoice,
    pub(super) chosen: Option<Vec<CsvColumn>>,
    pub(super) dropped: Vec<CsvColumn>,
    pub(super) categorical: Vec<CsvColumn>,
    pub(super) texts: Vec<CsvColumn>,
    pub(super) encodes_text: bool,
    pub(super) has_codes: bool,
    pub(super) reference_levels: bool,
    pub(super) references: Vec<(CsvColumn, String)>,
    pub(super) missing: Option<Missing>,
    pub(super) missing_words: Option<Vec<String>>,
    pub(super) schema: Option<CsvSchema>,
    pub(super) encoding: Option<String>,
    pub(super) delimiter: Option<u8>,
    pub(super) decimal_comma: Option<bool>,
    pub(super) header: Option<bool>,
    pub(super) skipped_lines: Option<usize>,
    /// Whether an empty column of labels counts as gaps, as it does for the pieces of a file that is to be fitted.
    pub(super) needs_labels: bool,
}

fn columns(columns: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Vec<CsvColumn> {
    columns.into_iter().map(Into::into).collect()
}

impl CsvReader {
    /// The last column is the label, and all others are numeric features.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the column of the labels.
    #[must_use]
    pub fn with_label(self, column: impl Into<CsvColumn>) -> Self {
        Self { label: LabelChoice::Column(column.into()), ..self }
    }

    /// States that the file has no labels.
    #[must_use]
    pub fn without_label(self) -> Self {
        Self { label: LabelChoice::None, ..self }
    }

    /// Takes only these columns as features, in this order.
    #[must_use]
    pub fn with_columns(self, chosen: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        Self { chosen: Some(columns(chosen)), ..self }
    }

    /// Leaves these columns out.
    #[must_use]
    pub fn without_columns(self, dropped: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        Self { dropped: columns(dropped), ..self }
    }

    /// Sets whether to one-hot encode every column that has only text: a feature for each distinct value, in sorted
    /// order. A column that mixes text with numbers is still an error, as that is usually a slip. So is one of
    /// dates, of numbers with signs or units, or of names.
    #[must_use]
    pub fn with_text_encoded(self, encodes_text: bool) -> Self {
        Self { encodes_text, ..self }
    }

    /// Reads these columns as categories, whatever they hold. Their values are taken exactly as typed, and
    /// so are the labels if their column is named here; elsewhere `a` beside `A` is an error.
    #[must_use]
    pub fn with_categorical(self, categorical: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        Self { categorical: columns(categorical), ..self }
    }

    /// Sets whether categories are read as codes, in place of one-hot columns: 0 for the first in sorted order, and
    /// so on. Columns of text are then categories. In a later file, all new categories get the code after the last.
    ///
    /// Codes are for a [`OneHotEncoder`](crate::preprocessing::OneHotEncoder), which learns within each fold, and not for a model.
    #[must_use]
    pub fn with_category_codes(self, has_codes: bool) -> Self {
        Self { has_codes, ..self }
    }

    /// Sets whether the first category of each column is its reference level, and gets no feature. Columns of text are
    /// then categories. A fit without a penalty needs this, as all the dummies together equal the intercept.
    #[must_use]
    pub fn with_reference_levels(self, reference_levels: bool) -> Self {
        Self { reference_levels, ..self }
    }

    /// Makes `level` the reference level of one column.
    #[must_use]
    pub fn with_reference_level(mut self, column: impl Into<CsvColumn>, level: impl Into<String>) -> Self {
        self.references.push((column.into(), level.into()));
        self
    }

    pub(super) fn takes_text_for_categories(&self) -> bool {
        self.encodes_text || self.has_codes || self.reference_levels || !self.references.is_empty()
    }

    /// Reads these columns as prose, for [`Table::text`](super::Table::text). They give no features, and are never the label.
    #[must_use]
    pub fn with_text_columns(self, texts: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        Self { texts: columns(texts), ..self }
    }

    /// Sets the words that stand for a missing value, exactly as typed. An empty cell always does. The default is
    /// `NA`, `N/A`, `n/a`, `#N/A`, `NaN`, `nan`, `NULL`, `null` and `?`; among numbers, in any case of their letters.
    #[must_use]
    pub fn with_missing_words(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { missing_words: Some(words.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets what to do about missing values.
    #[must_use]
    pub fn with_missing(self, missing: Missing) -> Self {
        Self { missing: Some(missing), ..self }
    }

    /// Reads the columns of an earlier table, by name, with its encoding and with the numbers that it
    /// filled in, and spells the labels as it did. This takes the place of the options that choose and encode
    /// features. [`with_label`](Self::with_label) gives the label's column another name.
    #[must_use]
    pub fn with_schema(self, schema: CsvSchema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Names the encoding as the web does, such as `windows-1252` or `shift_jis`. The default is UTF-8, and a byte
    /// order mark overrides either.
    #[must_use]
    pub fn with_encoding(self, encoding: impl Into<String>) -> Self {
        Self { encoding: Some(encoding.into()), ..self }
    }

    /// Sets the delimiter. Otherwise it is found among comma, semicolon, tab and `|`.
    #[must_use]
    pub fn with_delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// States whether the decimal mark is a comma or a point. The other may group thousands.
    #[must_use]
    pub fn with_decimal_comma(self, decimal_comma: bool) -> Self {
        Self { decimal_comma: Some(decimal_comma), ..self }
    }

    /// States whether there is a header. Without one the columns are called `x0`, `x1`, ….
    #[must_use]
    pub fn with_header(self, header: bool) -> Self {
        Self { header: Some(header), ..self }
    }

    /// States how many lines stand above the table.
    #[must_use]
    pub fn with_skipped_lines(self, lines: usize) -> Self {
        Self { skipped_lines: Some(lines), ..self }
    }
}
