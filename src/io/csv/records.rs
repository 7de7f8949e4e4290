//! The text of a CSV file, and its records with their lines.

use std::io::Read;

use csv::StringRecord;
use memchr::{memchr2, memchr2_iter};

use crate::{
    error::{Error, Result},
    io::input::{
        lines::{MAX_LINE_BYTES, too_long},
        pieces::last_line_end,
        source::{Text, text_of},
    },
    util::atomic_file::read_error,
};

/// The bytes that are read between two checks of the limits.
const BLOCK_BYTES: u64 = 1 << 20;
/// Enough for the largest table, at 16 bytes a value.
const MAX_TEXT_GIGABYTES: usize = 32;

/// `encoding` is a label such as `windows-1252`.
pub(super) fn decoded<R: Read>(source: R, encoding: Option<&str>) -> Result<Text<R>> {
    let known = |label: &str| {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::invalid_parameter(
                "the encoding",
                label,
                "a name such as windows-1252, utf-16le or shift_jis",
            )
        })
    };
    text_of(source, encoding.map(known).transpose()?)
}

pub(super) fn read_text(source: impl Read, encoding: Option<&str>) -> Result<String> {
    let mut source = decoded(source, encoding)?;
    let mut bytes = Vec::new();
    let mut line_start = 0;
    loop {
        let start = bytes.len();
        // Where the system has no more memory, this is an error and no abort.
        if source.by_ref().take(BLOCK_BYTES).read_to_end(&mut bytes).map_err(read_error)? == 0 {
            break;
        }
        let block = &bytes[start..];
        if start + memchr2(b'\r', b'\n', block).unwrap_or(block.len()) - line_start > MAX_LINE_BYTES {
            return Err(too_long(LineCounter::new(&bytes).line_at(line_start)));
        }
        line_start = memchr::memrchr2(b'\r', b'\n', block).map_or(line_start, |at| start + at + 1);
        if bytes.len() >> 30 >= MAX_TEXT_GIGABYTES {
            return Err(Error::too_large(
                "GiB of text",
                MAX_TEXT_GIGABYTES,
                "read it in chunks, with `CsvReader::files`",
            ));
        }
    }
    utf8(bytes)
}

pub(super) fn utf8(bytes: Vec<u8>) -> Result<String> {
    let not_utf8 = |line, example| {
        let hint = format!("save it as UTF-8, or name its encoding, as in `with_encoding(\"{example}\")`");
        Error::parse(line, format!("it is not UTF-8; {hint}"))
    };
    if bytes.iter().take(2).any(|&byte| byte == 0) {
        return Err(not_utf8(1, "utf-16le"));
    }
    String::from_utf8(bytes).map_err(|error| {
        not_utf8(LineCounter::new(error.as_bytes()).line_at(error.utf8_error().valid_up_to()), "windows-1252")
    })
}

/// Finds the lines of places in a text, which must come in order. A line ends in LF, CRLF or CR.
struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { text, offset: 0, line: 1 }
    }

    /// The number of the first line at or after `offset` that is not empty.
    fn line_at(&mut self, offset: usize) -> usize {
        let end = offset + self.text[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let rest = &self.text[self.offset..];
        let ends = memchr2_iter(b'\r', b'\n', &rest[..end - self.offset]);
        self.line += ends.filter(|&at| !rest[at..].starts_with(b"\r\n")).count();
        self.offset = end;
        self.line
    }
}

/// Where the text goes on after so many lines.
pub(super) fn after_lines(text: &str, lines: usize) -> usize {
    let ends = memchr2_iter(b'\r', b'\n', text.as_bytes()).filter(|&at| !text[at..].starts_with("\r\n"));
    std::iter::once(0).chain(ends.map(|at| at + 1)).nth(lines).unwrap_or(text.len())
}

/// A cell without its padding, and without quotes that padding hid from the parser.
fn clean(cell: &str) -> &str {
    let trimmed = cell.trim();
    let hidden = cell.starts_with(char::is_whitespace).then(|| trimmed.strip_prefix('"')?.strip_suffix('"'));
    hidden.flatten().map_or(trimmed, str::trim)
}

pub(super) struct Record<'a> {
    cells: StringRecord,
    /// As it stands in the file.
    written: &'a str,
    pub line: usize,
}

impl Record<'_> {
    pub(super) fn after_lines(self, lines: usize) -> Self {
        Self { line: self.line + lines, ..self }
    }

    pub(super) fn cell(&self, column: usize) -> &str {
        clean(self.cells.get(column).unwrap_or_default())
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(clean)
    }

    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// The cells up to the last that is not empty.
    pub(super) fn extent(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    /// A stray quote swallows the rows below it, and the parser lets that pass. So a cell that runs over
    /// several lines must stand in the file exactly as a quoted cell is written.
    pub(super) fn check_quotes(&self) -> Result<()> {
        let has_lines = |text: &str| memchr2(b'\r', b'\n', text.as_bytes()).is_some();
        if !has_lines(self.cells.as_slice()) {
            return Ok(());
        }
        let mut rest = self.written;
        for (at, cell) in self.cells.iter().enumerate().filter(|(_, cell)| has_lines(cell)) {
            let quoted = format!("\"{}\"", cell.trim_end_matches(' ').replace('"', "\"\""));
            let padded = || format!("\"{}\"", cell.replace('"', "\"\""));
            let Some((_, after)) = rest.split_once(&quoted).or_else(|| rest.split_once(&padded())) else {
                let hint = "close its quote, and double any quote inside it";
                return Err(Error::parse(
                    self.line,
                    format!("cell {} runs on into the lines below; {hint}", at + 1),
                ));
            };
            rest = after;
        }
        Ok(())
    }
}

fn parser(text: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// Where the last record that is surely whole ends, in a text that starts with a record and goes on.
pub(super) fn last_record_end(text: &[u8], delimiter: u8) -> Option<usize> {
    if memchr::memchr(b'"', text).is_none() {
        return last_line_end(text);
    }
    // A quoted cell may run over several lines.
    let mut reader = parser(text, delimiter);
    let mut record = csv::ByteRecord::new();
    let mut last_start = 0;
    loop {
        let start = reader.position().byte() as usize;
        if !reader.read_byte_record(&mut record).unwrap_or(false) {
            // The parser stops between the two bytes of a CRLF.
            return (last_start > 0).then(|| last_start + usize::from(text[last_start] == b'\n'));
        }
        last_start = start;
    }
}

/// The records from `start` on. Empty lines give none.
pub(super) fn records(text: &str, start: usize, delimiter: u8) -> impl Iterator<Item = Record<'_>> {
    let mut reader = parser(&text.as_bytes()[start..], delimiter);
    let mut lines = LineCounter::new(text.as_bytes());
    let mut cells = StringRecord::new();
    std::iter::from_fn(move || {
        let from = start + reader.position().byte() as usize;
        // Text in memory, split at an ASCII byte into records of any length, gives no error.
        reader.read_record(&mut cells).ok().filter(|&has_record| has_record)?;
        let written = &text[from..start + reader.position().byte() as usize];
        Some(Record { cells: cells.clone(), written, line: lines.line_at(from) })
    })
}
