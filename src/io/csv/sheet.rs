//! Finds the table in a file: its delimiter, its header and its rows.

use std::io::{BufRead, BufReader, Read};

use csv::StringRecord;

use super::{CsvColumn, CsvReader, Locator, numbers::is_number};
use crate::{
    error::{Error, Result},
    files::read_error,
    io::lines::{MAX_LINE_BYTES, quoted},
};

pub(super) const MAX_CSV_COLUMNS: usize = 100_000;
/// The records from which the delimiter and the width are judged.
const SAMPLE_RECORDS: usize = 100;

pub(super) fn read_text(source: impl Read) -> Result<String> {
    let (mut source, mut bytes, mut line) = (BufReader::new(source), Vec::new(), 1);
    loop {
        match source
            .by_ref()
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut bytes)
            .map_err(read_error)?
        {
            0 => break,
            length if length > MAX_LINE_BYTES => return Err(crate::io::lines::too_long(line)),
            _ => line += 1,
        }
    }
    String::from_utf8(bytes).map_err(|error| Error::Parse {
        line: line_at(error.as_bytes(), error.utf8_error().valid_up_to()),
        reason: "it is not UTF-8; save the file uncompressed, as CSV in UTF-8".into(),
    })
}

/// The number of the first line at or after `offset` that is not empty.
fn line_at(text: &[u8], offset: usize) -> usize {
    let end = offset + text[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
    1 + (0..end)
        .filter(|&at| text[at] == b'\n' || (text[at] == b'\r' && text.get(at + 1) != Some(&b'\n')))
        .count()
}

/// A cell without its padding, and without quotes that padding hid from the parser.
fn clean(cell: &str) -> &str {
    let trimmed = cell.trim();
    let hidden = cell.starts_with(char::is_whitespace).then(|| trimmed.strip_prefix('"')?.strip_suffix('"'));
    hidden.flatten().map_or(trimmed, str::trim)
}

/// A record that is not blank.
pub(super) struct Record {
    cells: StringRecord,
    offset: usize,
}

impl Record {
    pub(super) fn cell(&self, column: usize) -> &str {
        clean(self.cells.get(column).unwrap_or_default())
    }

    /// The cells up to the last that is not empty.
    fn extent(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

fn records(text: &str, start: usize, delimiter: u8) -> impl Iterator<Item = Record> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(&text.as_bytes()[start..]);
    // Text in memory, split at an ASCII byte into records of any length, gives no error.
    let located = move |cells: StringRecord| Record {
        offset: start + cells.position().map_or(0, |at| at.byte() as usize),
        cells,
    };
    reader.into_records().flatten().map(located).filter(|record| record.extent() > 0)
}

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

pub(super) struct Sheet<'a> {
    text: &'a str,
    start: usize,
    pub delimiter: u8,
    /// The records before the first row of data.
    leading: usize,
    pub names: Vec<String>,
    header_offset: usize,
}

impl<'a> Sheet<'a> {
    pub(super) fn new(options: &CsvReader, text: &'a str) -> Result<Self> {
        let start: usize =
            text.split_inclusive('\n').take(options.skipped_lines.unwrap_or(0)).map(str::len).sum();
        let sample = |delimiter| records(text, start, delimiter).take(SAMPLE_RECORDS);
        // The delimiter is the one that splits the most records alike. A comma may be a decimal mark,
        // so the others win ties.
        let evenness = |&delimiter: &u8| {
            mode(sample(delimiter).map(|record| record.cells.len()).filter(|&cells| cells > 1)).1
        };
        let found = || {
            b",|;\t"
                .iter()
                .copied()
                .max_by_key(evenness)
                .filter(|delimiter| evenness(delimiter) > 0)
                .unwrap_or(b',')
        };
        let delimiter = options.delimiter.unwrap_or_else(found);
        crate::error::require(
            delimiter.is_ascii() && !b"\"\r\n".contains(&delimiter),
            "the delimiter",
            delimiter,
            "ASCII, and no quote or line end",
        )?;

        // A title is text that stops short of the table's width.
        let width = mode(sample(delimiter).map(|record| record.extent())).0;
        let is_title = |record: &Record| {
            record.extent() < width && !is_number(record.cell(0)) && options.skipped_lines.is_none()
        };
        let has_header = options.header != Some(false);
        let titles = sample(delimiter)
            .take_while(|record| is_title(record) && (has_header || record.extent() == 1))
            .count();
        let first = sample(delimiter).nth(titles).ok_or(Error::Empty { what: "rows in the file" })?;
        let mut sheet = Self {
            text,
            start,
            delimiter,
            leading: titles + usize::from(has_header),
            names: Vec::new(),
            header_offset: first.offset,
        };
        let columns = if has_header { first.extent() } else { first.extent().max(width) };
        if columns > MAX_CSV_COLUMNS {
            return Err(Error::TooLarge {
                what: "columns in the CSV file",
                limit: MAX_CSV_COLUMNS,
                cure: "use the svmlight format".into(),
            });
        }
        sheet.names = (0..columns)
            .map(|at| if has_header { first.cell(at).into() } else { format!("x{at}") })
            .collect();
        if let Some(number) = sheet
            .names
            .iter()
            .find(|name| has_header && (options.header.is_none() || titles > 0) && is_number(name))
        {
            let cure = "give every column a name, or settle it with `with_header` and `with_skipped_lines`";
            return Err(sheet.header_error(format!(
                "it has the number {number} where column names are expected; {cure}"
            )));
        }
        Ok(sheet)
    }

    pub(super) fn error(&self, record: &Record, column: usize, reason: impl std::fmt::Display) -> Error {
        let reason = format!("column {}: {reason}", quoted(self.names[column].as_bytes()));
        Error::Parse { line: line_at(self.text.as_bytes(), record.offset), reason }
    }

    pub(super) fn header_error(&self, reason: String) -> Error {
        Error::Parse { line: line_at(self.text.as_bytes(), self.header_offset), reason }
    }

    /// The rows of data, each with a cell for every column.
    pub(super) fn rows(&self) -> impl Iterator<Item = Result<Record>> {
        records(self.text, self.start, self.delimiter).skip(self.leading).map(|record| {
            let (cells, width) = (record.cells.len(), self.names.len());
            if cells >= width && record.extent() <= width {
                return Ok(record);
            }
            let cure = "mend or remove the row, or set `with_delimiter` or `with_skipped_lines`";
            let reason = format!("it has {cells} cells but the table has {width} columns; {cure}");
            Err(Error::Parse { line: line_at(self.text.as_bytes(), record.offset), reason })
        })
    }

    pub(super) fn find(&self, column: &CsvColumn) -> Result<usize> {
        let (found, what) = match &column.0 {
            Locator::Name(name) => (self.names.iter().position(|other| other == name), format!("{name:?}")),
            Locator::Position(at) => (Some(*at).filter(|&at| at < self.names.len()), at.to_string()),
        };
        found.ok_or_else(|| {
            // Labels stand at either end.
            let mut names: Vec<String> = self.names.iter().map(|name| quoted(name.as_bytes())).collect();
            if names.len() > 12 {
                names.splice(8..names.len() - 4, ["…".into()]);
            }
            let (count, names) = (self.names.len(), names.join(", "));
            self.header_error(format!("there is no column {what}; the {count} columns are {names}"))
        })
    }
}
