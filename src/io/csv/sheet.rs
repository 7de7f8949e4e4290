//! Finds the table in a file: its delimiter, its header and its rows.

use std::collections::HashSet;

use super::{
    reader::{CsvColumn, CsvReader, LabelChoice, Locator},
    text::{Dialect, Parser, Record, after_lines},
};
use crate::{
    error::{Error, Result, require},
    records::{
        names::Names,
        numbers::{is_number, parse_either},
        schema::CsvSchema,
        spelling::{composed, loose},
    },
    util::{memory::require_memory, print::quoted},
};

/// The maximum number of columns. Wider data is nearly always sparse, and belongs in the svmlight format.
pub(super) const MAX_CSV_COLUMNS: usize = 100_000;
/// The number of records from which the delimiter and the width are detected. Titles are a minority of so many.
const SAMPLE_RECORDS: usize = 100;
/// The dialect is found from this many lines for each of those records, as cells may span lines and lines may be empty.
const LINES_PER_RECORD: usize = 10;
/// In a narrower table, a header without a name for the row names cannot be told from a title.
const MIN_WIDTH_WITH_ROW_NAMES: usize = 3;
/// The memory for the name of one column in the plan, the records and the schema, in 8-byte numbers.
const NUMBERS_PER_NAME: usize = 100;

/// The commonest value and its count. Of equally common values, the largest.
fn mode(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut values: Vec<usize> = values.collect();
    values.sort_unstable();
    values
        .chunk_by(|a, b| a == b)
        .map(|run| (run[0], run.len()))
        .max_by_key(|&(_, count)| count)
        .unwrap_or((0, 0))
}

/// The first records of `text` from the offset `start` that have a cell that is not empty.
fn sample(text: &str, start: usize, dialect: Dialect) -> impl Iterator<Item = Record<'_>> {
    let mut parser = Parser::new(text, start, 0, dialect);
    std::iter::from_fn(move || parser.next_record().cloned())
        .filter(|record| record.extent() > 0)
        .take(SAMPLE_RECORDS)
}

/// Whether the options ask for a column called `name`.
fn is_requested(options: &CsvReader, name: &str) -> bool {
    let label = if let LabelChoice::Column(column) = &options.label { Some(column) } else { None };
    let columns =
        options.texts.iter().chain(&options.categorical).chain(options.chosen.iter().flatten()).chain(label);
    let of_options =
        columns.filter_map(|column| if let Locator::Name(name) = &column.0 { Some(name) } else { None });
    let of_schema = options.schema.iter().flat_map(|schema| &schema.columns).map(|column| &column.0);
    let name = loose(name);
    of_options.chain(of_schema).any(|requested| loose(requested) == name)
}

/// The delimiter that splits the most records of `text` into equally many cells. A comma may be a decimal mark, so the
/// other delimiters win ties. A file of one column gets a comma.
fn find_delimiter(options: &CsvReader, text: &str) -> u8 {
    let start = after_lines(text, options.skipped_lines.unwrap_or(0));
    let records = |delimiter| sample(text, start, Dialect { delimiter, quoting: options.quoting });
    let evenness =
        |delimiter| mode(records(delimiter).map(|record| record.len()).filter(|&cells| cells > 1)).1;
    let candidates = b",|;\t".iter().map(|&delimiter| (delimiter, evenness(delimiter)));
    let (best, split_records) = candidates.max_by_key(|candidate| candidate.1).unwrap_or_default();
    let Some(first) = records(best).next().filter(|first| first.len() == 1) else { return best };
    // The first line is either a title, or the header of a single column of text that has some punctuation.
    let is_header = is_requested(options, first.cell(0)) || 2 * split_records < records(best).count();
    if is_header { b',' } else { best }
}

/// The number of bytes at the `start` of a file from which its dialect is found.
pub(super) fn sample_bytes(options: &CsvReader, start: &[u8]) -> usize {
    let lines = options.skipped_lines.unwrap_or(0).saturating_add(LINES_PER_RECORD * SAMPLE_RECORDS);
    memchr::memchr_iter(b'\n', start).nth(lines).unwrap_or(start.len())
}

/// The dialect that the options state, or that the start of a file's `text` shows.
pub(super) fn find_dialect(options: &CsvReader, text: &str) -> Result<Dialect> {
    // The parser has an offset for each cell of a record, in a list that grows by doubling, and the sample has a copy.
    let max_line = text.split('\n').take(SAMPLE_RECORDS).map(str::len).max().unwrap_or(0);
    require_memory("the first rows", 3 * max_line + text.len().min(SAMPLE_RECORDS * max_line))?;
    let delimiter = options.delimiter.unwrap_or_else(|| find_delimiter(options, text));
    let is_allowed = delimiter.is_ascii() && !b"\"\r\n".contains(&delimiter);
    require(is_allowed, "the delimiter", delimiter, "ASCII, and no quote or line end")?;
    Ok(Dialect { delimiter, quoting: options.quoting })
}

/// Whether the first of `records` is a header that lacks one name. R's `write.table` gives the row names none,
/// and the name of the last column may be empty. A title would be followed by a header, which has no numbers.
fn is_short_header(records: &[Record<'_>], width: usize) -> bool {
    let [header, rows @ ..] = records else { return false };
    let is_data = |row: &Record<'_>| row.cells().any(is_number);
    if header.extent() + 1 != width || !rows.first().is_some_and(is_data) || is_data(header) {
        return false;
    }
    let mut seen = HashSet::new();
    let is_name = |name: &str| parse_either(name, false).is_none_or(|number| number.fract() == 0.0);
    let has_row_names = rows.iter().all(|row| is_name(row.cell(0)) && seen.insert(row.cell(0)));
    header.len() >= width || (width >= MIN_WIDTH_WITH_ROW_NAMES && has_row_names)
}

/// Row names from `write.table` before an empty last column look like rows that end in a delimiter.
fn may_be_shifted(table: &[Record<'_>]) -> bool {
    let [header, rows @ ..] = table else { return false };
    let is_shifted = |(row, number): (&Record<'_>, usize)| {
        row.len() == header.len() + 1 && row.extent() <= header.len() && row.cell(0) == number.to_string()
    };
    rows.len() > 1 && rows.iter().zip(1..).all(is_shifted)
}

/// The layout of the table in a file.
pub(super) struct Sheet {
    pub dialect: Dialect,
    /// A column without a name is called `x` and its position, such as `x2`.
    pub names: Names,
    /// The cells of the header, or none if the file has no header.
    header: Vec<String>,
    /// The offset in the file's text after the lines that the options skip.
    pub start: usize,
    /// The line of the header, or else of the first row.
    pub first_line: usize,
}

impl Sheet {
    /// Finds the table in `text`, which is the first piece of a file.
    pub(super) fn new(options: &CsvReader, dialect: Dialect, text: &str) -> Result<Self> {
        let start = after_lines(text, options.skipped_lines.unwrap_or(0));
        let sample: Vec<Record<'_>> = sample(text, start, dialect).collect();
        let width = mode(sample.iter().map(Record::extent)).0;
        let has_header = options.header != Some(false);

        // A title is text that stops short of the table's width.
        let is_title = |&at: &usize| {
            let record = &sample[at];
            let is_short = record.extent() < width && !is_number(record.cell(0));
            is_short && if has_header { !is_short_header(&sample[at..], width) } else { record.len() == 1 }
        };
        let titles =
            if options.skipped_lines.is_some() { 0 } else { (0..sample.len()).take_while(is_title).count() };
        sample.iter().take(titles + 1).try_for_each(|record| record.check_quotes(dialect))?;
        let table = &sample[titles..];
        let first = table.first().ok_or(Error::empty("rows in the file"))?;
        if first.extent().max(width) > MAX_CSV_COLUMNS {
            return Err(Error::too_large(
                "columns in the CSV file",
                MAX_CSV_COLUMNS,
                "use the svmlight format",
            ));
        }
        require_memory("the names of the columns", NUMBERS_PER_NAME * first.extent().max(width))?;

        let header = if has_header { header_cells(table, width) } else { Vec::new() };
        let name = |at: usize| {
            header.get(at).filter(|name| !name.is_empty()).cloned().unwrap_or_else(|| format!("x{at}"))
        };
        let names =
            (0..if has_header { header.len() } else { first.extent().max(width) }).map(name).collect();
        let sheet = Self { dialect, names, header, start, first_line: first.line };
        if has_header && (options.header.is_none() || titles > 0) {
            sheet.refuse_numbers_as_names()?;
        }
        let is_all_text = !table.iter().flat_map(Record::cells).any(is_number);
        if options.header.is_none() && options.schema.is_none() && is_all_text {
            sheet.refuse_values_as_names(text)?;
        }
        let starts_with_feature =
            |schema: &CsvSchema| schema.columns.iter().any(|(name, _)| sheet.names.find(name) == Some(0));
        if has_header && options.schema.as_ref().is_some_and(starts_with_feature) && may_be_shifted(table) {
            return Err(sheet.header_error(
                "it has one name fewer than the rows have cells, and they start with 1, 2, …; \
                 save the file without row names, or without a delimiter at the end of each row",
            ));
        }
        Ok(sheet)
    }

    pub(super) fn width(&self) -> usize {
        self.names.list().len()
    }

    /// Whether the file has a header that gives `column` no name.
    pub(super) fn is_unnamed(&self, column: usize) -> bool {
        self.header.get(column).is_some_and(String::is_empty)
    }

    fn refuse_numbers_as_names(&self) -> Result<()> {
        let Some(number) = self.header.iter().find(|name| is_number(name)) else { return Ok(()) };
        let hint =
            "give every column a name, or describe the layout with `with_header` and `with_skipped_lines`";
        Err(self.header_error(format!("it has the number {number} where column names are expected; {hint}")))
    }

    /// Fails if a column's name is also one of its values. In a table of text, nothing else shows that the header is
    /// missing.
    fn refuse_values_as_names(&self, text: &str) -> Result<()> {
        let mut parser = Parser::new(text, self.start, 0, self.dialect);
        while let Some(row) = parser.next_record() {
            let again =
                self.header.iter().zip(row.cells()).find(|(name, cell)| !cell.is_empty() && name == cell);
            if let Some((name, _)) = again.filter(|_| row.line > self.first_line) {
                return Err(self.header_error(format!(
                    "the column name {} is also a value in line {}; say whether there is a header with `with_header`",
                    quoted(name.as_bytes()),
                    row.line
                )));
            }
        }
        Ok(())
    }

    pub(super) fn header_error(&self, reason: impl Into<String>) -> Error {
        Error::parse(self.first_line, reason)
    }

    /// Whether `record` is a copy of the header, as joining two files leaves. It may have the second file's byte order
    /// mark, which hides the quotes of the first name.
    fn repeats_header(&self, record: &Record<'_>) -> bool {
        let is_name =
            |(at, name): (usize, &String)| {
                let cell = record.cell(at);
                if cell.as_bytes().last().is_some_and(|last| {
                    last.is_ascii() && *last != b'"' && name.as_bytes().last() != Some(last)
                }) {
                    return false;
                }
                composed(cell.strip_prefix('\u{feff}').map_or(cell, |cell| cell.trim_matches('"'))) == *name
            };
        self.header.len() > 1 && self.header.iter().enumerate().all(is_name)
    }

    /// Calls `visit` with each row of data in `text` from the offset `start`. `lines_before` lines of the file come
    /// before `text`. Returns the lines of titles, of repeated headers and of rows of empty cells.
    pub(super) fn for_each_row(
        &self,
        text: &str,
        start: usize,
        lines_before: usize,
        mut visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let mut parser = Parser::new(text, start, lines_before, self.dialect);
        let (mut skipped_lines, width) = (Vec::new(), self.width());
        let has_quotes = parser.has_quotes();
        while let Some(row) = parser.next_record() {
            if row.line == self.first_line && !self.header.is_empty() {
                continue;
            }
            let extent = row.extent();
            // Old programs end a file with Ctrl-Z.
            let is_blank = extent == 0 || (extent == 1 && row.cell(0) == "\u{1a}");
            if row.line < self.first_line || is_blank || self.repeats_header(row) {
                skipped_lines.push(row.line);
                continue;
            }
            if has_quotes {
                row.check_quotes(self.dialect)?;
            }
            if row.len() < width || extent > width {
                let hint = "correct or remove the row, or set `with_delimiter`, `with_quoting` or `with_skipped_lines`";
                let reason = format!("it has {} cells but the table has {width} columns; {hint}", row.len());
                return Err(Error::parse(row.line, reason));
            }
            visit(row)?;
        }
        Ok(skipped_lines)
    }

    pub(super) fn find(&self, column: &CsvColumn) -> Result<usize> {
        let (found, what) = match &column.0 {
            Locator::Name(name) => (self.names.find(name), format!("{name:?}")),
            Locator::Position(at) => (Some(*at).filter(|&at| at < self.width()), at.to_string()),
        };
        found.ok_or_else(|| self.header_error(self.names.absent(&what)))
    }
}

/// The name of each column of `table`, whose first record is its header. A column without a name gets an empty one.
fn header_cells(table: &[Record<'_>], width: usize) -> Vec<String> {
    let first = &table[0];
    let mut names: Vec<String> =
        first.cells().take(first.extent()).map(|name| composed(name).into()).collect();
    if is_short_header(table, width) {
        names.insert(if first.len() < width { 0 } else { names.len() }, String::new());
    }
    names
}
