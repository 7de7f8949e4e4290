//! Tables in CSV files, as people and spreadsheets save them.

mod encoding;
mod numbers;
mod schema;
mod sheet;
mod table;

use std::{io::Read, path::Path};

pub use self::{schema::CsvSchema, table::Table};
use crate::{error::Result, files::read_file};

/// A column, by its name in the header or by its position from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct CsvColumn(Locator);

#[derive(Clone, Debug, PartialEq)]
enum Locator {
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

/// What to do about a cell that is empty or says `NA`, `N/A`, `#N/A`, `NaN`, `null` or `?`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Missing {
    /// Stop with an error that gives the line and the column.
    #[default]
    Error,
    /// Leave the row out.
    DropRows,
    /// Use the mean of the column, or no category. A missing label is still an error.
    FillMean,
    /// The same with this number in place of the mean.
    Fill(f64),
}

#[derive(Clone, Debug, Default)]
enum LabelChoice {
    #[default]
    Last,
    Column(CsvColumn),
    None,
}

/// Reads features and labels from UTF-8 CSV.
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
    label: LabelChoice,
    chosen: Option<Vec<CsvColumn>>,
    dropped: Vec<CsvColumn>,
    categorical: Vec<CsvColumn>,
    encodes_text: bool,
    missing: Option<Missing>,
    schema: Option<CsvSchema>,
    delimiter: Option<u8>,
    decimal_comma: Option<bool>,
    header: Option<bool>,
    skipped_lines: Option<usize>,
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
    /// order. A column that mixes text with numbers is still an error, as that is usually a slip.
    #[must_use]
    pub fn with_text_encoded(self, encodes_text: bool) -> Self {
        Self { encodes_text, ..self }
    }

    /// One-hot encodes these columns, whatever they hold. Their values are taken exactly as typed, and
    /// so are the labels if their column is named here; elsewhere `a` beside `A` is an error.
    #[must_use]
    pub fn with_categorical(self, categorical: impl IntoIterator<Item = impl Into<CsvColumn>>) -> Self {
        Self { categorical: columns(categorical), ..self }
    }

    /// Sets what to do about missing values.
    #[must_use]
    pub fn with_missing(self, missing: Missing) -> Self {
        Self { missing: Some(missing), ..self }
    }

    /// Reads the columns of an earlier table, by name, with its encoding and with the numbers that it
    /// filled in. This takes the place of the options that choose and encode columns.
    #[must_use]
    pub fn with_schema(self, schema: CsvSchema) -> Self {
        Self { schema: Some(schema), ..self }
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

    /// Reads a file.
    ///
    /// # Errors
    /// As [`Self::read`].
    pub fn read_path(&self, path: impl AsRef<Path>) -> Result<Table> {
        read_file(path.as_ref(), |file| self.read(file))
    }

    /// Reads any source.
    ///
    /// # Errors
    /// If it cannot be read, is ambiguous, lacks a column, or has a cell that is missing or not what
    /// its column holds.
    pub fn read(&self, source: impl Read) -> Result<Table> {
        let text = sheet::read_text(source)?;
        encoding::encode(self, &sheet::Sheet::new(self, &text)?)
    }
}
