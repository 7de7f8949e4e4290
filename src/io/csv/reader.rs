//! The options of the reader.

use crate::records::{missing::Missing, schema::CsvSchema};

/// A column of a CSV file, identified by its name in the header (from a string) or by its index from 0 (from a
/// `usize`).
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
/// [`read_records`](Self::read_records) keeps the cells as they are, for a
/// [`TableEncoder`](crate::preprocessing::TableEncoder). [`read`](Self::read) returns a matrix of numbers at once.
///
/// The reader detects the delimiter, the decimal mark and the header. It skips title lines above the header, repeated
/// headers, empty rows and row names. If a file is ambiguous, the error names the option that resolves it.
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
#[doc(alias = "read_csv", alias = "read.csv")]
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
    pub(super) quoting: Option<bool>,
    pub(super) allows_unseen: bool,
    /// Whether an empty column of labels counts as missing values, as it does in a file that is to be fitted.
    pub(super) needs_labels: bool,
}

fn columns(columns: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Vec<CsvColumn> {
    columns.into_iter().map(Into::into).collect()
}

impl CsvReader {
    /// Creates a reader that takes the last column as the label, and all other columns as numeric features.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the column that holds the labels. The default is the last column.
    #[must_use]
    pub fn with_label(self, column: impl Into<CsvColumn>) -> Self {
        Self { label: LabelChoice::Column(column.into()), ..self }
    }

    /// Declares that the file has no label column.
    #[must_use]
    pub fn without_label(self) -> Self {
        Self { label: LabelChoice::None, ..self }
    }

    /// Uses only the `chosen` columns as features, in the order given.
    #[doc(alias = "usecols")]
    #[must_use]
    pub fn with_columns(self, chosen: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        Self { chosen: Some(columns(chosen)), ..self }
    }

    /// Ignores the `dropped` columns, besides those of any earlier call.
    #[must_use]
    pub fn without_columns(mut self, dropped: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        self.dropped.extend(columns(dropped));
        self
    }

    /// Sets whether to one-hot encode every column that has only non-numeric values. Each distinct value becomes a
    /// feature, in the sort order of the text.
    ///
    /// A column that mixes text and numbers is still an error, because that is usually a mistake in the data. So is a
    /// column of dates, of numbers with symbols or units (`5%`, `3 kg`), or of names, where nearly every row has a
    /// different value.
    #[doc(alias = "get_dummies")]
    #[must_use]
    pub fn with_text_encoded(self, encodes_text: bool) -> Self {
        Self { encodes_text, ..self }
    }

    /// Reads these columns as categories, whatever they contain. Several calls add up.
    ///
    /// Their values are taken exactly as written. So are the labels, if the label column is listed here. In other
    /// columns, values that differ only in case, such as `a` and `A`, are an error.
    #[doc(alias = "factor", alias = "as.factor")]
    #[must_use]
    pub fn with_categorical(mut self, categorical: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        self.categorical.extend(columns(categorical));
        self
    }

    /// Sets whether categories are read as integer codes instead of one-hot columns. If so, every non-numeric column is
    /// read as categories.
    ///
    /// Codes start at 0 and follow the sort order of the categories as text, so `120` comes before `36`. In a later
    /// file, every unseen category gets the code after the last.
    ///
    /// Pass the codes to a [`OneHotEncoder`](crate::preprocessing::OneHotEncoder), which is fitted within each fold,
    /// and not directly to a model.
    #[doc(alias = "OrdinalEncoder")]
    #[must_use]
    pub fn with_category_codes(self, has_codes: bool) -> Self {
        Self { has_codes, ..self }
    }

    /// Sets whether the first category of each column is its reference level, which gets no feature (dummy coding). If
    /// so, every non-numeric column is read as categories.
    ///
    /// An unpenalised fit needs this, because a full set of one-hot columns is collinear with the intercept.
    #[doc(alias = "drop_first", alias = "contr.treatment")]
    #[must_use]
    pub fn with_reference_levels(self, reference_levels: bool) -> Self {
        Self { reference_levels, ..self }
    }

    /// Makes `level` the reference level of `column`, so that it gets no feature. Every non-numeric column is then read
    /// as categories.
    #[doc(alias = "relevel")]
    #[must_use]
    pub fn with_reference_level(mut self, column: impl Into<CsvColumn>, level: impl Into<String>) -> Self {
        self.references.push((column.into(), level.into()));
        self
    }

    pub(super) fn takes_text_for_categories(&self) -> bool {
        self.encodes_text || self.has_codes || self.reference_levels || !self.references.is_empty()
    }

    /// Reads these columns as free text, which [`Table::text`](super::Table::text) returns. They produce no features,
    /// and are never taken as the default label. Several calls add up.
    #[must_use]
    pub fn with_text_columns(mut self, texts: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        self.texts.extend(columns(texts));
        self
    }

    /// Sets the words that mean a missing value. Text is matched exactly, and a number by its value. An empty
    /// cell is always missing.
    ///
    /// The default words are `NA`, `N/A`, `n/a`, `#N/A`, `NaN`, `nan`, `NULL`, `null`, `\N` and `?`. In numeric columns, the
    /// defaults are matched case-insensitively.
    #[doc(alias = "na_values", alias = "na.strings")]
    #[must_use]
    pub fn with_missing_words(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { missing_words: Some(words.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets how missing values are handled. The default is [`Missing::Error`].
    #[doc(alias = "na.action")]
    #[must_use]
    pub fn with_missing(self, missing: Missing) -> Self {
        Self { missing: Some(missing), ..self }
    }

    /// Reads a file in the same way as the earlier table that `schema` came from.
    ///
    /// Columns are matched by name and get the same encoding, and labels are normalised to the earlier table's
    /// spelling. If the label column has a different name in this file, give it with [`with_label`](Self::with_label).
    ///
    /// The schema replaces the options that select and encode features, including the text columns. The earlier table's
    /// handling of missing values, its fill values and its words for a missing value also carry over, unless you set
    /// [`with_missing`](Self::with_missing) or [`with_missing_words`](Self::with_missing_words). The exception is
    /// [`Missing::DropRows`], which must be set again.
    #[must_use]
    pub fn with_schema(self, schema: CsvSchema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Sets whether a later file may have labels that the [schema's](Self::with_schema) file did not have, or a column
    /// in which no category is known. By default both are errors, because they usually mean that the file numbers or
    /// spells its values differently.
    #[must_use]
    pub fn with_unseen_values(self, allows_unseen: bool) -> Self {
        Self { allows_unseen, ..self }
    }

    /// Sets whether a double quote at the start of a cell encloses that cell. Use `false` for a file in which quotes
    /// are ordinary text, as in many tab-separated files.
    ///
    /// By default quotes enclose cells, but a quoted cell whose lines each look like a row is an error.
    #[doc(alias = "QUOTE_NONE", alias = "quote")]
    #[must_use]
    pub fn with_quoting(self, quoting: bool) -> Self {
        Self { quoting: Some(quoting), ..self }
    }

    /// Sets the text encoding by its WHATWG label, such as `windows-1252` or `shift_jis`. The default is UTF-8. A byte
    /// order mark in the file overrides this setting.
    #[doc(alias = "fileEncoding")]
    #[must_use]
    pub fn with_encoding(self, encoding: impl Into<String>) -> Self {
        Self { encoding: Some(encoding.into()), ..self }
    }

    /// Sets the delimiter. By default it is detected among comma, semicolon, tab and `|`.
    #[doc(alias = "sep")]
    #[must_use]
    pub fn with_delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Sets whether the decimal mark is a comma (`true`) or a point (`false`). The other character may separate
    /// thousands. By default the mark is detected.
    #[doc(alias = "decimal", alias = "dec")]
    #[must_use]
    pub fn with_decimal_comma(self, decimal_comma: bool) -> Self {
        Self { decimal_comma: Some(decimal_comma), ..self }
    }

    /// Sets whether the file has a header row. Without one, the columns are named `x0`, `x1`, ….
    #[must_use]
    pub fn with_header(self, header: bool) -> Self {
        Self { header: Some(header), ..self }
    }

    /// Sets the number of lines to skip before the table starts. By default, title lines are detected.
    #[doc(alias = "skiprows", alias = "skip")]
    #[must_use]
    pub fn with_skipped_lines(self, lines: usize) -> Self {
        Self { skipped_lines: Some(lines), ..self }
    }
}
