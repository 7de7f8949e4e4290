//! Decodes the bytes of a CSV file, and splits its text into records with their line numbers.

use std::io::Read;

use csv::StringRecord;
use memchr::{memchr, memchr2, memchr2_iter};

use crate::{
    error::{Error, Result},
    io::input::{
        pieces::last_line_end,
        source::{Text, text_of},
    },
};

/// The offset and the text of the signature in the header of a tar archive.
const TAR_SIGNATURE: (usize, &[u8]) = (257, b"ustar");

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

/// The text in decoded `bytes`. Fails if they are not UTF-8, or if the named `encoding` could not decode some.
pub(super) fn utf8(bytes: Vec<u8>, encoding: Option<&str>) -> Result<String> {
    let not_utf8 = |line, example| {
        let hint = format!("save it as UTF-8, or name its encoding, as in `with_encoding(\"{example}\")`");
        Error::parse(line, format!("it is not UTF-8; {hint}"))
    };
    if bytes.iter().take(2).any(|&byte| byte == 0) {
        return Err(not_utf8(1, "utf-16le"));
    }
    if bytes
        .get(TAR_SIGNATURE.0 - 1..)
        .is_some_and(|rest| rest.starts_with(&[b"\0", TAR_SIGNATURE.1].concat()))
    {
        return Err(Error::parse(1, "the file is a tar archive; unpack it"));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        not_utf8(LineCounter::new(error.as_bytes()).line_at(error.utf8_error().valid_up_to()), "windows-1252")
    })?;
    if let Some(encoding) = encoding.filter(|encoding| !encoding.to_lowercase().starts_with("utf"))
        && let Some(offset) = text.find(char::REPLACEMENT_CHARACTER)
    {
        let reason =
            format!("it has bytes that are not {encoding}; name the right encoding in `with_encoding`");
        return Err(Error::parse(LineCounter::new(text.as_bytes()).line_at(offset), reason));
    }
    Ok(text)
}

/// Finds the line numbers of offsets in a text, which must come in ascending order. A line ends in LF, CRLF or CR.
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

/// The offset in `text` after its first `lines` lines.
pub(super) fn after_lines(text: &str, lines: usize) -> usize {
    let ends = memchr2_iter(b'\r', b'\n', text.as_bytes()).filter(|&at| !text[at..].starts_with("\r\n"));
    std::iter::once(0).chain(ends.map(|at| at + 1)).nth(lines).unwrap_or(text.len())
}

/// A cell without its padding, and without quotes that padding hid from the parser.
#[inline]
fn clean(cell: &str) -> &str {
    if let [first, .., last] | [first @ last] = cell.as_bytes()
        && first.is_ascii_graphic()
        && last.is_ascii_graphic()
    {
        return cell;
    }
    let trimmed = cell.trim();
    let hidden = cell.starts_with(char::is_whitespace).then(|| trimmed.strip_prefix('"')?.strip_suffix('"'));
    hidden.flatten().map_or(trimmed, str::trim)
}

/// How a file separates its cells.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Whether a quote at the start of a cell encloses it, if the user has said so. By default it does.
    pub quoting: Option<bool>,
}

#[derive(Clone, Default)]
pub(super) struct Record<'a> {
    cells: StringRecord,
    /// The record as it is written in the file.
    written: &'a str,
    pub line: usize,
}

impl Record<'_> {
    #[inline]
    pub(super) fn cell(&self, column: usize) -> &str {
        clean(self.cells.get(column).unwrap_or_default())
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(clean)
    }

    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// The number of cells up to the last that is not empty.
    pub(super) fn extent(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    /// Fails if a quote has swallowed the rows below it, which the parser allows. So a cell that runs over several
    /// lines must be written exactly as a quoted cell is, and those lines must not each look like a row.
    pub(super) fn check_quotes(&self, dialect: Dialect) -> Result<()> {
        let has_lines = |text: &str| memchr2(b'\r', b'\n', text.as_bytes()).is_some();
        if !has_lines(self.cells.as_slice()) {
            return Ok(());
        }
        let mut rest = self.written;
        for (at, cell) in self.cells.iter().enumerate().filter(|(_, cell)| has_lines(cell)) {
            let refuse = |hint: &str| {
                let hint =
                    format!("{hint}, or use `with_quoting(false)` if the file does not quote its cells");
                Err(Error::parse(self.line, format!("cell {} runs on into the lines below{hint}", at + 1)))
            };
            let quoted = format!("\"{}\"", cell.trim_end_matches(' ').replace('"', "\"\""));
            let padded = || format!("\"{}\"", cell.replace('"', "\"\""));
            let Some((_, after)) = rest.split_once(&quoted).or_else(|| rest.split_once(&padded())) else {
                return refuse("; close its quote and double any quote inside it");
            };
            if dialect.quoting.is_none() && self.has_lines_like_rows(cell, dialect.delimiter.into()) {
                return refuse(", which look like rows; confirm the quotes with `with_quoting(true)`");
            }
            rest = after;
        }
        Ok(())
    }

    /// Whether each line of the record has as many delimiters as a row, and none of those in `cell` is followed by a
    /// space, as punctuation is.
    fn has_lines_like_rows(&self, cell: &str, delimiter: char) -> bool {
        let mut lines = self.written.split(['\r', '\n']).filter(|line| !line.is_empty());
        cell.contains(delimiter)
            && !cell.contains(&format!("{delimiter} "))
            && lines.all(|line| line.split(delimiter).count() == self.len())
    }
}

impl Dialect {
    /// The offset after the last complete record of `text`, which starts with a record and may end within one.
    pub(super) fn last_record_end(self, text: &[u8]) -> Option<usize> {
        let next_quote = |from: usize| memchr(b'"', &text[from..]).map(|at| from + at);
        let (mut unquoted_from, mut end) = (0, None);
        while self.quoting != Some(false)
            && let Some(quote) = next_quote(unquoted_from)
        {
            // The quote is included, so that a CR before it is known to be a whole line ending.
            end = last_line_end(&text[unquoted_from..=quote]).map(|at| unquoted_from + at).or(end);
            unquoted_from = quote + 1;
            let mut is_open = quote == 0 || [self.delimiter, b'\r', b'\n'].contains(&text[quote - 1]);
            while is_open {
                let Some(quote) = next_quote(unquoted_from) else { return end };
                is_open = text.get(quote + 1) == Some(&b'"');
                unquoted_from = quote + 1 + usize::from(is_open);
            }
        }
        last_line_end(&text[unquoted_from..]).map(|at| unquoted_from + at).or(end)
    }
}

/// Reads the records of a text one at a time. Empty lines give none.
pub(super) struct Parser<'a> {
    text: &'a str,
    start: usize,
    reader: csv::Reader<&'a [u8]>,
    lines: LineCounter<'a>,
    record: Record<'a>,
}

impl<'a> Parser<'a> {
    /// A parser for `text` from the offset `start`. `lines_before` lines of the file come before `text`.
    pub(super) fn new(text: &'a str, start: usize, lines_before: usize, dialect: Dialect) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder
            .delimiter(dialect.delimiter)
            .quoting(dialect.quoting != Some(false))
            .has_headers(false)
            .flexible(true);
        Self {
            text,
            start,
            reader: builder.from_reader(&text.as_bytes()[start..]),
            lines: LineCounter { line: lines_before + 1, ..LineCounter::new(text.as_bytes()) },
            record: Record::default(),
        }
    }

    pub(super) fn next_record(&mut self) -> Option<&Record<'a>> {
        let from = self.start + self.reader.position().byte() as usize;
        // Text in memory, split at an ASCII byte into records of any length, gives no error.
        self.reader.read_record(&mut self.record.cells).ok().filter(|&has_record| has_record)?;
        self.record.written = &self.text[from..self.start + self.reader.position().byte() as usize];
        self.record.line = self.lines.line_at(from);
        Some(&self.record)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    #[test]
    fn a_text_is_cut_only_between_its_records() {
        let (mut random, dialect) = (generator(0), Dialect { delimiter: b',', quoting: None });
        let records = |text: &str| {
            let mut parser = Parser::new(text, 0, 0, dialect);
            Vec::from_iter(std::iter::from_fn(|| parser.next_record().map(|record| record.cells.clone())))
        };
        for _ in 0..2000 {
            let text =
                String::from_iter((0..30).map(|_| b"ab,,\"\"\r\n\n"[random.random_range(0..9)] as char));
            let end = dialect.last_record_end(&text.as_bytes()[..random.random_range(0..30)]).unwrap_or(0);
            assert_eq!([records(&text[..end]), records(&text[end..])].concat(), records(&text), "{text:?}");
        }
    }
}
