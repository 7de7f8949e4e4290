//! Finds the table in a file: its delimiter, its header and its rows.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
};

use super::{
    numbers::{is_number, parse},
    reader::{CsvColumn, CsvReader, Locator},
    records::{Record, after_lines, records},
    schema::CsvSchema,
    spelling::{composed, loose},
};
use crate::{
    error::{Error, Result, require},
    io::input::lines::quoted,
};

pub(super) const MAX_CSV_COLUMNS: usize = 100_000;
/// The records from which the delimiter and the width are judged.
const SAMPLE_RECORDS: usize = 100;
/// In a narrower table, a header without a name for the row names cannot be told from a title.
const MIN_WIDTH_WITH_ROW_NAMES: usize = 3;
/// A message lists so many names from the start, and so many from the end, where labels stand.
const FIRST_NAMES: usize = 8;
const LAST_NAMES: usize = 4;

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

fn sample(text: &str, start: usize, delimiter: u8) -> impl Iterator<Item = Record<'_>> {
    records(text, start, delimiter).filter(|record| record.extent() > 0).take(SAMPLE_RECORDS)
}

/// The one that splits the most records alike. A comma may be a decimal mark, so the others win ties.
pub(super) fn find_delimiter(text: &str, start: usize) -> u8 {
    let evenness = |delimiter| {
        mode(sample(text, start, delimiter).map(|record| record.len()).filter(|&cells| cells > 1)).1
    };
    let best = b",|;\t".iter().map(|&delimiter| (delimiter, evenness(delimiter))).max_by_key(|found| found.1);
    best.filter(|&(_, evenness)| evenness > 0).map_or(b',', |(delimiter, _)| delimiter)
}

/// Whether the first of `records` is a header that lacks one name. R's `write.table` gives the row names none,
/// and the name of the last column may be empty. Below a title there would be a header, which has no numbers.
fn is_short_header(records: &[Record<'_>], width: usize) -> bool {
    let [header, rows @ ..] = records else { return false };
    let is_data = |row: &Record<'_>| row.cells().any(is_number);
    if header.extent() + 1 != width || !rows.first().is_some_and(is_data) || is_data(header) {
        return false;
    }
    let mut seen = HashSet::new();
    let is_name = |name: &str| parse(name, false).is_none_or(|number| number.fract() == 0.0);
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

#[derive(Clone)]
pub(super) struct Sheet<'a> {
    text: &'a str,
    start: usize,
    /// The lines of the file above the text.
    lines_before: usize,
    pub delimiter: u8,
    pub names: Vec<String>,
    /// The columns that have each name, and those that have it in any spelling.
    positions: HashMap<String, Vec<usize>>,
    loose_places: HashMap<String, Vec<usize>>,
    /// The line of the header, or else of the first row.
    first_line: usize,
    has_header: bool,
}

impl<'a> Sheet<'a> {
    pub(super) fn new(options: &CsvReader, text: &'a str) -> Result<Self> {
        let start = after_lines(text, options.skipped_lines.unwrap_or(0));
        let delimiter = options.delimiter.unwrap_or_else(|| find_delimiter(text, start));
        let is_allowed = delimiter.is_ascii() && !b"\"\r\n".contains(&delimiter);
        require(is_allowed, "the delimiter", delimiter, "ASCII, and no quote or line end")?;
        let sample: Vec<Record<'_>> = sample(text, start, delimiter).collect();
        let width = mode(sample.iter().map(Record::extent)).0;
        let has_header = options.header != Some(false);

        // A title is text that stops short of the table's width.
        let is_title = |&at: &usize| {
            let record = &sample[at];
            let is_short = record.extent() < width && !is_number(record.cell(0));
            is_short && if has_header { !is_short_header(&sample[at..], width) } else { record.extent() == 1 }
        };
        let titles =
            if options.skipped_lines.is_some() { 0 } else { (0..sample.len()).take_while(is_title).count() };
        sample.iter().take(titles + 1).try_for_each(Record::check_quotes)?;
        let table = &sample[titles..];
        let first = table.first().ok_or(Error::empty("rows in the file"))?;
        if first.extent().max(width) > MAX_CSV_COLUMNS {
            return Err(Error::too_large(
                "columns in the CSV file",
                MAX_CSV_COLUMNS,
                "use the svmlight format",
            ));
        }

        let names = column_names(table, width, has_header);
        let mut positions = HashMap::<_, Vec<_>>::new();
        let mut loose_places = positions.clone();
        for (at, name) in names.iter().enumerate() {
            positions.entry(name.clone()).or_default().push(at);
            loose_places.entry(loose(name)).or_default().push(at);
        }
        let sheet = Self {
            text,
            start,
            lines_before: 0,
            delimiter,
            names,
            positions,
            loose_places,
            first_line: first.line,
            has_header,
        };
        if has_header && (options.header.is_none() || titles > 0) {
            sheet.refuse_numbers_as_names()?;
        }
        let is_all_text = !table.iter().flat_map(Record::cells).any(is_number);
        if options.header.is_none() && options.schema.is_none() && is_all_text {
            sheet.refuse_values_as_names()?;
        }
        let starts_with_feature =
            |schema: &CsvSchema| schema.columns.iter().any(|(name, _)| sheet.named(name) == Some(0));
        if has_header && options.schema.as_ref().is_some_and(starts_with_feature) && may_be_shifted(table) {
            return Err(sheet.header_error(
                "it has one name fewer than the rows have cells, and they start with 1, 2, …; \
                 save the file without row names, or without a delimiter at the end of each row",
            ));
        }
        Ok(sheet)
    }

    /// The same table, in a later piece of its file.
    pub(super) fn continued<'b>(&self, text: &'b str, lines_before: usize) -> Sheet<'b> {
        let Self { delimiter, names, positions, loose_places, first_line, has_header, .. } = self.clone();
        Sheet {
            text,
            start: 0,
            lines_before,
            delimiter,
            names,
            positions,
            loose_places,
            first_line,
            has_header,
        }
    }

    fn refuse_numbers_as_names(&self) -> Result<()> {
        let Some(number) = self.names.iter().find(|name| is_number(name)) else { return Ok(()) };
        let hint =
            "give every column a name, or describe the layout with `with_header` and `with_skipped_lines`";
        Err(self.header_error(format!("it has the number {number} where column names are expected; {hint}")))
    }

    /// In a table of text, nothing else shows that the header is missing.
    fn refuse_values_as_names(&self) -> Result<()> {
        for row in self.rows() {
            let row = row?;
            let again =
                self.names.iter().zip(row.cells()).find(|(name, cell)| !cell.is_empty() && name == cell);
            if let Some((name, _)) = again {
                return Err(self.header_error(format!(
                    "the column name {} is also a value in line {}; say whether there is a header with `with_header`",
                    quoted(name.as_bytes()),
                    row.line
                )));
            }
        }
        Ok(())
    }

    pub(super) fn error(&self, line: usize, column: usize, reason: impl Display) -> Error {
        Error::parse(line, format!("column {}: {reason}", quoted(self.names[column].as_bytes())))
    }

    pub(super) fn header_error(&self, reason: impl Into<String>) -> Error {
        Error::parse(self.first_line, reason)
    }

    /// Each record but the header, and whether it is a row of data. The others are titles, or have only empty cells.
    pub(super) fn records(&self) -> impl Iterator<Item = Result<(Record<'a>, bool)>> {
        let is_header = |record: &Record<'_>| self.has_header && record.line == self.first_line;
        records(self.text, self.start, self.delimiter)
            .map(|record| record.after_lines(self.lines_before))
            .filter(move |record| !is_header(record))
            .map(|record| {
                let is_row = record.line >= self.first_line && record.extent() > 0;
                if is_row {
                    self.check_row(&record)?;
                }
                Ok((record, is_row))
            })
    }

    fn check_row(&self, row: &Record<'_>) -> Result<()> {
        row.check_quotes()?;
        let width = self.names.len();
        if row.len() >= width && row.extent() <= width {
            return Ok(());
        }
        let hint = "correct or remove the row, or set `with_delimiter` or `with_skipped_lines`";
        Err(Error::parse(
            row.line,
            format!("it has {} cells but the table has {width} columns; {hint}", row.len()),
        ))
    }

    /// The rows of data, each with a cell for every column.
    pub(super) fn rows(&self) -> impl Iterator<Item = Result<Record<'a>>> {
        self.records().filter_map(|record| record.map(|(row, is_row)| is_row.then_some(row)).transpose())
    }

    pub(super) fn has_twin(&self, column: usize) -> bool {
        self.positions[&self.names[column]].len() > 1
    }

    /// The column of this name, or else the only one whose name differs from it in case alone.
    pub(super) fn named(&self, name: &str) -> Option<usize> {
        let alike = || self.loose_places.get(&loose(name)).filter(|positions| positions.len() == 1);
        self.positions.get(composed(name).as_ref()).or_else(alike).map(|positions| positions[0])
    }

    pub(super) fn find(&self, column: &CsvColumn) -> Result<usize> {
        let (found, what) = match &column.0 {
            Locator::Name(name) => (self.named(name), format!("{name:?}")),
            Locator::Position(at) => (Some(*at).filter(|&at| at < self.names.len()), at.to_string()),
        };
        found.ok_or_else(|| {
            let count = self.names.len();
            let mut names: Vec<String> = self.names.iter().map(|name| quoted(name.as_bytes())).collect();
            if count > FIRST_NAMES + LAST_NAMES {
                names.splice(FIRST_NAMES..count - LAST_NAMES, ["…".into()]);
            }
            self.header_error(format!(
                "there is no column {what}; the {count} columns are {}",
                names.join(", ")
            ))
        })
    }
}

/// `table` starts at the header, if it has one.
fn column_names(table: &[Record<'_>], width: usize, has_header: bool) -> Vec<String> {
    let first = &table[0];
    let numbered = |at: usize| format!("x{at}");
    if !has_header {
        return (0..first.extent().max(width)).map(numbered).collect();
    }
    let mut names: Vec<String> =
        first.cells().take(first.extent()).map(|name| composed(name).into()).collect();
    match is_short_header(table, width) {
        true if first.len() < width => names.insert(0, String::new()),
        true => names.push(numbered(width - 1)),
        false => {}
    }
    names
}
