//! Decodes the bytes of a CSV file, and splits its text into records with their line numbers.

use std::{borrow::Cow, io::Read};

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
#[inline(always)]
fn clean(cell: &str) -> &str {
    if let [first, .., last] | [first @ last] = cell.as_bytes()
        && first.is_ascii_graphic()
        && last.is_ascii_graphic()
    {
        return cell;
    }
    unpadded(cell)
}

#[cold]
fn unpadded(cell: &str) -> &str {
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
    /// The cells, with one byte between each and the next.
    text: Cow<'a, str>,
    /// The offset in `text` at which each cell starts, and at which one more would.
    starts: Vec<usize>,
    /// The record as it is written in the file.
    written: &'a str,
    pub line: usize,
}

impl Record<'_> {
    #[inline(always)]
    pub(super) fn cell(&self, column: usize) -> &str {
        match self.starts.get(column..column + 2) {
            Some(&[start, next]) => clean(&self.text[start..next - 1]),
            _ => "",
        }
    }

    /// The cells with their padding.
    fn raw_cells(&self) -> impl Iterator<Item = &str> {
        self.starts.array_windows().map(|&[start, next]| &self.text[start..next - 1])
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.raw_cells().map(clean)
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of cells up to the last that is not empty.
    pub(super) fn extent(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    /// Fails if a quote has swallowed the rows below it, which the parser allows. So a cell that runs over several
    /// lines must be written exactly as a quoted cell is, and those lines must not each look like a row.
    pub(super) fn check_quotes(&self, dialect: Dialect) -> Result<()> {
        let has_lines = |text: &str| memchr2(b'\r', b'\n', text.as_bytes()).is_some();
        if !has_lines(&self.text) {
            return Ok(());
        }
        let mut rest = self.written;
        for (at, cell) in self.raw_cells().enumerate().filter(|(_, cell)| has_lines(cell)) {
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
    /// The offset in `text` of the next record.
    offset: usize,
    delimiter: u8,
    /// The general parser and its buffer, if the text has quotes. Splitting lines is three times as fast.
    quoted: Option<(csv::Reader<&'a [u8]>, StringRecord)>,
    lines: LineCounter<'a>,
    record: Record<'a>,
}

impl<'a> Parser<'a> {
    /// A parser for `text` from the offset `start`. `lines_before` lines of the file come before `text`.
    pub(super) fn new(text: &'a str, start: usize, lines_before: usize, dialect: Dialect) -> Self {
        let has_quotes = dialect.quoting != Some(false) && memchr(b'"', &text.as_bytes()[start..]).is_some();
        let reader = || {
            let mut builder = csv::ReaderBuilder::new();
            builder.delimiter(dialect.delimiter).has_headers(false).flexible(true);
            (builder.from_reader(&text.as_bytes()[start..]), StringRecord::new())
        };
        let mut lines = LineCounter { line: lines_before + 1, ..LineCounter::new(text.as_bytes()) };
        if !has_quotes {
            lines.line_at(start);
        }
        Self {
            text,
            offset: start,
            delimiter: dialect.delimiter,
            quoted: has_quotes.then(reader),
            lines,
            record: Record::default(),
        }
    }

    pub(super) fn has_quotes(&self) -> bool {
        self.quoted.is_some()
    }

    pub(super) fn next_record(&mut self) -> Option<&Record<'a>> {
        let Some((reader, cells)) = &mut self.quoted else { return self.next_line() };
        let before = reader.position().byte();
        // Text in memory, split at an ASCII byte into records of any length, gives no error.
        reader.read_record(cells).ok().filter(|&has_record| has_record)?;
        let Record { text, starts, written, line } = &mut self.record;
        let text = text.to_mut();
        text.clear();
        starts.clear();
        starts.push(0);
        for cell in &*cells {
            text.push_str(cell);
            text.push(' ');
            starts.push(text.len());
        }
        *written = &self.text[self.offset..][..(reader.position().byte() - before) as usize];
        *line = self.lines.line_at(self.offset);
        self.offset += written.len();
        Some(&self.record)
    }

    /// Splits the next line of a text without quotes.
    fn next_line(&mut self) -> Option<&Record<'a>> {
        let LineCounter { text: bytes, offset, line } = &mut self.lines;
        while let Some(&end @ (b'\r' | b'\n')) = bytes.get(*offset) {
            *offset += 1;
            *line += usize::from(end == b'\n' || bytes.get(*offset) != Some(&b'\n'));
        }
        let rest = Some(&self.text[*offset..]).filter(|rest| !rest.is_empty())?;
        let written = &rest[..memchr2(b'\r', b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        *offset += written.len();
        let starts = &mut self.record.starts;
        starts.clear();
        starts.push(0);
        push_cell_starts(written.as_bytes(), self.delimiter, starts);
        starts.push(written.len() + 1);
        (self.record.text, self.record.written, self.record.line) = (written.into(), written, *line);
        Some(&self.record)
    }
}

/// Appends the offset after each `delimiter` in `line` to `starts`. It tests eight bytes at a time.
#[inline]
fn push_cell_starts(line: &[u8], delimiter: u8, starts: &mut Vec<usize>) {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    // Multiplying by this moves the lowest bit of each byte into the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let marks_of = |word: [u8; 8]| {
        let difference = u64::from_le_bytes(word) ^ u64::from_le_bytes([delimiter; 8]);
        // This has the high bit of exactly those bytes that are 0.
        let matches = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        (matches >> 7).wrapping_mul(GATHER) >> 56
    };
    for (index, block) in line.chunks(u64::BITS as usize).enumerate() {
        let (words, last) = block.as_chunks::<8>();
        let of_last = last.iter().rev().fold(0, |marks, &byte| marks << 1 | u64::from(byte == delimiter));
        let mut marks = words.iter().rev().fold(of_last, |marks, &word| marks << 8 | marks_of(word));
        starts.extend((0..marks.count_ones()).map(|_| {
            let at = marks.trailing_zeros() as usize;
            marks &= marks - 1;
            index * u64::BITS as usize + at + 1
        }));
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    #[test]
    fn splitting_lines_agrees_with_the_general_parser() {
        let (mut random, dialect) = (generator(0), Dialect { delimiter: b',', quoting: None });
        let records = |text: &str| {
            let mut parser = Parser::new(text, 0, 0, dialect);
            let parts = |record: &Record<'_>| (record.line, Vec::from_iter(record.cells().map(String::from)));
            Vec::from_iter(std::iter::from_fn(|| parser.next_record().map(parts)))
        };
        for _ in 0..2000 {
            let letters = Vec::from_iter("aaé-¬,,,, \r\n".chars());
            let text = String::from_iter((0..60).map(|_| letters[random.random_range(0..letters.len())]));
            assert_eq!(records(&format!("{text}\nend")), records(&format!("{text}\n\"end\"")), "{text:?}");
        }
    }

    #[test]
    fn a_text_is_cut_only_between_its_records() {
        let (mut random, dialect) = (generator(0), Dialect { delimiter: b',', quoting: None });
        let records = |text: &str| {
            let mut parser = Parser::new(text, 0, 0, dialect);
            Vec::from_iter(std::iter::from_fn(|| {
                parser.next_record().map(|record| Vec::from_iter(record.raw_cells().map(String::from)))
            }))
        };
        for _ in 0..2000 {
            let text =
                String::from_iter((0..30).map(|_| b"ab,,\"\"\r\n\n"[random.random_range(0..9)] as char));
            let end = dialect.last_record_end(&text.as_bytes()[..random.random_range(0..30)]).unwrap_or(0);
            assert_eq!([records(&text[..end]), records(&text[end..])].concat(), records(&text), "{text:?}");
        }
    }
}
